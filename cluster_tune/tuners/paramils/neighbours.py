"""ParamILS's finite space, and its one-exchange neighbourhood."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from cluster_tune.space import Calibration, Random, Space, Value

_DRAWS = 100  # forbidden draws in a row, before inactive values stop counting


class Point(NamedTuple):
    """A calibration, with the values that its inactive parameters would take up again."""

    calibration: Calibration
    values: tuple[Value, ...]


class Neighbourhood:
    """The points over finite domains. Neighbours differ in one active parameter."""

    def __init__(self, space: Space, domains: Sequence[Sequence[Value]]) -> None:
        self.space, self.domains = space, domains

    def at(self, calibration: Calibration) -> Point:
        """Inactive parameters take their defaults."""
        pairs = zip(self.space.parameters, calibration, strict=True)
        return Point(calibration, tuple(p.usual() if v is None else v for p, v in pairs))

    def random(self, rng: Random) -> Point:
        for _ in range(_DRAWS):
            values = tuple(rng.choice(domain) for domain in self.domains)
            if not self.space.forbids(values) and (calibration := self.space.complete(values)):
                return Point(calibration, values)
        index = self.space.index
        return self.at(self.space.sample(rng, lambda p: rng.choice(self.domains[index[p.name]])))

    def moves(self, point: Point, rng: Random) -> Iterator[tuple[int, Value]]:
        """Every other value of every active parameter, in random order."""
        active = [i for i, value in enumerate(point.calibration) if value is not None]
        starts = [0, *accumulate(len(self.domains[i]) for i in active)]
        for n in rng.shuffled(range(starts[-1])):
            k = bisect_right(starts, n) - 1
            i = active[k]
            if (value := self.domains[i][n - starts[k]]) != point.calibration[i]:
                yield i, value

    def neighbour(self, point: Point, i: int, value: Value) -> Point | None:
        """None if forbidden. Clauses test inactive values too, unless the point fails that test."""
        values = (*point.values[:i], value, *point.values[i + 1 :])
        if self.space.forbids(values) and not self.space.forbids(point.values):
            return None
        calibration = self.space.complete(values)
        return Point(calibration, values) if calibration else None

    def neighbours(self, point: Point, rng: Random) -> Iterator[Point]:
        """The allowed ones, in random order."""
        return filter(None, (self.neighbour(point, *move) for move in self.moves(point, rng)))
