"""Thompson sampling: each proposal is the best point that a search finds on its own function."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array, Encoding, snapped

ROUNDS = 10  # of mutation and selection, unless the caller asks for more
CANDIDATES = 256  # in each round, shared by all functions
STRIDES = np.geomspace(0.01, 0.5, 12)  # the sizes of mutations, as shares of the scale
STARTS = 96  # the best calibrations so far, from which the searches set out
CHECKS = 600  # values checked against the rules in one round: that work is not vectorised
# Plain Thompson sampling has a boldness of 1. Only the answer counts here, and runs that lie
# further apart place an optimum better, provided that there are enough for each parameter.
BOLDNESS_PER_ROOT_RUN, LEAST_BOLD, MOST_BOLD = 0.33, 1.0, 2.2


class Searchable(Protocol):
    """What the search needs of a model."""

    encoding: Encoding
    rng: np.random.Generator

    @property
    def relevance(self) -> Array:
        """How much each parameter seems to matter."""

    def ranked(self) -> list[Calibration]:
        """The calibrations that were run, best first."""

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        """Maps points to a column of scores for each boldness: 0 is the mean, 1 a sample."""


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


def _mutants(model: Searchable, best: Array) -> tuple[Array, Array]:
    """Mutants of some points, and their parents. Relevant parameters change more often."""
    encoding, rng = model.encoding, model.rng
    chances = np.cumsum(~np.isnan(best) * encoding.free * np.sqrt(model.relevance) + 1e-9, 1, float)
    chances = chances / chances[:, -1:] + np.arange(len(best))[:, None]
    origins = np.arange(CANDIDATES) % len(best)
    rows = np.repeat(np.arange(CANDIDATES), rng.geometric(0.4, CANDIDATES))
    places = np.searchsorted(chances.ravel(), origins[rows] + rng.random(len(rows)))
    columns = places % best.shape[1]
    parents = best[origins]
    old, levels = parents[rows, columns], encoding.levels[columns]
    cell = 1 / np.where(levels > 0, levels, np.inf)
    steps = rng.normal(size=len(rows)) * rng.choice(STRIDES, CANDIDATES)[rows]
    moved = (old + np.copysign(np.maximum(np.abs(steps), 0.6 * cell), steps)).clip(0, 1)
    other = (old + cell / 2 + rng.random(len(rows)) * (1 - cell)) % 1
    mutants = parents.copy()
    mutants[rows, columns] = snapped(np.where(encoding.unordered[columns], other, moved), levels)
    return mutants, parents


def boldnesses(model: Searchable, count: int, budget: int) -> Array:
    """How far each of `count` sampled functions may stray from the model's mean."""
    each = budget / max(1, model.encoding.free.sum())
    most = np.clip(BOLDNESS_PER_ROOT_RUN * each**0.5, LEAST_BOLD, MOST_BOLD)
    result: Array = most * model.rng.uniform(0.25, 1, count)
    return result


def propose(
    model: Searchable, boldness: Array, strangers: list[Calibration], rounds: int = ROUNDS
) -> list[Calibration]:
    """About one calibration for each boldness. `strangers` are further places to set out from."""
    encoding, rng = model.encoding, model.rng
    functions, rules = model.functions(boldness), Rules(encoding, rng)
    pool = encoding.points(model.ranked()[:STARTS] + strangers)
    scores = functions(pool)
    columns = np.arange(len(boldness))
    best, lowest = pool[scores.argmin(0)], scores.min(0)
    for _ in range(rounds):
        pool = rules.apply(*_mutants(model, best))
        if len(pool):
            scores = functions(pool)
            winners = scores.argmin(0)
            better = scores[winners, columns] < lowest
            best[better], lowest[better] = pool[winners[better]], scores[winners, columns][better]
    return [found for point in best if (found := encoding.calibration(point))]
