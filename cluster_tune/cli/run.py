"""`cluster-tune run` and `cluster-tune test`."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cluster_tune.cli import words
from cluster_tune.cli.best import Folder
from cluster_tune.cli.display import display
from cluster_tune.errors import InputError
from cluster_tune.store.summary import Summary

if TYPE_CHECKING:
    from cluster_tune import Observer, Results

PAUSED = 75  # sysexits.h: try again

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Runs at once. Default: the CPUs available.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use a Dask cluster that already exists.")
]


def run(
    job: Annotated[
        Path,
        typer.Argument(metavar="JOB", help="A TOML job, or an irace, ParamILS or SMAC scenario."),
    ],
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
    seed: Annotated[int | None, typer.Option(metavar="S", help="The tuners' seed.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    look_ahead: Annotated[
        bool | None, typer.Option(help="Let idle workers make probable runs. Default: on.")
    ] = None,
) -> None:
    """Tune a job, or carry on in its results folder."""
    from cluster_tune.tuning import api

    _follow(
        lambda observer: api.run(
            job,
            out,
            tuner=tuner,
            budget=budget,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            look_ahead=look_ahead,
            observer=observer,
        ),
        finished=lambda summary: summary.complete,
    )


def test(
    folder: Folder,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="'LABEL: NAME=VALUE …'", help="Test this calibration too."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Seeds per instance.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the answers and the default on the test instances."""
    from cluster_tune.tuning import api

    named = dict(map(_named, compare or ()))
    _follow(
        lambda observer: api.test(
            folder, named, seeds=seeds, workers=workers, scheduler=scheduler, observer=observer
        ),
        finished=lambda summary: summary.tested == summary.tests,
    )


def _named(typed: str) -> tuple[str, dict[str, str]]:
    try:
        label, rest = typed.split(":", 1)
        return label.strip(), dict(word.split("=", 1) for word in shlex.split(rest))
    except ValueError:
        raise InputError(f"--compare takes 'LABEL: NAME=VALUE …', not '{typed}'") from None


def _follow(work: Callable[["Observer"], "Results"], finished: Callable[[Summary], bool]) -> None:
    """Show the work's progress and outcome; on a signal, pause it and see that it carries on."""
    from cluster_tune.execution.dask import Interruptions
    from cluster_tune.tuning.workspace import Observer

    executed: list[int] = []  # at the start
    with Interruptions() as interruptions:
        with display() as (say, show):

            def progress(summary: Summary) -> None:
                executed[:] = executed or [summary.executed]
                show(summary)

            results = work(Observer(say, progress, lambda: interruptions.reason))
        summary = results.summary
        print("", *words.answer(summary), "", *words.work(summary), sep="\n")
        print(f"Stopped:       {summary.reason}", f"Results:       {results.folder}", sep="\n")
        if not finished(summary):
            sys.stdout.flush()  # a requeue ends this process
            command = shlex.join(["cluster-tune", *sys.argv[1:]])
            print(interruptions.carry_on(executed != [summary.executed], command), flush=True)
            raise typer.Exit(interruptions.exit_status or PAUSED)
