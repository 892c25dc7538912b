"""A race on common pairs, by successive halving, in short steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cluster_tune.space import Calibration
from cluster_tune.tuners.capping import LOST, Caps, total
from cluster_tune.tuners.protocol import Capped, Cost, Evaluate, Lazy, Pair, Problem, Score, runs_of

_STEP_RUNS = 200
_RUNS_AN_ENTRANT = 12  # of budget: with fewer, luck would decide the first round


class Runner(NamedTuple):
    """A calibration in a race."""

    calibration: Calibration
    costs: tuple[Cost, ...] = ()  # one for each pair so far
    score: Score = LOST

    def plus(self, costs: Sequence[Cost]) -> Runner:
        whole = (*self.costs, *costs)
        capped = any(isinstance(cost, Capped) for cost in costs)
        return Runner(self.calibration, whole, LOST if capped else Score.of(whole))

    def clearly_beats(self, other: Runner) -> bool:
        """By fewer failures, or by more than the standard error of the paired differences."""
        pairs = zip(self.costs, other.costs, strict=True)
        gains = [b / 2 - a / 2 for a, b in pairs if a is not None and b is not None]
        if self.score.failures != other.score.failures or len(gains) < 2 or not any(gains):
            return self.score < other.score
        n, largest = len(gains), max(map(abs, gains))  # dividing by it keeps the squares finite
        mean = math.fsum(gain / largest for gain in gains) / n
        squares = math.fsum((gain / largest - mean) ** 2 for gain in gains)
        return mean > math.sqrt(squares / (n - 1) / n)


@dataclass(frozen=True)
class Race:
    """Each round gets an equal share of the budget left, and drops the worse half.

    The `holder` is never dropped, and stays the leader until the best runner clearly beats it.
    """

    runners: tuple[Runner, ...]  # best first
    pairs: Lazy[Pair]
    caps: Caps
    holder: Calibration | None
    done: int = 0  # pairs that every runner has run
    round_end: int = 0
    places: int = 0  # in the next round
    over: bool = False

    @classmethod
    def between(
        cls,
        entrants: Sequence[Calibration],
        pairs: Lazy[Pair],
        problem: Problem,
        holder: Calibration | None,
    ) -> Race:
        """`entrants` are in order of promise: a small budget races only the first.

        Without a `holder`, the stated default is one.
        """
        if not holder and problem.space.states_default:
            holder = problem.space.default
        runners = tuple(map(Runner, dict.fromkeys([*entrants, holder] if holder else entrants)))
        return cls(runners, pairs, Caps.of(problem), holder)

    @property
    def leader(self) -> Calibration:
        best = self.runners[0]
        holder = next((r for r in self.runners if r.calibration == self.holder), best)
        exact = self.pairs.get(self.done) is None  # every run that exists has been made
        return (best if exact or best.clearly_beats(holder) else holder).calibration

    def _split(self, places: int) -> tuple[list[Runner], list[Runner]]:
        """So many of the best runners, with the holder; and the others."""
        first, rest = self.runners[:places], self.runners[places:]
        others = [runner for runner in rest if runner.calibration != self.holder]
        return [*first, *(r for r in rest if r.calibration == self.holder)], others

    def step(self, evaluate: Evaluate) -> Race:
        if len(self.runners) < 2:
            return replace(self, over=True)
        race = self._next_round(evaluate) if self.done == self.round_end else self
        most = _STEP_RUNS // len(race.runners)
        if evaluate.limit.seconds:  # a budget in seconds can end within a step, which is then lost
            most = min(most, race.done // 4)
        pairs = race.pairs.between(race.done, min(race.round_end, race.done + max(1, most)))
        if not pairs:
            return replace(race, over=True)
        race = race._run(pairs, evaluate)
        return replace(race, over=evaluate.budget - evaluate.spent < 2)

    def _next_round(self, evaluate: Evaluate) -> Race:
        left = evaluate.budget - evaluate.spent
        field = min(len(self.runners), self.places or max(2, left // _RUNS_AN_ENTRANT))
        runners = tuple(self._split(field)[0])
        end = self.done + max(1, left // (math.ceil(math.log2(field)) * len(runners)))
        return replace(self, runners=runners, round_end=end, places=max(2, math.ceil(field / 2)))

    def _run(self, pairs: Sequence[Pair], evaluate: Evaluate) -> Race:
        done, (ahead, behind) = self.done + len(pairs), self._split(self.places)
        if not (self.caps.ceiling and behind and done == self.round_end):
            runners, caps = _run_all([*ahead, *behind], pairs, math.inf, self.caps, evaluate)
        else:  # whoever ends the round behind all of those ahead is dropped, and can be capped
            ahead, caps = _run_all(ahead, pairs, math.inf, self.caps, evaluate)
            last = total(max(runner.score for runner in ahead[: self.places]), done)
            behind, caps = _run_all(behind, pairs, last, caps, evaluate)
            runners = [*ahead, *behind]
        runners.sort(key=lambda runner: runner.score)
        return replace(self, runners=tuple(runners), caps=caps, done=done)


def _run_all(
    runners: Sequence[Runner], pairs: Sequence[Pair], bound: float, caps: Caps, evaluate: Evaluate
) -> tuple[list[Runner], Caps]:
    """Runs them side by side. A sum of costs matters only up to `bound`."""
    spent = (total(r.score, len(r.costs)) if r.costs and bound < math.inf else 0 for r in runners)
    limits = [limit for own in spent for limit in [max(0, bound - own)] * len(pairs)]
    runs = [run for runner in runners for run in runs_of(runner.calibration, pairs)]
    costs, caps = caps.costs(runs, limits, evaluate)
    each = len(pairs)
    return [r.plus(costs[i * each : (i + 1) * each]) for i, r in enumerate(runners)], caps
