"""From Arrow's columns to NumPy's arrays, and sums by group."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cluster_tune.analysis.results import Results
from cluster_tune.job import Job

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_AT_ONCE = 12  # whole columns of parameters in memory


def positions(column: pa.ChunkedArray | Sequence[str], names: Sequence[str] | pa.Array) -> Integers:
    """Where each cell stands among some names, or -1."""
    cells = column if isinstance(column, pa.ChunkedArray) else pa.array(column, pa.string())
    found = pc.index_in(cells, pa.array(names, pa.string()))
    return np.asarray(found.fill_null(-1), np.int64)


def counted_costs(table: pa.Table, job: Job) -> Floats:
    """`Job.counted` for each row, with NaN for None. It has no meaning for a capped run."""
    penalty = job.target.failure_cost
    costs = np.asarray(table["cost"].fill_null(np.nan if penalty is None else float(penalty)))
    return np.where(positions(table["status"], ["rejected"]) == 0, np.nan, costs)


def parameter_columns(results: Results, table: str, rows: Integers) -> pa.Table:
    """The parameters' columns at some rows of a table that may be too large to hold."""
    names, columns = list(results.columns.types), []
    for start in range(0, len(names), _AT_ONCE):
        columns += results.read(table, *names[start : start + _AT_ONCE]).take(rows).columns
    return pa.table(columns, names)


def means_by(groups: Integers, values: Floats, size: int = 0) -> Floats:
    """Each group's mean, without its NaNs. NaN where nothing is left."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        sums = np.bincount(groups, np.where(known, values, 0), size)
        return np.asarray(sums / np.bincount(groups, known, size), np.float64)
