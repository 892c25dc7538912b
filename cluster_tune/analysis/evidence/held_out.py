"""The test runs that bear on a folder's present answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import (
    Floats,
    Integers,
    counted_costs,
    positions,
    result_columns,
)
from cluster_tune.analysis.statistics.comparison import Comparison, compare
from cluster_tune.job import Instance, Job

_SEED_BITS = 32


def tested_on(job: Job) -> Sequence[Instance]:
    """The test instances. A job without any is tested on its training ones, with fresh seeds."""
    return job.test or job.train


@dataclass(frozen=True)
class HeldOut:
    """Runs on the pairs of instance and seed that the default and every answer have run."""

    job: Job
    pairs: Integers  # ascending; the instance's position in `tested_on`, then the seed
    runs: dict[str, pa.Table]  # by calibration_id, with a row for each pair

    @classmethod
    def joined(cls, parts: Sequence["HeldOut"], keys: Sequence[str]) -> "HeldOut":
        """The runs that several folders have of some calibrations, each pair once."""
        pairs, first = np.unique(np.concatenate([p.pairs for p in parts]), return_index=True)
        each = ([part.runs[key] for part in parts] for key in keys)
        runs = (pa.concat_tables(own, promote_options="default").take(first) for own in each)
        return cls(parts[0].job, pairs, dict(zip(keys, runs, strict=True)))

    @property
    def instances(self) -> Integers:
        return self.pairs >> _SEED_BITS

    @cached_property
    def costs(self) -> dict[str, Floats]:
        return {key: counted_costs(table, self.job) for key, table in self.runs.items()}

    def statuses(self, key: str) -> np.ndarray:
        return np.asarray(self.runs[key]["status"])

    def compare(
        self, own: str, other: str, choices: int = 1, among: Any = ..., per_cent: bool = True
    ) -> Comparison:
        """One calibration's costs against another's, on all the pairs or `among` some."""
        costs, others = (self.costs[key][among] for key in (own, other))
        return compare(
            *(costs, others, self.instances[among], self.job.maximise, choices),
            statuses=[self.statuses(key)[among] for key in (own, other)],
            alike=self.job.aggregate == "relative",
            per_cent=per_cent,
        )


def held_out(results: Results) -> HeldOut:
    """Any other calibration that was tested on all of those pairs is there too.

    The table also keeps runs on earlier instances and seeds, which are left out here.
    """
    job, names = results.job, [instance.name for instance in tested_on(results.job)]
    columns = ("run_id", *result_columns(results.metrics))
    table = results.read("tests", "calibration_id", "instance_name", "seed", *columns, current=True)
    ids, instances = table["calibration_id"].unique(), positions(table["instance_name"], names)
    owners = np.where(instances < 0, -1, positions(table["calibration_id"], ids))
    pairs = instances << _SEED_BITS | np.asarray(table["seed"])
    if job.test_pairs:
        position = {name: i for i, name in enumerate(names)}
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
        key: table.take(rows[np.searchsorted(own, common)])
        for key, (own, rows) in runs.items()
        if len(common) and np.isin(common, own).all()
    }
    return HeldOut(job, common, kept)
