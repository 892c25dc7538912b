"""Single runs, to try a target out before tuning it."""

import math
import socket
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from cluster_tune.errors import InputError, SetupError, some
from cluster_tune.execution.target import NOT_STARTED, Slot, Workload, command_line
from cluster_tune.formats.instances import path_or_name
from cluster_tune.job import Instance, Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import MAX_SEED, Value
from cluster_tune.tuning.pairs import affordable_pairs, pairs_to_test


@dataclass(frozen=True)
class Trial:
    """One run, and the command that repeats it."""

    calibration: dict[str, Value]  # the active parameters
    instance: Instance
    seed: int
    command: str
    result: Result


@dataclass(frozen=True)
class Checkup:
    """A valid job's trial, and the size of the whole job if every run were like that one."""

    trial: Trial
    tuning_runs: int
    test_runs: int
    cpu_seconds: float | None  # in all; None where it cannot be measured, as behind `srun`
    wall_seconds: float  # with one run at a time
    seconds_at_cutoff: float | None  # if every run reached the job's cutoff


def try_run(
    job: Job,
    values: Mapping[str, Value] | None = None,
    instance: str | None = None,
    seed: int = 1,
    cap: float | None = None,
    fidelity: float | None = None,
) -> Trial:
    """One run with the given values, and defaults for the rest.

    `instance` is a path, or a name from the job; it defaults to the first for training.
    """
    if not 1 <= seed <= MAX_SEED:
        raise InputError(f"the seed must lie between 1 and {MAX_SEED}")
    if cap is not None and not job.target.capping:
        raise InputError("this job's runs are never capped; see `capping` under [target]")
    if cap is not None and not 0 < cap < (job.target.most_effort or math.inf):
        raise InputError("the cap must lie above 0, and below the job's cutoff if it has one")
    low, high = job.target.fidelity or (0, 0)
    if fidelity is not None and not low <= fidelity <= high > 0:
        raise InputError("the fidelity must lie in the range of `fidelity` under [target]")
    fidelity = None if (told := job.target.told(fidelity)) == high else told
    calibration = job.space.calibration(values or {})
    chosen = job.train[0] if instance is None else _find_instance(job, instance)
    if job.instances.get(chosen.name) != chosen:
        job = replace(job, train=(chosen,), test=())
    run = Run(calibration, chosen.name, seed, cap, fidelity=fidelity)
    with closing(Slot(Workload.of(job), f"{socket.gethostname()}/0")) as slot:
        while not (results := slot.perform([run])):
            pass  # a signal ended it, so it is repeated
    if (cause := results[0].stderr or "").startswith(NOT_STARTED):
        raise SetupError(cause.removeprefix(NOT_STARTED))
    line = command_line(
        job, calibration, chosen.name, seed, cap=cap, fidelity=fidelity, reveal=True
    )
    return Trial(job.space.named(calibration), chosen, seed, line, results[0])


def check(job: Job) -> Checkup:
    """Find what reading a job cannot, and try its default calibration once."""
    if unseen := Workload.of(job).unseen():
        raise SetupError(f"this machine cannot find or read {some(unseen)}")
    trial = try_run(job)
    candidates = 1 + len(job.compare) + len(job.entries) * job.repetitions
    untested = job.test_seeds == 0 or (job.target.deterministic and not job.test)
    pairs = [] if untested else pairs_to_test(job, affordable_pairs(job))
    test_runs = candidates * len(pairs)
    cutoff = job.target.cutoff
    longest = cutoff and cutoff * (_tuning_runs(job, cutoff) + test_runs)
    runs = (tuning_runs := _tuning_runs(job, trial.result.target_seconds)) + test_runs
    cpu, wall = trial.result.cpu_seconds, trial.result.wall_seconds
    return Checkup(trial, tuning_runs, test_runs, cpu and cpu * runs, wall * runs, longest)


def _tuning_runs(job: Job, seconds_each: float) -> int:
    seconds = max(seconds_each, 1e-6)
    budgets = (job.budget.times(entry.budget_factor) for entry in job.entries)
    runs = sum(min(b.runs or math.inf, (b.seconds or math.inf) / seconds) for b in budgets)
    return math.ceil(runs) * job.repetitions


def _find_instance(job: Job, written: str) -> Instance:
    """A file that the job lists keeps its reference and options, by whatever path it is given."""
    given = path_or_name(written, Path.cwd())
    if given.file is None and written in job.instances:
        return job.instances[written]
    place = Path(given.given).resolve()
    for instance in job.instances.values():
        if given.file and instance.file and Path(instance.given).resolve() == place:
            return instance
    if given.given == written and given.file is None:  # no path leads to it from here
        given = path_or_name(written, Path(job.target.folder))
        if given.file is None and all(instance.file for instance in job.instances.values()):
            raise InputError(
                f"there is no instance '{written}'; the job has {some([*job.instances])}"
            )
    if given.file is None and job.train[0].number is not None:
        try:
            return replace(given, number=int(written) if written.isdigit() else float(written))
        except ValueError:
            raise InputError(f"the job's instances are numbers, and '{written}' is not") from None
    return given
