"""Estimates of a measurement's mean over the training instances, in the measurement's own unit."""

import math
from statistics import mean
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.goals.residuals import checked_scores, residuals
from cluster_tune.tuners.model.surrogate import Surrogate
from cluster_tune.tuners.protocol import Problem

CONFIDENCE = 0.99  # one-sided, of a margin
FEWEST_RUNS = 5  # for a margin: fewer say too little about the scatter
KNOTS = 24  # scores at which the map from scores to means is tabulated
# Scores this many standard deviations apart count as alike: for a mean, and for a variance, which
# needs many more runs if rare ones decide it.
NEARBY, NEARBY_SCATTER = 0.25, 1.0


class Estimate(NamedTuple):
    mean: float
    margin: float  # the true mean is within this, on either side with `CONFIDENCE`
    complete: bool  # whether the calibration ran on every instance


class _Level(NamedTuple):
    """What is expected of a calibration with a given score."""

    by_instance: Array  # NaN for an instance of which nothing is known
    variance: float  # of a run about its instance's value


class Means:
    """Turns a surrogate's scores into means, and checks them against a calibration's own runs.

    A score is on a bent scale, and relative to each instance. To undo that, every run is moved
    by the gap between the score in question and its own calibration's, and taken back to its unit.
    Runs of calibrations with a similar score count most. The surrogate's costs may be negated.
    """

    def __init__(self, model: Surrogate, problem: Problem) -> None:
        self.model, self._problem, runs = model, problem, model.runs
        self._scores = model.scores[runs.owners]
        self._spread = float(self._scores.std()) or 1
        # Working in units of the largest value keeps squares finite.
        self._unit = float(np.abs(runs.costs).max()) or 1
        self._costs = runs.costs / self._unit
        self._floor = np.full(
            runs.instances.max() + 1, np.inf if runs.costs.min() >= 0 else -np.inf
        )
        np.minimum.at(self._floor, runs.instances, self._costs / 4)
        errors = residuals(model)
        fitted = model.scale.inverse(model.scale.values - errors) / self._unit
        fitted = np.maximum(fitted, self._floor[runs.instances])
        # For a positive measurement, each run's cost as a multiple of what the model expects.
        self._ratios = self._costs / fitted if self._floor.min() > 0 else None
        self.scores, self.face_values = checked_scores(model, errors)
        inner = np.quantile(self._scores, np.linspace(0, 1, KNOTS))
        outer = inner[[0, 0, -1]] + self._spread * np.array([-2, -0.5, 2])
        faces = self.face_values.values()
        self._knots = np.unique([*inner, *outer, min(faces), max(faces)])
        levels = [self._level(score) for score in self._knots]
        self._means = np.maximum.accumulate([level.by_instance.mean() for level in levels])
        if not np.ptp(self._costs):  # the scale of a constant is arbitrary
            self._means[:] = self._costs[0]
        self._variances = np.array([level.variance for level in levels])
        self._unseen = np.array([self._unseen_variance(level.by_instance) for level in levels])

    def _level(self, score: float, without: list[int] | None = None) -> _Level:
        instances, gaps = self.model.runs.instances, score - self._scores
        moved = self.model.scale.inverse(self.model.scale.values + gaps) / self._unit
        moved = np.maximum(moved, self._floor[instances])
        widths = self._spread * np.array([[NEARBY], [NEARBY_SCATTER]])
        likeness = 1 / (1 + (gaps / widths) ** 2) ** 2 + 1e-6
        likeness[:, without or []] = 0
        weights, wide = likeness
        totals, sums = np.bincount(instances, weights), np.bincount(instances, weights * moved)
        rest = totals[instances] - weights
        judged = (rest > 1e-7) & (weights > 0)  # the runs that have others to be compared with
        errors = moved[judged] - (sums[instances] - weights * moved)[judged] / rest[judged]
        variance = np.average(errors**2, weights=wide[judged]) if judged.any() else moved.var()
        by_instance = sums / np.where(totals > 0, totals, np.nan)
        if self._ratios is not None and wide.any():
            # Noise often multiplies, as in times. Moving runs on another scale can flatten it.
            usual = np.nan_to_num(by_instance)[instances]
            luck = self._ratios / np.average(self._ratios, weights=wide * usual)
            variance = max(variance, np.average((usual * (luck - 1)) ** 2, weights=wide))
        return _Level(by_instance, float(variance))

    def _unseen_variance(self, by_instance: Array) -> float:
        """What the instances on which nothing has succeeded add to the variance of a mean."""
        seen, every = len(by_instance), len(self._problem.instances)
        return float((1 - seen / every) * by_instance.var() / max(1, seen - 1))

    def of(self, scores: Array) -> Array:
        """The model's means for some scores."""
        result: Array = self._unit * np.interp(scores, self._knots, self._means)
        return result

    def expected_margin(self, scores: Array, runs: int) -> Array:
        """About the margin that calibrations with these scores will have after `runs` runs."""
        untried = max(0, 1 - runs / len(self._problem.instances))
        share = (untried if self._problem.deterministic else 1) / runs
        errors = np.sqrt(share * self._variances + self._unseen)
        result: Array = self._unit * _quantile(runs) * np.interp(scores, self._knots, errors)
        return result

    def estimate(self, calibration: Calibration) -> Estimate:
        """From its own runs. Other calibrations only tell how its missing instances compare."""
        own, problem = self.model.own_runs(calibration), self._problem
        costs, instances = self._costs[own], self.model.runs.instances[own]
        counts = np.bincount(instances, minlength=len(self._floor))
        met, complete = counts > 0, bool(np.count_nonzero(counts) == len(problem.instances))
        constant = len(own) >= FEWEST_RUNS and not np.ptp(costs)  # as a model's size may be
        if constant or (complete and problem.deterministic):
            return Estimate(mean(self.model.runs.costs[own].tolist()), 0, complete)
        level = self._level(self.model.score(calibration), without=own)
        means = np.bincount(instances, costs, len(counts)) / np.maximum(counts, 1)
        gaps = (means - level.by_instance)[met]
        gaps = gaps[~np.isnan(gaps)]
        values = np.where(met, means, level.by_instance + (gaps.mean() if len(gaps) else 0))
        overall = float(self._unit * values.mean())
        if len(own) < FEWEST_RUNS:
            return Estimate(overall, math.inf, complete)

        # Runs that happen to miss a skewed tail understate the scatter, so others' is a floor.
        between = max(gaps.var(ddof=1) if len(gaps) > 1 else 0, level.variance)
        repeats, within = len(own) - met.sum(), 0 if problem.deterministic else between
        if repeats >= max(FEWEST_RUNS - 1, met.sum() / 2):
            within = max(((costs - means[instances]) ** 2).sum() / repeats, level.variance)
        missing, known = (~met).sum(), max(1, len(gaps))
        # Noise in its own runs counts again in the mean gap, which fills the missing instances.
        total = within * (1 / counts[met]).sum() + between * missing * (1 + missing / known)
        total += 2 * within * (1 / counts[met]).mean() * missing
        variance = total / len(values) ** 2 + self._unseen_variance(values)
        return Estimate(overall, self._unit * _quantile(len(own)) * math.sqrt(variance), complete)


def _quantile(runs: int) -> float:
    return float(stdtrit(max(runs, FEWEST_RUNS) - 1, CONFIDENCE))
