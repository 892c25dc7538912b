"""Dask's thread, which is apart from the caller's and any event loop there, and its workers."""

import asyncio
import socket
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from distributed.utils import get_ip, get_ip_interface

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.executor import DaskExecutor
from cluster_tune.execution.dask.existing import use_scheduler
from cluster_tune.execution.dask.own import Seat, in_process, own_cluster
from cluster_tune.execution.dask.servers import INTERFACE_ADVICE, quiet_dask
from cluster_tune.execution.dask.slots import Slots
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.slurm.allocation import Share
from cluster_tune.execution.slurm.queued import worker_jobs
from cluster_tune.execution.slurm.steps import step
from cluster_tune.job import Cluster

# While a tuner computes, Dask's thread waits this long after each of its many system calls.
_SWITCH_SECONDS = 0.0002


@contextmanager
def running(
    executor: DaskExecutor, work: Callable[[], Coroutine[Any, Any, None]]
) -> Iterator[None]:
    """Run the executor's loop in a new thread, and `work` in it."""
    loop, stop, interval = executor.loop, asyncio.Event(), sys.getswitchinterval()
    loop.set_exception_handler(lambda *_: None)  # Dask's leftovers; ours go to the executor

    async def until_stopped() -> None:
        task = executor.spawn(work())
        await asyncio.sleep(0)
        await stop.wait()
        task.cancel()
        await asyncio.wait([task])

    def main() -> None:
        # Even closing needs a thread, which may be what we lack.
        with suppress(RuntimeError), asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(until_stopped())

    thread = threading.Thread(target=main, name="cluster", daemon=True)
    with quiet_dask():
        thread.start()
        try:
            sys.setswitchinterval(_SWITCH_SECONDS)
            yield
        finally:
            sys.setswitchinterval(interval)
            loop.call_soon_threadsafe(stop.set)
            thread.join()


async def supply(
    executor: DaskExecutor, shares: list[Share], threads: list[int], early: Slots, folder: Path
) -> None:
    """Keep workers coming until cancelled. `threads` are those of each seat's workers."""
    wish, here = executor.job.cluster, slurm.node_name()
    if wish.scheduler:
        return await use_scheduler(executor, wish.scheduler)
    with ExitStack() as after_the_seats:
        async with own_cluster(executor, await asyncio.to_thread(_host, wish, shares)) as cluster:
            seats, local = [Seat(cluster, count) for count in threads], partial(in_process, [early])
            if wish.queue:
                queued = worker_jobs(cluster, wish.queue, folder.absolute() / "workers")
                jobs = after_the_seats.enter_context(queued)
                works = [*(seat.keep(jobs.life) for seat in seats), jobs.watch()]
            else:
                # This node's runs have a step too, lest one that ends its step end the tuning.
                works = [
                    seat.keep(partial(step, share), fallback=local if share.node == here else None)
                    for seat, share in zip(seats, shares, strict=False)
                ]
            for work in works or [seats[0].keep(local)]:
                executor.spawn(work)
            await cluster.watch()


def _host(wish: Cluster, shares: list[Share]) -> str:
    """Our address on the named interface, or else on the route to the workers' nodes."""
    directives = wish.queue.directives if wish.queue else {}
    clusters = [f"--clusters={directives[key]}" for key in ("clusters", "M") if key in directives]
    wanted = [f"--partition={directives[key]}" for key in ("partition", "p") if key in directives]
    wanted += [f"--nodes={share.node}" for share in shares if share.node != slurm.node_name()][:1]
    if not (wanted or wish.queue):
        return "127.0.0.1"
    try:
        if wish.interface:
            return str(get_ip_interface(wish.interface))
        return str(get_ip(socket.gethostbyname(slurm.node_address(wanted, *clusters))))
    except ValueError as error:
        raise ClusterError(f"cluster.interface: {error}") from None
    except OSError as error:
        raise ClusterError(
            f"No route to the nodes is known ({error}). {INTERFACE_ADVICE}"
        ) from None
