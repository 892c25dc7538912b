"""`cluster-tune run`, `test` and `ablate`, which make runs in a results folder."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cluster_tune.analysis import Results, load
from cluster_tune.cli import PAUSED
from cluster_tune.cli.reading import Folder, suggest
from cluster_tune.cli.try_run import JobWords, own_options
from cluster_tune.cli.words import ablation_path, outcome, work
from cluster_tune.errors import InputError
from cluster_tune.store.summary import Summary
from cluster_tune.tuning.display import Observer, Typed, display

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
    test: Annotated[
        bool, typer.Option(help="End with the test, or a comparison on the training instances.")
    ] = True,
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

    _follow(
        lambda observer: api.run(
            read_command_line(words, own_options(context)),
            out,
            tuner=tuner,
            budget=budget,
            budget_seconds=budget_seconds,
            start_from=start_from or (),
            finish=finish,
            retry_failures=retry_failures,
            test=test,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            look_ahead=look_ahead,
            observer=observer,
        ),
        finished=lambda results: results.summary.complete,
    )


def test(
    context: typer.Context,
    words: Annotated[
        list[str], typer.Argument(metavar="DIR | JOB", help="A results folder, or a job to test.")
    ],
    answers_from: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="DIR", help="With JOB: test its answers too. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="With JOB: the results folder. Default: results/NAME-test."
        ),
    ] = None,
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
    """Test answers or named calibrations against the default."""
    from cluster_tune.formats import read_command_line
    from cluster_tune.tuning import api

    named, first = dict(map(_named, compare or ())), Path(words[0])
    is_folder = len(words) == 1 and not first.expanduser().is_file()
    _follow(
        lambda observer: api.test(
            suggest(first) if is_folder else read_command_line(words, own_options(context)),
            named,
            answers_from=answers_from or (),
            out=out,
            seeds=seeds,
            earlier=earlier,
            workers=workers,
            scheduler=scheduler,
            observer=observer,
        ),
        finished=lambda results: results.summary.tested == results.summary.tests,
        ending="the tests are complete",
    )


def ablate(
    folder: Folder,
    budget: Annotated[
        int | None,
        typer.Option(metavar="N", help="Most runs for the search. Default: 1500 + 30 a change."),
    ] = None,
    budget_seconds: Annotated[
        float | None, typer.Option(metavar="S", help="Most seconds of target time for the search.")
    ] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    debug: Debug = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, and the progress on stderr.")
    ] = False,
) -> None:
    """Find which of the answer's changes give its gain."""
    from cluster_tune.tuning import ablation

    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        _follow(
            lambda observer: ablation.ablate(
                folder,
                budget=budget,
                budget_seconds=budget_seconds,
                workers=workers,
                scheduler=scheduler,
                observer=observer,
            ),
            finished=lambda results: results.ablation is not None,
            describe=ablation_path,
            ending="the ablation is complete",
        )
    if as_json and (found := load(folder).ablation):
        print(json.dumps(asdict(found)))


def _named(typed: str) -> tuple[str, dict[str, str]]:
    try:
        label, rest = typed.split(":", 1)
        return label.strip(), dict(word.split("=", 1) for word in shlex.split(rest))
    except ValueError:
        raise InputError(f"--compare takes 'LABEL: NAME=VALUE …', not '{typed}'") from None


def _follow(
    task: Callable[[Observer], Results],
    finished: Callable[[Results], bool],
    describe: Callable[[Results], Iterable[str]] = outcome,
    ending: str | None = None,
) -> None:
    """Show a task's progress and outcome; on a signal, pause it and see that it carries on.

    `ending` says why a finished task stopped, where that is not why the tuning did.
    """
    from cluster_tune.execution.dask import Interruptions

    executed: list[int] = []  # at the start
    with Interruptions() as interruptions:
        with display(log=True) as shown:

            def progress(summary: Summary) -> None:
                executed[:] = executed or [summary.executed]
                shown.progress(summary)

            results = task(Typed(shown.say, progress, lambda: interruptions.reason))
        summary = results.summary
        print("", *describe(results), "", *work(summary), sep="\n")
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
