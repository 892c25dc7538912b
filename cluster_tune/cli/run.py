"""`cluster-tune run`, `test` and `ablate`, which make runs in a results folder."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cluster_tune.analysis import load
from cluster_tune.cli.follow import Debug, Scheduler, WorkerCount, follow
from cluster_tune.cli.reading import Folder, suggest
from cluster_tune.cli.try_run import JobWords, own_options
from cluster_tune.cli.words import ablation_path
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

    follow(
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
    follow(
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
        follow(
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
