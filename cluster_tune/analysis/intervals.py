"""Intervals for a paired change in mean cost, with instances as the independent units.

The interval inverts the permutation test that swaps the two calibrations within instances. Its
ends are quantiles of the estimate over all subsets of the instances (Hartigan's typical values).
For equal calibrations its level is exact, whatever the costs' tails, scales and ties.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cluster_tune.analysis.arrays import Floats, Integers

_SUBSETS = 2**15  # drawn at random where there are more
_GROUPS = 64  # more units are swapped in groups: as exact, and a subset is one random word


class Interval(NamedTuple):
    """The ends are infinite where the runs cannot bound the change."""

    estimate: float
    low: float
    high: float

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def sign(self) -> int:
        """Of the change, or 0 if the interval holds zero."""
        return int(self.low > 0) - int(self.high < 0)


def paired_interval(changes: Floats, bases: Floats, instances: Integers, tail: float) -> Interval:
    """For the mean change over the mean base. Every instance weighs the same.

    Bases are not negative: ones for a plain difference. `tail` is the risk at each end.
    """
    _, unit, runs = np.unique(instances, return_inverse=True, return_counts=True)
    changes, bases = changes / runs[unit], bases / runs[unit]
    by_instance = [np.asarray(np.bincount(unit, x), np.float64) for x in (changes, bases)]
    if 0.5 ** len(runs) <= tail:
        low, high = _subset_ends(by_instance[0], by_instance[1], tail)
    else:
        # Too few instances for any swap to be that rare. Swapping single runs keeps the level
        # for equal calibrations, and Student's t keeps seeds from passing as instances.
        low, high = _subset_ends(changes, bases, tail)
        if len(runs) > 1:
            ends = _fieller_ends(by_instance[0], by_instance[1], tail)
            low, high = min(low, ends[0]), max(high, ends[1])
    return Interval(float(changes.sum() / bases.sum()), low, high)


def _subset_ends(changes: Floats, bases: Floats, tail: float) -> tuple[float, float]:
    groups = np.arange(len(changes)) % _GROUPS
    sums = np.column_stack([np.bincount(groups, changes), np.bincount(groups, bases)])
    count = max(_SUBSETS, math.ceil(8 / tail))
    if 2 ** len(sums) <= count:
        words = np.arange(1, 2 ** len(sums))
    else:
        words = np.random.PCG64(0).random_raw(count - 1)
    rank = int(tail * (len(words) + 1))
    if not rank:
        return -math.inf, math.inf
    octets = words.astype("<u8").view(np.uint8).reshape(-1, 8)
    totals = np.unpackbits(octets, axis=1, count=len(sums), bitorder="little") @ sums
    with np.errstate(divide="ignore", invalid="ignore"):
        estimates = totals[:, 0] / totals[:, 1]
    # 0/0 agrees with every change, so it counts at both ends. NaN sorts last.
    low, high = -np.sort(-estimates)[-rank], np.sort(estimates)[-rank]
    return -math.inf if np.isnan(low) else float(low), math.inf if np.isnan(high) else float(high)


def _fieller_ends(changes: Floats, bases: Floats, tail: float) -> tuple[float, float]:
    """Every r for which Student's t accepts that `changes − r × bases` has mean zero."""
    n, estimate = len(changes), changes.sum() / bases.sum()
    rest, bases = (changes - estimate * bases) / bases.mean(), bases / bases.mean()
    spread = np.cov(rest, bases) * stdtrit(n - 1, tail) ** 2 / n
    a, b, c = 1 - spread[1, 1], spread[0, 1], spread[0, 0]
    if a <= 0:
        return -math.inf, math.inf
    root = math.sqrt(b * b + a * c)
    return float(estimate + (-b - root) / a), float(estimate + (-b + root) / a)
