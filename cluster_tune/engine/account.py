"""One tuner's account: the runs charged to it, against its successive budgets."""

import math
from collections.abc import Collection, Sequence

from cluster_tune.job import Budget
from cluster_tune.runs import Run

# A budget in seconds is taken to buy this many runs, until a run has been timed.
_UNTIMED_ESTIMATE = 1000


def left_of(budget: Budget, runs: float, seconds: float) -> Budget | None:
    """What remains of a budget once this much is spent. None if nothing does."""
    if runs >= (budget.runs or math.inf) or seconds >= (budget.seconds or math.inf):
        return None
    return Budget(
        budget.runs and math.ceil(budget.runs - runs), budget.seconds and budget.seconds - seconds
    )


def share_of(budget: Budget, runs: float, seconds: float) -> float:
    return min(1, max(runs / (budget.runs or math.inf), seconds / (budget.seconds or math.inf)))


class Account:
    """The runs that a tuner has been charged since it started, in order.

    Its questions take `spent`, so that a replayed step gets the answers that it got before.
    `free` are runs from before the start, and `pace` is their mean time.
    """

    def __init__(
        self, budgets: Sequence[Budget], free: Collection[Run] = (), pace: float = 0
    ) -> None:
        self.budgets, self.free, self._pace = budgets, free, pace
        self.order: dict[Run, int] = {}
        self.seconds_after = [0.0]  # of target time, after each number of runs
        self.used_after = [0.0]  # the same, of a budget in runs

    @property
    def spent(self) -> int:
        return len(self.order)

    @property
    def seconds(self) -> float:
        return self.seconds_after[-1]

    def charge(self, run: Run, seconds: float, portion: float = 1) -> None:
        self.used_after.append(round(self.used_after[-1] + portion, 9))
        self.order[run] = len(self.order)
        self.seconds_after.append(self.seconds_after[-1] + seconds)

    def is_new(self, run: Run, spent: int) -> bool:
        """Whether a request after `spent` runs is the first for this run."""
        return self.order.get(run, spent) >= spent and not (self.free and run in self.free)

    def stage(self, spent: int) -> Budget | None:
        """The first budget that `spent` runs leave something of."""
        used, seconds = self.used_after[spent], self.seconds_after[spent]
        for budget in self.budgets:
            if used < (budget.runs or math.inf) and seconds < (budget.seconds or math.inf):
                return budget
        return None

    def in_runs(self, budget: Budget, spent: int) -> int:
        """The runs that a budget buys, at the pace of the first `spent`."""
        runs = budget.runs and math.ceil(budget.runs * (spent / (self.used_after[spent] or 1) or 1))
        if budget.seconds is None:
            return runs or 0
        if used := self.seconds_after[spent]:
            estimate = math.ceil(spent * budget.seconds / used)
        else:
            estimate = spent + (
                math.ceil(budget.seconds / self._pace) if self._pace else _UNTIMED_ESTIMATE
            )
        return min(estimate, runs or estimate)

    @property
    def total(self) -> int:
        """The last budget, in runs."""
        return self.in_runs(self.budgets[-1], self.spent)

    @property
    def share(self) -> float:
        return share_of(self.budgets[-1], self.used_after[-1], self.seconds)
