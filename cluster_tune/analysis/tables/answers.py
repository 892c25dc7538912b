"""Tables of what the tuners found, and what it took them."""

from collections.abc import Iterator, Sequence

import numpy as np

from cluster_tune.analysis import units
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Cell, Table, known
from cluster_tune.space import Value, text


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


def times(study: Study, training: Training) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for tuner in study.tuners:
        own = [i for i, tuning in enumerate(study.tunings) if tuning.tuner == tuner]
        runs = np.mean([study.tunings[i].answer.spent for i in own])
        bests = (training.bests[i] for i in own)
        named = [when[which.index(which[-1])] for when, which in bests if which]
        wall, cpu = map(known, training.seconds[own].mean(axis=0))
        rows.append(
            [tuner, len(own), round(runs), round(np.mean(named)) if named else None, wall, cpu]
        )
    yield Table(
        "tuning-time",
        "Tuning time",
        "Means over repetitions. Times are sums over the runs charged to the tuner, so they are "
        "what it would take alone on one worker, without its own computing.",
        ["Tuner", "Repetitions", "Runs", "Runs to find the answer", "Wall seconds", "CPU seconds"],
        rows,
    )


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
