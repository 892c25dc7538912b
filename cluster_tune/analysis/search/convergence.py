"""How good each tuner's best calibration was as the budget went.

A calibration is often named best for one lucky run, so its own few runs say little of it. Only
those with enough runs get an estimate here, and each estimate has an interval.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.search.trajectory import tested_milestones, trajectories
from cluster_tune.analysis.statistics.arrays import Floats, Integers, mean, means_by, positions
from cluster_tune.analysis.statistics.comparison import LEVEL, compare
from cluster_tune.analysis.statistics.intervals import Interval
from cluster_tune.analysis.study import Study

ENOUGH, FEWEST = 10, 3  # runs; fewer than enough will do for a tuner that never makes more
_MOST_CAPPED = 0.1  # of a calibration's runs: beyond it, the estimate would rest on guesses
_UNKNOWN = Interval(math.nan, math.nan, math.nan)


class Curve(NamedTuple):
    """One tuning's successive best calibrations."""

    tuner: str
    spent: Floats  # when each was named, in runs or seconds, and then when the tuning ended
    costs: Floats  # a row for each: the estimate and its interval's ends, or NaN
    finished: bool

    def at(self, spent: Floats) -> Floats:
        """The rows of whichever was the best at those moments."""
        current = np.searchsorted(self.spent[:-1], spent, "right") - 1
        current[(spent > self.spent[-1]) & (not self.finished)] = -1
        return np.vstack([self.costs, _UNKNOWN])[current]


class Convergence(NamedTuple):
    """What a convergence figure draws."""

    curves: list[Curve]
    default: float | None  # on the same scale, if it is known


def in_seconds(study: Study) -> bool:
    return all(tuning.answer.budget_seconds for tuning in study.tunings)


def in_training(study: Study, training: Training) -> Convergence:
    """In training cost."""
    if np.isnan(training.costs).all():
        return Convergence([], None)
    estimator, curves = _Estimator(training, study), []
    for tuning, way in zip(study.tunings, trajectories(study), strict=True):
        bests = positions(way.ids, training.ids)
        enough = int(np.clip(estimator.runs[bests].max(initial=0), FEWEST, ENOUGH))
        costs = np.array([estimator.interval(best, enough) for best in bests]).reshape(-1, 3)
        if not np.isnan(costs).all():
            spent = way.seconds if in_seconds(study) else way.runs
            curves.append(Curve(tuning.tuner, spent, costs, bool(tuning.answer.stopped)))
    position = positions([study.default_id], training.ids)[0]
    default = estimator.interval(position, FEWEST).estimate
    return Convergence(curves, None if math.isnan(default) else default)


def record_cautious_costs(study: Study) -> None:
    """Make untested answers comparable, though each met other instances and numbers of runs."""
    training, answers = Training(study), [tuning.answer for tuning in study.tunings]
    if np.isnan(training.costs).all():
        return
    estimator = _Estimator(training, study, most_capped=1)  # no estimate would put an answer last
    places = positions([answer.calibration_id or "" for answer in answers], training.ids)
    for answer, place in zip(answers, places, strict=True):
        _, low, high = estimator.interval(place, FEWEST)
        # The last digits depend on the order in which the runs happened to be stored.
        worse = float(f"{low if study.job.maximise else high:.8g}")
        answer.cautious_cost = worse if math.isfinite(worse) else None


def on_tests(study: Study) -> Convergence:
    """In test cost, for the folders in which earlier answers were tested.

    An interval is that of the change against the default, about the default's mean.
    """
    curves, default = [], None
    asked = [results for results in study.folders if any(tested_milestones(results))]
    for tuning, (ids, _, runs, seconds) in zip(study.tunings, trajectories(study), strict=True):
        tests = study.tests[tuning.results]
        if tuning.results not in asked or study.default_id not in tests.costs or not ids:
            continue
        others = tests.costs[study.default_id]
        found = {
            key: _against(tests.costs[key], others, tests.instances)
            for key in tests.costs.keys() & set(ids)
        }
        costs = np.array([found.get(key, _UNKNOWN) for key in ids]).reshape(-1, 3)
        curves.append(Curve(tuning.tuner, seconds if in_seconds(study) else runs, costs, True))
        default = mean(others)
    return Convergence(curves, default)


def _against(costs: Floats, others: Floats, instances: Integers) -> Interval:
    found = compare(costs, others, instances)
    if found.change is None:
        return _UNKNOWN
    base = float(others[~np.isnan(costs + others)].mean())
    return Interval(*(base * (1 + x / 100) if found.relative else base + x for x in found.change))


class _Estimator:
    """A calibration's mean cost over all the training instances that any tuner ran.

    Where it has no run, it is taken to stand to that instance's usual cost as it does elsewhere.
    """

    def __init__(self, training: Training, study: Study, most_capped: float = _MOST_CAPPED) -> None:
        self._costs, self._instances = training.filled, training.instances
        self._positive, self._levels = bool(self._costs.min() > 0), training.levels
        self._order = np.argsort(training.calibrations, kind="stable")
        counts = np.bincount(training.calibrations)
        self._starts = np.append(0, np.cumsum(counts))
        trusted = means_by(training.calibrations, training.capped * 1.0) <= most_capped
        self.runs = np.append(counts * trusted, 0)  # the last is for position −1
        # Where seeds do nothing, a calibration is known exactly once it has met so many instances.
        self._exact = len(study.job.train) if study.job.target.deterministic else math.inf

    def interval(self, calibration: int, enough: int) -> Interval:
        if self.runs[calibration] < min(enough, self._exact):
            return _UNKNOWN
        rows = self._order[self._starts[calibration] : self._starts[calibration + 1]]
        costs, instances, levels = self._costs[rows], self._instances[rows], self._levels
        own = means_by(instances, costs, len(levels))
        seen = ~np.isnan(own)
        if self._positive:
            usual = levels * (own[seen].sum() / levels[seen].sum())
        else:
            usual = levels + (own - levels)[seen].mean()
        estimate = float(np.where(seen, own, usual).mean())
        if seen.sum() >= self._exact:
            return Interval(estimate, estimate, estimate)
        weights = 1 / np.bincount(instances)[instances]
        quantile = float(stdtrit(len(rows) - 1, (1 + LEVEL) / 2))
        if not self._positive:
            margin = quantile * _error(costs - usual[instances], weights)
            return Interval(estimate, estimate - margin, estimate + margin)
        # Costly instances weigh most, so the errors of their runs do.
        margin = quantile * _error(np.log(costs / usual[instances]), weights * usual[instances])
        return Interval(estimate, estimate * math.exp(-margin), estimate * math.exp(margin))


def _error(residuals: Floats, weights: Floats) -> float:
    """Of a weighted mean."""
    return float(residuals.std(ddof=1) * np.linalg.norm(weights / weights.sum()))
