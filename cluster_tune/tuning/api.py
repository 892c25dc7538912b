"""The Python API. The commands `run` and `test` are these functions, with a display."""

import math
import re
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from cluster_tune.analysis import Results, load
from cluster_tune.errors import InputError, SpaceError
from cluster_tune.execution.r.rules import with_r
from cluster_tune.execution.slurm.arrays import array_task
from cluster_tune.execution.target import Workload
from cluster_tune.execution.target.fingerprints.facts import CALLABLE
from cluster_tune.formats import job_from_dict, read_job
from cluster_tune.job import Budget, Cluster, Entry, Function, Job
from cluster_tune.space import Calibration, Value
from cluster_tune.store.files import writing
from cluster_tune.store.manifest import Manifest
from cluster_tune.tuners import make_tuner
from cluster_tune.tuning.answers import candidates_of, earlier_answers
from cluster_tune.tuning.opening.opening import Request
from cluster_tune.tuning.opening.repetition import describe
from cluster_tune.tuning.testing import DEFAULT
from cluster_tune.tuning.workspace import QUIET, Observer, open_workspace

Location = str | PathLike[str]
Folders = Location | Results | Sequence[Location | Results]
RESULTS = Path("results")
_LARGEST = 10**9


def tune(
    target: Callable[..., float | Mapping[str, float]] | Mapping[str, Any],
    parameters: Mapping[str, Any] | Location,
    instances: Sequence[Location | float],
    budget: int | None = None,
    *,
    test_instances: Sequence[Location | float] | None = None,
    tuner: str | None = None,
    seed: int | None = None,
    maximise: bool | None = None,
    workers: int | None = None,
    capping: bool | None = None,
    out: Location | None = None,
    start_from: Folders = (),
    finish: bool = False,
    retry_failures: bool = False,
    observer: Observer = QUIET,
    **keys: Any,
) -> Results:
    """Tune `target(calibration, instance, seed) -> cost`.

    `target` may also be a job file's `[target]` table, `parameters` is its `[parameters]` table
    or a parameter file, and `keys` are any of its other keys. Without `out`, each call has a new
    folder under `results/`; with it, a second call carries on.
    """
    table = dict(target) if isinstance(target, Mapping) else {"function": target}
    name = re.sub(r"\W", "", getattr(table.get("function"), "__name__", "")) or "tuning"
    keys |= {
        "target": {"maximise": maximise, "capping": capping} | table,
        "parameters": parameters,
        "instances": {"train": instances, "test": test_instances},
        "budget": budget,
        "tuner": tuner,
        "seed": seed,
    }
    job = job_from_dict(keys, Path.cwd(), name)
    if out is None:
        with writing(RESULTS):
            RESULTS.mkdir(exist_ok=True)
            out = tempfile.mkdtemp(prefix=f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-", dir=RESULTS)
    return run(
        job,
        out,
        workers=workers,
        start_from=start_from,
        finish=finish,
        retry_failures=retry_failures,
        observer=observer,
    )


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
    observer: Observer = QUIET,
) -> Results:
    """Tune a job, or carry on in `out`, and test the answers if the job has test instances.

    `start_from` names other results folders to learn from. `finish` ends the search with a race.
    After a pause, `summary.complete` is false and the same call carries on.
    """
    job = job if isinstance(job, Job) else read_job(job)
    _require_counts(budget=budget)
    if budget_seconds is not None and not 0 < budget_seconds < math.inf:
        raise InputError(f"the budget in seconds must be above 0, not {budget_seconds:g}")
    job = replace(
        job,
        entries=job.entries if tuner is None else _entries(job, tuner),
        budget=Budget(budget or job.budget.runs, budget_seconds or job.budget.seconds),
        seed=job.seed if seed is None else seed,
        look_ahead=job.look_ahead if look_ahead is None else look_ahead,
        cluster=_cluster(job.cluster, workers, scheduler),
    )
    folder = RESULTS / job.name if out is None else Path(out).expanduser()
    if task := array_task(job.seed, folder, seed is not None, out is not None):
        job, folder = replace(job, seed=task.seed), task.folder
        observer.say(f"This task of the job array has seed {task.seed}, and the folder {folder}")
    for notice in job.notices:
        observer.say(f"Note: {notice}")
    labels = ", ".join(entry.label for entry in job.entries)
    each = f" × {job.repetitions} repetitions" if job.repetitions > 1 else ""
    observer.say(f"Tuning {job.name} with {labels}{each}, budget {describe(job.budget)}")
    request = Request(_folders(start_from), finish)
    with open_workspace(job, folder, observer, request) as workspace:
        if workspace.replayed:
            tests = ", tests included" * bool(workspace.store.tests)
            observer.say(f"Carrying on in {folder}, which holds {workspace.replayed} runs{tests}")
        tuned = (not retry_failures or workspace.retry_failures()) and workspace.tune()
        if tuned and job.test and candidates_of(workspace.drivers):
            workspace.test()
    return _results(folder, job)


def _results(folder: Path, job: Job) -> Results:
    """They remember a Python target, which the folder cannot, so that `ablate` can run it."""
    results = load(folder)
    results.function = getattr(job.target.program, "callable", None)
    return results


def _folders(given: Folders) -> list[Path]:
    several = [given] if isinstance(given, str | PathLike | Results) else given
    return [Path(one.folder if isinstance(one, Results) else one).expanduser() for one in several]


def test(
    folder: Location,
    compare: Mapping[str, Mapping[str, Value]] | None = None,
    *,
    target: Callable[..., Any] | None = None,
    seeds: int | None = None,
    earlier: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    observer: Observer = QUIET,
) -> Results:
    """Run the answers, the default and the calibrations of `compare` on the test instances."""
    _require_counts(seeds=seeds, earlier=earlier)
    folder = Path(folder).expanduser()
    job = stored_job(folder, workers, scheduler, target)
    if not job.test:
        raise InputError(
            "its job has no test instances. Add some, and run the job again: "
            "the tuning is not repeated.",
            folder,
        )
    named = {name: _named(job, name, values) for name, values in (compare or {}).items()}
    job = replace(job, compare={**job.compare, **named}, test_seeds=seeds or job.test_seeds)
    with open_workspace(job, folder, observer) as workspace:
        workspace.test(earlier_answers(folder, earlier) if earlier else ())
    return _results(folder, job)


def stored_job(
    folder: Path,
    workers: int | None,
    scheduler: str | None,
    function: Callable[..., Any] | None = None,
) -> Job:
    """A folder's own job, made ready for more runs on this machine."""
    manifest = Manifest.read(folder)
    job = manifest.job
    if CALLABLE in manifest.fingerprints["target"] and isinstance(job.target.program, Function):
        if function is None:
            raise InputError(
                "its target was a Python object, which is not stored. In Python, give it to test() "
                "or ablate() as `target=`, or call tune() again with this folder as `out`.",
                folder,
            )
        program = replace(job.target.program, callable=function)
        job = replace(job, target=replace(job.target, program=program))
    if unseen := Workload.of(replace(job, train=job.test or job.train)).unseen():
        raise InputError(
            f"cannot find {unseen[0]}. If the job has moved, `cluster-tune run JOB --out DIR` "
            "finds its files again, and does not repeat the tuning.",
            folder,
        )
    cluster = _cluster(Cluster(interface=job.cluster.interface), workers, scheduler)
    return replace(job, space=with_r(job.space), wall_limit=None, cluster=cluster)


def _named(job: Job, name: str, values: Mapping[str, Value]) -> Calibration:
    if name == DEFAULT:
        raise InputError(f"the name '{DEFAULT}' is kept for the job's default calibration")
    try:
        return job.space.calibration(values)
    except SpaceError as error:
        raise InputError(f"calibration '{name}': {error}") from None


def _require_counts(**options: int | None) -> None:
    for name, value in options.items():
        if value is not None and not 1 <= value <= _LARGEST:
            raise InputError(f"{name} must lie between 1 and {_LARGEST:,}, not {value}")


def _entries(job: Job, name: str) -> tuple[Entry, ...]:
    """The job's entries with that label, else those of that tuner, else the tuner as it comes."""
    entries = [e for e in job.entries if e.label == name]
    entries = entries or [e for e in job.entries if e.tuner == name.lower()]
    if not entries:
        make_tuner(name.lower())
    return tuple(entries) or (Entry(name.lower(), name.lower()),)


def _cluster(cluster: Cluster, workers: int | None, scheduler: str | None) -> Cluster:
    _require_counts(workers=workers)
    return replace(
        cluster, workers=workers or cluster.workers, scheduler=scheduler or cluster.scheduler
    )
