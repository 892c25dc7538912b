"""`ablate`: a search for the changes that matter, and its confirmation, in a results folder."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cluster_tune.analysis import Results, load
from cluster_tune.analysis.ablation import record
from cluster_tune.analysis.ablation.confirmation import Confirmation
from cluster_tune.analysis.ablation.sample import AblationProblem
from cluster_tune.analysis.ablation.search import AblationPath, ablation_path, usual_budget
from cluster_tune.analysis.calibrations import changes, short_command
from cluster_tune.analysis.evidence import goals
from cluster_tune.analysis.search.trajectory import tested_milestones
from cluster_tune.analysis.statistics.arrays import positions
from cluster_tune.errors import InputError
from cluster_tune.job import Budget
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Cost
from cluster_tune.tuning.ablation_task import AblationTask, search_cost
from cluster_tune.tuning.api import Location, require_budget, results_of, with_workers
from cluster_tune.tuning.display import Observer, from_python
from cluster_tune.tuning.stored import stored_job
from cluster_tune.tuning.testing import Candidate
from cluster_tune.tuning.workspace import Workspace, open_workspace

_CONFIRMING = (30, 60)  # fewest and most runs of each step, where there are no test instances


def ablate(
    folder: Location | Results,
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
    if isinstance(folder, Results):
        target, folder = target or folder.function, folder.folder
    require_budget(budget, budget_seconds)
    home = Path(folder).expanduser()
    job, summary = stored_job(home, target), load(home).summary
    cluster = with_workers(job.cluster, workers, scheduler)
    job = replace(job, cluster=cluster, test_seeds=job.test_seeds or None)
    if summary.best is None:
        raise InputError("it has no answer, so there is nothing to explain", home)
    testable = job.test or not job.target.deterministic
    if testable and len(summary.answers) > 1 and not summary.best.test_runs:
        raise InputError("the tests pick the best of its answers, so run `test` first", home)
    with from_python(observer) as shown, open_workspace(job, home, shown) as workspace:
        (home / record.FILE).unlink(missing_ok=True)  # the runs that it was made from are kept
        if found := _ablation(workspace, Budget(budget, budget_seconds), shown.say):
            found.write(home)
    return results_of(home, job)


def _ablation(
    workspace: Workspace, budget: Budget, say: Callable[[str], None]
) -> record.Ablation | None:
    """None if it is paused."""
    job, results = workspace.job, load(workspace.folder)
    space, best = job.space, results.summary.best
    answer = space.calibration((best.calibration if best else None) or {})
    problem = _problem(results, answer, budget)
    count = len(changes(space, space.named(answer)))
    say(f"Ablating {count} change{'s' * (count != 1)}, with at most {problem.budget} runs")
    asking, limit = ablation_path(space, answer, problem), Budget(problem.budget, budget.seconds)
    search = AblationTask(asking, job, workspace.store, limit)
    search.advance()
    if not workspace.complete([search], search.annotate) or (path := search.outcome) is None:
        return None
    if (confirmation := _confirmation(workspace, path)) is None:
        return None
    remarks = list(goals.constraint_sentences(confirmation.tests, confirmation.keys[path.minimal]))
    if job.objectives:
        remarks.append("the ablation follows the cost alone, and not the job's other objectives")
    steps, relative = confirmation.steps()
    minimal = path.calibrations[path.minimal]
    return record.Ablation(
        steps,
        changes(space, space.named(minimal)),
        path.minimal,
        confirmation.verdicts(path.minimal) + remarks,
        short_command(job, minimal),
        relative,
        confirmed_on="test" if job.test else "training",
        confirming_runs=len(confirmation.tests.pairs),
        search_runs=search.runs,
        search_seconds=search.seconds,
        cut_short=not path.finished,
        default=space.named(space.default),
        answer=space.named(answer),
    )


def _problem(results: Results, answer: Calibration, budget: Budget) -> AblationProblem:
    """With what the tuning's own runs say of the default and the answer, and of a run's length."""
    job = results.job
    ends = {results.columns.identify(c): c for c in (job.space.default, answer)}
    columns = ("calibration_id", "instance_name", "cost", "status", "target_seconds")
    table = results.read("evaluations", *columns, current=True)
    table = table.filter(positions(table["calibration_id"], list(ends)) >= 0)
    known: dict[Calibration, dict[str, list[Cost]]] = {c: defaultdict(list) for c in ends.values()}
    for key, instance, cost, status, _ in zip(*table.to_pydict().values(), strict=True):
        if status not in ("capped", "partial"):
            run = Run(ends[key], instance, 1)
            known[ends[key]][instance].append(search_cost(job, run, Result(cost, status)))
    runs = budget.runs or usual_budget(job.space, answer)
    if budget.seconds and (seconds := np.sum(table["target_seconds"])):
        runs = min(runs, math.ceil(budget.seconds * len(table) / seconds))
    target, instances = job.target, [instance.name for instance in job.train]
    limits = (target.deterministic, target.capping, target.most_effort)
    return AblationProblem(instances, runs, job.seed, *limits, known)


def _confirmation(workspace: Workspace, path: AblationPath) -> Confirmation | None:
    """The path's calibrations join the folder's test. None if that is paused."""
    between = enumerate(path.calibrations[1:-1], 1)
    steps = [Candidate(f"ablation step {i}", None, calibration) for i, calibration in between]
    # A timed test starts afresh, and whatever it leaves out can no longer be compared.
    earlier = [Candidate(*found) for found in tested_milestones(load(workspace.folder))]
    fewest = int(np.clip(len(workspace.job.train), *_CONFIRMING))
    if not workspace.complete([workspace.tests(steps + earlier, fewest)]):
        return None
    workspace.store.compact()
    results = load(workspace.folder)
    study, keys = results.study(), list(map(results.columns.identify, path.calibrations))
    return Confirmation(study.tests[results], path.calibrations, keys, study.choices)
