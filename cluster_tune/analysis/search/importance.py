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
    outcomes = training.effects(100 * costs / np.where(sizes > 0, sizes, 1)[instances])[0][chosen]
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
    active = np.asarray(column.is_valid())
    cells = np.asarray(column.drop_null())
    found, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    values: list[Any] = found.tolist()
    if parameter.numeric and len(found) > LEVELS:
        scale = np.log(found) if parameter.log and found[0] > 0 else found.astype(float)
        edges = np.linspace(scale[0], scale[-1], LEVELS + 1)[1:-1]
        codes = np.unique(np.searchsorted(edges, scale), return_inverse=True)[1][codes]
        values = means_by(codes, cells.astype(float)).tolist()
    elif not parameter.numeric:
        listed = {key: i for i, v in enumerate(parameter.values) for key in (v, text(v))}
        places = [listed[value] for value in values]
        groups, values = _listed_groups(parameter, np.array(places, np.int64), counts)
        codes = groups[codes]
    full = np.full(len(column), -1)
    full[active] = codes
    return Levels(full, values)


def _listed_groups(
    parameter: Parameter, places: Integers, counts: Integers
) -> tuple[Integers, list[Any]]:
    """In the listed order. A long ordinal is cut into spans, and rare categories share a group."""
    names = [text(parameter.values[place]) for place in np.sort(places)]
    ranks = np.argsort(np.argsort(places))
    if len(places) <= LEVELS:
        return ranks, names
    if parameter.kind == "ordinal":
        spans = np.arange(len(places)) * LEVELS // len(places)
        return spans[ranks], [f"from {names[i]}" for i in np.searchsorted(spans, range(LEVELS))]
    common = np.sort(ranks[np.argsort(-counts, kind="stable")[: LEVELS - 1]])
    groups = np.where(np.isin(ranks, common), np.searchsorted(common, ranks), LEVELS - 1)
    return groups, [*(names[i] for i in common), "(others)"]
