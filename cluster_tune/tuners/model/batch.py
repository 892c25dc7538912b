"""The runs of one round of planning, of which none repeats what is known or under way."""

import math
from collections import defaultdict

from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.state import Situation
from cluster_tune.tuners.protocol import Capped, Pair, Partial

# At most this share of the budget is under way at once, however many slots there are. Otherwise
# the model would have no results to learn from before the budget is all handed out.
MOST_UNDER_WAY = 0.25
LEAST_BATCH = 0.03  # of a budget in seconds or with short runs, as those may be very many


class Batch:
    """Takes runs until it is full. A price is a share of the budget."""

    def __init__(self, situation: Situation) -> None:
        self.situation, state = situation, situation.state
        self.rng = Random(situation.seed)
        self.prices: dict[Run, float] = {}
        self.price = self.due = 0.0  # of the runs so far, and of a full batch
        self.ahead = situation.progress + state.backlog.price  # spent once the backlog has ended
        self.rejected = {p.run.calibration for p in state.past if p.result.bars}
        # For each calibration's pairs at full fidelity: the cost up to which the result is known,
        # or will be. It is infinite unless the run was capped or stopped.
        self.known: defaultdict[Calibration, dict[Pair, float]] = defaultdict(dict)
        self._made = set[Run]()
        for run, cost, _ in state.past:
            bound = cost if isinstance(cost, Capped) else math.inf
            self._remember(run, 0 if isinstance(cost, Partial) else bound)
        for run in state.backlog.runs:
            self._remember(run, math.inf)

    def _remember(self, run: Run, bound: float) -> None:
        self._made.add(run._replace(cap=None, stop=None) if run.fidelity else run)
        if not run.fidelity:
            own, pair = self.known[run.calibration], (run.instance, run.seed)
            own[pair] = max(bound, own.get(pair, 0))

    def size_for(self, price: float, runs: int | None = None) -> None:
        """Make room for `runs` of this price: by default, the root of what the budget buys."""
        situation, backlog = self.situation, self.situation.state.backlog
        usual = price * (situation.batch or runs or math.ceil(price**-0.5))
        problem = situation.state.problem
        short = situation.limit.seconds or problem.fidelity or problem.shows_progress
        if short and not (situation.batch or runs):
            usual = max(usual, LEAST_BATCH)
        # Where the order of results is free, fill the slots, and queue as many runs again.
        wide = min(2 * backlog.slots * price, MOST_UNDER_WAY) - backlog.price
        crowded = backlog.price >= max(2 * usual, MOST_UNDER_WAY - usual)
        self.due = 0 if crowded or situation.progress >= 1 else max(usual, wide)
        if not (backlog.slots and situation.limit.seconds):  # or slots would idle near the end
            self.due = min(self.due, max(1 - self.ahead, 1e-8 * (not backlog.batches)))

    @property
    def full(self) -> bool:
        return self.price >= self.due - 1e-9

    def add(self, run: Run, price: float) -> bool:
        """Whether the run was taken. One that could tell nothing new is not."""
        problem = self.situation.state.problem
        uncapped = not problem.capping or (run.cap or math.inf) >= (problem.cutoff or math.inf)
        cap = None if uncapped or not run.cap else float(f"{run.cap:.3g}")
        run = run._replace(seed=1 if problem.deterministic else run.seed, cap=cap)
        bound = self.known[run.calibration].get((run.instance, run.seed), -math.inf)
        told = bound >= (cap or math.inf) or (run.stop and bound >= 0)
        made = (run._replace(cap=None, stop=None) if run.fidelity else run) in self._made
        if told or made or run.calibration in self.rejected:
            return False
        self._remember(run, math.inf)
        self.prices[run] = float(f"{price:.6g}")
        self.price += price
        return True
