"""`cluster-tune ablate`."""

import json
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Annotated

import typer

from cluster_tune.analysis import Results, load
from cluster_tune.analysis.ablation.record import Ablation
from cluster_tune.analysis.progress import duration
from cluster_tune.cli import words
from cluster_tune.cli.best import Folder
from cluster_tune.cli.follow import Debug, Scheduler, WorkerCount, follow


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
            describe=_described,
            ending="the ablation is complete",
        )
    if as_json and (found := load(folder).ablation):
        print(json.dumps(asdict(found)))


def _described(results: Results) -> Iterator[str]:
    from cluster_tune.analysis.tables.ablation import path_table

    found = results.ablation
    if found is None:
        yield "The ablation is paused."
        return
    table = path_table(results.job, found)
    yield table.note
    yield from words.table([table.columns, *(list(map(table.shown, row)) for row in table.rows)])
    yield ""
    yield from words.minimal(found)
    yield from words.labelled("Search", _search(found))


def _search(found: Ablation) -> Iterator[str]:
    yield f"{found.search_runs} runs, {duration(found.search_seconds)} of target time"
    if found.cut_short:
        yield "Its budget ran out, so fewer changes may do. A larger one looks further."
