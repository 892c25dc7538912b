"""The tuning's side: a channel to each worker, whose news goes to the pool."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count

from distributed.comm.core import connect
from distributed.security import Security

from cluster_tune.errors import SetupError
from cluster_tune.execution.dask.channel import HANDLER, Channel
from cluster_tune.execution.dask.pool import Node, Pool
from cluster_tune.execution.target import Workload
from cluster_tune.job import Target

CONNECT_SECONDS = 30
# A worker is lost after so many unanswered pings. Counting them, unlike reading the clock, lets a
# suspended job or a sleeping laptop keep its runs.
PING_SECONDS, MAX_PINGS = 10.0, 12
INTERFACE_ADVICE = 'Name a network that the nodes share, such as interface = "ib0" under [cluster].'

# Prepares a worker that we did not start, and returns why it cannot, if so.
Equip = Callable[[], Awaitable[str | None]]


@dataclass(eq=False)
class Visit:
    """What became of one worker."""

    local: bool = False  # in the tuning's own process, so that there is nothing to announce
    node: Node | None = None
    worked: bool = False
    refusal: str | None = None  # why it cannot be used, which no second try would mend
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Hub:
    def __init__(self, pool: Pool, workload: Workload, target: Target) -> None:
        self.pool, self.workload, self._target = pool, workload, target
        self._links: dict[str, asyncio.Task[None]] = {}
        self._names: set[str] = set()

    def attach(
        self, address: str, security: Security, visit: Visit, equip: Equip | None = None
    ) -> None:
        def ended(link: asyncio.Task[None]) -> None:
            if self._links.get(address) is link:
                del self._links[address]
            visit.ended.set()
            if not link.cancelled() and (error := link.exception()):
                self.pool.fail(error)

        link = asyncio.create_task(self._link(address, security, visit, equip))
        self._links[address] = link
        link.add_done_callback(ended)

    def detach(self, address: str) -> None:
        """For a worker that its scheduler no longer lists."""
        if link := self._links.get(address):
            link.cancel()

    async def close(self) -> None:
        links = list(self._links.values())
        for link in links:
            link.cancel()
        await asyncio.gather(*links, return_exceptions=True)

    async def _link(
        self, address: str, security: Security, visit: Visit, equip: Equip | None
    ) -> None:
        if equip and (refusal := await equip()):
            visit.refusal = refusal
            return
        try:
            arguments = security.get_connection_args("client")
            comm = await connect(address, timeout=CONNECT_SECONDS, **arguments)
            await comm.write({"op": HANDLER, "reply": False})
        except OSError:
            visit.refusal = f"The worker at {address} cannot be reached. {INTERFACE_ADVICE}"
            return
        channel = Channel(comm)
        try:
            channel.send("hello", self.workload, self._target.cpus, self._target.timed)
            if not (answer := await anext(aiter(channel), None)):
                return
            host, capacity, seconds_left, unseen = answer
            if unseen:
                visit.refusal = _cannot_see(host, unseen)
                return
            visit.node = Node(
                self._unused_name(host), capacity, time.monotonic() + seconds_left, channel.send
            )
            await self._use(visit.node, channel, visit)
        finally:
            channel.close()

    async def _use(self, node: Node, channel: Channel, visit: Visit) -> None:
        channel.send("name", node.name)
        self._names.add(node.name)
        self.pool.joined(node, announce=not visit.local)
        unanswered = 0

        async def watch() -> None:
            nonlocal unanswered
            while unanswered < MAX_PINGS:
                unanswered += 1
                channel.send("ping")
                await asyncio.sleep(PING_SECONDS)
            channel.close()

        watcher = asyncio.create_task(watch())
        try:
            async for message in channel:
                unanswered = 0
                match message:
                    case ("done", ticket, results):
                        visit.worked |= bool(results)
                        self.pool.finished(node, ticket, results)
                    case ("failed", SetupError() as error) if not visit.local:
                        self.pool.fail(SetupError(f"on {node.name}: {error}"))
                    case ("failed", error):
                        self.pool.fail(error)
        finally:
            watcher.cancel()
            self._names.remove(node.name)
            self.pool.left(node)

    def _unused_name(self, host: str) -> str:
        """A second worker on n1 is n1+1."""
        names = (f"{host}+{n}" if n else host for n in count())
        return next(name for name in names if name not in self._names)


def _cannot_see(host: str, files: list[str]) -> str:
    more = f" and {len(files) - 3} more" if len(files) > 3 else ""
    return (
        f"{host} cannot see {', '.join(map(str, files[:3]))}{more}. "
        "The target and the instances must lie on a file system that all nodes share."
    )
