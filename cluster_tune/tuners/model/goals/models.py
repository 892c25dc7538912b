"""A model for each measurement, joined into one score for the search."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from cluster_tune.job import Constraint
from cluster_tune.job.goals import measurement_names
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.fitting import Fitting
from cluster_tune.tuners.model.goals import front
from cluster_tune.tuners.model.goals.limits import excess
from cluster_tune.tuners.model.goals.means import Means
from cluster_tune.tuners.model.goals.tuner import objectives_of
from cluster_tune.tuners.model.risk import Risk
from cluster_tune.tuners.model.state import Observation, State, successes

# Charges, where the objectives span 1: for a typical excess over a limit, and for always failing.
EXCESS_COST, FAILURE_COST = 10.0, 4.0
MOST_EXCESS = 1e6  # typical ones; a constraint that cannot be computed counts as this
Scores = dict[str, Array]  # each measurement's surrogate's, by point and function


def _column(index: int, sign: int, observations: Sequence[Observation]) -> list[Observation]:
    """The runs that count, with one of their measurements for a cost."""
    return [
        seen._replace(
            outcomes=tuple(o._replace(cost=sign * o.measurements[index]) for o in seen.outcomes)
        )
        for seen in successes(observations)
    ]


class Models:
    """The fitted models of a job with goals. `known` lists the calibrations that have succeeded."""

    def __init__(self, state: State, fitting: Fitting) -> None:
        problem, self.rng = state.problem, fitting.rng
        objectives, self._constraints = objectives_of(problem), problem.constraints
        self.objectives = [objective.name for objective in objectives]
        names = measurement_names(objectives, problem.constraints)
        self.signs = dict.fromkeys(names, 1) | {o.name: -1 for o in objectives if o.maximise}
        self.means = {
            name: Means(fitting.surrogate(f"mean {name}", partial(_column, i, sign)), problem)
            for i, (name, sign) in enumerate(self.signs.items())
        }
        fitter = fitting.fitter("failures")
        failed = any(None in seen.costs for seen in state.observations)
        self.encoding, self.risk = fitter.encoding, None
        if failed:
            self.risk = Risk(fitter, state.observations)
        self.known = list(dict.fromkeys(self.means[names[0]].model.runs.calibrations))
        self.scores = {
            name: np.array([[means.model.score(c)] for c in self.known])
            for name, means in self.means.items()
        }
        self.dangers = np.array([self.risk.dangers[c] if self.risk else 0 for c in self.known])
        self._leeways = [self._leeway(constraint) for constraint in self._constraints]
        self.typical_excess = [_typical(row) for row in self._excesses(self.scores, 0, 1)]
        charges = self.charges(self.scores, 0, 1)[:, 0] + FAILURE_COST * self.dangers
        allowed = charges <= np.quantile(charges, 0.1)
        self._frame = front.Frame(self.points(self.scores)[allowed, 0])

    def points(self, scores: Scores) -> Array:
        """The objectives' means, negated where they are maximised, along a new last axis."""
        return np.stack([self.means[name].of(scores[name]) for name in self.objectives], -1)

    def luckiest(self) -> list[Calibration]:
        """The front of the known calibrations if their own runs are taken at face value."""
        rows = {calibration: row for row, calibration in enumerate(self.known)}
        scores = {}
        for name, means in self.means.items():
            runs = means.model.runs
            owners = np.array([rows[c] for c in runs.calibrations])[runs.owners]
            scores[name] = np.bincount(owners, means.model.scale.values) / np.bincount(owners)
        allowed = np.flatnonzero((self.charges(scores, 0, 1) == 0) & (self.dangers == 0))
        points = np.column_stack([scores[name][allowed] for name in self.objectives])
        return [self.known[allowed[row]] for row in front.undominated(points)]

    def _signed_means(self, constraint: Constraint, scores: Scores) -> dict[str, Array]:
        return {n: self.signs[n] * self.means[n].of(scores[n]) for n in constraint.names}

    def _leeway(self, constraint: Constraint) -> float | None:
        """For a limit such as `errors <= 0`, which runs can reach but never get within.

        A smooth model predicts some excess even where there is none. This is how much it
        predicts for most runs that are right on the limit. None for any other constraint.
        """
        models = {name: self.means[name].model for name in constraint.names}
        actual = excess(
            constraint, {n: self.signs[n] * m.runs.costs for n, m in models.items()}, {}
        )
        if actual.min() != 0:
            return None
        scores = {name: model.scores[model.runs.owners] for name, model in models.items()}
        predicted = excess(constraint, self._signed_means(constraint, scores), {})
        return float(np.quantile(predicted[actual == 0], 0.9))

    def _excesses(self, scores: Scores, caution: Array | float, runs: int) -> Iterator[Array]:
        for constraint, leeway in zip(self._constraints, self._leeways, strict=True):
            means = self._signed_means(constraint, scores)
            if leeway is None:
                margins = {
                    n: caution * self.means[n].expected_margin(scores[n], runs) for n in means
                }
                yield excess(constraint, means, margins)
            else:
                yield excess(constraint, means, {}) - leeway / np.maximum(caution, 1)

    def charges(self, scores: Scores, caution: Array | float, runs: int) -> Array:
        """For breaking constraints, with `caution` times the margins that `runs` runs leave."""
        total = np.zeros(scores[self.objectives[0]].shape)
        for over, unit in zip(
            self._excesses(scores, caution, runs), self.typical_excess, strict=True
        ):
            total += EXCESS_COST * np.clip(over / unit, 0, MOST_EXCESS)
        return total

    def reaches(self, scores: Scores, towards: Array) -> Array:
        """Higher is better. A single objective is taken by its score, which never levels off."""
        if len(self.objectives) > 1:
            return front.reach(self._frame(self.points(scores)), towards)
        (name,) = self.objectives
        result: Array = -scores[name] / (4 * self.scores[name].std() or 1)
        return result


def _typical(excesses: Array) -> float:
    finite = np.abs(excesses[np.isfinite(excesses)])
    return float(np.quantile(finite, 0.75) or finite.max() or 1) if len(finite) else 1


class Blend:
    """A `Searchable` whose every function has a direction along the front, and a caution."""

    def __init__(self, models: Models, caution: Array, runs: int, ends: float = 0) -> None:
        """There is a function for each caution. `Models.charges` explains it and `runs`.

        About the share `ends` of them pursue a single objective, and so lengthen the front.
        """
        self._models, self._caution, self._runs = models, caution, runs
        self.encoding, self.rng = models.encoding, models.rng
        towards = front.directions(len(caution), len(models.objectives), self.rng)
        single = self.rng.random((len(caution), 1)) < ends
        self._towards = np.where(single, towards == towards.max(1, keepdims=True), towards)
        self.relevance = np.mean([means.model.relevance for means in models.means.values()], 0)

    def _losses(self, scores: Scores, dangers: Array) -> Array:
        charges = self._models.charges(scores, self._caution, self._runs) + FAILURE_COST * dangers
        result: Array = charges - self._models.reaches(scores, self._towards)
        return result

    def known_losses(self) -> Array:
        """Of the known calibrations. Unlike `functions`, it heeds what is peculiar to each."""
        models, width = self._models, len(self._caution)
        scores = {name: column.repeat(width, 1) for name, column in models.scores.items()}
        return self._losses(scores, models.dangers[:, None])

    def ranked(self) -> list[Calibration]:
        """By their best rank under any of the functions."""
        ranks = self.known_losses().argsort(0).argsort(0).min(1)
        return [self._models.known[i] for i in ranks.argsort()]

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        models = self._models
        parts = {name: means.model.functions(boldness) for name, means in models.means.items()}
        danger = models.risk.function() if models.risk else lambda *features: np.zeros(1)

        def losses(points: Array) -> Array:
            scores = {name: part(points) for name, part in parts.items()}
            return self._losses(scores, danger(*self.encoding.features(points)))

        return losses
