"""Chooses where runs happen, and brings that cluster up and down."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cluster_tune.errors import ClusterError
from cluster_tune.execution import ulimits
from cluster_tune.execution.executor import Workers
from cluster_tune.execution.slurm import allocation
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.job import Job


@contextmanager
def start_cluster(job: Job, folder: Path, say: Callable[[str], None]) -> Iterator[Workers]:
    """An executor whose slots grow as workers come. Leaving the block ends all that it started.

    `say` is given lines for the user, always in the caller's thread.
    """
    try:
        with _workers(job, folder, say) as workers:
            yield workers
    except slurm.SlurmError as error:
        raise ClusterError(f"SLURM cannot be used: {error}") from None
    except RuntimeError as error:
        if "start new thread" not in str(error):
            raise
        raise ClusterError(
            "Dask cannot start a thread. Raise the limit on processes (`ulimit -u`) or on "
            "virtual memory (`ulimit -v`), or ask for fewer runs at once with --workers."
        ) from None


@contextmanager
def _workers(job: Job, folder: Path, say: Callable[[str], None]) -> Iterator[Workers]:
    from cluster_tune.execution.dask import hardware
    from cluster_tune.execution.dask.slots import Slots, allow_open_files
    from cluster_tune.execution.target import Workload

    wish, target, workload = job.cluster, job.target, Workload.of(job)
    elsewhere = wish.scheduler or wish.queue
    shares = allocation.shares((lambda line: None) if elsewhere else say)
    cpus = [share.cpus for share in shares] or [hardware.usable_cpus()]
    if elsewhere and shares and sum(cpus) > 2:
        say(f"The runs go to other workers, so none uses the {sum(cpus)} CPUs of this SLURM job.")
    if elsewhere:
        shares, cpus = [], [wish.queue.cpus] * wish.queue.jobs if wish.queue else []
    if wish.workers:  # a worker has a thread for each CPU of its part of them
        cpus = [math.ceil(wish.workers * count / sum(cpus)) * target.cpus for count in cpus]
    allow_open_files(len(cpus))
    with closing(Slots(workload, slurm.node_name())) as early:
        if not (elsewhere or shares or target.gpus):  # they load the target while we import Dask
            usable = hardware.physical_cores() if target.timed and not wish.workers else cpus[0]
            ulimits.require_processes(slots := min(usable, cpus[0]) // target.cpus)
            for number in range(slots):
                early.open(hardware.Berth(number))

        from cluster_tune.execution.dask.executor import DaskExecutor
        from cluster_tune.execution.dask.supply import running, supply

        executor = DaskExecutor(job, workload, say)
        with running(executor, lambda: supply(executor, shares, cpus, early, folder)):
            yield executor
