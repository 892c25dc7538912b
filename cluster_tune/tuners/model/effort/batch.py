"""A batch of runs while it is being planned, and the rules that each of its runs obeys."""

import math
from collections import Counter, defaultdict
from typing import Any

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.effort.state import Situation
from cluster_tune.tuners.model.effort.table import RunTable

DEEP = 0.02  # of the budget, for the cap of a run that finds out how long a straggler takes
MOST_RUNS = 300  # in a batch, unless the slots are many, or the runs so far ten times as many


class Batch:
    """Runs by calibration, as an instance, a seed and a cap. It knows the earlier runs too."""

    def __init__(self, situation: Situation, table: RunTable, random: Random) -> None:
        self._problem, self._rejected, self._random = (
            situation.state.problem,
            table.rejected,
            random,
        )
        self.runs: dict[Calibration, list[Any]] = defaultdict(list)
        self.size = 0
        runs, seconds = situation.limit
        under_way = [run for run, _ in situation.under_way]
        left = runs - situation.runs - len(under_way) if runs else math.inf
        self.room = int(min(left, max(MOST_RUNS, len(table.cost) // 10, 4 * situation.width)))
        # The whole budget in the cost's unit, and the least share of it that any run takes.
        per_cost = table.seconds_per_cost
        self.budget = seconds / per_cost if seconds and per_cost else math.inf
        self.least_price = 1 / runs if runs else 1e-5
        self.deep_cap = min(DEEP * self.budget, table.cutoff)
        self._longest = self.budget * max(1 - situation.progress, 0.005)
        self.pending = Counter(run.calibration for run in under_way)
        self.met: dict[Calibration, Counter[int]] = defaultdict(Counter)  # runs on each instance
        for run in (*(past.run for past in table.past), *under_way):
            self.met[run.calibration][table.places[run.instance]] += 1
        # A run that was capped may be made again under a longer cap, and any other only once.
        self._reached = {run[:3]: math.inf for run in under_way}
        for run, _, result in table.past:
            capped = result.status == "capped" and run.cap
            self._reached.setdefault(run[:3], capped or math.inf)

    @property
    def full(self) -> bool:
        return self.size >= self.room

    def add(self, calibration: Calibration, i: int, cap: float, seed: int | None = None) -> bool:
        """Add a run on instance number `i`, with a new seed by default. False if it is no use."""
        problem = self._problem
        if self.full or calibration in self._rejected:
            return False
        cap = float(f"{min(cap, self._longest):.3g}")
        if not problem.capping or cap >= (problem.cutoff or math.inf):
            cap = math.inf
        seed = 1 if problem.deterministic else seed or self._random.seed()
        key = calibration, problem.instances[i], seed
        if cap <= 1.5 * self._reached.get(key, 0):
            return False
        self._reached[key] = math.inf
        self.runs[calibration].append((*key[1:], cap if cap < math.inf else None))
        self.met[calibration][i] += 1
        self.size += 1
        return True
