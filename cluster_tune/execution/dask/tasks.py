"""The functions that a tuning has Dask call on a worker. `tuning` names its plugin there."""

import asyncio
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import Any, cast
from weakref import WeakKeyDictionary

from distributed import Worker, WorkerPlugin, get_worker

from cluster_tune.execution.dask.hardware import Berth, Offer, devices, physical_cores
from cluster_tune.execution.dask.slots import Load, Slots
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.target import Workload

_LOADS: WeakKeyDictionary[Worker, Load] = WeakKeyDictionary()


class SlotsPlugin(WorkerPlugin):
    """Owns a tuning's slots, until the worker closes or the tuning goes."""

    def __init__(self, slots: Slots, name: str) -> None:
        self.slots, self.name = slots, name

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self.slots.load = _LOADS.setdefault(worker, Load(worker.state.nthreads))

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        """Dask forgets a client's data when the client dies. A datum of our name signals that."""
        if start == "memory" != finish and key == self.name:
            self._worker.loop.add_callback(leave, self.name, self._worker)

    async def teardown(self, worker: Worker) -> None:
        await asyncio.to_thread(self.slots.close)


async def arrive(tuning: str, workload: Workload, queued: bool, dask_worker: Worker) -> Any:
    """Install the tuning's plugin. Returns the worker's offer, the seconds that it has left if it
    is `queued` as a job of its own, and the files that it cannot see.
    """

    def describe() -> tuple[Offer, float, list[str]]:
        job, seconds = os.environ.get("SLURM_JOB_ID"), inf
        with suppress(slurm.SlurmError):
            seconds = slurm.seconds_left(job) if queued and job else inf
        threads, gpus = dask_worker.state.nthreads, devices(search=workload.target.gpus > 0)
        offer = Offer(slurm.node_name(), job, threads, physical_cores(), gpus)
        return offer, seconds, workload.unseen()

    if tuning not in dask_worker.plugins:
        await dask_worker.plugin_add(SlotsPlugin(Slots(workload, ""), tuning), name=tuning)
    return await asyncio.to_thread(describe)


def settle(tuning: str, node: str, berths: list[Berth], dask_worker: Worker) -> None:
    slots = _slots(tuning, dask_worker)
    slots.node, slots.berths = node, berths


def chunk_task() -> Callable[[str, int, bytes], bytes | None]:
    """The task of one chunk. Runs and results travel pickled, or Dask would search through them."""

    def perform(tuning: str, ticket: int, runs: bytes) -> bytes | None:
        """As a local function, it is sent whole. So a scheduler need not have this package."""
        plugin: Any = get_worker().plugins.get(tuning)
        return pickle.dumps(plugin.slots.perform(ticket, pickle.loads(runs))) if plugin else None

    vars(perform)["__dask_tokenize__"] = str  # or Dask would pickle it twice more, for a name
    return perform


def cancel(tuning: str, tickets: list[int], dask_worker: Worker) -> None:
    _slots(tuning, dask_worker).cancel(tickets)


async def leave(tuning: str, dask_worker: Worker) -> None:
    if tuning in dask_worker.plugins:
        await dask_worker.plugin_remove(tuning)


def _slots(tuning: str, worker: Worker) -> Slots:
    return cast(SlotsPlugin, worker.plugins[tuning]).slots
