"""The runs so far, as arrays."""

from itertools import islice

import numpy as np

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.effort.state import Situation
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.protocol import PastRun

PENALTY = 10  # times the cutoff, for a failure that the job gives no cost
NO_CUTOFF = 30  # times the highest cost seen stands in for a cutoff that the job lacks
LATEST_RUNS = 30_000  # earlier ones are forgotten, so that the time for each run does not grow
START_SECONDS = 0.25  # of a run's age may have gone into starting it


class RunTable:
    """A row for each run. One that is under way counts as capped at what it has spent so far.

    Instances are numbered as in the problem, and calibrations as in `calibrations`.
    """

    def __init__(self, situation: Situation) -> None:
        problem = situation.state.problem
        recent = list(islice(situation.state.past, LATEST_RUNS))[::-1]
        self.rejected = {p.run.calibration for p in recent if p.result.status == "rejected"}
        # A run that was repeated under a longer cap counts once, as its latest attempt.
        latest = {p.run[:3]: p for p in recent if p.run.calibration not in self.rejected}
        self.past = list(latest.values())
        rows: list[tuple[Run, str, float]]
        rows = [(p.run, p.result.status, _effort(p, problem.timed)) for p in self.past]
        good = [p for p in self.past if p.result.status == "ok"]
        effort = sum(p.cost or 0 for p in good)
        charged = sum(p.result.target_seconds for p in good)
        self.seconds_per_cost = charged / effort if effort else float(problem.timed)
        if problem.timed and effort:
            # A time that a wrapper reports need not pass at the pace of the clock.
            pace = min(1, effort / (sum(p.result.wall_seconds for p in good) or 1))
            rows += [
                (run, "under way", min(pace * (age - START_SECONDS), run.cap or np.inf))
                for run, age in situation.under_way
                if age > 2 * START_SECONDS and run[:3] not in latest
            ]
        self.numbers: dict[Calibration, int] = {}
        owners = [self.numbers.setdefault(run.calibration, len(self.numbers)) for run, _, _ in rows]
        self.calibrations, self.owner = list(self.numbers), np.array(owners, int)
        self.places = {name: i for i, name in enumerate(problem.instances)}
        self.instance = np.array([self.places[run.instance] for run, _, _ in rows], int)
        self.instances = len(self.places)
        status = np.array([status for _, status, _ in rows], str)
        self.ended, self.finished = status != "under way", status == "ok"
        self.capped = status == "capped"
        self.failed = self.ended & ~self.finished & ~self.capped
        self.crashed = self.failed & (status != "timeout")
        cost = np.array([cost for _, _, cost in rows], float)
        known = cost[~self.failed & (cost > 0)]
        self.cutoff: float = problem.cutoff or NO_CUTOFF * known.max(initial=1e-3)
        self.penalty: float = max(problem.failure_cost or PENALTY * self.cutoff, self.cutoff)
        # Both are lower bounds, unless the run finished. A cost of 0 is raised to have a logarithm.
        self.cost: Array = np.where(self.failed, self.cutoff, cost.clip(known.min(initial=1)))
        self.log_cost: Array = np.log(self.cost)
        self.fastest = np.full(self.instances, np.inf)
        np.minimum.at(self.fastest, self.instance[self.finished], self.cost[self.finished])
        self.solved: Array = self.fastest < np.inf  # by any calibration
        self.attempts = self.by_instance(self.ended)
        self.seen: Array = self.attempts > 0

    def by_instance(self, values: Array) -> Array:
        return np.bincount(self.instance, values, self.instances)

    def by_calibration(self, values: Array) -> Array:
        return np.bincount(self.owner, values, len(self.calibrations))


def _effort(past: PastRun, timed: bool) -> float:
    """A wrapper that rounds its cap up has shown that the run needs more than the cap."""
    if timed and past.result.status == "capped":
        return max(past.cost or 0, 0.9 * past.result.target_seconds)
    return past.cost or 0.0
