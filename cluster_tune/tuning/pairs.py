"""The pairs of instance and seed that a test runs. `check` counts them, without the engine."""

import math
from collections.abc import Sequence
from itertools import cycle, islice
from statistics import fmean
from typing import TYPE_CHECKING

from cluster_tune.job import Job
from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Pair

if TYPE_CHECKING:
    from cluster_tune.engine import Driver

# Without test instances, the answer and the default meet on the training instances. Together they
# take this share of the budget again, in so many pairs of runs at least.
_SHARE, FEWEST_PAIRS = 0.1, 10


def affordable_pairs(job: Job, drivers: Sequence["Driver"] = ()) -> int:
    """How many pairs of runs stand in for test instances, after the drivers' tunings or before."""
    most = job.budget.runs or math.inf
    runs = min(most, max((driver.spent for driver in drivers), default=job.budget.runs or 0))
    if job.budget.seconds and drivers:  # the default's runs may take far longer than most
        first = drivers[0]
        results = [(run.calibration, first.log.results[run]) for run in first.runs]
        own = [r.target_seconds for c, r in results if c == job.space.default]
        if own and fmean(own):
            runs = min(runs, first.seconds / fmean(own))
    return max(FEWEST_PAIRS, round(_SHARE * runs / 2))


def pairs_to_test(job: Job, count: int) -> list[Pair]:
    """Those of the test instances, or else `count` with fresh seeds on the training instances."""
    if job.test:
        return job.test_pairs
    names = Random(job.seed, "test").sample(
        [instance.name for instance in job.train], len(job.train)
    )
    if job.target.deterministic:
        return [(name, 1) for name in names[:count]]
    streams = [(name, Random(job.seed, "test", name)) for name in names]
    count = max(count, (job.test_seeds or 0) * len(names))
    return [(name, rng.seed()) for name, rng in islice(cycle(streams), count)]
