"""The worker's side: it serves one tuning for as long as that tuning's channel is open.

Chunks go straight to a handler on the worker. As Dask tasks, each would cost ten times as much,
and Dask would repeat or move work that the engine has to account for itself.
"""

import asyncio
import time
from math import inf

from distributed import Worker
from distributed.comm.core import Comm

from cluster_tune.errors import SetupError
from cluster_tune.execution.dask.channel import HANDLER, Channel
from cluster_tune.execution.dask.cpus import capacity
from cluster_tune.execution.dask.slots import Slots
from cluster_tune.execution.slurm.commands import node_name


def offer_slots(dask_worker: Worker, ends: float = inf, ready: Slots | None = None) -> None:
    """Let tunings use this worker until `ends`, on the monotonic clock.

    `ready` are the slots of the tuning's own node, which were started early.
    """

    async def serve(comm: Comm) -> None:
        channel, slots = Channel(comm), ready
        try:
            async for message in channel:
                match message:
                    case ("hello", workload, cpus_per_run, timed):
                        unseen = [] if ready else await asyncio.to_thread(workload.unseen)
                        fits = capacity(dask_worker.state.nthreads, cpus_per_run, timed)
                        channel.send(node_name(), fits, ends - time.monotonic(), unseen)
                    case ("name", name):
                        slots = slots or Slots(workload, name)
                    case ("open", count) if slots:
                        try:
                            slots.open(count)
                        except SetupError as error:
                            channel.send("failed", error)
                    case ("perform", index, ticket, runs) if slots:
                        slots.perform(index, ticket, runs, channel.send)
                    case ("cancel", index, ticket) if slots:
                        slots.cancel(index, ticket)
                    case ("ping",):
                        channel.send("pong")
                    case ("leave",):
                        break
        finally:
            channel.close()
            if slots:
                await asyncio.to_thread(slots.close)

    dask_worker.handlers[HANDLER] = serve
