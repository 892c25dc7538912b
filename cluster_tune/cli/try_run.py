"""`cluster-tune try` and `cluster-tune check`, which make a single run."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cluster_tune.analysis.progress import duration
from cluster_tune.analysis.units import noun
from cluster_tune.errors import InputError, SetupError
from cluster_tune.formats import read_command_line
from cluster_tune.job import Job
from cluster_tune.tuning import trial as trials

_POINTS = 5  # of a run's progress, that are shown


def _note(sentence: str) -> None:
    print(f"Note: {sentence}", file=sys.stderr)


def try_run(
    words: list[str],
    own: list[str],
    settings: Sequence[str] = (),
    as_json: bool = False,
    **run: Any,
) -> None:
    values, job = _values(settings), read_command_line(words, own)
    trial = trials.try_run(job, values, **run)
    for name in values:
        if name not in trial.calibration:
            _note(f"'{name}' is inactive here, so its value was not used.")
    if job.train[0].reference is not None and trial.instance.reference is None:
        _note("this instance has no reference, so the cost is not a gap.")
    print(json.dumps(_fields(trial)) if as_json else _described(job, trial))
    if trial.result.status not in ("ok", "partial"):
        sys.exit(1)


def check(words: list[str], own: list[str]) -> None:
    job = read_command_line(words, own)
    for notice in job.notices:
        _note(notice)
    kinds = Counter("fixed" if p.fixed else p.kind for p in job.space.parameters)
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    conditional = sum(p.condition is not None for p in job.space.parameters)
    train = len(job.train) if job.has_instances else 0
    repeated = f", {job.repetitions} times" if job.repetitions > 1 else ""
    print(
        f"Job:      {job.name}, {'maximising' if job.maximise else 'minimising'} "
        f"the {noun(job, penalised=False)}\n"
        f"Space:    {len(job.space)} parameter{'s' * (len(job.space) != 1)} ({listed}), "
        f"{conditional} conditional\n"
        f"Data:     {train} training and {len(job.test)} test instances\n"
        f"Tuners:   {', '.join(entry.label for entry in job.entries)}{repeated}"
    )
    found = trials.check(job)
    print(_described(job, found.trial))
    status = found.trial.result.status
    if status in ("crashed", "unreadable"):
        raise SetupError("the default calibration fails on the first training instance")
    if status != "ok":
        _note(f"the default calibration has no cost here ({status}).")
    cpu = "" if found.cpu_seconds is None else f"{duration(found.cpu_seconds)} of CPU time, "
    print(
        f"Estimate: {found.tuning_runs:,} runs to tune and {found.test_runs:,} to test: "
        f"{cpu}{duration(found.wall_seconds)} on one worker.\n"
        "          That rests on this one run. Other instances and values may be many times slower."
    )
    if longest := found.seconds_at_cutoff:
        print(f"          If every run reached the cutoff, they would take {duration(longest)}.")


def _described(job: Job, trial: trials.Trial) -> str:
    result = trial.result
    lines = [f"Command:  {trial.command}", f"Status:   {result.status}"]
    if result.cost is not None and result.raw_cost is not None:
        lines.append(
            f"Cost:     {result.cost:.6g} (the gap in per cent between {result.raw_cost:.15g} "
            f"and the reference, {trial.instance.reference:.15g})"
        )
    elif result.cost is not None:
        lines.append(f"Cost:     {result.cost:.15g}")
    elif (counted := job.target.counted(result)) is not None:
        lines.append(f"Cost:     {counted:.15g}, which the job sets for this failure")
    if result.verdict:
        lines.append(f"Verdict:  {result.verdict}")
    if points := result.progress[:: -(1 + len(result.progress) // _POINTS)][::-1]:
        lines.append(f"Progress: {', '.join(f'{cost:.6g} by {at:.4g}' for at, cost in points)}")
    cpu = "" if result.cpu_seconds is None else f"{result.cpu_seconds:.4f} s of CPU, "
    lines.append(f"Time:     {cpu}{result.wall_seconds:.4f} s in all")
    if result.memory_mb is not None:
        lines.append(f"Memory:   {result.memory_mb:.1f} MB at its peak")
    if shown := [f"{name} = {value:.15g}" for name, value in result.metrics.items()]:
        lines.append(f"Metrics:  {', '.join(shown)}")
    named = getattr(job.target.program, "metrics", ()) if result.status == "ok" else ()
    if missing := [name for name in named if name not in result.metrics]:
        lines.append(f"Missing:  {', '.join(missing)} (not found, or not a finite number)")
    if result.stderr:
        lines.append(f"Cause:    {result.stderr}")
    return "\n".join(lines)


def _values(settings: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not '{setting}'")
        if values.setdefault(name.strip(), value) != value:
            raise InputError(f"--set gives '{name}' two values")
    return values


def _fields(trial: trials.Trial) -> dict[str, object]:
    run = {"calibration": trial.calibration, "instance": trial.instance.name, "seed": trial.seed}
    return asdict(trial.result) | run | {"command": trial.command}
