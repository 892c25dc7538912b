"""Intervals for a paired change in mean cost, with instances as the independent units.

The interval inverts the permutation test that swaps the two calibrations within instances. Its
ends are quantiles of the estimate over all subsets of the instances (Hartigan's typical values).
For equal calibrations its level is exact, whatever the costs' tails, scales and ties.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cluster_tune.analysis.statistics.arrays import Floats, Integers

_SUBSETS = 2**15  # drawn at random where there are more
_GROUPS = 64  # more units are swapped in groups: as exact, and a subset is one random word
_WIDEST = math.log(100)  # a ratio that is known only within such a factor says nothing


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


def paired_interval(
    costs: Floats, others: Floats, instances: Integers, tail: float, relative: bool = False
) -> Interval:
    """For mean(costs) − mean(others), if `relative` as a share of mean(others).

    Every instance weighs the same. `tail` is the risk at each end.
    """
    _, unit, runs = np.unique(instances, return_inverse=True, return_counts=True)
    by_run = np.column_stack([costs - others, others if relative else np.ones(len(unit))])
    by_run /= runs[unit, None]
    by_instance = _sums(unit, by_run)
    change, base = by_instance.sum(axis=0)
    if 0.5 ** len(runs) <= tail:
        low, high = _subset_ends(by_instance, tail)
    else:
        # Too few instances for any swap to be that rare. Swapping single runs keeps the level
        # for equal calibrations, and Student's t keeps seeds from passing as instances.
        low, high = _subset_ends(by_run, tail)
        if len(runs) > 1:
            ends = _student_ends(by_instance, tail, relative)
            low, high = min(low, ends[0]), max(high, ends[1])
    return Interval(float(change / base), low, high)


def _sums(groups: Integers, units: Floats) -> Floats:
    """A unit is a row of two numbers: its change, and what that is divided by."""
    return np.column_stack([np.bincount(groups, column) for column in units.T]).astype(float)


def _subset_ends(units: Floats, tail: float) -> tuple[float, float]:
    sums = _sums(np.arange(len(units)) % _GROUPS, units)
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


def _student_ends(units: Floats, tail: float, relative: bool) -> tuple[float, float]:
    """For a weighted mean of the instances' own changes; relative ones on a log scale."""
    changes, bases = units.T
    if not bases.all() or (relative and (changes <= -bases).any()):
        return -math.inf, math.inf
    each, centre = changes / bases, changes.sum() / bases.sum()
    if relative:
        each, centre = np.log1p(each), np.log1p(centre)
    n, weights = len(units), bases / bases.sum()
    error = math.sqrt(((each - centre) ** 2).sum() / (n - 1) * (weights**2).sum())
    margin = -stdtrit(n - 1, tail) * error
    if not relative:
        return centre - margin, centre + margin
    if margin > _WIDEST:
        return -math.inf, math.inf
    return math.expm1(centre - margin), math.expm1(centre + margin)
