"""From Arrow's columns to NumPy's arrays, and sums by group."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cluster_tune.job import Job

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def positions(column: pa.ChunkedArray, names: Iterable[str]) -> Integers:
    """Where each cell stands among some names, or -1."""
    found = pc.index_in(column, pa.array(list(names), pa.string()))
    return np.asarray(found.fill_null(-1), np.int64)


def counted_costs(table: pa.Table, job: Job) -> Floats:
    """What each run counts as, in the target's sign. A failure without a set cost is NaN."""
    penalty = job.target.failure_cost
    return np.asarray(table["cost"].fill_null(np.nan if penalty is None else float(penalty)))


def means_by(groups: Integers, values: Floats, size: int = 0) -> Floats:
    """Each group's mean, without its NaNs. NaN where nothing is left."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        sums = np.bincount(groups, np.where(known, values, 0), size)
        return np.asarray(sums / np.bincount(groups, known, size), np.float64)
