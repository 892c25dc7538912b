"""BasicILS(N): ParamILS that compares calibrations on the same N runs."""

from dataclasses import dataclass

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.paramils.search import ParamIls, State
from cluster_tune.tuners.paramils.tallies import History
from cluster_tune.tuners.protocol import Evaluate, require, runs_of


@dataclass(frozen=True)
class BasicIls(ParamIls):
    n: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, 1, 100_000, "n")

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if self.n is None and not evaluate.spent:  # a budget in seconds needs a timed run
            evaluate(runs_of(state.first[0], state.history.pairs.between(0, 1)))
            return state
        return super().step(state, evaluate, rng)

    def most_runs(self, budget: int) -> int:
        return self.n or min(max(budget // 50, 1), 100)

    def visit(self, history: History, x: Calibration, evaluate: Evaluate) -> None:
        history.run_until(x, history.limit, evaluate)

    def better(
        self, history: History, new: Calibration, old: Calibration, evaluate: Evaluate, forced: bool
    ) -> bool:
        self.visit(history, new, evaluate)
        return not history.beats(old, new, history.limit)
