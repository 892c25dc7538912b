"""BasicILS(N): ParamILS that compares calibrations on the same N runs."""

from dataclasses import dataclass

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.paramils.search import ParamIls, State
from cluster_tune.tuners.paramils.tallies import Tallies
from cluster_tune.tuners.protocol import Evaluate, runs_of
from cluster_tune.tuners.settings import RunCount


@dataclass(frozen=True)
class BasicIls(ParamIls):
    """Without `n`, it takes a fiftieth of the budget, and at most 100."""

    n: RunCount | None = None

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        # A budget in seconds needs a timed run to size N by. One from the history is free.
        if self.n is None and not evaluate.spent and not evaluate.idle:
            evaluate(runs_of(state.first[0], state.tallies.pairs.between(0, 1)))
            return state
        return super().step(state, evaluate, rng)

    def most_runs(self, budget: int) -> int:
        return self.n or min(max(budget // 50, 1), 100)

    def visit(self, tallies: Tallies, x: Calibration, evaluate: Evaluate) -> None:
        tallies.run_until(x, tallies.limit, evaluate)

    def better(
        self, tallies: Tallies, new: Calibration, old: Calibration, evaluate: Evaluate, forced: bool
    ) -> bool:
        tallies.run_until(new, tallies.limit, evaluate, old)
        return not tallies.beats(old, new, tallies.limit, evaluate)
