"""How much the cost varied with each parameter, over all the calibrations that were tried.

That is not what the answer's changes are worth, which only an ablation shows.

Each run's cost is taken in per cent of its instance's usual cost, and an additive model explains
the calibrations' means.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.statistics.additive import LEVELS, fit
from cluster_tune.analysis.statistics.arrays import Floats, Integers, means_by
from cluster_tune.analysis.study import Study
from cluster_tune.space import Parameter, text

FEWEST = 12  # calibrations
_CELLS, _SAMPLE = 1_000_000, (200, 20_000)  # of the model's table; its fewest and most rows


class Levels(NamedTuple):
    """A parameter's values, in at most LEVELS groups."""

    codes: Integers  # by calibration; −1 where it is inactive
    values: list[Any]  # each group's mean if they are numbers, else its name


class Effect(NamedTuple):
    parameter: Parameter
    share: float  # of the variance that all the parameters explain
    values: list[Any]
    changes: Floats  # in the cost that each value brings, in per cent


class Importance(NamedTuple):
    effects: list[Effect]  # the most important first
    calibrations: int
    explained: float  # the share of variance, among calibrations that the model had not seen


def importance(study: Study, training: Training) -> Importance | None:
    """None if too few calibrations were run."""
    space, tried = study.job.space, len(training.ids)
    if tried < FEWEST or np.isnan(training.costs).all():
        return None
    size = int(np.clip(_CELLS // len(space), *_SAMPLE))
    chosen = np.random.default_rng(0).permutation(tried)[:size]
    costs, instances = training.filled, training.instances
    sizes = training.levels if costs.min() > 0 else means_by(instances, abs(costs))
    per_cent = 100 * costs / np.where(sizes > 0, sizes, 1)[instances]
    outcomes = training.effects(per_cent.clip(-1e100, 1e100))[0][chosen]  # so that squares exist
    runs = np.bincount(training.calibrations)[chosen]
    columns = zip(space.parameters, training.values(chosen).columns, strict=True)
    varied = [(p, found) for p, column in columns if len((found := _levels(p, column)).values) > 1]
    if not varied:
        return None
    codes = np.column_stack([levels.codes for _, levels in varied])
    ordered = [p.numeric or p.kind == "ordinal" for p, _ in varied]
    # An incumbent's thousand runs are still one point of the space.
    curves, explained = fit(codes, ordered, outcomes, runs / (runs + 3))
    own = [curve[: len(levels.values)] for curve, (_, levels) in zip(curves, varied, strict=True)]
    variances = np.array([np.append(c, 0)[at].var() for c, at in zip(own, codes.T, strict=True)])
    shares = variances / (variances.sum() or 1)
    effects = [
        Effect(parameter, float(share), levels.values, curve)
        for (parameter, levels), share, curve in zip(varied, shares, own, strict=True)
    ]
    return Importance(sorted(effects, key=lambda effect: -effect.share), len(chosen), explained)


def _levels(parameter: Parameter, column: pa.ChunkedArray) -> Levels:
    """Where there are too many values, rare categories share a group, and others form spans."""
    groups = cells = np.asarray(column.drop_null())
    if not parameter.numeric:  # a value stands for its place in the list
        places = {key: i for i, v in enumerate(parameter.values) for key in (v, text(v))}
        groups = cells = np.array([places[cell] for cell in cells.tolist()], np.int64)
    if (many := len(np.unique(cells)) > LEVELS) and parameter.kind == "categorical":
        common = np.argsort(-np.bincount(cells), kind="stable")[: LEVELS - 1]
        groups = cells = np.where(np.isin(cells, common), cells, len(parameter.values))
    elif many:
        scale = np.log(cells) if parameter.log and cells.min() > 0 else cells.astype(float)
        groups = np.searchsorted(np.linspace(scale.min(), scale.max(), LEVELS + 1)[1:-1], scale)
    own, codes = np.unique(groups, return_inverse=True)[1], np.full(len(column), -1)
    codes[np.asarray(column.is_valid())] = own
    if parameter.numeric:
        return Levels(codes, means_by(own, cells.astype(float)).tolist())
    names, spans = [*map(text, parameter.values), "(others)"], many and parameter.kind == "ordinal"
    return Levels(codes, ["from " * spans + names[cells[own == g].min()] for g in np.unique(own)])
