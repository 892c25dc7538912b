"""The papers' rank tests, on scores that may hold failures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from cluster_tune.analysis.statistics.arrays import Floats, Scores

_DIGITS = 12  # beyond these, costs differ only by the rounding of sums


class Wilcoxon(NamedTuple):
    positive: int  # pairs in which the first has the higher cost; a failure is the worst cost
    negative: int
    ties: int
    lead: float  # the first's rank sum of wins less that of losses; the counts may disagree with it
    p: float


def wilcoxon(first: Scores, second: Scores, maximise: bool = False) -> Wilcoxon:
    """Two-sided signed-rank test of first − second. Ties are dropped, as in PSPP and R."""
    failures = np.round(first.failures - second.failures, _DIGITS) * (-1 if maximise else 1)
    a, b = np.nan_to_num(first.costs), np.nan_to_num(second.costs)
    differ = (failures == 0) & ~np.isclose(a, b, rtol=10**-_DIGITS, atol=0)
    costs = np.where(differ, _rounded(a - b, _DIGITS - 3), 0)  # subtracting loses digits
    signed = np.sign(failures + costs) * _ranks(abs(failures), abs(costs))
    differing = signed[signed != 0]
    p = float(stats.wilcoxon(differing).pvalue) if len(differing) > 1 else 1.0
    higher = float(np.sign(differing) @ stats.rankdata(abs(differing)))
    positive, negative, ties = (int(x.sum()) for x in (signed > 0, signed < 0, signed == 0))
    return Wilcoxon(positive, negative, ties, higher if maximise else -higher, p)


def friedman(samples: Sequence[Scores], maximise: bool = False) -> tuple[list[float], float, float]:
    """For three samples or more: their mean ranks, where 1 is best, the statistic, and p."""
    places = order(Scores.joined(samples), maximise).reshape(len(samples), -1)
    ranks = stats.rankdata(places, axis=0)
    means = ranks.mean(axis=1).tolist()
    if (ranks == ranks[0]).all():
        return means, 0.0, 1.0
    found = stats.friedmanchisquare(*ranks)
    return means, float(found.statistic), float(found.pvalue)


def mann_whitney(first: Scores, second: Scores, maximise: bool = False) -> tuple[float, float]:
    """The share of pairs that the first wins, with ties as halves, and the two-sided p-value."""
    places = order(Scores.joined([first, second]), maximise)
    a, b = np.split(places, [len(first.costs)])
    found = stats.mannwhitneyu(b, a)
    p = 1.0 if np.ptp(places) == 0 else float(found.pvalue)
    return float(found.statistic) / (len(a) * len(b)), p


def bonferroni(p: float, comparisons: int) -> float:
    return min(1.0, p * comparisons)


def order(scores: Scores, maximise: bool) -> Floats:
    """Numbers that sort the cells from best to worst, and are equal for ties."""
    costs = np.nan_to_num(scores.costs) * (-1 if maximise else 1)
    return _ranks(np.round(scores.failures, _DIGITS), _rounded(costs, _DIGITS))


def _ranks(major: Floats, minor: Floats) -> Floats:
    first, second = (stats.rankdata(x, "dense") for x in (major, minor))
    return np.asarray(stats.rankdata(first * (len(minor) + 1) + second, "dense"), np.float64)


def _rounded(values: Floats, digits: int) -> Floats:
    """So that 0.3 − 0.1 ties with 0.2."""
    scale = 10 ** (digits - np.ceil(np.log10(np.maximum(abs(values), 1e-250))))
    return np.asarray(np.round(values * scale) / scale)
