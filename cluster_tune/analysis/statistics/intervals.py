"""Intervals for a paired change in cost, with instances as the independent units.

The interval for the mean is the widest of three. The first inverts the permutation test that swaps
the two calibrations within instances, so for equal calibrations its level is exact, whatever the
costs' tails, scales and ties. It is too narrow where the change differs between cheap and costly
instances. A jackknife and a bootstrap-t interval assume nothing about that.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, stdtrit

from cluster_tune.analysis.statistics.arrays import Floats, Integers

_SUBSETS = 2**13  # drawn at random where there are more
_RESAMPLES = 1000
_GROUPS = 64  # more units are taken in groups: as exact, and a subset is one random word
_WIDEST = math.log(1e4)  # a ratio that is known only within such a factor says nothing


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

    def times(self, factor: float) -> "Interval":
        return Interval(*(factor * x for x in self))


def paired_interval(
    costs: Floats, others: Floats, instances: Integers, tail: float, relative: bool = False
) -> Interval:
    """For mean(costs) − mean(others), if `relative` as a share of mean(others).

    Every instance weighs the same. `tail` is the risk at each end.
    """
    _, unit, runs = np.unique(instances, return_inverse=True, return_counts=True)
    base = others if relative else np.ones(len(unit))
    by_run = np.column_stack([costs - others, base, abs(costs) + abs(others)]) / runs[unit, None]
    units = _sums(unit, by_run) if len(runs) > 1 else by_run
    estimate = float(units[:, 0].sum() / units[:, 1].sum())
    # With too few instances for any swap to be that rare, single runs are swapped.
    enough = 0.5 ** len(runs) <= tail or len(runs) == 1
    swapped = Interval(estimate, *_subset_ends(units if enough else by_run, tail))
    if len(units) < 2:
        return swapped
    scale = np.log1p if relative else np.asarray
    with np.errstate(all="ignore"):
        centre, ends = scale(estimate), _resampled_ends(units, tail, relative, enough)
        typical = np.median(np.nan_to_num(units[:, 0] / units[:, 1]))
        if enough and swapped.sign and swapped.sign * (estimate - typical) >= 0:
            # The costly instances change more than the typical one, so their spread casts doubt on
            # the size of the change and not on its sign: the end near zero shrinks by a factor.
            near = int(swapped.sign < 0)
            ends[near] = centre * np.exp(ends[near] / centre - 1)
        if np.isnan(ends).any() or (relative and np.ptp(ends) > 2 * _WIDEST):
            return Interval(estimate, -math.inf, math.inf)
        low, high = np.expm1(ends) if relative else ends
    return Interval(estimate, min(swapped.low, float(low)), max(swapped.high, float(high)))


def median_interval(values: Floats, tail: float) -> Interval:
    """The sign test's interval, which is exact for any distribution."""
    ordered, n = np.sort(values), len(values)
    beyond = int((bdtr(np.arange(n), n, 0.5) <= tail).sum())
    ends = ordered[[beyond - 1, -beyond]].tolist() if beyond else (-math.inf, math.inf)
    return Interval(float(np.median(ordered)), *ends)


def _sums(groups: Integers, units: Floats) -> Floats:
    """A unit is a row of three numbers: its change, what that is divided by, and its size."""
    return np.column_stack([np.bincount(groups, column) for column in units.T]).astype(float)


def _grouped(units: Floats) -> Floats:
    return _sums(np.arange(len(units)) % _GROUPS, units)


def _subset_ends(units: Floats, tail: float) -> tuple[float, float]:
    """Quantiles of the estimate over all subsets of the units (Hartigan's typical values)."""
    sums = _grouped(units)
    count = max(_SUBSETS, math.ceil(8 / tail))
    if 2 ** len(sums) <= count:
        words = np.arange(1, 2 ** len(sums))
    else:
        words = np.random.PCG64(0).random_raw(count - 1)
    rank = int(tail * (len(words) + 1))
    if not rank:
        return -math.inf, math.inf
    octets = words.astype("<u8").view(np.uint8).reshape(-1, 8)
    totals = np.unpackbits(octets, axis=1, count=len(sums), bitorder="little") @ sums[:, :2]
    with np.errstate(divide="ignore", invalid="ignore"):
        estimates = totals[:, 0] / totals[:, 1]
    # 0/0 agrees with every change, so it counts at both ends. NaN sorts last.
    low, high = -np.sort(-estimates)[-rank], np.sort(estimates)[-rank]
    return -math.inf if np.isnan(low) else float(low), math.inf if np.isnan(high) else float(high)


def _resampled_ends(units: Floats, tail: float, relative: bool, bootstrap: bool) -> Floats:
    """The wider ends of the jackknife and the bootstrap-t; those of a ratio on a log scale."""
    units = _grouped(units)
    n, sizes = len(units), units[:, 2] / (units[:, 2].max() or 1)

    def jackknife(sample: Floats) -> tuple[Floats, Floats]:
        whole = sample.sum(axis=-2, keepdims=True)
        both = np.concatenate([whole, whole - sample], axis=-2)  # all, then all but each one
        estimates = (np.log1p if relative else np.asarray)(both[..., 0] / both[..., 1])
        return estimates[..., 0], np.sqrt((n - 1) * estimates[..., 1:].var(axis=-1))

    centre, error = jackknife(units)
    # After Satterthwaite: where a few costly instances decide, the degrees of freedom are few.
    freedom = np.fmin(n - 1, 1 + (sizes**2).sum() ** 2 / (sizes**4).sum())
    margins = np.full(2, -stdtrit(freedom, tail))
    if bootstrap and error > 1e-9 * abs(centre):
        drawn, errors = jackknife(units[np.random.default_rng(0).integers(n, size=(_RESAMPLES, n))])
        if len(pivots := ((drawn - centre) / errors)[errors > 1e-6 * error]):
            # A resample that repeats one costly instance has hardly any spread, and a wild pivot.
            margins = np.clip(np.quantile(pivots, [1 - tail, tail]) * [1, -1], margins, 2 * margins)
    return np.asarray(centre + margins * [-1, 1] * error)
