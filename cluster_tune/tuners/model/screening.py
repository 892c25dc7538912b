"""Tries every part of every parameter's range near the default, a few changes at a time.

From a solver's default, one or two changes often carry all the gain, and no model can foresee them.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from cluster_tune.space import Calibration, Parameter, Random, Space

PARTS = 3  # of a scale
CHANGES, PASS_LENGTH = 4, 40  # the most in one calibration, and the calibrations of a short pass


def _parts(parameter: Parameter) -> int:
    return (
        len(parameter.values)
        if parameter.kind == "categorical"
        else min(PARTS, len(parameter.values) or PARTS)
    )


def screens(
    space: Space, tried: Iterable[Calibration], passes: int, rng: Random
) -> Iterator[Calibration]:
    """Neighbours of the default, until `passes` of them have made each change.

    After the first pass each makes as few changes as lets a pass stay short.
    """
    parameters = space.parameters
    default = space.default
    parts = list(map(_parts, space.parameters))
    active = [i for i, value in enumerate(default) if value is not None and not parameters[i].fixed]
    moves = [(i, k) for i in active for k in range(parts[i])]
    moves = [
        (i, k) for i, k in moves if parameters[i].from_unit((k + 0.5) / parts[i]) != default[i]
    ]
    uses = Counter[tuple[int, int]]()
    for other in tried:
        changed = [i for i in active if other[i] != default[i] and other[i] is not None]
        if len(changed) <= CHANGES:
            uses.update(
                (i, min(int(parameters[i].to_unit(other[i]) * parts[i]), parts[i] - 1))
                for i in changed
            )
    while due := sorted(
        (move for move in rng.shuffled(moves) if uses[move] < passes), key=uses.__getitem__
    ):
        size = min(CHANGES, 1 + len(moves) // PASS_LENGTH) if uses[due[0]] else CHANGES
        found, chosen = default, dict(due[size - 1 :: -1])
        uses.update(chosen.items())
        for i, k in chosen.items():
            value = parameters[i].from_unit((k + rng.uniform()) / parts[i])
            found = space.changed(found, i, value, Parameter.usual) or found
        yield found
