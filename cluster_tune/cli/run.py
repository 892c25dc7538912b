"""`cluster-tune run` and `cluster-tune test`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from cluster_tune.cli.best import Folder
from cluster_tune.cli.follow import Debug, Scheduler, WorkerCount, follow
from cluster_tune.cli.try_run import JobWords
from cluster_tune.errors import InputError


def run(
    context: typer.Context,
    words: JobWords,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results folder. Default: results/NAME.")
    ] = None,
    tuner: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="model, clois, evoca, basic-ils, focused-ils, evoca-paramils, random, "
            "or a label of the job.",
        ),
    ] = None,
    budget: Annotated[int | None, typer.Option(metavar="N", help="Runs for each tuner.")] = None,
    budget_seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Seconds of target time for each tuner.")
    ] = None,
    start_from: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="DIR", help="Start from what this results folder knows. Repeatable."
        ),
    ] = None,
    finish: Annotated[
        bool, typer.Option("--finish", help="Stop searching: race the finalists, and test.")
    ] = False,
    retry_failures: Annotated[
        bool, typer.Option("--retry-failures", help="First make the stored failures again.")
    ] = False,
    seed: Annotated[int | None, typer.Option(metavar="S", help="The tuners' seed.")] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    look_ahead: Annotated[
        bool | None, typer.Option(help="Let idle workers make probable runs. Default: on.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Tune a job, or carry on in its results folder."""
    from cluster_tune.formats import read_command_line
    from cluster_tune.tuning import api

    own = [name for option in context.command.params for name in option.opts if name[:2] == "--"]
    follow(
        lambda observer: api.run(
            read_command_line(words, own),
            out,
            tuner=tuner,
            budget=budget,
            budget_seconds=budget_seconds,
            start_from=start_from or (),
            finish=finish,
            retry_failures=retry_failures,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            look_ahead=look_ahead,
            observer=observer,
        ),
        finished=lambda results: results.summary.complete,
    )


def test(
    folder: Folder,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="'LABEL: NAME=VALUE …'", help="Test this calibration too."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Seeds per instance.")] = None,
    earlier: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Also test N earlier answers of each tuner, for the convergence figure.",
        ),
    ] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    debug: Debug = False,
) -> None:
    """Run the answers and the default on the test instances."""
    from cluster_tune.tuning import api

    named = dict(map(_named, compare or ()))
    follow(
        lambda observer: api.test(
            folder,
            named,
            seeds=seeds,
            earlier=earlier,
            workers=workers,
            scheduler=scheduler,
            observer=observer,
        ),
        finished=lambda results: results.summary.tested == results.summary.tests,
        ending="the tests are complete",
    )


def _named(typed: str) -> tuple[str, dict[str, str]]:
    try:
        label, rest = typed.split(":", 1)
        return label.strip(), dict(word.split("=", 1) for word in shlex.split(rest))
    except ValueError:
        raise InputError(f"--compare takes 'LABEL: NAME=VALUE …', not '{typed}'") from None
