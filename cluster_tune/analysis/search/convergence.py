"""How good each tuner's best calibration was as the budget went."""

from typing import NamedTuple

import numpy as np

from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.statistics.arrays import Floats, Integers, positions
from cluster_tune.analysis.study import Study

_POINTS = 400


class Curves(NamedTuple):
    tuner: str
    runs: Integers
    costs: Floats  # a row for each repetition; NaN before its first best and beyond its last run


class Convergence(NamedTuple):
    curves: list[Curves]
    default: float | None  # on the same scale, if any tuner ran it


def convergence(study: Study, training: Training) -> Convergence:
    if np.isnan(training.costs).all():
        return Convergence([], None)
    estimates = np.append(_estimates(training, study.job.maximise), np.nan)  # −1 is unknown
    curves = []
    for tuner in study.tuners:
        own = [(i, t.answer) for i, t in enumerate(study.tunings) if t.tuner == tuner]
        last = max(answer.spent for _, answer in own)
        runs = np.unique(np.linspace(0, last, _POINTS).round().astype(np.int64))
        costs = np.empty((len(own), len(runs)))
        for row, (i, answer) in zip(costs, own, strict=True):
            named, bests = training.bests[i]
            row[:] = estimates[np.append(bests, -1)[np.searchsorted(named, runs, "right") - 1]]
            row[(runs > answer.spent) & (not answer.stopped)] = np.nan
        if not np.isnan(costs).all():
            curves.append(Curves(tuner, runs, costs))
    run = positions(training.ids, [study.default_id]) == 0
    return Convergence(curves, float(estimates[:-1][run][0]) if run.any() else None)


def _estimates(training: Training, maximise: bool) -> Floats:
    """Each calibration's mean cost over all training instances, from those that it met."""
    costs, instances, calibrations = training.costs, training.instances, training.calibrations
    extreme = np.fmin if maximise else np.fmax
    worst = np.full(instances.max() + 1, np.nan)
    extreme.at(worst, instances, costs)
    worst[np.isnan(worst)] = extreme.reduce(worst)
    costs = np.where(np.isnan(costs), worst[instances], costs)  # a failure must not look good
    if costs.min() > 0:
        levels = np.exp(training.effects(np.log(costs))[1])
        ratios = np.bincount(calibrations, costs) / np.bincount(calibrations, levels[instances])
        return np.asarray(ratios * levels.mean())
    effects, levels = training.effects(costs)
    return np.asarray(np.clip(effects + levels.mean(), costs.min(), costs.max()))
