"""Tries every part of every parameter's range, a few changes at a time.

One or two changes of a solver's default often carry all the gain, and no model can foresee them.
"""

import math
from collections.abc import Iterator

from cluster_tune.space import Calibration, Parameter, Random, Space

PARTS = 3  # of a scale
CHANGES = 4  # in one calibration

Screen = list[tuple[int, float]]  # some parameters, each with a place on its scale


def screens(space: Space, rng: Random) -> Iterator[tuple[bool, Screen]]:
    """Whether it is in the first pass, and the changes. A pass makes each change once."""
    for later in range(1000):  # far more than a search can use
        moves: Screen = []
        for i in rng.shuffled(range(len(space))):
            parameter, default = space.parameters[i], space.default[i]
            listed = len(parameter.values)
            parts = listed if parameter.kind == "categorical" else min(PARTS, listed or PARTS)
            places = ((k + rng.uniform()) / parts for k in rng.shuffled(range(parts)))
            moves += [(i, u) for u in places if default not in (None, parameter.from_unit(u))]
        longest = max((len(parameter.values) for parameter in space.parameters), default=0)
        count = min(len(moves), max(math.ceil(len(moves) / CHANGES), longest, PARTS))
        yield from ((not later, moves[k::count]) for k in range(count))


def applied(space: Space, screen: Screen, calibration: Calibration) -> Calibration:
    """With those of the changes that the rules allow."""
    for i, place in screen:
        value = space.parameters[i].from_unit(place)
        calibration = space.changed(calibration, i, value, Parameter.usual) or calibration
    return calibration
