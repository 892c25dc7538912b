"""`cluster-tune try` and `cluster-tune check`, which make a single run."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from cluster_tune.analysis.progress import duration
from cluster_tune.analysis.units import noun
from cluster_tune.errors import InputError, SetupError

if TYPE_CHECKING:
    from cluster_tune.tuning.trial import Trial

_POINTS = 5  # of a run's progress, that are shown

JobWords = Annotated[
    list[str],
    typer.Argument(
        metavar="JOB",
        help="A TOML job, or an irace, ParamILS or SMAC scenario with any of that tool's options.",
    ),
]


def own_options(context: typer.Context) -> list[str]:
    return [name for option in context.command.params for name in option.opts if name[:2] == "--"]


def try_run(
    context: typer.Context,
    words: JobWords,
    instance: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A file or name. Default: the first for training."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="The target's seed.")] = 1,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A parameter's value. Repeat for more."),
    ] = None,
    cap: Annotated[
        float | None, typer.Option(metavar="COST", help="Stop the run when its cost reaches this.")
    ] = None,
    fidelity: Annotated[
        float | None, typer.Option(metavar="F", help="How much to do. Default: a full run.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run the target once, with defaults for the values not given."""
    from cluster_tune.formats import read_command_line
    from cluster_tune.tuning import trial as trials

    values = _values(settings or [])
    job = read_command_line(words, own_options(context))
    trial = trials.try_run(job, values, instance, seed, cap, fidelity)
    for name in values:
        if name not in trial.calibration:
            typer.echo(f"Note: '{name}' is inactive here, so its value was not used.", err=True)
    if job.train[0].reference is not None and trial.instance.reference is None:
        typer.echo("Note: this instance has no reference, so the cost is not a gap.", err=True)
    typer.echo(json.dumps(_fields(trial)) if as_json else _described(trial))
    if trial.result.status not in ("ok", "partial"):
        raise typer.Exit(1)


def check(words: JobWords) -> None:
    """Validate a job, try its target once, and estimate the CPU time."""
    from cluster_tune.formats import read_command_line
    from cluster_tune.tuning import trial as trials

    job = read_command_line(words)
    for notice in job.notices:
        typer.echo(f"Note: {notice}", err=True)
    kinds = Counter("fixed" if p.fixed else p.kind for p in job.space.parameters)
    listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    conditional = sum(p.condition is not None for p in job.space.parameters)
    train = len(job.train) if job.has_instances else 0
    repeated = f", {job.repetitions} times" if job.repetitions > 1 else ""
    typer.echo(
        f"Job:      {job.name}, {'maximising' if job.maximise else 'minimising'} "
        f"the {noun(job, penalised=False)}\n"
        f"Space:    {len(job.space)} parameter{'s' * (len(job.space) != 1)} ({listed}), "
        f"{conditional} conditional\n"
        f"Data:     {train} training and {len(job.test)} test instances\n"
        f"Tuners:   {', '.join(entry.label for entry in job.entries)}{repeated}"
    )
    found = trials.check(job)
    typer.echo(_described(found.trial))
    status = found.trial.result.status
    if status in ("crashed", "unreadable"):
        raise SetupError("the default calibration fails on the first training instance")
    if status != "ok":
        typer.echo(f"Note: the default calibration has no cost here ({status}).", err=True)
    cpu = "" if found.cpu_seconds is None else f"{duration(found.cpu_seconds)} of CPU time, "
    typer.echo(
        f"Estimate: {found.tuning_runs:,} runs to tune and {found.test_runs:,} to test: "
        f"{cpu}{duration(found.wall_seconds)} on one worker.\n"
        "          That rests on this one run. Other instances and values may be many times slower."
    )
    if longest := found.seconds_at_cutoff:
        typer.echo(
            f"          If every run reached the cutoff, they would take {duration(longest)}."
        )


def _described(trial: "Trial") -> str:
    result = trial.result
    lines = [f"Command:  {trial.command}", f"Status:   {result.status}"]
    if result.cost is not None and result.raw_cost is not None:
        lines.append(
            f"Cost:     {result.cost:.6g} (the gap in per cent between {result.raw_cost:.15g} "
            f"and the reference, {trial.instance.reference:.15g})"
        )
    elif result.cost is not None:
        lines.append(f"Cost:     {result.cost:.15g}")
    elif trial.counted is not None:
        lines.append(f"Cost:     {trial.counted:.15g}, which the job sets for this failure")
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
    if trial.missing:
        lines.append(f"Missing:  {', '.join(trial.missing)} (not found, or not a finite number)")
    if result.stderr:
        lines.append(f"Cause:    {result.stderr}")
    return "\n".join(lines)


def _values(settings: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not '{setting}'")
        if values.setdefault(name.strip(), value) != value:
            raise InputError(f"--set gives '{name}' two values")
    return values


def _fields(trial: "Trial") -> dict[str, object]:
    result = trial.result
    return {
        "cost": result.cost,
        "status": result.status,
        "cpu_seconds": result.cpu_seconds,
        "wall_seconds": result.wall_seconds,
        "memory_mb": result.memory_mb,
        "metrics": dict(result.metrics),
        "raw_cost": result.raw_cost,
        "progress": result.progress,
        "calibration": trial.calibration,
        "instance": trial.instance.name,
        "seed": trial.seed,
        "command": trial.command,
        "stderr": result.stderr,
    }
