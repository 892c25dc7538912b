"""The runs of an ablation, as a task for the engine."""

import math
from collections import OrderedDict

from cluster_tune.analysis.ablation.sample import Asking, BudgetSpent
from cluster_tune.analysis.ablation.search import AblationPath
from cluster_tune.engine.account import share_of
from cluster_tune.engine.past import cost_of
from cluster_tune.job import Budget, Job
from cluster_tune.runs import Result, Run
from cluster_tune.store.store import Store
from cluster_tune.store.summary import Activity, Summary
from cluster_tune.tuners.protocol import Cost
from cluster_tune.tuning.testing import is_timed


def search_cost(job: Job, run: Run, result: Result) -> Cost:
    """What a result is to the search, for which lower is better."""
    return cost_of(run, result, job.maximise, job.target.counted(result))


class AblationTask:
    """Gives a generator the costs that it asks for, and logs their runs in the order of asking.

    The generator depends on nothing else, so starting it again on the logged runs is a resume.
    """

    def __init__(self, asking: Asking[AblationPath], job: Job, store: Store, limit: Budget) -> None:
        self._asking, self._job, self._store, self._budget = asking, job, store, limit
        self._repeat = int(is_timed(job, store))  # apart from like runs timed on another day
        self.eager = limit.seconds is not None
        self.missing: OrderedDict[Run, None] = OrderedDict()
        self.outcome: AblationPath | None = None
        self.runs, self.seconds = 0, 0.0
        self._batch: list[Run] | None = None
        self._costs: list[Cost] = []

    @property
    def share(self) -> float:
        return share_of(self._budget, self.runs, self.seconds)

    def annotate(self, summary: Summary) -> None:
        summary.activity = Activity("Ablating", self.runs, self._budget.runs or 0)

    def advance(self) -> None:
        self.missing.clear()
        try:
            while self.outcome is None and not self.missing:
                self._step()
        except StopIteration as stop:
            self.outcome = stop.value

    def _step(self) -> None:
        batch, results = self._batch, self._store.results
        if batch is None:
            self._ask(next(self._asking))
        elif len(self._costs) == len(batch):
            self._ask(self._asking.send(self._costs))
        elif self.seconds >= (self._budget.seconds or math.inf):
            self._ask(self._asking.throw(BudgetSpent()))
        elif (run := batch[len(self._costs)]) in results:
            self._store.ablated(run)
            self._costs.append(search_cost(self._job, run, results[run]))
            self.runs, self.seconds = self.runs + 1, self.seconds + results[run].target_seconds
        else:
            self.missing.update((run, None) for run in batch if run not in results)

    def _ask(self, runs: list[Run]) -> None:
        self._batch, self._costs = [run._replace(repeat=self._repeat) for run in runs], []
