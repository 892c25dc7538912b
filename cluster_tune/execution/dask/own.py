"""A cluster that we start: its scheduler, in this process, and the workers that we keep up."""

import asyncio
import json
import os
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager

import dask.config
from distributed import Scheduler, SchedulerPlugin

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.executor import DaskExecutor
from cluster_tune.execution.dask.keys import fresh_key, security_of
from cluster_tune.execution.dask.member import Member
from cluster_tune.execution.dask.servers import new_scheduler, new_worker, serving
from cluster_tune.execution.dask.slots import Slots
from cluster_tune.execution.dask.tasks import SlotsPlugin
from cluster_tune.execution.slurm import commands as slurm

# A seat is given up after this many workers in a row that never joined, or that finished no run.
# The second leaves room to find a run that kills its worker.
MAX_ABSENT, MAX_FRUITLESS = 3, 12
# A worker is lost when so many checks in a row find no new heartbeat.
CHECK_SECONDS, MAX_SILENT_CHECKS = 10.0, 12
_FATES = {
    "coming": "ended before it joined",
    "working": "was lost",
    "retiring": "left before its time limit",
    "dropped": "was dropped",
}


class OwnCluster(SchedulerPlugin):
    """Our scheduler. It hands each worker that a seat expects to the executor."""

    def __init__(self, executor: DaskExecutor, host: str) -> None:
        self.executor, self.host = executor, host
        self._key = fresh_key()
        self.security = security_of(*self._key)
        self.scheduler = new_scheduler(host, self.security, executor.job.cluster.dashboard)
        self.scheduler.add_plugin(self, name="cluster-tune")
        self.expected: dict[str, Member] = {}  # by the name under which a worker will register
        self._present: dict[str, Member] = {}  # by address

    def invitation(self, with_variables: bool = False) -> str:
        """One secret line, with all that a worker needs. Its variables are those kept from srun."""
        spared = os.environ.keys() - slurm.clean_environment().keys() if with_variables else ()
        variables = {name: os.environ[name] for name in spared}
        return json.dumps([self.scheduler.address, *self._key, variables]) + "\n"

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        if member := self.expected.pop(str(scheduler.workers[worker].name), None):
            member.address, self._present[worker] = worker, member
            self.executor.spawn(self.executor.attend(member))

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        if member := self._present.pop(worker, None):
            member.ended.set()

    async def watch(self) -> None:
        """Counting checks, unlike Dask's time-out, lets a suspended job or laptop keep its runs."""
        silent: Counter[tuple[str, float]] = Counter()
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            beats = [(at, self.scheduler.workers[at].last_seen) for at in self._present]
            silent = Counter({beat: silent[beat] + 1 for beat in beats})
            for (address, _), checks in silent.items():
                if checks > MAX_SILENT_CHECKS:
                    await self.scheduler.remove_worker(address, stimulus_id="silent")


class Seat:
    """A place that one worker after another fills: a node, or one of the queued jobs."""

    def __init__(self, cluster: OwnCluster, threads: int) -> None:
        self.cluster, self.threads, self.member = cluster, threads, Member()

    async def keep(
        self, life: "Life", movable: bool = False, fallback: "Life | None" = None
    ) -> str:
        """Start workers until that is hopeless, and return why it is.

        If no worker joins, `fallback` replaces `life`. A `movable` seat is not bound to a node.
        """
        absent = fruitless = 0
        while True:
            member = self.member = Member()
            self.cluster.expected[member.plugin] = member
            who, last_words = await life(self)
            self.cluster.expected.pop(member.plugin, None)
            member.ended.set()
            absent = absent + 1 if member.state == "coming" else 0
            fruitless = 0 if member.worked else fruitless + 1
            news = f"{who} {_FATES[member.state]}{last_words and ': '}{last_words.rstrip('.')}."
            if hopeless := absent >= MAX_ABSENT or fruitless >= MAX_FRUITLESS:
                news += f" That makes {fruitless} in a row that finished no run."
            news, say = member.refusal or news, self.cluster.executor.post
            if absent and fallback:
                life, fallback = fallback, None
                say(f"{news} This node's runs get no step of their own.")
            elif hopeless or member.refusal or (member.state == "dropped" and not movable):
                say(f"{news} Going on without it.")
                return news
            else:
                say(f"{news} Starting another.")


# Runs one worker for a seat. Returns what to call that worker, and its last words.
Life = Callable[[Seat], Awaitable[tuple[str, str]]]


@asynccontextmanager
async def own_cluster(executor: DaskExecutor, host: str) -> AsyncIterator[OwnCluster]:
    dashboard = executor.job.cluster.dashboard
    async with AsyncExitStack() as stack:
        # Without this, each cancelled chunk would cost a TLS handshake.
        stack.enter_context(dask.config.set({"distributed.scheduler.reuse-broadcast-comm": True}))
        try:
            cluster = OwnCluster(executor, host)
            await stack.enter_async_context(serving(cluster.scheduler))
        except (OSError, RuntimeError, ValueError) as error:
            where = host if dashboard is None else f"{host}, with a dashboard on '{dashboard}'"
            cause = error.__cause__ or error
            raise ClusterError(f"Dask's scheduler cannot start on {where}: {cause}") from None
        await stack.enter_async_context(
            executor.connected(cluster.scheduler.address, cluster.security)
        )
        if dashboard is not None:
            server = cluster.scheduler.services["dashboard"]
            executor.post(f"Dask's dashboard: http://{server.address}:{server.port}/status")
        yield cluster


async def in_process(early: list[Slots], seat: Seat) -> tuple[str, str]:
    """One life of a worker in this process, which saves starting Dask twice.

    No user's code runs in it. `early` may hold slots that have begun to load the target.
    """
    cluster, member = seat.cluster, seat.member
    member.local = True
    address = cluster.scheduler.address
    worker = new_worker(address, cluster.host, cluster.security, member.plugin, seat.threads)
    if early:
        await worker.plugin_add(SlotsPlugin(early.pop(), member.plugin), name=member.plugin)
    async with serving(worker):
        await member.ended.wait()
    return "The local worker", ""
