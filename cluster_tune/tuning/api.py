"""The Python API. The commands `run` and `test` are these functions, with a display."""

import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from cluster_tune.analysis import Results, load
from cluster_tune.analysis.results import Location
from cluster_tune.errors import InputError, SpaceError, suggestion
from cluster_tune.execution.slurm.arrays import array_task
from cluster_tune.formats import job_from_dict, read_job
from cluster_tune.formats.toml.target import TARGET_KEYS
from cluster_tune.job import Budget, Entry, Job
from cluster_tune.space import Calibration, Value
from cluster_tune.tuners import make_tuner
from cluster_tune.tuning.display import Observer, from_python
from cluster_tune.tuning.opening.opening import Request
from cluster_tune.tuning.opening.repetition import describe
from cluster_tune.tuning.stored import answers_of, stored_job
from cluster_tune.tuning.testing import DEFAULT, Candidate
from cluster_tune.tuning.workspace import open_workspace
from cluster_tune.validation import Positive, Text, validated, whole

Folders = Location | Sequence[Location] | None
RESULTS = Path("results")
_IN_OTHER_TOOLS = {"n_trials": "budget", "n_jobs": "workers", "direction": "maximise"}
_Count, _Seed = Annotated[int, whole(1, 10**9)], Annotated[int, whole(-(2**63), 2**63 - 1)]


def tune(
    target: Callable[..., Any] | Mapping[str, Any],
    parameters: Mapping[str, Any] | Location,
    instances: Sequence[Location | float] | None = None,
    budget: int | None = None,
    *,
    test_instances: Sequence[Location | float] | None = None,
    tuner: str | None = None,
    seed: int | None = None,
    maximise: bool | None = None,
    workers: int | None = None,
    out: Location | None = None,
    start_from: Folders = (),
    finish: bool = False,
    retry_failures: bool = False,
    observer: Observer | None = None,
    **keys: Any,
) -> Results:
    """Tune `target(calibration, instance, seed) -> cost`.

    `target` may also be a job file's `[target]` table, `parameters` is its `[parameters]` table
    or a parameter file, and `keys` are any of its other keys, or of those under `[target]`.
    Without `out`, each call has a new folder under `results/`; with it, a second call carries on.
    """
    keys |= {"budget": budget, "tuner": tuner, "seed": seed, "maximise": maximise}
    job = job_of(target, parameters, instances, test_instances, keys)
    return run(
        job,
        new_folder(job) if out is None else out,
        workers=workers,
        start_from=start_from,
        finish=finish,
        retry_failures=retry_failures,
        observer=observer,
    )


def job_of(target: Any, parameters: Any, train: Any, test: Any, keys: Mapping[str, Any]) -> Job:
    """The job for the arguments of `tune`."""
    if isinstance(train, int) and not (keys["budget"] or keys.get("budget_seconds")):
        raise InputError(f"{train} stands in the place of the instances: write budget={train}")
    for theirs in keys.keys() & _IN_OTHER_TOOLS:
        raise InputError(f"'{theirs}' is an unknown key; did you mean '{_IN_OTHER_TOOLS[theirs]}'?")
    table = dict(target) if isinstance(target, Mapping) else {"function": target}
    name = re.sub(r"\W", "", getattr(table.get("function"), "__name__", "")) or "tuning"
    # A near miss, such as `maximize`, also goes to the target, whose reader names the right key.
    targets = {key: value for key, value in keys.items() if suggestion(key, TARGET_KEYS, 0.85)}
    document = {key: value for key, value in keys.items() if key not in targets}
    if isinstance(document.get("test"), bool):  # as `run` takes it
        document["test"] = None if document["test"] else {"seeds": 0}
    document |= {
        "target": targets | table,
        "parameters": parameters,
        "instances": {"train": train, "test": test},
    }
    return job_from_dict(document, Path.cwd(), name)


def new_folder(job: Job) -> Path:
    return RESULTS / f"{job.name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"


def run(
    job: Job | Location,
    out: Location | None = None,
    *,
    tuner: str | None = None,
    budget: int | None = None,
    budget_seconds: float | None = None,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    look_ahead: bool | None = None,
    start_from: Folders = (),
    finish: bool = False,
    retry_failures: bool = False,
    test: bool = True,
    observer: Observer | None = None,
) -> Results:
    """Tune a job, or carry on in `out`, and then `test` the answers against the default.

    `start_from` names other results folders to learn from. `finish` ends the search with a race.
    After a pause, `summary.complete` is false and the same call carries on.
    """
    job = job if isinstance(job, Job) else read_job(job)
    runs, seconds = budget_of(budget, budget_seconds)
    job = replace(
        with_workers(job, workers, scheduler),
        entries=job.entries if tuner is None else _entries(job, option("tuner", tuner, Text)),
        budget=Budget(runs or job.budget.runs, seconds or job.budget.seconds),
        seed=job.seed if seed is None else option("seed", seed, _Seed),
        look_ahead=job.look_ahead if look_ahead is None else bool(look_ahead),
    )
    folder = RESULTS / job.name if out is None else Path(out).expanduser()
    with from_python(observer) as shown:
        if task := array_task(job.seed, folder, seed is not None, out is not None):
            job, folder = replace(job, seed=task.seed), task.folder
            shown.say(f"This task of the job array has seed {task.seed}, and the folder {folder}")
        for notice in job.notices:
            shown.say(f"Note: {notice}")
        labels = ", ".join(entry.label for entry in job.entries)
        each = f" × {job.repetitions} repetitions" if job.repetitions > 1 else ""
        shown.say(f"Tuning {job.name} with {labels}{each}, budget {describe(job.budget)}")
        with open_workspace(job, folder, shown, Request(folders(start_from), finish)) as workspace:
            if held := workspace.replayed:
                tests = ", tests included" * bool(workspace.store.tests)
                shown.say(f"Carrying on in {folder}, which holds {held} runs{tests}")
            all(map(workspace.complete, workspace.stages(test, retry_failures)))
    return results_of(folder, job)


def results_of(folder: Path, job: Job) -> Results:
    """They remember a Python target, which the folder cannot, so that `ablate` can run it."""
    results = load(folder)
    results.function = getattr(job.target.program, "callable", None)
    return results


def folders(given: Folders) -> list[Path]:
    several = [given] if isinstance(given, str | PathLike) else given or ()
    return [Path(one).expanduser() for one in several]


def test(
    folder: Location | Job,
    compare: Mapping[str, Mapping[str, Value]] | None = None,
    *,
    answers_from: Folders = (),
    out: Location | None = None,
    target: Callable[..., Any] | None = None,
    seeds: int | None = None,
    earlier: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    observer: Observer | None = None,
) -> Results:
    """Run a folder's answers, the default and the calibrations of `compare` on the test instances.

    A job or its file may stand in place of the folder. Nothing is tuned then: the answers are
    those of the folders `answers_from`, and the results go to `out`.
    """
    from cluster_tune.analysis.search.trajectory import milestones  # `run` starts without SciPy

    seeds, earlier = option("seeds", seeds), option("earlier", earlier)
    if isinstance(folder, Job) or Path(folder).expanduser().is_file():
        if earlier:
            raise InputError("a job has no earlier answers: name a results folder to test those")
        job = folder if isinstance(folder, Job) else read_job(Path(folder).expanduser())
        home = RESULTS / f"{job.name}-test" if out is None else Path(out).expanduser()
        answers = answers_of(folders(answers_from), job)
        job, request = replace(job, entries=(), compare={**job.compare, **answers}), Request()
    elif answers_from or out:
        raise InputError("a folder is tested in place: name a job to test others' answers")
    else:
        job, home, request = stored_job(folder, target), Path(folder).expanduser(), None
    named = {name: _named(job, name, values) for name, values in (compare or {}).items()}
    job = replace(job, compare={**job.compare, **named}, test_seeds=seeds or job.test_seeds or None)
    job = with_workers(job, workers, scheduler)
    if not (job.entries or job.compare):
        raise InputError(
            "there is nothing to compare with the default: name calibrations or folders"
        )
    if job.target.deterministic and not job.test:
        raise InputError(
            "the job has no test instances, and its target no fresh seeds. Add test instances, "
            "and run the job again: a tuning is not repeated."
        )
    with from_python(observer) as shown, open_workspace(job, home, shown, request) as workspace:
        others = milestones(load(home), earlier) if earlier else ()
        workspace.complete([workspace.tests([Candidate(*found) for found in others])])
    return results_of(home, job)


def _named(job: Job, name: str, values: Mapping[str, Value]) -> Calibration:
    if name == DEFAULT:
        raise InputError(f"the name '{DEFAULT}' is kept for the job's default calibration")
    try:
        return job.space.calibration(option(f"compare.{name}", values, dict))
    except SpaceError as error:
        raise InputError(f"calibration '{name}': {error}") from None


def option(name: str, value: object, kind: Any = _Count) -> Any:
    """An argument that may be None, checked as a job's keys are."""
    return None if value is None else validated(kind, value, (name,))


def budget_of(runs: object, seconds: object) -> Budget:
    return Budget(option("budget", runs), option("budget_seconds", seconds, Positive))


def _entries(job: Job, name: str) -> tuple[Entry, ...]:
    """The job's entries with that label, else those of that tuner, else the tuner as it comes."""
    entries = [e for e in job.entries if e.label == name]
    entries = entries or [e for e in job.entries if e.tuner == name.lower()]
    if not entries:
        make_tuner(name.lower())
    return tuple(entries) or (Entry(name.lower(), name.lower()),)


def with_workers(job: Job, workers: int | None, scheduler: str | None) -> Job:
    workers = option("workers", workers) or job.cluster.workers
    scheduler = scheduler or job.cluster.scheduler
    return replace(job, cluster=replace(job.cluster, workers=workers, scheduler=scheduler))
