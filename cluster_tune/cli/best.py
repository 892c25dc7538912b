"""`cluster-tune best`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cluster_tune.analysis import load
from cluster_tune.cli import words
from cluster_tune.errors import StoreError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]


def best(
    folder: Folder,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the best calibration, and a command line to paste."""
    results = load(folder)
    summary = results.summary
    if summary.best is None:
        raise StoreError(f"{folder} has {words.no_answer(summary)}")
    if as_json:
        overall = {
            "complete": summary.complete,
            "verdict": summary.verdict,
            "recommended": results.recommended,
        }
        answers = [asdict(answer) for answer in summary.answers]
        print(json.dumps(asdict(summary.best) | overall | {"answers": answers}))
        return
    if not summary.complete:
        print("The tuning is not complete. So far:")
    print(*words.outcome(results), *words.outputs(summary.best.outputs), sep="\n")
