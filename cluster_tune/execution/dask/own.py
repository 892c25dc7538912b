"""A cluster that we start: its scheduler, in this process, and the workers that we keep up."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from math import inf
from typing import Any

import dask.config
from distributed import Scheduler, SchedulerPlugin

from cluster_tune.errors import ClusterError, CutOff
from cluster_tune.execution.dask.executor import PATIENCE_SECONDS, DaskExecutor, pause_before
from cluster_tune.execution.dask.keys import fresh_key, security_of
from cluster_tune.execution.dask.member import Member
from cluster_tune.execution.dask.servers import new_scheduler, new_worker, serving
from cluster_tune.execution.dask.slots import Slots
from cluster_tune.execution.dask.tasks import ANSWER, SlotsPlugin

# A seat is away after this many workers in a row that never joined, or that finished no run.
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
        self.seats: list[Seat] = []

    def invitation(self, variables: dict[str, str]) -> str:
        """One secret line, with all that a worker needs, and `variables` for its targets."""
        return json.dumps([self.scheduler.address, *self._key, variables]) + "\n"

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        scheduler.stream_comms[worker].interval = 0  # see DaskExecutor.connected
        for member in (seat.member for seat in self.seats):
            if member.token == scheduler.workers[worker].name and not member.address:
                member.address = worker
                self.executor.spawn(self.executor.attend(member))

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: object) -> None:
        for seat in self.seats:
            if seat.member.address == worker:
                seat.member.ended.set()

    def transition(self, key: Any, start: str, finish: str, *_: Any, **report: Any) -> None:
        """A worker's report of a task's end holds the results, so they need not be fetched."""
        if finish == "memory" and (answer := report["metadata"].get(ANSWER)):
            self.executor.spawn(self.executor.hear(*answer))

    async def watch(self) -> None:
        """Counting checks, unlike Dask's time-out, lets a suspended job or laptop keep its runs."""
        silent: Counter[tuple[str, float]] = Counter()
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            beats = [
                (address, state.last_seen) for address, state in self.scheduler.workers.items()
            ]
            silent = Counter({beat: silent[beat] + 1 for beat in beats})
            for (address, _), checks in silent.items():
                if checks > MAX_SILENT_CHECKS:
                    await self.scheduler.remove_worker(address, stimulus_id="silent")


class Seat:
    """A place that one worker after another fills: a node, or one of the queued jobs."""

    def __init__(self, cluster: OwnCluster, threads: int) -> None:
        self.cluster, self.threads = cluster, threads
        self.member = Member(cluster.executor.client, cluster.executor.label)
        self._away_since = inf
        cluster.seats.append(self)

    async def keep(self, life: "Life", fallback: "Life | None" = None) -> None:
        """Start one worker after another, and ever less often while the seat is away.

        If no worker joins, `fallback` replaces `life`.
        """
        executor, absent, fruitless = self.cluster.executor, 0, 0
        while True:
            member = self.member = Member(executor.client, executor.label)
            who, last_words = await life(self)
            member.ended.set()
            absent = absent + 1 if member.state == "coming" else 0
            absent = max(absent, MAX_ABSENT) if member.refusal else absent
            fruitless = 0 if member.worked else fruitless + 1
            tries = max(absent - MAX_ABSENT, fruitless - MAX_FRUITLESS)
            fate = f"{who} {_FATES[member.state]}{last_words and ': '}{last_words.rstrip('.')}."
            news = member.refusal or fate
            if absent and fallback:
                life, fallback = fallback, None
                executor.post(f"{news} This node's runs get no step of their own.")
            elif tries < 0:
                self._away_since = inf
                executor.post(f"{news} Starting another.")
            else:
                self._leave(news)
                await asyncio.sleep(pause_before(tries))

    def _leave(self, why: str) -> None:
        """Mark the seat as away. Raises ClusterError if all are, and waiting seems hopeless."""
        executor, now = self.cluster.executor, time.monotonic()
        self._away_since = min(self._away_since, now)
        seats = self.cluster.seats
        since = max(inf if seat.member.worked else seat._away_since for seat in seats)
        if since <= now and not executor.slots:
            if not executor.worked:
                raise ClusterError(f"No worker is left, and none is coming. {why}")
            if now > since + PATIENCE_SECONDS:
                raise CutOff(f"No worker has come for {PATIENCE_SECONDS // 60} minutes. {why}")
        if self._away_since == now:
            executor.post(f"{why} It will be tried again, ever less often.")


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
            await stack.enter_async_context(
                executor.connected(cluster.scheduler.address, cluster.security)
            )
        except (OSError, RuntimeError, ValueError) as error:
            where = host if dashboard is None else f"{host}, with a dashboard on '{dashboard}'"
            cause = error.__cause__ or error
            raise ClusterError(f"Dask's scheduler cannot start on {where}: {cause}") from None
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
    address, label = cluster.scheduler.address, cluster.executor.label
    worker = new_worker(address, cluster.host, cluster.security, member.token, seat.threads)
    if early:
        await worker.plugin_add(SlotsPlugin(early.pop(), label), name=label)
    async with serving(worker):
        await member.ended.wait()
    return "The local worker", ""
