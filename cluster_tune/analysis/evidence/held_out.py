"""The test runs that bear on a folder's present answers."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import Floats, Integers, counted_costs, positions
from cluster_tune.runs import MEASUREMENTS, Result
from cluster_tune.store.layout import METRIC

_SEED_BITS = 32
_FIELDS = ("status", *MEASUREMENTS.values())


@dataclass(frozen=True)
class HeldOut:
    """Runs on the pairs of instance and seed that the default and every answer have run."""

    pairs: Integers  # ascending; the instance's position in the job's test set, then the seed
    costs: dict[str, Floats]  # by calibration_id; see `counted_costs`
    _rows: dict[str, Integers]
    _table: pa.Table

    @property
    def instances(self) -> Integers:
        return self.pairs >> _SEED_BITS

    def statuses(self, key: str) -> np.ndarray:
        return np.asarray(self._table["status"].take(self._rows[key]))

    def results(self, key: str) -> list[Result]:
        """A calibration's runs, with all their measurements."""

        def result(row: dict[str, float]) -> Result:
            own = ((c, x) for c, x in row.items() if c.startswith(METRIC) and x is not None)
            fields: dict[str, Any] = {name: row[name] for name in _FIELDS}
            return Result(**fields, metrics={c.removeprefix(METRIC): x for c, x in own})

        return list(map(result, self._table.take(self._rows[key]).to_pylist()))


def held_out(results: Results) -> HeldOut:
    """Any other calibration that was tested on all of those pairs is there too.

    The table also keeps runs on earlier instances and seeds, which are left out here.
    """
    job = results.job
    columns = (*_FIELDS, *(METRIC + name for name in results.metrics))
    table = results.read("tests", "calibration_id", "instance_name", "seed", *columns, current=True)
    ids = table["calibration_id"].unique()
    instances = positions(table["instance_name"], [instance.name for instance in job.test])
    owners = positions(table["calibration_id"], ids).copy()
    pairs, costs = instances << _SEED_BITS | np.asarray(table["seed"]), counted_costs(table, job)
    position = {instance.name: i for i, instance in enumerate(job.test)}
    current = [position[name] << _SEED_BITS | seed for name, seed in job.test_pairs]
    owners[~np.isin(pairs, current)] = -1
    runs = {}
    for owner in np.unique(owners[owners >= 0]):
        rows = np.flatnonzero(owners == owner)
        own, first = np.unique(pairs[rows], return_index=True)  # equal answers repeat a run
        runs[ids[owner].as_py()] = own, rows[first]
    named = map(results.columns.identify, (job.space.default, *job.compare.values()))
    rivals = runs.keys() & {*named, *(a.calibration_id for a in results.summary.answers)}
    common = reduce(np.intersect1d, (runs[key][0] for key in rivals)) if rivals else pairs[:0]
    kept = {
        key: rows[np.searchsorted(own, common)]
        for key, (own, rows) in runs.items()
        if len(common) and np.isin(common, own).all()
    }
    return HeldOut(common, {key: costs[rows] for key, rows in kept.items()}, kept, table)
