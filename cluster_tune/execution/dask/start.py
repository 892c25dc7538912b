"""Chooses where runs happen, and brings that cluster up and down."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.cpus import capacity, usable_cpus
from cluster_tune.execution.dask.pool import Pool
from cluster_tune.execution.executor import Executor
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.job import Job


@contextmanager
def start_cluster(job: Job, folder: Path, say: Callable[[str], None]) -> Iterator[Executor]:
    """An executor whose slots grow as workers come. Leaving the block ends all that it started.

    `say` is given lines for the user, always in the caller's thread.
    """
    from cluster_tune.execution.dask.slots import Slots, allow_open_files
    from cluster_tune.execution.target import Workload

    wish, target, here = job.cluster, job.target, slurm.node_name()
    workload = Workload.of(job)
    nodes = {} if wish.scheduler or wish.queue else _nodes()
    sizes = [wish.queue.cpus] * wish.queue.jobs if wish.queue else nodes.values()
    expected = sum(capacity(cpus, target.cpus, target.timed) for cpus in sizes)
    allow_open_files(len(sizes) + max(sizes, default=0))
    pool = Pool(wish.workers, expected, say)
    with closing(Slots(workload, here)) as slots:
        if here in nodes:  # they load the target while we import Dask
            share = capacity(nodes[here], target.cpus, target.timed) / expected
            slots.open(math.floor((wish.workers or expected) * share))

        from cluster_tune.execution.dask.hub import Hub
        from cluster_tune.execution.dask.network import running

        with running(Hub(pool, workload, target), wish, nodes, slots, folder):
            yield pool


def _nodes() -> dict[str, int]:
    try:
        return slurm.allocated_cpus() or {slurm.node_name(): usable_cpus()}
    except slurm.SlurmError as error:
        raise ClusterError(f"The job's nodes cannot be listed: {error}") from None
