"""Thompson sampling: each proposal is the best point that a search finds on its own function."""

from typing import Any

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.surrogate import Surrogate

ROUNDS, CANDIDATES = 10, 256  # in each round, shared by all functions
STARTS = 96  # the best calibrations so far, from which the searches set out
CHECKS = 12_000  # parameters checked against conditions in one round: that work is not vectorised


class Rules:
    """Applies conditions, dependent bounds and forbidden combinations to many points."""

    def __init__(self, encoding: Encoding, rng: np.random.Generator) -> None:
        space = encoding.space
        self._encoding, self._rng = encoding, rng
        bounded = {p.name for p in space.parameters if p.low_bound or p.high_bound}
        rules = [r for p in space.parameters for r in (p.condition, p.low_bound, p.high_bound) if r]
        names = bounded.union(*(rule.names() for rule in (*rules, *space.forbidden)))
        self._deciding = sorted(space.index[name] for name in names)
        self._bounded = [space.index[name] for name in bounded]
        self._usual: list[Any] = [p.usual() for p in space.parameters]
        self._known: dict[bytes, Array | None] = {}

    def apply(self, points: Array, parents: Array) -> Array:
        """The allowed points. Most differ from their parents in nothing that decides a rule."""
        if not self._deciding:
            return points
        own, inherited = points[:, self._deciding], parents[:, self._deciding]
        changed = np.flatnonzero(((own != inherited) & ~np.isnan(own)).any(1))
        allowed = np.ones(len(points), bool)
        limit = len(self._known) + max(8, CHECKS // points.shape[1])
        filled = np.where(np.isnan(points), self._rng.random(points.shape), points)
        filled = self._encoding.snapped(filled)
        for i in self._rng.permutation(changed):
            key = filled[i, self._deciding].tobytes()
            if key not in self._known and len(self._known) < limit:
                self._known[key] = self._shifts(filled[i])
            shifts = self._known.get(key)
            if shifts is None:
                allowed[i] = False
            else:
                points[i] = filled[i] + shifts
        result: Array = points[allowed]
        return result

    def _shifts(self, point: Array) -> Array | None:
        """What the rules add to each coordinate: NaN makes it inactive. None if forbidden."""
        space, values = self._encoding.space, self._usual.copy()
        for i, unit in zip(self._deciding, point[self._deciding].tolist(), strict=True):
            values[i] = space.parameters[i].from_unit(unit)
        if (calibration := space.complete(values)) is None:
            return None
        shifts = np.array([np.nan if value is None else 0 for value in calibration], float)
        for i in self._bounded:
            if calibration[i] is not None:
                shifts[i] = space.parameters[i].to_unit(calibration[i]) - point[i]
        return shifts


def _mutants(surrogate: Surrogate, parents: Array) -> Array:
    """Change a few active parameters of each parent, the relevant ones more often."""
    encoding, rng, (n, width) = surrogate.encoding, surrogate.rng, parents.shape
    chances = ~np.isnan(parents) * encoding.free * np.sqrt(surrogate.relevance) + 1e-30
    waits = rng.exponential(size=(n, width)) / chances
    counts = np.minimum(rng.geometric(0.45, n), width)
    chosen = waits <= np.sort(waits)[np.arange(n), counts - 1, None]
    cell = 1 / np.where(encoding.levels > 0, encoding.levels, np.inf)
    steps = rng.normal(size=(n, width)) * np.exp(rng.uniform(np.log(0.01), np.log(0.5), (n, 1)))
    moved = (parents + np.copysign(np.maximum(np.abs(steps), 0.6 * cell), steps)).clip(0, 1)
    other = (parents + cell + rng.random((n, width)) * (1 - cell) - cell / 2) % 1
    moved = np.where(encoding.unordered, other, moved)
    return encoding.snapped(np.where(chosen & encoding.free, moved, parents))


def propose(
    surrogate: Surrogate, boldness: Array, strangers: list[Calibration]
) -> list[Calibration]:
    """About one calibration for each boldness. `strangers` are further places to set out from."""
    encoding, rng = surrogate.encoding, surrogate.rng
    functions, rules = surrogate.functions(boldness), Rules(encoding, rng)
    pool = encoding.points(surrogate.ranked()[:STARTS] + strangers)
    scores = functions(pool)
    columns = np.arange(len(boldness))
    best, lowest = pool[scores.argmin(0)], scores.min(0)
    for _ in range(ROUNDS):
        parents = best[np.arange(CANDIDATES) % len(best)]
        pool = rules.apply(_mutants(surrogate, parents), parents)
        if len(pool):
            scores = functions(pool)
            winners = scores.argmin(0)
            better = scores[winners, columns] < lowest
            best[better], lowest[better] = pool[winners[better]], scores[winners, columns][better]
    return [found for point in best if (found := encoding.calibration(point))]
