"""From Arrow's columns to NumPy's arrays, and sums by group."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cluster_tune.job import Job
from cluster_tune.job.target import LARGEST_COST
from cluster_tune.runs import MEASUREMENTS, Result
from cluster_tune.store.layout import METRIC

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_FIELDS = ("status", "raw_cost", *MEASUREMENTS.values())


def positions(column: pa.ChunkedArray | Sequence[str], names: Sequence[str] | pa.Array) -> Integers:
    """Where each cell stands among some names, or -1."""
    cells = column if isinstance(column, pa.ChunkedArray) else pa.array(column, pa.string())
    found = pc.index_in(cells, pa.array(names, pa.string()))
    return np.asarray(found.fill_null(-1), np.int64)


def numbered(table: pa.Table) -> pa.Table:
    """With each row's number in a further column, `row`."""
    return table.append_column("row", pa.array(np.arange(len(table))))


def result_columns(metrics: Iterable[str]) -> list[str]:
    """Those that `as_results` and `counted_costs` read."""
    return [*_FIELDS, *(METRIC + name for name in metrics)]


def as_results(table: pa.Table) -> list[Result]:
    def result(row: dict[str, Any]) -> Result:
        own = ((c, x) for c, x in row.items() if c.startswith(METRIC) and x is not None)
        metrics = {column.removeprefix(METRIC): x for column, x in own}
        return Result(**{name: row[name] for name in _FIELDS}, metrics=metrics)

    return list(map(result, table.to_pylist()))


def counted_costs(table: pa.Table, job: Job) -> Floats:
    """`Target.counted` for each row, with NaN for None."""
    costs = np.asarray(table["cost"], float).clip(-LARGEST_COST, LARGEST_COST)
    failed = positions(table["status"], ["ok", "capped", "partial"]) < 0
    costs[failed] = np.array([*map(job.target.counted, as_results(table.filter(failed)))], float)
    return costs


def mean(values: Floats) -> float | None:
    """Without the NaNs. None if nothing is left."""
    return None if np.isnan(values).all() else float(np.nanmean(values))


def means_by(groups: Integers, values: Floats, size: int = 0) -> Floats:
    """Each group's mean, without its NaNs. NaN where nothing is left."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        sums = np.bincount(groups, np.where(known, values, 0), size)
        return np.asarray(sums / np.bincount(groups, known, size), np.float64)


class Scores(NamedTuple):
    """Cells compare by their share of failures, then by the mean of the rest (NaN if none)."""

    failures: Floats
    costs: Floats

    @classmethod
    def joined(cls, parts: Iterable["Scores"]) -> "Scores":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def by(self, groups: Integers, size: int = 0) -> "Scores":
        """The means of groups of cells."""
        return Scores(*(means_by(groups, x, size) for x in self))

    def at(self, cells: np.ndarray) -> "Scores":
        return Scores(self.failures[cells], self.costs[cells])
