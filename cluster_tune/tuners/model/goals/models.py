"""A model for each measurement, and what the goals make of their scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from cluster_tune.job import Constraint
from cluster_tune.job.goals import measurement_names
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
LEAST_ALLOWED = 0.1  # the front is framed by at least this share of the known calibrations
ScoresByName = dict[str, Array]  # for each measurement, its model's scores by point and function


def _as_costs(index: int, sign: int, observations: Sequence[Observation]) -> list[Observation]:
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
            name: Means(fitting.surrogate(f"mean {name}", partial(_as_costs, i, sign)), problem)
            for i, (name, sign) in enumerate(self.signs.items())
        }
        fitter = fitting.fitter("failures")
        failed = any(None in seen.costs for seen in state.observations)
        self.encoding, risk = fitter.encoding, Risk(fitter, state.observations) if failed else None
        self._danger = risk and risk.function()
        self.known = list(self.means[names[0]].scores)
        # These three have a row for each known calibration, and one column.
        self.scores = {name: _upright(m.scores.values()) for name, m in self.means.items()}
        self.face_values = {n: _upright(m.face_values.values()) for n, m in self.means.items()}
        self.dangers = _upright(risk.dangers[c] if risk else 0 for c in self.known)
        self._leeways = [self._leeway(constraint) for constraint in self._constraints]
        self.typical_excess = [_typical(row) for row in self._excesses(self.scores, 0, 1)]
        charges = self.charges(self.scores, self.dangers, 0, 1)
        allowed = charges <= np.quantile(charges, LEAST_ALLOWED)
        self._frame = front.Frame(self._points(self.scores)[allowed])

    def _points(self, scores: ScoresByName) -> Array:
        """The objectives' means, negated where they are maximised, along a new last axis."""
        return np.stack([self.means[name].of(scores[name]) for name in self.objectives], -1)

    def framed(self, scores: ScoresByName) -> Array:
        """The same, on scales on which the known front spans 0 to 1."""
        return self._frame(self._points(scores))

    def sampled(self, boldness: Array) -> Callable[[Array], ScoresByName]:
        """`Surrogate.functions` of every measurement."""
        parts = {name: means.model.functions(boldness) for name, means in self.means.items()}
        return lambda points: {name: part(points) for name, part in parts.items()}

    def dangers_at(self, points: Array) -> Array:
        """A column of `Risk`'s dangers, for points of the encoding."""
        return self._danger(*self.encoding.features(points)) if self._danger else np.zeros(1)

    def _signed_means(self, constraint: Constraint, scores: ScoresByName) -> dict[str, Array]:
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

    def _excesses(self, scores: ScoresByName, caution: Array | float, runs: int) -> Iterator[Array]:
        for constraint, leeway in zip(self._constraints, self._leeways, strict=True):
            means = self._signed_means(constraint, scores)
            if leeway is None:
                margins = {
                    n: caution * self.means[n].expected_margin(scores[n], runs) for n in means
                }
                yield excess(constraint, means, margins)
            else:
                yield excess(constraint, means, {}) - leeway / np.maximum(caution, 1)

    def charges(
        self, scores: ScoresByName, dangers: Array, caution: Array | float, runs: int
    ) -> Array:
        """For failing, and for breaking constraints.

        The limits are tightened by `caution` times the margins that `runs` runs would leave.
        """
        total: Array = FAILURE_COST * dangers + np.zeros(scores[self.objectives[0]].shape)
        for over, unit in zip(
            self._excesses(scores, caution, runs), self.typical_excess, strict=True
        ):
            total += EXCESS_COST * np.clip(over / unit, 0, MOST_EXCESS)
        return total

    def reaches(self, scores: ScoresByName, towards: Array) -> Array:
        """Higher is better. A single objective is taken by its score, which never levels off."""
        if len(self.objectives) > 1:
            return front.reach(self.framed(scores), towards)
        (name,) = self.objectives
        result: Array = -scores[name] / (4 * self.scores[name].std() or 1)
        return result


def _upright(values: Iterable[float]) -> Array:
    return np.fromiter(values, float)[:, None]


def _typical(excesses: Array) -> float:
    finite = np.abs(excesses[np.isfinite(excesses)])
    return float(np.quantile(finite, 0.75) or finite.max() or 1) if len(finite) else 1
