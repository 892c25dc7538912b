"""Finds the best point of each of some functions, by mutation and selection."""

from collections.abc import Callable
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array, Encoding, snapped

ROUNDS = (10, 15)  # of mutation and selection, for few parameters and for many
CANDIDATES = 256  # in each round, shared by all functions
PAYS = 0.7  # the share of optima that must agree on a change, where parameters are many
CHECKS = 600  # values checked against the rules in one round: that work is not vectorised

Losses = Callable[[Array], Array]  # from points to a column for each function


class Rules:
    """Applies conditions, dependent bounds and forbidden combinations to many points."""

    def __init__(self, encoding: Encoding, rng: np.random.Generator) -> None:
        space = encoding.space
        self._encoding, self._rng = encoding, rng
        self._deciding = sorted(space.index[name] for name in space.ruled)
        self._bounded = sorted(space.index[name] for name in space.adjustable)
        self._usual: list[Any] = [p.usual() for p in space.parameters]
        self._known: dict[bytes, Array | None] = {}

    def apply(self, points: Array, parents: Array) -> Array:
        """The allowed points. Most differ from their parents in nothing that decides a rule."""
        if not self._deciding:
            return points
        own, inherited = points[:, self._deciding], parents[:, self._deciding]
        changed = np.flatnonzero(((own != inherited) & ~np.isnan(own)).any(1))
        allowed = np.ones(len(points), bool)
        allowed[changed] = False
        checked = self._rng.permutation(changed)[: max(5, CHECKS // len(self._deciding))]
        drawn = snapped(self._rng.random(points[checked].shape), self._encoding.levels)
        for i, point in zip(
            checked, np.where(np.isnan(points[checked]), drawn, points[checked]), strict=True
        ):
            key = point[self._deciding].tobytes()
            if key not in self._known:
                self._known[key] = self._shifts(point)
            if (shifts := self._known[key]) is not None:
                points[i], allowed[i] = point + shifts, True
        return np.asarray(points[allowed])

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


class Search:
    """Parameters with more `relevance` change more often. `starts` are points to set out from."""

    def __init__(
        self, encoding: Encoding, relevance: Array, starts: Array, rng: np.random.Generator
    ) -> None:
        self._encoding, self._relevance, self._starts, self._rng = encoding, relevance, starts, rng
        self._rules = Rules(encoding, rng)

    def optima(self, losses: Losses) -> list[Calibration]:
        """The best calibration for each function."""
        return list(filter(None, map(self._encoding.calibration, self._lowest(losses))))

    def _lowest(self, losses: Losses) -> Array:
        """The best point that is found for each function."""
        pool = np.vstack([self._encoding.default, self._starts])
        scores = losses(pool)
        best, lowest = pool[scores.argmin(0)], scores.min(0)
        columns = np.arange(len(best))
        for _ in range(np.clip(self._encoding.free.sum(), *ROUNDS)):
            if len(pool := self._mutants(best)):
                scores = losses(pool)
                winners = scores.argmin(0)
                better = scores[winners, columns] < lowest
                best[better] = pool[winners[better]]
                lowest[better] = scores[winners, columns][better]
        return np.asarray(best)

    def consensus(self, losses: Losses) -> list[Calibration]:
        """The middle of the functions' optima, with only the changes that enough of them make.

        Noise sends a single optimum to the ends of the ranges, and makes changes that do not pay.
        """
        encoding, optima = self._encoding, self._lowest(losses)
        needed = PAYS * encoding.crowded * encoding.space.states_default
        middle = encoding.default.copy()
        for i, column in enumerate(optima.T):
            if not len(own := column[~np.isnan(column)]):
                continue
            if encoding.unordered[i]:
                value, agreeing = mode(own.tolist()), own != middle[i]
            else:
                outer = len(own) // 6  # a plain mean could never reach the end of a range
                value = np.sort(own)[outer : len(own) - outer].mean()
                agreeing = (own - middle[i]) * (value - middle[i]) > 0
            if np.isnan(middle[i]) or agreeing.mean() >= needed:
                middle[i] = value
        return list(islice(filter(None, map(encoding.calibration, [middle, *optima])), 1))

    def _mutants(self, points: Array) -> Array:
        """Allowed points that differ from these in a few parameters. Some changes are undone."""
        encoding, rng = self._encoding, self._rng
        chances = np.cumsum(~np.isnan(points) * encoding.free * np.sqrt(self._relevance) + 1e-9, 1)
        chances = chances / chances[:, -1:] + np.arange(len(points))[:, None]
        count = min(CANDIDATES, 96 + 16 * len(points))
        origins = np.arange(count) % len(points)
        rows = np.repeat(np.arange(count), rng.geometric(0.4, count))
        places = np.searchsorted(chances.ravel(), origins[rows] + rng.random(len(rows)))
        columns, parents = places % points.shape[1], points[origins]
        old, levels = parents[rows, columns], encoding.levels[columns]
        cell = 1 / np.where(levels > 0, levels, np.inf)
        steps = rng.normal(size=len(rows)) * (100 ** -rng.random(count))[rows]
        moved = (old + np.copysign(np.maximum(np.abs(steps), 0.6 * cell), steps)).clip(0, 1)
        other = (old + cell / 2 + rng.random(len(rows)) * (1 - cell)) % 1
        new = snapped(np.where(encoding.unordered[columns], other, moved), levels)
        back = encoding.default[columns]
        undone = (rng.random(len(rows)) < 0.25) & (np.abs(old - back) > 0)
        mutants = parents.copy()
        mutants[rows, columns] = np.where(undone, back, new)
        return self._rules.apply(mutants, parents)
