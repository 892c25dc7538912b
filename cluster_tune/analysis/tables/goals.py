"""Tables of the front, and of measurements other than the cost."""

from collections.abc import Iterator, Sequence

import numpy as np

from cluster_tune.analysis import units
from cluster_tune.analysis.calibrations import assignments, baseline, changes
from cluster_tune.analysis.evidence import goals
from cluster_tune.analysis.evidence.goals import FrontPoint
from cluster_tune.analysis.statistics.arrays import mean
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Cell, Table
from cluster_tune.job import Job
from cluster_tune.store.summary import Answer


def front_table(job: Job, points: Sequence[FrontPoint], answer: Answer | None) -> Table:
    names = [objective.name for objective in job.objectives]
    tested = list(dict.fromkeys(name for point in points for name in point.test))
    checked = any(point.feasible is not None for point in points)
    words = {True: "within the limits", False: "broken", None: None}
    chosen = [answer is not None and point.calibration == answer.calibration for point in points]
    rows: list[list[Cell]] = [
        [
            point.name + " (the answer)" * own if point.training else baseline(job.space),
            *(point.training.get(name) for name in names),
            *(point.test.get(name) for name in tested),
            *[words[point.feasible]] * checked,
            assignments(changes(job.space, point.calibration)),
        ]
        for point, own in zip(points, chosen, strict=True)
        if point.training or point.test
    ]
    return Table(
        "front",
        "The front",
        "No point beats another in every objective's training mean, which is corrected for the "
        "instances that it met. The answer is the most balanced one.",
        [
            "Point",
            *(units.heading(job, "Training", name) for name in names),
            *(units.heading(job, "Test", name) for name in tested),
            *["Constraints on the test"] * checked,
            "Changes",
        ],
        rows,
        {(i, 0) for i, own in enumerate(chosen[:-1]) if own},
    )


def tables(study: Study) -> Iterator[Table]:
    if study.best and study.front:
        yield front_table(study.job, study.front, study.best.answer)
    measured = () if study.job.target.by_caller else ("time", "memory")
    found = [(c.name, goals.measurements(c.tests, c.key, *measured)) for c in study.candidates]
    names = list(dict.fromkeys(name for _, own in found for name in own))
    short = [n for n in names if any(np.isnan(own.get(n, np.nan)).any() for _, own in found)]
    none = np.array([np.nan])
    rows: list[list[Cell]] = [
        [
            candidate,
            *(mean(own.get(name, none)) for name in names),
            *(int(np.isfinite(own.get(name, none)).sum()) for name in short),
        ]
        for candidate, own in found
        if names
    ]
    heads = [units.heading(study.job, "Mean", name) for name in names]
    yield Table(
        "measurements",
        "Measurements in the test",
        "Means over the runs that gave each measurement, which are counted if they are not all.",
        ["Candidate", *heads, *(f"Runs that gave {name}" for name in short)],
        rows,
    )
