"""`ablate`: a search for the changes that matter, and its confirmation, in a results folder."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np

from cluster_tune.analysis import Results, load
from cluster_tune.analysis.ablation import record
from cluster_tune.analysis.ablation.confirmation import confirmed
from cluster_tune.analysis.ablation.sample import AblationProblem, Asking, BudgetSpent
from cluster_tune.analysis.ablation.search import AblationPath, ablation_path, usual_budget
from cluster_tune.analysis.calibrations import changes
from cluster_tune.analysis.results import Location
from cluster_tune.analysis.search.trajectory import tested_milestones
from cluster_tune.engine.account import share_of
from cluster_tune.engine.past import cost_of
from cluster_tune.errors import InputError
from cluster_tune.job import Budget, Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration
from cluster_tune.store.store import Store
from cluster_tune.store.summary import Activity, Summary
from cluster_tune.tuners.protocol import Cost
from cluster_tune.tuning.api import budget_of, results_of, with_workers
from cluster_tune.tuning.display import Observer, from_python
from cluster_tune.tuning.stored import stored_job
from cluster_tune.tuning.testing import Candidate, is_timed
from cluster_tune.tuning.workspace import Workspace, open_workspace

_CONFIRMING = (30, 60)  # fewest and most runs of each step, where there are no test instances


def ablate(
    folder: Location,
    *,
    budget: int | None = None,
    budget_seconds: float | None = None,
    target: Callable[..., Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    observer: Observer | None = None,
) -> Results:
    """Find which of the answer's changes give its gain. The outcome is `Results.ablation`.

    The budget is for the search, and the runs that confirm its path are outside it. `target` is
    the function that `tune` was given, which the `Results` that it returned still know. After a
    pause, `ablation` is None and the same call carries on.
    """
    home, limit = Path(folder).expanduser(), budget_of(budget, budget_seconds)
    job, summary = stored_job(folder, target), load(home).summary
    job = replace(with_workers(job, workers, scheduler), test_seeds=job.test_seeds or None)
    if summary.best is None:
        raise InputError("it has no answer, so there is nothing to explain", home)
    testable = job.test or not job.target.deterministic
    if testable and len(summary.answers) > 1 and not summary.best.test_runs:
        raise InputError("the tests pick the best of its answers, so run `test` first", home)
    with from_python(observer) as shown, open_workspace(job, home, shown) as workspace:
        (home / record.FILE).unlink(missing_ok=True)  # the runs that it was made from are kept
        if found := _ablation(workspace, limit, shown.say):
            found.write(home)
    return results_of(home, job)


def _ablation(
    workspace: Workspace, budget: Budget, say: Callable[[str], None]
) -> record.Ablation | None:
    """None if it is paused."""
    job, space, store = workspace.job, workspace.job.space, workspace.store
    best = load(workspace.folder).summary.best
    answer = space.calibration((best.calibration if best else None) or {})
    problem, count = _problem(store, answer, budget), len(changes(space, space.named(answer)))
    say(f"Ablating {count} change{'s' * (count != 1)}, with at most {problem.budget} runs")
    asking, limit = ablation_path(space, answer, problem), Budget(problem.budget, budget.seconds)
    search = AblationTask(asking, job, store, limit)
    search.advance()
    if not workspace.complete([search]) or (path := search.outcome) is None:
        return None
    # The path's calibrations join the folder's test. A timed test starts afresh, and whatever it
    # leaves out can no longer be compared.
    between = enumerate(path.calibrations[1:-1], 1)
    steps = [Candidate(f"ablation step {i}", None, calibration) for i, calibration in between]
    steps += [Candidate(*found) for found in tested_milestones(load(workspace.folder))]
    if not workspace.complete([workspace.tests(steps, int(np.clip(len(job.train), *_CONFIRMING)))]):
        return None
    store.compact()
    return confirmed(load(workspace.folder), path, search.runs, search.seconds)


def _problem(store: Store, answer: Calibration, budget: Budget) -> AblationProblem:
    """With what the tuning's own runs say of the default and the answer, and of a run's length."""
    job, times = store.manifest.job, []
    known = {c: defaultdict[str, list[Cost]](list) for c in (job.space.default, answer)}
    for run, result in chain.from_iterable(map(store.history, store.manifest.repetitions)):
        if isinstance(run, Run) and run.calibration in known:
            times.append(result.target_seconds)
            if result.status not in ("capped", "partial"):
                known[run.calibration][run.instance].append(search_cost(job, run, result))
    runs = budget.runs or usual_budget(job.space, answer)
    if budget.seconds and sum(times):
        runs = min(runs, math.ceil(budget.seconds * len(times) / sum(times)))
    target, instances = job.target, [instance.name for instance in job.train]
    limits = (target.deterministic, target.capping, target.most_effort)
    return AblationProblem(instances, runs, job.seed, *limits, known)


def search_cost(job: Job, run: Run, result: Result) -> Cost:
    """What a result is to the search, for which lower is better."""
    return cost_of(run, result, job.maximise, job.target.counted(result))


class AblationTask:
    """Gives a generator the costs that it asks for, and logs their runs in the order of asking.

    The generator depends on nothing else, so starting it again on the logged runs is a resume.
    """

    def __init__(self, asking: Asking[AblationPath], job: Job, store: Store, limit: Budget) -> None:
        self._job, self._store, self._budget = job, store, limit
        self._repeat = int(is_timed(job, store))  # apart from like runs timed on another day
        self.eager = limit.seconds is not None
        self.missing: OrderedDict[Run, None] = OrderedDict()
        self.outcome: AblationPath | None = None
        self.runs, self.seconds = 0, 0.0
        self._waits = self._serve(asking)

    @property
    def share(self) -> float:
        return share_of(self._budget, self.runs, self.seconds)

    def annotate(self, summary: Summary) -> None:
        summary.activity = Activity("Ablating", self.runs, self._budget.runs or 0)

    def advance(self) -> None:
        self.missing = OrderedDict.fromkeys(next(self._waits, ()))

    def _serve(self, asking: Asking[AblationPath]) -> Iterator[list[Run]]:
        """Yields the runs that are missing whenever it has to wait for one."""
        store, costs = self._store, cast(list[Cost], None)  # None starts a generator
        try:
            while True:
                batch, costs = [run._replace(repeat=self._repeat) for run in asking.send(costs)], []
                for run in batch:
                    if self.seconds >= (self._budget.seconds or math.inf):
                        asking.throw(BudgetSpent())
                    while run not in store.results:
                        yield [other for other in batch if other not in store.results]
                    store.ablated(run)
                    costs.append(search_cost(self._job, run, store.results[run]))
                    self.runs += 1
                    self.seconds += store.results[run].target_seconds
        except StopIteration as stop:
            self.outcome = stop.value
