"""The search for a short path from the default to an answer (after Fawcett and Hoos, 2016).

Each step is the change that gains most. Where they try every change at every step, this search
ranks the changes once (`screening`), and races only the most promising. Where no single change
helps, it works backwards from the answer, and so finds the changes that work only together.
"""

import operator
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from cluster_tune.analysis.ablation.changes import Changes, Subset
from cluster_tune.analysis.ablation.sample import (
    AblationProblem,
    Asking,
    BudgetSpent,
    Sample,
    SampleMean,
)
from cluster_tune.analysis.ablation.screening import screened
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.space import Calibration, Random, Space

# Shares of the answer's gain.
NEARLY = 0.05  # what the minimal calibration may lose, on a log scale where costs are positive
WORTH = 0.01  # what a step must gain, unless it gains NEARLY on that log scale
MOST_LOST = 0.10  # what it may lose where no further change is worth a step

_STEPS = 10
_RACED = 6  # of the most promising changes
_FIRST = 10  # pairs in the first round of a race or comparison
_CLEAR, _SURE = 2.5, 3.0  # standard errors: to accept a step, and to end a comparison early
_PRECISE = 0.25  # the standard error, as a share of the answer's gain, at which that is known
_FORWARDS = 0.6  # of the budget, after which no further step is tried
_NONE: Subset = frozenset()


class AblationPath(NamedTuple):
    calibrations: list[Calibration]  # from the default to the answer, each with more changes
    minimal: int  # the position of the minimal calibration among them
    finished: bool  # False if the budget cut the search short


def usual_budget(space: Space, answer: Calibration) -> int:
    return 1500 + 30 * len(Changes(space, answer).all)


def ablation_path(
    space: Space, answer: Calibration, problem: AblationProblem
) -> Asking[AblationPath]:
    search = _PathSearch(space, answer, problem)
    try:
        yield from search.run()
    except BudgetSpent:
        search.cut_short = True
    return search.path()


class _PathSearch:
    """One search. `path` gives a sound outcome at any moment, so the budget may end it."""

    def __init__(self, space: Space, answer: Calibration, problem: AblationProblem) -> None:
        self.changes, self.problem = Changes(space, answer), problem
        self.ends, self.ranking = (space.default, answer), sorted(self.changes.all)
        self.steps: list[Subset] = []  # what each one adds
        self.needed: int | None = None  # how many of them the minimal calibration has, once known
        self.group = self.changes.all  # what it has besides, until then
        self.cut_short = False

    @property
    def current(self) -> Subset:
        return _NONE.union(*self.steps)

    @property
    def remaining(self) -> list[int]:
        current = self.current
        return [i for i in self.ranking if i not in current]

    def path(self) -> AblationPath:
        steps, needed = self.steps, self.needed
        if needed is None:
            steps, needed = [*steps, self.group], len(steps) + 1
        subsets: list[Subset] = list(accumulate([_NONE, *steps, self.changes.all], operator.or_))
        # A step that would end on a forbidden calibration joins the next one.
        found = [self.changes.calibration(subset) for subset in subsets]
        calibrations = list(dict.fromkeys(filter(None, found)))
        minimal = calibrations.index(next(filter(None, found[needed:])))
        return AblationPath(calibrations, minimal, not self.cut_short)

    def run(self) -> Asking[None]:
        if len(self.changes.all) < 2:
            return
        budget = self.problem.budget
        self.sample = Sample(self.problem, *self.ends)
        for instances in (1 + budget // 32, 1 + budget // 8):  # more, if few show a gain
            yield from self.sample.scout(instances)
            self.most = int(min(self.sample.size, max(_FIRST, budget // 16)))  # pairs compared
            clear = yield from self._measure_gain()
            if clear or instances >= len(self.problem.instances):
                break
        if self.gain <= 0:
            self.needed = 0
            return
        if len(self.ranking) > _RACED:
            count = max(2, min(budget // 14, 16 + 2 * len(self.ranking)))
            rng = Random(self.problem.seed, "ablation", "screening")
            self.ranking = yield from screened(self.changes, self.sample, count, rng)
        yield from self._go_forwards()
        if self.needed is None:
            yield from self._go_backwards()
        yield from self._drop_needless_changes(self.needed or 0)

    def _measure_gain(self) -> Asking[bool]:
        """Set the answer's `gain`, and how much of it may be lost. Gives whether it is clear."""
        for count in self._rounds(self.most):
            costs = yield from self._table([_NONE, self.changes.all], count)
            self.gain, error = self.sample.estimate(costs[0] - costs[1])
            if error < _PRECISE * abs(self.gain):
                break
        default, answer = (self.sample.estimate(row).mean for row in costs)
        self.factor = (default / answer) ** NEARLY if costs.min() > 0 else None
        self.tolerance = answer * (self.factor - 1) if self.factor else NEARLY * self.gain
        return self.gain > _CLEAR * error

    def _go_forwards(self) -> Asking[None]:
        """Take steps until they keep nearly all of the gain, or no step is worth it."""
        while self.remaining and len(self.steps) < _STEPS:
            if self.sample.spent > _FORWARDS * self.problem.budget:
                self.cut_short = True
                return
            current, worth = self.current, (yield from self._worth(self.current))
            entrants = (self.changes.with_needs(current, i, self.ranking) for i in self.remaining)
            winner = yield from self._race(current, list(dict.fromkeys(islice(entrants, _RACED))))
            gain = yield from self._gain(current, winner, worth)
            if gain.mean <= max(worth, _CLEAR * gain.error):
                return
            self.steps.append(winner - current)
            gap = yield from self._gain(winner, self.changes.all, self.tolerance)
            if gap.mean <= self.tolerance:
                self.needed = len(self.steps)
                return

    def _race(self, base: Subset, entrants: list[Subset]) -> Asking[Subset]:
        """Successive halving on the gain for each change, which also drops clear losers."""
        for count in self._rounds(max(_FIRST, self.most // 3)):
            if len(entrants) == 1:
                break
            costs = yield from self._table([base, *entrants], count, brief=True)
            gains = (costs[0] - costs[1:]) / np.array([[len(e - base)] for e in entrants])
            order = np.argsort([-self.sample.estimate(row).mean for row in gains], kind="stable")
            best, *rest = order[: max(2, (len(order) + 1) // 2)]
            lags = {j: self.sample.estimate(gains[best] - gains[j]) for j in rest}
            close = [j for j, lag in lags.items() if lag.mean < _SURE * lag.error]
            entrants = [entrants[j] for j in (best, *close)]
        return entrants[0]

    def _go_backwards(self) -> Asking[None]:
        """From the answer, undo every stretch of the ranking that it can do without."""
        stretches = [self.remaining]
        while stretches:
            stretch = stretches.pop()
            rest = self.changes.effective((self.group | self.current).difference(stretch))
            if rest is not None and (yield from self._keeps_most(rest)):
                self.group = rest
            elif len(stretch) > 1:
                stretches += [stretch[: len(stretch) // 2], stretch[len(stretch) // 2 :]]
        if last := self.group - self.current:
            self.steps.append(last)
        self.needed = len(self.steps)

    def _keeps_most(self, subset: Subset) -> Asking[bool]:
        lost = yield from self._gain(subset, self.changes.all, MOST_LOST * self.gain)
        return lost.mean <= max(MOST_LOST * self.gain, min(2 * lost.error, self.gain / 4))

    def _drop_needless_changes(self, needed: int) -> Asking[None]:
        """Luck may have chosen a change, or later steps may have made it needless."""
        minimal = _NONE.union(*self.steps[:needed])
        if not 1 < len(minimal) <= _STEPS:
            return
        for i in reversed(self.ranking):
            fewer = minimal - {i}
            if i not in minimal or not fewer or self.changes.effective(fewer) != fewer:
                continue
            worth = yield from self._worth(fewer)
            lost = yield from self._gain(fewer, minimal, worth)
            if lost.mean <= max(worth, 2 * lost.error) and (yield from self._keeps_most(fewer)):
                minimal, self.steps = fewer, [step - {i} for step in self.steps]

    def _worth(self, subset: Subset) -> Asking[float]:
        """The least that a step from there must gain."""
        if self.factor is None:
            return WORTH * self.gain
        (costs,) = yield from self._table([subset], min(_FIRST, self.most))
        return min(WORTH * self.gain, abs(self.sample.estimate(costs).mean) * (1 - 1 / self.factor))

    def _gain(self, before: Subset, after: Subset, threshold: float) -> Asking[SampleMean]:
        """In mean cost, on only as many pairs as show on which side of `threshold` it lies."""
        for count in self._rounds(self.most):
            costs = yield from self._table([before, after], count)
            gain = self.sample.estimate(costs[0] - costs[1])
            if abs(gain.mean - threshold) > _SURE * gain.error:
                break
        return gain

    def _rounds(self, last: int) -> Iterator[int]:
        count, last = _FIRST, min(last, self.most)
        while 1.5 * count <= last:
            yield count
            count *= 2
        yield last

    def _table(self, subsets: Sequence[Subset], count: int, brief: bool = False) -> Asking[Floats]:
        calibrations = [c for subset in subsets if (c := self.changes.calibration(subset))]
        return (yield from self.sample.table(calibrations, count, brief))
