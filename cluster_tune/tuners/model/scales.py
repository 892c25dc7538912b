"""Ways to put costs of any sign and size, on unlike instances, on one scale."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cluster_tune.tuners.model.encoding import Array

KNEES = (1 / 27, 1 / 9, 1 / 3, 1, 3, 9, 100)  # in spreads above an instance's good level
LEVEL = 0.15  # the quantile of an instance's costs that counts as good
HIGHEST = 100  # a value that is turned back into a cost counts as at most this
MOST_HIDDEN = 6  # a run counts as at most e to this power times what was expected


class Scale(NamedTuple):
    """An increasing map from each instance's costs to values that a Gaussian process can fit."""

    values: Array  # of each run, near 0 where it is good
    log_slope: float  # the mean over the runs of log d(value)/d(cost), to compare likelihoods
    weights: Array  # of each instance: the cost that a unit of value is worth, near its good level
    linear_below: float  # the value at which it turns logarithmic
    inverse: Callable[[Array], Array]  # from a value for each run back to a cost

    def hidden(self, expected: Array) -> Array:
        """How much more each run's cost exceeds the expected one than its value shows."""
        turn = self.linear_below

        def cost(values: Array) -> Array:  # in units of the slope at the expected value
            start = np.maximum(expected, turn)
            bent = np.exp(np.minimum(np.maximum(values, turn) - start, MOST_HIDDEN))
            result: Array = bent * (1 + np.minimum(values - turn, 0))
            return result

        result: Array = np.maximum(cost(self.values) - cost(expected) - self.values + expected, 0)
        return result


def _quantiles(values: Array, groups: Array, share: float) -> Array:
    ordered, counts = values[np.lexsort((values, groups))], np.bincount(groups)
    places = np.cumsum(counts) - counts + share * (counts - 1)
    result: Array = np.interp(places, np.arange(len(values)), ordered)
    return result


def _spreads(costs: Array, instances: Array, excess: Array) -> Array:
    """Each instance's typical distance from its good level.

    Few runs say little, so it is shrunk towards a power of the instance's magnitude.
    """
    counts = np.bincount(instances)
    own = _quantiles(np.abs(excess), instances, 0.6)
    own = np.where(own > 0, own, np.bincount(instances, np.abs(excess)) / counts)
    known = own > 0
    if not known.any():
        return np.ones(len(counts))
    size = _quantiles(np.abs(costs), instances, 0.5)
    size = np.log(np.where(size > 0, size, np.where(known, own, own[known].min())))
    error = 0.1 + 3 / np.maximum(counts - 1.5, 0.1)  # the variance of log `own`
    weights = known / error
    x = size - np.average(size, weights=weights)
    y = np.log(np.where(known, own, 1))
    middle = np.average(y, weights=weights)
    power = np.clip((weights @ (x * y) + 2) / (weights @ x**2 + 2), 0, 1)
    rest = y - middle - power * x
    variance = max(0, np.average(rest**2 - error, weights=weights))
    result: Array = np.exp(middle + power * x + known * rest * variance / (variance + error))
    return result


def scales(costs: Array, instances: Array) -> Iterator[Scale]:
    """The scales to choose from. `instances` numbers each run's instance from 0, without gaps."""
    size = np.abs(costs).max() or 1
    costs = costs / size
    levels = _quantiles(costs, instances, LEVEL)
    excess = costs - levels[instances]
    spreads = np.maximum(_spreads(costs, instances, excess), 1e-100)
    for knee in KNEES:  # linear up to the knee and logarithmic beyond, so that disasters are tamed
        unit = knee * spreads[instances]
        above = np.log1p(np.maximum(excess / unit, 0))
        values = above + np.minimum(excess / unit, 0)
        inverse = partial(_unbent, size, levels[instances], unit)
        yield Scale(values, -float(np.mean(above + np.log(unit))), spreads, 0, inverse)
    if costs.min() >= 0 and costs.max() > 0:
        floor = 0 if costs.min() > 0 else np.quantile(costs[costs > 0], 0.1)
        logs = np.log(costs + floor)
        good = _quantiles(logs, instances, LEVEL)
        inverse = partial(_unlogged, size, good[instances], floor)
        yield Scale(logs - good[instances], -float(logs.mean()), np.exp(good), -np.inf, inverse)


def _unbent(size: float, levels: Array, units: Array, values: Array) -> Array:
    result: Array = levels + units * (np.expm1(values.clip(0, HIGHEST)) + np.minimum(values, 0))
    return size * result


def _unlogged(size: float, levels: Array, floor: float, values: Array) -> Array:
    result: Array = np.exp(np.minimum(values, HIGHEST) + levels) - floor
    return size * result
