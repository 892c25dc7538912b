"""A race on common pairs, by successive halving, in short steps."""

import math
from dataclasses import dataclass, replace
from functools import reduce

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Evaluate, Lazy, Pair, Tally

_STEP_RUNS = 200


@dataclass(frozen=True)
class Race:
    """Each round gets an equal share of the budget left, and drops the worse half."""

    runners: tuple[tuple[Calibration, Tally], ...]  # best first
    pairs: Lazy[Pair]
    done: int = 0  # pairs that every runner has run
    round_end: int = 0
    over: bool = False

    @classmethod
    def between(cls, entrants: list[Calibration], pairs: Lazy[Pair]) -> "Race":
        """`entrants` are in order of promise: a small budget races only the first."""
        return cls(tuple((entrant, Tally()) for entrant in entrants), pairs)

    @property
    def leader(self) -> Calibration:
        return self.runners[0][0]

    def step(self, evaluate: Evaluate) -> "Race":
        runners, round_end = self.runners, self.round_end
        left = evaluate.budget - evaluate.spent
        if len(runners) < 2:
            return replace(self, over=True)
        if self.done == round_end:
            field = math.ceil(len(runners) / 2) if self.done else left // 2
            runners = runners[: max(2, field)]
            rounds = max(1, math.ceil(math.log2(len(runners))))
            round_end += max(1, left // (rounds * len(runners)))
        stop = min(round_end, self.done + max(1, _STEP_RUNS // len(runners)))
        pairs = self.pairs.between(self.done, stop)
        if not pairs:
            return Race(runners, self.pairs, self.done, round_end, over=True)
        costs = evaluate([Run(runner, *pair) for pair in pairs for runner, _ in runners])
        tallied = [
            (runner, reduce(Tally.plus, costs[i :: len(runners)], tally))
            for i, (runner, tally) in enumerate(runners)
        ]
        tallied.sort(key=lambda runner: runner[1].score)
        over = evaluate.budget - evaluate.spent < 2
        return Race(tuple(tallied), self.pairs, self.done + len(pairs), round_end, over)
