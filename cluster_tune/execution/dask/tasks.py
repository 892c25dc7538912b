"""The functions that a tuning has Dask call on a worker. `tuning` names its plugin there."""

import asyncio
import os
import pickle
from contextlib import suppress
from math import inf
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Worker, WorkerPlugin, get_worker

from cluster_tune.errors import SetupError
from cluster_tune.execution.dask.hardware import Berth, Offer
from cluster_tune.execution.dask.slots import Load, Slots
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.target import Workload

TOPIC = "cluster-tune"  # of the Dask events in which a worker says that it has begun a chunk
ANSWER = "answer"  # in a task's metadata, which our own scheduler reads
_LOADS: WeakKeyDictionary[Worker, Load] = WeakKeyDictionary()


class SlotsPlugin(WorkerPlugin):
    """Owns a tuning's slots, until the worker closes or the tuning goes.

    On a cluster that is not the tuning's own, `sign` is the key of a datum that the client holds.
    """

    def __init__(self, slots: Slots, name: str, sign: str | None = None) -> None:
        self.slots, self.name, self.sign = slots, name, sign

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self.slots.load = _LOADS.setdefault(worker, Load(worker.state.nthreads))

    def perform(self, ticket: int, runs: bytes) -> bytes:
        def announce() -> None:
            if self.sign:
                self._worker.log_event(TOPIC, [self.name, ticket, self._worker.address])

        try:
            answer = pickle.dumps(self.slots.perform(ticket, pickle.loads(runs), announce))
        except SetupError as error:
            answer = pickle.dumps(error)
        task = self._worker.state.tasks.get(self._worker.get_current_task())
        if task and not self.sign:
            task.metadata[ANSWER] = ticket, answer
        return answer

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        """Dask forgets a client's data when the client dies, which the sign's end thus shows."""
        if start == "memory" != finish and key == self.sign:
            self._worker.loop.add_callback(leave, self.name, key, self._worker)

    async def teardown(self, worker: Worker) -> None:
        await asyncio.to_thread(self.slots.close)


async def arrive(
    tuning: str, workload: Workload, sign: str | None, queued: bool, dask_worker: Worker
) -> Any:
    """Install the tuning's plugin. Returns the worker's offer, the seconds that it has left if it
    is `queued` as a job of its own, and the files that it cannot see.
    """

    def describe() -> tuple[Offer, float, list[str]]:
        job, seconds = os.environ.get("SLURM_JOB_ID"), inf
        with suppress(slurm.SlurmError):
            seconds = slurm.seconds_left(job) if queued and job else inf
        offer = Offer.here(dask_worker.state.nthreads, search=workload.target.gpus > 0)
        return offer, seconds, workload.unseen()

    if sign or tuning not in dask_worker.plugins:
        await dask_worker.plugin_add(SlotsPlugin(Slots(workload, ""), tuning, sign), name=tuning)
    return await asyncio.to_thread(describe)


def settle(tuning: str, node: str, berths: list[Berth], dask_worker: Any) -> None:
    slots = dask_worker.plugins[tuning].slots
    slots.node, slots.berths = node, berths


def perform(tuning: str, ticket: int, runs: bytes) -> bytes | str:
    """The task of one chunk. Runs and results travel pickled, or Dask would search through them.

    A worker that no longer has the tuning's plugin answers with its address.
    """
    plugin: Any = get_worker().plugins.get(tuning)
    return plugin.perform(ticket, runs) if plugin else get_worker().address


# A copy that no module holds is sent whole, so that a user's scheduler need not have this package.
perform_anywhere = FunctionType(perform.__code__, {"get_worker": get_worker})
vars(perform)["__dask_tokenize__"] = str  # or Dask would pickle it twice more, for a name
vars(perform_anywhere).update(vars(perform))


def cancel(tuning: str, ticket: int, dask_worker: Any) -> None:
    dask_worker.plugins[tuning].slots.cancel(ticket)


async def leave(tuning: str, sign: str, dask_worker: Worker) -> None:
    """Remove the plugin, unless a newer one has taken its place."""
    if getattr(dask_worker.plugins.get(tuning), "sign", None) == sign:
        await dask_worker.plugin_remove(tuning)
