"""A study's training runs as arrays, and what they say once instances are allowed for."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import erfcx

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics import arrays
from cluster_tune.analysis.statistics.arrays import Floats, Integers, means_by, positions
from cluster_tune.analysis.study import Study

_KEPT = ("calibration_id", "instance_name", "status", "cap")
_SWEEPS, _IMPUTATIONS = 20, 4
_LEAST_SPREAD = 0.1  # of log costs about their fit


def _not_superseded(runs: pa.Table) -> Integers:
    """The rows, without the capped runs that were made again and got further."""
    reach = pc.if_else(pc.equal(runs["status"], "capped"), runs["cap"], np.inf)
    runs = arrays.numbered(runs).take(np.argsort(np.asarray(reach), kind="stable"))
    groups = runs.group_by(["calibration_id", "instance_name", "seed"], use_threads=False)
    return np.sort(np.asarray(groups.aggregate([("row", "last")])["row_last"]))


class Training:
    """Each run counts once, however many tuners asked for it. Calibrations are numbered.

    A capped run has the cost that is to be expected of it, given that it is at least the cap.
    Partial runs say nothing certain of a full run's cost, so they are left out.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._rows: list[Integers] = []  # by folder: a row of `evaluations` for each run
        runs = pa.concat_tables([self._read(results) for results in study.folders])
        self.ids = runs["calibration_id"].unique()
        self.calibrations = positions(runs["calibration_id"], self.ids)
        self.instances = positions(runs["instance_name"], runs["instance_name"].unique())
        self.capped = positions(runs["status"], ["capped"]) == 0
        self.costs = np.asarray(runs["counted"])
        if self.capped.any():
            self.costs = self._imputed(np.asarray(runs["cap"].fill_null(np.nan)))

    def _read(self, results: Results) -> pa.Table:
        columns = dict.fromkeys(["run_id", "seed", *_KEPT, *arrays.result_columns(results.metrics)])
        table = results.read("evaluations", "outdated", *columns)
        rows = np.unique(np.asarray(table["run_id"]), return_index=True)[1]
        rows = rows[~np.asarray(table["outdated"])[rows]]
        rows = rows[positions(table["status"], ["partial"])[rows] < 0]
        if table["cap"].null_count < len(table):
            rows = rows[_not_superseded(table.take(rows))]
        self._rows.append(rows)
        costs = pa.array(arrays.counted_costs(table, results.job))
        return table.select(_KEPT).append_column("counted", costs).take(rows)

    def _imputed(self, caps: Floats) -> Floats:
        """Schmee and Hahn's method, on log costs that are a calibration's plus an instance's."""
        capped, target = self.capped, self._study.job.target
        costs = np.where(capped, caps, self.costs)
        floor, top = np.min(costs, where=costs > 0, initial=1), np.nanmax(costs)
        logs = np.log(np.maximum(np.nan_to_num(costs, nan=top), floor))
        bounds, counts = logs[capped], np.bincount(self.calibrations)
        for _ in range(_IMPUTATIONS):
            by_calibration, by_instance = self.effects(logs)
            shrunk = by_calibration * counts / (counts + 1)
            fitted = shrunk[self.calibrations] + by_instance[self.instances]
            spread = max(_LEAST_SPREAD, float((logs - fitted).std()))
            beyond = (bounds - fitted[capped]) / spread
            # The mean of a normal distribution above a bound.
            logs[capped] = fitted[capped] + spread * np.sqrt(2 / np.pi) / erfcx(beyond / np.sqrt(2))
        # The costs include penalties, so one above the cutoff stands for some risk of a time-out.
        expected = np.minimum(np.exp(logs), target.failure_cost or target.most_effort or np.inf)
        return np.where(capped, np.maximum(expected, caps), costs)

    @cached_property
    def filled(self) -> Floats:
        """The costs, with the worst on its instance for a failure, which must not look good."""
        extreme = np.fmin if self._study.job.maximise else np.fmax
        worst = np.full(self.instances.max() + 1, np.nan)
        extreme.at(worst, self.instances, self.costs)
        worst[np.isnan(worst)] = extreme.reduce(worst)
        return np.where(np.isnan(self.costs), worst[self.instances], self.costs)

    @cached_property
    def levels(self) -> Floats:
        """Each instance's usual cost, whichever calibrations happened to meet it."""
        if self.filled.min() > 0:
            return np.exp(self.effects(np.log(self.filled))[1])
        return self.effects(self.filled)[1]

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
            results.parameters("evaluations", rows[homes == i])
            for i, results in enumerate(self._study.folders)
        ]
        return pa.concat_tables(parts).take(np.argsort(np.argsort(homes, kind="stable")))
