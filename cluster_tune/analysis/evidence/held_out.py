"""The test runs that bear on a folder's present answers."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import Floats, Integers, counted_costs, positions

_SEED_BITS = 32


@dataclass(frozen=True)
class HeldOut:
    """Costs on the pairs of instance and seed that every tested calibration has run."""

    pairs: Integers  # ascending; the instance's position in the job's test set, then the seed
    costs: dict[str, Floats]  # by calibration_id; see `counted_costs`

    @property
    def instances(self) -> Integers:
        return self.pairs >> _SEED_BITS


def held_out(results: Results) -> HeldOut:
    """The table also keeps earlier answers, instances and seeds, which are left out here."""
    job = results.job
    named = map(results.columns.identify, (job.space.default, *job.compare.values()))
    answers = (a.calibration_id for a in results.summary.answers if a.calibration_id)
    ids = list(dict.fromkeys((*named, *answers)))
    table = results.read("tests", "calibration_id", "instance_name", "seed", "cost")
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
        runs[ids[owner]] = own, costs[rows[first]]
    common = reduce(np.intersect1d, (own for own, _ in runs.values())) if runs else pairs[:0]
    kept = {key: found[np.searchsorted(own, common)] for key, (own, found) in runs.items()}
    return HeldOut(common, kept if len(common) else {})
