"""Capping for tuners that compare sums of costs: a run stops once its calibration has lost.

Costs are the penalised ones and never negative, so a single run that costs more than the rival's
whole sum settles the comparison, exactly as the finished run would have.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rpds import HashTrieMap

from cluster_tune.runs import Run
from cluster_tune.tuners.protocol import Capped, Cost, Evaluate, Problem, Score

LOST = Score(1, math.inf)  # of a calibration whose runs were capped: worse than any other
_MARGIN = 0.01  # as in ParamILS; it also keeps a cap above zero
_ROUNDING = 1 + 1e-9  # covers the error of a sum of floats


def coarse(limit: float) -> float:
    """The first power of two above a limit.

    A cap is part of a run's identity, so look-ahead finds the right run only if a limit that it
    guesses a little wrong leads to the same cap.
    """
    least = limit * _ROUNDING + _MARGIN
    return math.ldexp(1, math.frexp(least)[1]) if least < 2.0**1000 else math.inf


def total(score: Score | None, runs: int) -> float:
    """The sum of costs past which `runs` runs lose to a score. Infinite if it has failures."""
    return math.inf if score is None or score.failures else score.mean * runs


@dataclass(frozen=True)
class Caps:
    """Chooses the caps, and remembers them, because the engine takes each cap for another run."""

    ceiling: float  # caps lie below it; 0 for a problem without capping
    # By uncapped run: the cap that it was made under, and the largest cap that its result answers.
    made: HashTrieMap[Run, tuple[float | None, float]] = field(default_factory=HashTrieMap)

    @classmethod
    def of(cls, problem: Problem) -> Caps:
        if not problem.capping:
            return cls(0)
        # A run that would have failed must cost at least its cap, too.
        limits = [x for x in (problem.cutoff, problem.failure_cost) if x is not None]
        past = problem.history.evidence
        caps = cls(max(0, min(limits, default=math.inf)))
        return caps._knowing([p.run for p in past], [p.cost for p in past])

    def _knowing(self, runs: Sequence[Run], costs: Sequence[Cost]) -> Caps:
        made = self.made
        for run, cost in zip(runs, costs, strict=True):
            key, answers = run._replace(cap=None), cost if isinstance(cost, Capped) else math.inf
            if answers > made.get(key, (None, 0))[1]:
                made = made.insert(key, (run.cap, answers))
        return replace(self, made=made)

    def capped(self, run: Run, limit: float) -> Run:
        """The run to ask for, if its cost matters only up to `limit`."""
        if not self.ceiling:
            return run
        cap, answers = self.made.get(run, (None, 0))
        if answers < (wanted := coarse(limit)):
            cap = wanted if wanted < self.ceiling else None
        return run._replace(cap=cap)

    def costs(
        self, runs: Sequence[Run], limits: Sequence[float], evaluate: Evaluate
    ) -> tuple[list[Cost], Caps]:
        """Makes the runs side by side. A cost is `Capped` only if it exceeds its limit."""
        if not self.ceiling:
            return evaluate(runs), self
        runs = [self.capped(run, limit) for run, limit in zip(runs, limits, strict=True)]
        costs = evaluate(runs)
        return costs, self._knowing(runs, costs)

    def score(
        self, runs: Sequence[Run], rival: Score | None, evaluate: Evaluate
    ) -> tuple[Score, Caps]:
        """The score of some runs, or LOST where a cap shows that it is worse than the rival's."""
        costs, caps = self.costs(runs, [total(rival, len(runs))] * len(runs), evaluate)
        return LOST if any(isinstance(cost, Capped) for cost in costs) else Score.of(costs), caps
