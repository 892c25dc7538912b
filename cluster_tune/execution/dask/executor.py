"""The `Workers` of a Dask cluster: each chunk of runs is a Dask task."""

import asyncio
import re
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import count, islice
from typing import Any

from distributed import Client, Future, Security

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask import tasks
from cluster_tune.execution.dask.member import Member
from cluster_tune.execution.dask.servers import CONNECT_SECONDS, INTERFACE_ADVICE
from cluster_tune.execution.executor import Done, Lost
from cluster_tune.execution.target import Workload
from cluster_tune.job import Job
from cluster_tune.runs import Run

# A worker takes no further run unless its job outlives the longest run so far by this much.
SPARE_SECONDS = 5.0
GRACE_SECONDS = 2.0  # in which a worker that failed to join may turn out to have died
# Dask holds a message back for up to 10 ms after another, so releasing each finished task
# would delay the next one. They are released when so many have gathered, or in a quiet moment.
RELEASED_TOGETHER = 50


class DaskExecutor:
    """Sends each chunk to its worker, and says how many slots each worker has.

    Dask runs in `loop`, in another thread. The engine's calls only note what it wants. Its `wait`
    blocks while that thread sends all of it at once, and brings back the news.
    """

    client: Client

    def __init__(self, job: Job, workload: Workload, say: Callable[[str], None]) -> None:
        self.job, self._workload, self._say = job, workload, say
        self.loop = asyncio.new_event_loop()
        # Dask's dashboard shows a key up to the first hyphen that no plain word follows.
        name = re.sub(r"-(?![a-zA-Z]+(-|$))", "_", job.name)
        self.label = f"runs-of-{name}-{secrets.randbelow(10**12)}"
        # Changed by the engine's thread, or while that waits.
        self.nodes: dict[str, int] = {}
        self._chunks: defaultdict[str, dict[int, Sequence[Run]]] = defaultdict(dict)
        self._cancels: set[int] = set()
        self._dropped: set[str] = set()
        # Changed by Dask's thread.
        self.busy_share = 0.0  # of the last few seconds, in which the engine kept every slot busy
        self.chunk_seconds = self._longest = 0.0  # a recent mean, and the longest run
        self._members: dict[str, Member] = {}
        self._allotted = self.nodes
        self._news: list[Done | str] = []
        self._error: BaseException | None = None
        self._wake = asyncio.Event()
        self._spent: list[Future[Any]] = []
        self._work: set[asyncio.Task[None]] = set()

    @property
    def now(self) -> float:
        return time.monotonic()

    @property
    def slots(self) -> int:
        return sum(self.nodes.values())

    def submit(self, ticket: int, runs: Sequence[Run], node: str) -> None:
        self._chunks[node][ticket] = runs

    def cancel(self, ticket: int) -> None:
        self._cancels.add(ticket)

    def drop(self, node: str, why: str) -> None:
        self._dropped.add(node)

    def wait(self, timeout: float) -> list[Done]:
        news = asyncio.run_coroutine_threadsafe(self._exchange(timeout), self.loop).result()
        for item in news:
            if isinstance(item, str):
                self._say(item)
        done = [item for item in news if isinstance(item, Done)]
        if self._error and not done and not self._news:  # what has finished is handed over first
            raise self._error
        return done

    # All that follows runs in Dask's thread.

    def post(self, news: Done | str) -> None:
        """A chunk's end, or a line for the user."""
        self._news.append(news)
        self._wake.set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work in the background. An error there stops the tuning."""

        def ended(task: asyncio.Task[None]) -> None:
            self._work.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._error = self._error or error
                self._wake.set()

        self._work.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)
        return task

    @asynccontextmanager
    async def connected(self, address: str, security: Security | None) -> AsyncIterator[None]:
        options = {"asynchronous": True, "set_as_default": False, "direct_to_workers": False}
        try:
            self.client = Client(address, security=security, timeout=CONNECT_SECONDS, **options)
            await self.client
        except BaseException as error:
            with suppress(AttributeError, OSError):
                await self.client.close()
            if isinstance(error, OSError | TypeError | ValueError | RuntimeError):
                raise ClusterError(f"No Dask scheduler can be used at {address}: {error}") from None
            raise
        try:
            yield
        finally:
            for task in (others := self._work - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
            with suppress(OSError):
                await asyncio.wait_for(self.client.close(), 5)

    async def attend(self, member: Member) -> None:
        """A worker's whole part in the tuning."""
        admission = self.spawn(self._admit(member))
        try:
            await member.ended.wait()
        finally:
            admission.cancel()
            for ticket, task in member.chunks.items():
                task.cancel()
                self.post((Done if member.state == "dropped" else Lost)(ticket, ()))
            if self._members.pop(member.name, None):
                self._allot()
            await member.part()

    async def _admit(self, member: Member) -> None:
        wish, target, own = self.job.cluster, self.job.target, not self.job.cluster.scheduler
        try:
            await member.meet(self.client, self._workload, own, queued=own and bool(wish.queue))
            offer, used = member.offer, self._members.keys() | self._dropped
            fits, note = offer.capacity(target, whole_cores=not (own and wish.workers))
            given = [(m.offer, berth) for m in self._members.values() for berth in m.berths]
            member.berths = list(islice(offer.berths(target.gpus, given), fits))
            if not member.berths and not member.refusal:
                member.refusal = f"{offer.host} has no GPU for a run: {note or 'all are taken'}."
            if member.refusal:
                return member.ended.set()
            names = (f"{offer.host}+{n}" if n else offer.host for n in count())
            member.name = next(name for name in names if name not in used)
            self._members[member.name] = member
            await member.call(tasks.settle, member.name, member.berths)
        except Exception as error:  # whatever the worker raised
            await asyncio.sleep(GRACE_SECONDS)
            version = "Has it this version of cluster-tune?"
            advice = INTERFACE_ADVICE if isinstance(error, OSError) else version
            member.refusal = f"The worker at {member.address} cannot be used ({error}). {advice}"
            return member.ended.set()
        member.state = "working"
        self._allot()
        if not member.local or (note and (offer.job or target.gpus)):
            slots = len(member.berths[: wish.workers])
            note = f"slot{'s' * (slots != 1)}{note and f' ({note})'}"
            self.post(f"{member.name} joined with {slots} {note}.")

    def _send(self) -> None:
        while self._chunks:
            node, chunks = self._chunks.popitem()
            member = self._members.get(node)  # perhaps a newcomer, in the place of the one meant
            if member and member.state != "coming" and self.client.status == "running":
                for ticket, future in zip(chunks, member.submit(self.label, chunks), strict=True):
                    member.chunks[ticket] = self.spawn(self._collect(member, ticket, future))
            else:
                self._news += [Done(ticket, ()) for ticket in chunks]
        for member in self._members.values():  # Dask's `cancel` does not stop a running task
            if tickets := self._cancels & member.chunks.keys():
                self.spawn(member.tell(tasks.cancel, list(tickets)))
        self._cancels.clear()

    async def _exchange(self, timeout: float) -> list[Done | str]:
        self._send()
        self._dismiss()
        under_way = sum(len(member.chunks) for member in self._members.values())
        began, full = self.now, 0 < self.slots <= under_way
        if not (self._news or self._error):
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._wake.wait()
        self._wake.clear()
        self.busy_share += (full - self.busy_share) * min(1, (self.now - began) / 3)
        if len(self._spent) >= RELEASED_TOGETHER or not self._news:
            while self._spent:
                self._spent.pop().release()
        self._dismiss()
        news, self._news, self.nodes = self._news, [], self._allotted
        return news

    async def _collect(self, member: Member, ticket: int, future: Future[Any]) -> None:
        try:
            results = await member.results(future)
        finally:
            self._spent.append(future)
        if results is None:
            return member.ended.set()
        del member.chunks[ticket]
        member.worked |= bool(results)
        seconds = [result.wall_seconds for result in results]
        self._longest = max([self._longest, *seconds])
        weight = 0.05 if self.chunk_seconds else 1
        self.chunk_seconds += weight * (sum(seconds) - self.chunk_seconds)
        self.post(Done(ticket, results))

    def _dismiss(self) -> None:
        """End the dropped workers, and start no run that a worker's job would cut short."""
        horizon = self.now + self._longest + SPARE_SECONDS
        for name, member in self._members.items():
            if name in self._dropped or (member.ends < horizon and member.worked):
                if member.state == "working":
                    member.state = "dropped" if name in self._dropped else "retiring"
                    self._allot()
                if name in self._dropped or not member.chunks:
                    member.ended.set()

    def _allot(self) -> None:
        """Share out the runs that may be under way at once, to fill all workers about equally."""
        working = [member for member in self._members.values() if member.state == "working"]
        seats = [((i + 0.5) / len(m.berths), m.name) for m in working for i in range(len(m.berths))]
        chosen = sorted(seats)[: self.job.cluster.workers]
        self._allotted = dict(Counter(name for _, name in chosen))
        self._wake.set()
