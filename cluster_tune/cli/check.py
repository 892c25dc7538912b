"""`cluster-tune check`."""

from collections import Counter

import typer

from cluster_tune.analysis.progress import duration
from cluster_tune.analysis.units import noun
from cluster_tune.cli.try_run import JobWords, describe
from cluster_tune.errors import SetupError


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
    typer.echo(describe(found.trial))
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
