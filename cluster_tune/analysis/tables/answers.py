"""Tables of what the tuners found, and what it took them."""

from collections.abc import Iterator

import numpy as np

from cluster_tune.analysis.search.spending import ENDINGS, Spending
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Cell, Table
from cluster_tune.space import Value, text


def spelled(value: Value | None) -> str | None:
    return None if value is None else text(value)


def answer(study: Study) -> Iterator[Table]:
    if study.best is None:
        return
    space, values = study.job.space, study.best.answer.calibration or {}
    rows = [
        [p.name, spelled(values.get(p.name)), spelled(default), p.describe()]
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
    names = [p.name for p in study.job.space.parameters if not p.fixed]
    answers = [tuning.answer for tuning in study.tunings]
    several, tested = len(study.folders) > 1, any(a.test_runs for a in answers)
    failing = any(a.failures or a.test_failures for a in answers)
    optional = {
        "Folder": several,
        "Training failures": failing,
        "Only capped": any(a.capped for a in answers),
        "Test cost": tested,
        "Test failures": tested and failing,
    }
    records: list[dict[str, Cell]] = [
        {
            "Tuner": tuning.tuner,
            "Repetition": tuning.repetition,
            "Folder": tuning.results.folder.name,
            "Runs spent": a.spent,
            "Training cost": a.cost,
            "Training runs": a.runs,
            "Training failures": a.failures,
            "Only capped": a.capped,
            "Test cost": a.test_cost,
            "Test failures": a.test_failures if a.test_runs else None,
        }
        for tuning, a in zip(study.tunings, answers, strict=True)
    ]
    if not records:
        return
    columns = [column for column in records[0] if optional.get(column, True)]
    rows = [
        [record[c] for c in columns] + [spelled((a.calibration or {}).get(n)) for n in names]
        for record, a in zip(records, answers, strict=True)
    ]
    yield Table(
        "calibrations",
        "Calibrations found",
        "Training costs are optimistic: they are the means of the runs that chose each "
        "calibration, on whichever instances those met. The best is bold."
        + " They leave out the runs that were capped, which flatters them more."
        * optional["Only capped"],
        columns + names,
        rows,
        {(i, 0) for i, tuning in enumerate(study.tunings) if tuning is study.best},
        study.digits,
    )


def times(study: Study, training: Training) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for tuner in study.tuners:
        own = [i for i, tuning in enumerate(study.tunings) if tuning.tuner == tuner]
        runs = np.mean([study.tunings[i].answer.spent for i in own])
        bests = (training.bests[i] for i in own)
        named = [when[which.index(which[-1])] for when, which in bests if which]
        wall, cpu = training.seconds[own].mean(axis=0).tolist()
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


def seconds(spent: Spending) -> Iterator[Table]:
    endings = [ending for ending in ENDINGS if any(own[ending] for own in spent.values())]
    yield Table(
        "seconds",
        "Target time by purpose",
        "Seconds, summed over repetitions, by how the runs ended.",
        ["Purpose", *(f"{ending.capitalize()} (s)" for ending in endings)],
        [[purpose, *(float(own[e]) for e in endings)] for purpose, own in spent.items()],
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
