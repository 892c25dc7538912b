"""A cluster that we start: its scheduler, in this process, and the workers that we keep up."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from distributed import Scheduler, SchedulerPlugin
from distributed.utils import get_ip, get_ip_interface

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.hub import INTERFACE_ADVICE, Hub, Visit
from cluster_tune.execution.dask.keys import fresh_key, security_of
from cluster_tune.execution.dask.servers import new_scheduler, new_worker, serving
from cluster_tune.execution.dask.service import offer_slots
from cluster_tune.execution.dask.slots import Slots
from cluster_tune.execution.slurm import commands as slurm

# A seat is given up after this many workers in a row that finished no run.
MAX_FRUITLESS = 3


class OwnCluster(SchedulerPlugin):
    """Hands each worker that registers with the scheduler to the hub."""

    def __init__(self, hub: Hub, host: str, dashboard: str | None) -> None:
        self.hub, self.host = hub, host
        self._key = fresh_key()
        self.security = security_of(*self._key)
        self.scheduler = new_scheduler(host, self.security, dashboard)
        self.scheduler.add_plugin(self, name="cluster-tune")
        self.expected: dict[str, Visit] = {}

    @property
    def invitation(self) -> str:
        """One secret line, which is all that a worker needs to join."""
        return json.dumps([self.scheduler.address, *self._key]) + "\n"

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        if visit := self.expected.pop(str(scheduler.workers[worker].name), None):
            self.hub.attach(worker, self.security, visit)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        self.hub.detach(worker)


class Seat:
    """A place that one worker after another fills: a node, or one of the queued jobs."""

    def __init__(self, cluster: OwnCluster, label: str) -> None:
        self._cluster, self._label = cluster, label
        self._lives = self._fruitless = 0
        self.name, self.visit = label, Visit()
        self.given_up: str | None = None  # the reason

    def expect(self, local: bool = False) -> None:
        """Get ready for a new worker, which must register under `name`."""
        self._cluster.expected.pop(self.name, None)
        self._lives += 1
        self.name = f"{self._label}.{self._lives}"
        self.visit = self._cluster.expected[self.name] = Visit(local)

    def vacated(self, who: str, last_words: str = "") -> None:
        """Tell the user what became of the worker, and decide whether another should follow."""
        visit, say = self.visit, self._cluster.hub.pool.say
        self._fruitless = 0 if visit.worked else self._fruitless + 1
        if visit.node is None:
            news = f"{who} ended before it joined"
        else:
            news = f"{who} left before its time limit" if visit.node.retiring else f"{who} was lost"
        news += f": {last_words.rstrip('.')}." if last_words else "."
        if visit.refusal:
            self.given_up = visit.refusal
        elif self._fruitless >= MAX_FRUITLESS:
            self.given_up = f"{news} That makes {MAX_FRUITLESS} in a row that finished no run."
        say(
            f"{self.given_up} Going on without it."
            if self.given_up
            else f"{news} Starting another."
        )


def no_worker_left(seats: Iterable[Seat]) -> ClusterError:
    reasons = list(dict.fromkeys(seat.given_up for seat in seats))
    return ClusterError(f"No worker is left, and none is coming. {reasons[-1]}")


@asynccontextmanager
async def own_cluster(hub: Hub, host: str, dashboard: str | None) -> AsyncIterator[OwnCluster]:
    async with AsyncExitStack() as stack:
        try:
            cluster = OwnCluster(hub, host, dashboard)
            await stack.enter_async_context(serving(cluster.scheduler))
        except (OSError, RuntimeError, ValueError) as error:
            where = host if dashboard is None else f"{host}, with a dashboard on '{dashboard}'"
            cause = error.__cause__ or error
            raise ClusterError(f"Dask's scheduler cannot start on {where}: {cause}") from None
        stack.push_async_callback(hub.close)
        if dashboard is not None:
            server = cluster.scheduler.services["dashboard"]
            hub.pool.say(f"Dask's dashboard: http://{server.address}:{server.port}/workers")
        yield cluster


async def keep_local_worker(cluster: OwnCluster, seat: Seat, cpus: int, slots: Slots) -> None:
    """A worker in this process, which saves starting Dask twice. No user's code runs in it."""
    while not seat.given_up:
        seat.expect(local=True)
        address = cluster.scheduler.address
        worker = new_worker(address, cluster.host, cluster.security, seat.name, cpus)
        offer_slots(worker, ready=slots)
        async with serving(worker):
            await seat.visit.ended.wait()
        await asyncio.to_thread(slots.close)
        seat.vacated("The local worker")


def host_towards(interface: str | None, nodes: str) -> str:
    """Our address on the named interface, or else on the route to a node that sinfo selects."""
    if interface:
        try:
            return str(get_ip_interface(interface))
        except ValueError as error:
            raise ClusterError(f"cluster.interface: {error}") from None
    try:
        return str(get_ip(socket.gethostbyname(slurm.node_address(nodes))))
    except OSError as error:
        raise ClusterError(
            f"No route to the nodes is known ({error}). {INTERFACE_ADVICE}"
        ) from None
