"""The thread in which Dask runs, apart from the caller's thread and any event loop there."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.existing import use_scheduler
from cluster_tune.execution.dask.hub import Hub
from cluster_tune.execution.dask.own import (
    Seat,
    host_towards,
    keep_local_worker,
    no_worker_left,
    own_cluster,
)
from cluster_tune.execution.dask.servers import quiet_dask
from cluster_tune.execution.dask.slots import Slots
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.slurm.allocation import keep_node
from cluster_tune.execution.slurm.queued import keep_jobs
from cluster_tune.job import Cluster


@contextmanager
def running(
    hub: Hub, cluster: Cluster, nodes: dict[str, int], slots: Slots, folder: Path
) -> Iterator[None]:
    """`nodes` are the CPUs of this node and the rest of its allocation; `slots` are this node's."""
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)  # Dask's leftovers; ours go to the pool
    stop = asyncio.Event()

    def work() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_until(stop, hub, _supply(hub, cluster, nodes, slots, folder)))

    thread = threading.Thread(target=work, name="cluster", daemon=True)
    with quiet_dask():
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


async def _until(stop: asyncio.Event, hub: Hub, supply: Coroutine[Any, Any, None]) -> None:
    async def report() -> None:
        try:
            await supply
        except slurm.SlurmError as error:
            hub.pool.fail(ClusterError(f"SLURM cannot be used: {error}"))
        except Exception as error:
            hub.pool.fail(error)

    task = asyncio.create_task(report())
    await asyncio.sleep(0)
    await stop.wait()
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


async def _supply(
    hub: Hub, wish: Cluster, nodes: dict[str, int], slots: Slots, folder: Path
) -> None:
    """Keep workers coming until this is cancelled, or none is left."""
    if wish.scheduler:
        return await use_scheduler(hub, wish.scheduler)
    here = slurm.node_name()
    others = [node for node in nodes if node != here]
    if wish.queue:
        partition = wish.queue.directives.get("partition")
        host = host_towards(wish.interface, f"--partition={partition}" if partition else "--all")
    else:
        host = host_towards(wish.interface, f"--nodes={others[0]}") if others else "127.0.0.1"
    async with own_cluster(hub, host, wish.dashboard) as cluster:
        if wish.queue:
            seats = [Seat(cluster, f"job{n}") for n in range(wish.queue.jobs)]
            await keep_jobs(cluster, seats, wish.queue, folder)
        else:
            seats = [Seat(cluster, node) for node in nodes]
            try:
                async with asyncio.TaskGroup() as group:
                    for seat, (node, cpus) in zip(seats, nodes.items(), strict=True):
                        group.create_task(
                            keep_local_worker(cluster, seat, cpus, slots)
                            if node == here
                            else keep_node(cluster, seat, node, cpus)
                        )
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
        raise no_worker_left(seats)
