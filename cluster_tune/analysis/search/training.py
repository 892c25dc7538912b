"""A study's training runs as arrays, and what they say once instances are allowed for."""

import numpy as np
import pyarrow as pa

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import (
    Floats,
    Integers,
    counted_costs,
    means_by,
    parameter_columns,
    positions,
)
from cluster_tune.analysis.study import Study

_COLUMNS = ("tuner", "repetition", "run_id", "calibration_id", "instance_name", "cost")
_SECONDS = ("wall_seconds", "cpu_seconds")
_SWEEPS = 20


class Training:
    """Each run counts once, however many tuners asked for it. Calibrations are numbered."""

    def __init__(self, study: Study) -> None:
        self._study, job = study, study.job
        self.seconds = np.zeros((len(study.tunings), len(_SECONDS)))  # by tuning
        self._rows: list[Integers] = []  # by folder: a row of `evaluations` for each run
        runs = pa.concat_tables([self._read(results) for results in study.folders])
        self.ids = runs["calibration_id"].unique()
        self.calibrations = positions(runs["calibration_id"], self.ids)
        self.instances = positions(runs["instance_name"], runs["instance_name"].unique())
        self.costs = counted_costs(runs, job)
        # By tuning: after how many runs it named each of its bests, and which those are.
        self.bests: dict[int, tuple[Integers, Integers]] = {}
        for results in study.folders:
            self._read_bests(results)

    def _read(self, results: Results) -> pa.Table:
        table = results.read("evaluations", *_COLUMNS, *_SECONDS)
        owners = self._study.owners(results, table)
        for i, column in enumerate(_SECONDS):
            seconds = np.asarray(table[column])
            self.seconds[:, i] += np.bincount(owners + 1, seconds, len(self.seconds) + 1)[1:]
        self._rows.append(np.unique(np.asarray(table["run_id"]), return_index=True)[1])
        return table.select(["calibration_id", "instance_name", "cost"]).take(self._rows[-1])

    def _read_bests(self, results: Results) -> None:
        table = results.read("events", "tuner", "repetition", "kind", "runs", "calibration_id")
        table = table.filter(positions(table["kind"], ["best"]) == 0)
        owners, runs = self._study.owners(results, table), np.asarray(table["runs"])
        calibrations = positions(table["calibration_id"], self.ids)
        for i, tuning in enumerate(self._study.tunings):
            if tuning.results is results:
                self.bests[i] = runs[owners == i], calibrations[owners == i]

    def effects(self, values: Floats) -> tuple[Floats, Floats]:
        """Fit value = calibration's effect + instance's effect, by alternating means.

        A plain mean would flatter whichever calibration happened to meet the easy instances.
        """
        counts = np.bincount(self.calibrations)
        by_instance = means_by(self.instances, values)
        for _ in range(_SWEEPS):
            # One run of prior, or a calibration with one run would explain all of it.
            rest = values - by_instance[self.instances]
            shrunk = means_by(self.calibrations, rest) * counts / (counts + 1)
            by_instance = means_by(self.instances, values - shrunk[self.calibrations])
        return means_by(self.calibrations, values - by_instance[self.instances]), by_instance

    def values(self, calibrations: Integers) -> pa.Table:
        """Each parameter's column, for some calibrations."""
        first = np.unique(self.calibrations, return_index=True)[1][calibrations]
        ends = np.cumsum([len(rows) for rows in self._rows])
        homes, rows = np.searchsorted(ends, first, "right"), np.concatenate(self._rows)[first]
        parts = [
            parameter_columns(results, "evaluations", rows[homes == i])
            for i, results in enumerate(self._study.folders)
        ]
        return pa.concat_tables(parts).take(np.argsort(np.argsort(homes, kind="stable")))
