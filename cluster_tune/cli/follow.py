"""What the commands that make runs share: their options, their progress, and how they end."""

import os
import shlex
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from cluster_tune.cli import words
from cluster_tune.store.summary import Summary

if TYPE_CHECKING:
    from cluster_tune import Observer, Results

PAUSED = 75  # sysexits.h: try again

WorkerCount = Annotated[
    int | None, typer.Option(metavar="N", help="Runs at once. Default: the CPUs available.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use a Dask cluster that already exists.")
]


def _debug(wanted: bool) -> None:
    if wanted:
        os.environ["CLUSTER_TUNE_DEBUG"] = "1"  # the workers inherit it


Debug = Annotated[bool, typer.Option("--debug", callback=_debug, help="Show Dask's own log.")]


def follow(
    work: Callable[["Observer"], "Results"],
    finished: Callable[["Results"], bool],
    describe: Callable[["Results"], Iterable[str]] = words.outcome,
    ending: str | None = None,
) -> None:
    """Show the work's progress and outcome; on a signal, pause it and see that it carries on.

    `ending` says why finished work stopped, where that is not why the tuning did.
    """
    from cluster_tune.execution.dask import Interruptions
    from cluster_tune.tuning.display import Typed, display

    executed: list[int] = []  # at the start
    with Interruptions() as interruptions:
        with display(log=True) as shown:

            def progress(summary: Summary) -> None:
                executed[:] = executed or [summary.executed]
                shown.progress(summary)

            results = work(Typed(shown.say, progress, lambda: interruptions.reason))
        summary = results.summary
        print("", *describe(results), "", *words.work(summary), sep="\n")
        # With no progress shown, a signal came while the log was being replayed.
        paused = not finished(results) or bool(interruptions.reason and not executed)
        reason = (interruptions.reason if paused else ending) or summary.reason
        print(f"Stopped:       {reason}", f"Results:       {results.folder}", sep="\n")
        if paused:
            sys.stdout.flush()  # a requeue ends this process
            command = shlex.join(["cluster-tune", *sys.argv[1:]])
            print(interruptions.carry_on(executed != [summary.executed], command), flush=True)
            raise typer.Exit(interruptions.exit_status or PAUSED)
        if summary.nothing_succeeded:
            raise typer.Exit(1)
