"""`cluster-tune status`, `best` and `report`, which only read a results folder."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from cluster_tune.analysis import Results, load, progress
from cluster_tune.analysis.calibrations import changes, not_defaulted
from cluster_tune.analysis.evidence.notes import wrong_results
from cluster_tune.analysis.results import results_in
from cluster_tune.cli import words
from cluster_tune.errors import InputError, StoreError, some
from cluster_tune.space import Value, text
from cluster_tune.store.summary import Answer, Summary


def suggest(typed: Path) -> Path:
    """Where a job or a folder above its results is typed, say which folder holds them."""
    places = (typed, typed / "results", Path("results", typed.stem))
    meant = next(filter(None, map(results_in, places)), [])
    if meant and meant != [typed.expanduser()]:
        names = some(map(str, meant), separator=" or ")
        raise StoreError(f"{typed} holds no results of cluster-tune. Did you mean {names}?")
    return typed


def status(folder: Path) -> None:
    from cluster_tune.store.lock import in_use

    running, summary = in_use(suggest(folder)), Summary.read(folder)
    if running:
        state = "running" if summary.workers else "running, and waiting for workers"
    elif summary.complete:
        state = f"complete: {summary.reason}"
    else:
        reason = (summary.reason or "it was killed").rstrip(".:")
        state = f"stopped: {reason}. The same command carries on."
    present = summary
    if not running:  # a killed tuning's summary still has what ended with it
        summary.slow_run, present = None, replace(summary, workers=0, seconds_left=None)
    age = progress.duration(max(0, time.time() - summary.updated))
    print(f"{summary.job} is {state}", f"{progress.line(present)}, {age} ago", "", sep="\n")
    evidence = words.evidence(summary) if summary.judged else ()
    table = [*words.campaign(summary), ""] if summary.answers else []
    print(*table, *words.work(summary), *evidence, sep="\n")


def best(
    folder: Path, as_json: bool = False, changed: bool = False, point: int | None = None
) -> None:
    from cluster_tune.execution.target import flags

    results = load(suggest(folder))
    job, summary, answer = results.job, results.summary, results.summary.best
    if not job.entries:
        raise StoreError("\n".join([f"{folder} holds only a test:", *summary.comparisons]))
    if answer is None:
        lines = [f"{folder} has {words.no_answer(summary)}", *wrong_results(results)]
        raise StoreError("\n".join(lines))
    values = results.values_to_use if point is None else _point(results, answer, point)
    if changed and values is None:
        raise StoreError("\n".join([f"{folder} has nothing to recommend", *wrong_results(results)]))
    if as_json:
        print(json.dumps(_as_json(results, answer, values, point)))
    elif changed:
        print(flags(job, not_defaulted(job.space, values or {})))
    elif point is not None:
        print(*_point_in_words(results, values or {}, point), sep="\n")
    else:
        if not summary.complete:
            print("The tuning is not complete. So far:")
        notices = words.labelled("Notices", summary.notices)
        print(*words.outcome(results), *notices, *words.outputs(answer.outputs), sep="\n")


def _point(results: Results, answer: Answer, number: int) -> dict[str, Value]:
    points = answer.outputs.get("front", ())
    if not points:
        cause = "it has no points yet" if results.job.objectives else "the job has one objective"
        raise InputError(f"--point picks from a front, but {cause}", results.folder)
    if not 1 <= number <= len(points):
        raise InputError(f"--point must lie between 1 and {len(points)}, not {number}")
    values: dict[str, Value] = points[number - 1]["calibration"]
    return values


def _point_in_words(results: Results, values: dict[str, Value], number: int) -> Iterator[str]:
    yield f"Point {number} of the front:"
    yield from (f"  {name} = {text(value)}" for name, value in values.items())
    yield from words.front(results, only=str(number))
    yield from words.command_lines(results, values)


def _as_json(
    results: Results, answer: Answer, values: dict[str, Value] | None, point: int | None
) -> dict[str, Any]:
    summary, job = results.evidence, results.job
    found = asdict(answer) | {
        "calibration": results.best,
        "command": words.command(results, answer.calibration or {}),
        "complete": summary.complete,
        "verdict": summary.verdict,
        "remarks": summary.remarks if summary.verdict else [],
        "recommended": values and job.space.native(values),
        "changed": values and job.space.native(changes(job.space, values)),
        "wrong": {key: asdict(run) for key, run in summary.wrong.items()},
    }
    if job.objectives:
        found["front"] = results.front
    if job.constraints:
        found["feasible"] = answer.outputs.get("feasible", False) and not summary.broken
    if point is not None:  # the answer's costs and verdict are not this point's
        found = {key: found[key] for key in ("complete", "recommended", "changed", "front")}
        found |= results.front[point - 1] | {"command": words.command(results, values or {})}
    return found | {"answers": [asdict(each) for each in summary.answers]}


def report(folders: list[Path], out: Path | None = None, export: Path | None = None) -> None:
    from cluster_tune.analysis.report import write_report

    print(f"Report: {write_report(*folders, out=out, export=export)}")
    if export:
        print(f"Tables and figures: {export}")
