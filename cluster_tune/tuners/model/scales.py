"""Ways to put costs of any sign and size, on unlike instances, on one scale."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from cluster_tune.tuners.model.encoding import Array

KNEE = 0.6  # spreads above an instance's good level, from which a bent scale is logarithmic
GOOD = 0.15  # the quantile of an instance's costs that counts as good


class Scale(NamedTuple):
    """An increasing map from each setting's costs to values that a Gaussian process can fit.

    A cost is `origin + unit · exp(width · value)`. If the scale is bent, that holds for positive
    values, and below 0 the cost goes on along a straight line.
    """

    origins: Array  # of each setting
    units: Array
    bent: bool
    width: float = 1.0

    def values(self, costs: Array, settings: Array) -> Array:
        ratios = (costs - self.origins[settings]) / self.units[settings]
        logs = np.log(np.maximum(ratios, 1 if self.bent else 1e-300))
        return np.asarray((logs + self.bent * np.minimum(ratios - 1, 0)) / self.width)

    def mean(
        self, values: Array, spreads: Any, settings: Array, top: Array | float = np.inf
    ) -> Array:
        """The mean cost of normally distributed values, of which those above `top` count as 0."""
        mean, spread = values * self.width, spreads * self.width
        below = (top - values) / spreads
        grown, z = np.exp(np.minimum(mean + spread**2 / 2, 60)), mean / spread
        if self.bent:
            straight = (1 + mean) * ndtr(-z) - spread * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
            ratios = grown * ndtr(z + spread) + straight
        else:
            ratios = grown * ndtr(below - spread)
        return np.asarray(self.origins[settings] * ndtr(below) + self.units[settings] * ratios)


def quantiles(values: Array, groups: Array, count: int, share: float) -> Array:
    """A quantile for each of `count` groups. One without values gets the median of the others'."""
    ordered, counts = values[np.lexsort((values, groups))], np.bincount(groups, None, count)
    places = np.cumsum(counts) - counts + share * (counts - 1)
    found = np.interp(places, np.arange(len(values)), ordered)
    return np.where(counts > 0, found, np.median(found[counts > 0]))


def _spreads(costs: Array, instances: Array, count: int, excess: Array) -> Array:
    """Each instance's typical distance from its good level.

    Few runs say little, so it is shrunk towards a power of the instance's magnitude.
    """
    counts = np.bincount(instances, None, count)
    near, far = (quantiles(np.abs(excess), instances, count, share) for share in (0.3, 0.6))
    own = np.where(near > 0, np.minimum(12 * near, far), far) * (counts > 0)  # less, if it is steep
    own = np.where(own > 0, own, np.bincount(instances, np.abs(excess), count) / counts.clip(1))
    known = own > 0
    if not known.any():
        return np.ones(count)
    size = quantiles(np.abs(costs), instances, count, 0.5)
    size = np.log(np.where(size > 0, size, np.where(known, own, own[known].min())))
    error = 0.1 + 10 / np.maximum(counts - 1.5, 0.1)  # the variance of log `own`
    weights = known / error
    x = size - np.average(size, weights=weights)
    y = np.log(np.where(known, own, 1))
    middle = np.average(y, weights=weights)
    power = np.clip((weights @ (x * y) + 2) / (weights @ x**2 + 2), 0, 1)
    rest = y - middle - power * x
    variance = max(0, np.average(rest**2 - error, weights=weights))
    return np.asarray(np.exp(middle + power * x + known * rest * variance / (variance + error)))


def logarithmic(costs: Array, count: int) -> Scale:
    """The scale for costs that are never negative. If some are 0, a small one is added to all."""
    positive = costs[costs > 0]
    floor = 0 if len(positive) == len(costs) else np.quantile(positive, 0.1) if len(positive) else 1
    return Scale(np.full(count, -floor, float), np.ones(count), bent=False)


def standard(costs: Array, instances: Array, count: int, whole: bool) -> Scale:
    """The scale for any other costs. Values are near 0 where they are good, and have variance 1.

    Where the `whole` range matters, and not only its best end, positive costs are taken by their
    logarithm.
    """
    levels = quantiles(costs, instances, count, GOOD)
    spreads = _spreads(costs, instances, count, costs - levels[instances])
    spreads = np.maximum(spreads, levels - quantiles(costs, instances, count, 0))
    bent = not (whole and costs.min() > 0)
    units = np.maximum(KNEE * spreads, 1e-100) if bent else levels
    scale = Scale(levels - units, units, bent)
    return scale._replace(width=float(scale.values(costs, instances).std()) or 1)
