"""One calibration against another, on the same test runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cluster_tune.analysis.statistics.arrays import Floats, Integers
from cluster_tune.analysis.statistics.intervals import Interval, paired_interval

LEVEL = 0.95

Pairing = tuple[Floats, Floats, Integers, bool, int]  # the arguments of `compare`


@dataclass(frozen=True)
class Comparison:
    """How a calibration did against another."""

    worse: int  # 1 if it was shown to be worse, −1 if better, and else 0
    change: Interval | None  # in mean cost, over the pairs on which both succeeded, if any
    relative: bool  # the change is in per cent of the other's mean, not in the cost's unit
    instances: int  # behind the change
    runs: int  # of each calibration
    failures: tuple[int, int]  # runs without a cost: its own, and the other's
    by_failures: bool  # they decide the outcome, whatever the change

    @property
    def outcome(self) -> str:
        return {1: "worse", -1: "better", 0: "not shown"}[self.worse]


def compare(
    costs: Floats,
    others: Floats,
    instances: Integers,
    maximise: bool = False,
    choices: int = 1,
    per_cent: bool = True,
) -> Comparison:
    """Compare paired costs, with NaN for a failure: by share of failures, then by mean cost.

    `choices` is how many calibrations this one may have been picked from by these same runs.
    They share the risk (Bonferroni), as do failures and costs where there are failures.
    """
    failed, others_failed = np.isnan(costs), np.isnan(others)
    failures, both = (int(failed.sum()), int(others_failed.sum())), ~(failed | others_failed)
    tail = (1 - LEVEL) / 2 / choices / (2 if any(failures) else 1)
    change, relative, worse = None, False, 0
    if both.any():
        change, relative = _change(costs[both], others[both], instances[both], tail, per_cent)
        worse = -change.sign if maximise else change.sign
    by_failures = False
    if failures[0] != failures[1]:
        more = paired_interval(failed.astype(float), others_failed.astype(float), instances, tail)
        # Whichever fails more cannot win on the runs that it survived.
        by_failures = bool(more.sign) or worse * (failures[0] - failures[1]) < 0
        worse = more.sign if by_failures else worse
    used = len(np.unique(instances[both]))
    return Comparison(worse, change, relative, used, len(costs), failures, by_failures)


def in_one_unit(pairings: Sequence[Pairing]) -> list[Comparison]:
    """Comparisons for one table or figure: all in per cent, or else all as differences."""
    found = [compare(*pairing) for pairing in pairings]
    mixed = len({comparison.relative for comparison in found if comparison.change}) > 1
    return [compare(*pairing, per_cent=False) for pairing in pairings] if mixed else found


def _change(
    costs: Floats, others: Floats, instances: Integers, tail: float, per_cent: bool
) -> tuple[Interval, bool]:
    """In per cent where that has a meaning and an interval, and else as a difference."""
    difference = paired_interval(costs, others, instances, tail)
    if per_cent and min(costs.min(), others.min()) >= 0 and others.any():
        estimate, low, high = ratio = paired_interval(costs, others, instances, tail, True)
        if ratio.bounded:
            return Interval(100 * estimate, 100 * low, 100 * high), True
        if not difference.bounded:
            return Interval(100 * estimate, difference.low, difference.high), True
    return difference, False
