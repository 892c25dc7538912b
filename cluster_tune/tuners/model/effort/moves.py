"""Changes of one parameter. From a solver's default, a few of them often carry all the gain."""

from collections import Counter
from collections.abc import Iterable, Iterator

from cluster_tune.space import Calibration, Parameter, Random, Space

PARTS = 4  # a scale is tried once in each of so many parts
MOST_VALUES = 50  # of one list


def _parts(parameter: Parameter) -> int:
    if parameter.fixed:
        return 0
    if parameter.kind == "integer":
        return int(min(PARTS, parameter.high - parameter.low + 1))
    most = MOST_VALUES if parameter.kind == "categorical" else PARTS
    return min(len(parameter.values) or PARTS, most)


def count(space: Space) -> int:
    """About how many changes one pass over a calibration's neighbours makes."""
    return sum(max(_parts(p) - (not p.numeric), 0) for p in space.parameters)


def neighbours(
    space: Space, centre: Calibration, tried: Iterable[Calibration], rng: Random
) -> Iterator[Calibration]:
    """One pass over the changes of one parameter, those that were tried least coming first."""
    parameters, parts = space.parameters, list(map(_parts, space.parameters))
    active = [i for i, value in enumerate(centre) if value is not None and parts[i]]
    uses: Counter[tuple[int, int]] = Counter()
    for other in tried:
        changed = [i for i in active if other[i] != centre[i] and other[i] is not None]
        if len(changed) <= 2:  # the centre may have moved a little since
            uses.update((i, int(parameters[i].to_unit(other[i]) * parts[i])) for i in changed)
    moves = [(i, k) for i in active for k in range(parts[i])]
    for i, k in sorted(rng.shuffled(moves), key=uses.__getitem__):
        value = parameters[i].from_unit((k + rng.uniform()) / parts[i])
        if value != centre[i] and (found := space.changed(centre, i, value, Parameter.usual)):
            yield found
