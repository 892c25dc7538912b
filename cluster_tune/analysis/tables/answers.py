"""Tables of what the tuners found, and what it took them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cluster_tune.analysis import units
from cluster_tune.analysis.search.activity import PURPOSES, executed
from cluster_tune.analysis.search.trajectory import trajectories
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Cell, Table, known
from cluster_tune.space import Value, text

_ENDINGS = {"ok": "Finished", "capped": "Capped", "partial": "Partial", "timeout": "Timed out"}
_OTHER = "Failed otherwise"


def _cell(value: Value | None) -> str | None:
    return None if value is None else text(value)


def answer(study: Study) -> Iterator[Table]:
    if study.best is None:
        return
    space, values = study.job.space, study.best.answer.calibration or {}
    rows = [
        [p.name, _cell(values.get(p.name)), _cell(default), p.describe()]
        for p, default in zip(space.parameters, space.default, strict=True)
    ]
    yield Table(
        "answer",
        "All parameters, with their domains",
        "Bold values differ from the default. An empty cell is an inactive parameter.",
        ["Parameter", "Tuned", study.baseline.capitalize(), "Domain"],
        rows,
        {(i, 1) for i, row in enumerate(rows) if row[1] != row[2]},
    )


def calibrations(study: Study) -> Iterator[Table]:
    tunings, answers = study.tunings, [tuning.answer for tuning in study.tunings]
    tested, capped = any(a.test_runs for a in answers), any(a.capped for a in answers)
    failing = any(a.failures or a.test_failures for a in answers)
    test_failures = [a.test_failures if a.test_runs else None for a in answers]
    every: list[tuple[str, bool, Sequence[Cell]]] = [  # heading, whether it is shown, and cells
        ("Tuner", True, [tuning.tuner for tuning in tunings]),
        ("Repetition", True, [tuning.repetition for tuning in tunings]),
        ("Folder", len(study.folders) > 1, [tuning.results.folder.name for tuning in tunings]),
        ("Runs spent", True, [a.charged for a in answers]),
        (
            units.heading(study.job, "Training"),
            any(a.cost is not None for a in answers),
            [a.cost for a in answers],
        ),
        ("Training runs", True, [a.runs for a in answers]),
        ("Training failures", failing, [a.failures for a in answers]),
        ("Cut short", capped, [a.capped for a in answers]),
        (units.heading(study.job, "Test"), tested, [a.test_cost for a in answers]),
        ("Test failures", tested and failing, test_failures),
    ]
    for p in study.job.space.parameters:
        values = [_cell((a.calibration or {}).get(p.name)) for a in answers]
        every.append((p.name, not p.fixed, values))
    yield Table(
        "calibrations",
        "Calibrations found",
        "A training cost is optimistic, as its runs also chose the calibration. It is given only "
        "for one that met every training instance, in runs that were not cut short. "
        "The best is bold.",
        [heading for heading, shown, _ in every if shown],
        list(zip(*(cells for _, shown, cells in every if shown), strict=True)),
        {(i, 0) for i, tuning in enumerate(tunings) if tuning is study.best},
        study.digits,
    )


def times(study: Study) -> Iterator[Table]:
    clocks = ("wall_seconds", "cpu_seconds")
    every = [
        *zip(study.tunings, trajectories(study), study.rows("evaluations", *clocks), strict=True)
    ]
    rows: list[list[Cell]] = []
    for tuner in study.tuners:
        own = [(way, paid) for tuning, way, paid in every if tuning.tuner == tuner]
        runs = round(np.mean([way.runs[-1] for way, _ in own]))
        named = [way.runs[way.ids.index(way.ids[-1])] for way, _ in own if way.ids]
        sums = np.mean([[np.sum(paid[clock]) for clock in clocks] for _, paid in own], axis=0)
        found = round(np.mean(named)) if named else None
        rows.append([tuner, len(own), runs, found, *map(known, sums)])
    yield Table(
        "tuning-time",
        "Tuning time",
        "Means over repetitions. Times are sums over the runs charged to the tuner, so they are "
        "what it would take alone on one worker, without its own computing.",
        ["Tuner", "Repetitions", "Runs", "Runs to find the answer", "Wall seconds", "CPU seconds"],
        rows,
    )


def seconds(study: Study) -> Iterator[Table]:
    """Where the target time went. Only for a job in which time is tuned, budgeted or saved."""
    job, target = study.job, study.job.target
    partial = target.fidelity or target.shows_progress
    if not (target.timed or target.capping or partial or job.budget.seconds):
        return
    spent: dict[str, Counter[str]] = defaultdict(Counter)
    for purpose, row in _by_purpose(study):
        spent[purpose][_ENDINGS.get(row["status"], _OTHER)] += row["target_seconds_sum"]
    endings = [e for e in (*_ENDINGS.values(), _OTHER) if any(own[e] for own in spent.values())]
    yield Table(
        "seconds",
        "Target time by purpose",
        "Seconds, summed over repetitions, by how the runs ended.",
        ["Purpose", *(f"{ending} (s)" for ending in endings)],
        [[purpose, *(float(own[e]) for e in endings)] for purpose, own in spent.items()],
    )


def _by_purpose(study: Study) -> Iterator[tuple[str, dict[str, Any]]]:
    """Sums of seconds: for each phase of each tuner, and then for what no budget pays."""
    charged = study.rows("evaluations", "phase", "status", "target_seconds")
    for (tuner, *_), table in zip(study.tunings, charged, strict=True):
        for row in _summed(table, "phase"):
            yield f"{tuner}: {row['phase']}" if row["phase"] else tuner, row
    for results in study.folders:
        for row in _summed(executed(results, "status", "target_seconds"), "table"):
            if row["table"] != "evaluations":
                yield PURPOSES[row["table"]], row


def _summed(table: pa.Table, key: str) -> Any:
    groups = table.group_by([key, "status"], use_threads=False)
    return groups.aggregate([("target_seconds", "sum")]).to_pylist()


def domains(study: Study) -> Iterator[Table]:
    rows: list[list[Cell]] = [
        [tuning.tuner, tuning.repetition, name, ", ".join(map(text, values))]
        for tuning in study.tunings
        for name, values in tuning.answer.outputs.get("domains", {}).items()
    ]
    yield Table(
        "domains",
        "Domains that EvoCa found for ParamILS",
        "The values that ParamILS could choose from in the second phase.",
        ["Tuner", "Repetition", "Parameter", "Values"],
        rows,
    )
