"""The `Workers` of a Dask cluster: each chunk of runs is a Dask task."""

import asyncio
import pickle
import re
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Coroutine, Sequence
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from itertools import count, islice
from typing import Any, cast

from distributed import Client, Future, KilledWorker, Security

from cluster_tune.errors import SetupError
from cluster_tune.execution.dask import tasks
from cluster_tune.execution.dask.member import Member, Refusal
from cluster_tune.execution.dask.servers import CONNECT_SECONDS, INTERFACE_ADVICE
from cluster_tune.execution.executor import Done, Lost
from cluster_tune.execution.target import Workload
from cluster_tune.job import Job
from cluster_tune.runs import Run

# A worker takes no further run unless its job outlives the longest run so far by this much.
SPARE_SECONDS = 5.0
GRACE_SECONDS = 2.0  # in which a worker that failed to join may turn out to have died
PATIENCE_SECONDS = 600  # for which a tuning that has lost all of its workers waits for one
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 5.0, 300.0


def pause_before(tries: int) -> float:
    """The seconds before a node is tried again, after so many tries in vain."""
    return min(FIRST_PAUSE_SECONDS * 1.3 ** min(tries, 100), LONGEST_PAUSE_SECONDS)


class DaskExecutor:
    """Sends chunks to workers, and says how many slots each worker has.

    On a cluster of our own, nothing else runs, so each chunk is tied to a worker with a free slot.
    On a shared one the scheduler chooses, and the worker tells us when it begins the chunk.

    Dask runs in `loop`, in another thread. The engine's calls only note what it wants. Its `wait`
    blocks while that thread sends all of it at once, and brings back the news.
    """

    client: Client

    def __init__(self, job: Job, workload: Workload, say: Callable[[str], None]) -> None:
        self.job, self._workload, self._say = job, workload, say
        self.loop, self._shared = asyncio.new_event_loop(), bool(job.cluster.scheduler)
        # Dask's dashboard shows a key up to the first hyphen that no plain word follows.
        name = re.sub(r"-(?![a-zA-Z]+(-|$))", "_", job.name)
        self.label = f"runs-of-{name}-{secrets.randbelow(10**12)}"
        # Changed by the engine's thread, or while that waits.
        self.nodes: dict[str, int] = {}
        self._unsent: dict[frozenset[str], dict[int, Sequence[Run]]] = {}  # by where they may go
        self._cancels: set[int] = set()
        # Changed by Dask's thread.
        self.busy_share = 0.0  # of the last few seconds, in which the engine kept every slot busy
        self.chunk_seconds = self._longest = 0.0  # a recent mean, and the longest run
        self.worked = False  # whether any run has finished
        self._members: dict[str, Member] = {}
        self._even = True  # whether Dask, which counts threads, can tell who has a free slot
        self._flying: dict[int, tuple[Future[Any], asyncio.Task[None]]] = {}
        self._places: dict[int, Member] = {}  # of those chunks, as far as they are known
        self._allotted = self.nodes
        self._news: list[Done | str] = []
        self._error: BaseException | None = None
        self._wake = asyncio.Event()
        self._work: set[asyncio.Task[None]] = set()

    @property
    def now(self) -> float:
        return time.monotonic()

    @property
    def slots(self) -> int:
        return sum(self.nodes.values())

    def submit(
        self, ticket: int, runs: Sequence[Run], node: str, others: Collection[str] = ()
    ) -> None:
        nodes = frozenset((node, *(others if self._shared and self._even else ())))
        self._unsent.setdefault(nodes, {})[ticket] = runs

    def cancel(self, ticket: int) -> None:
        self._cancels.add(ticket)

    def drop(self, node: str, why: str) -> None:
        if member := self._members.get(node):
            self.loop.call_soon_threadsafe(self._remove, member, True)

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
        """Raises ConnectionError if no scheduler answers. Leaving hands all chunks back."""
        options = {"asynchronous": True, "set_as_default": False, "direct_to_workers": False}
        try:
            self.client = Client(address, security=security, timeout=CONNECT_SECONDS, **options)
            await self.client
        except BaseException as error:
            with suppress(AttributeError, OSError):
                await self.client.close()
            if isinstance(error, OSError | TypeError | ValueError | RuntimeError):
                raise ConnectionError(error) from None
            raise
        try:
            # Dask would hold a message back for 10 ms after another, while a slot waits for it.
            cast(Any, self.client.scheduler_comm).interval = 0
            if self._shared:
                self.client.subscribe_topic(tasks.TOPIC, lambda event: self._began(*event[1]))
            yield
        finally:
            for ticket in list(self._flying):
                self._finish(Done(ticket, ()))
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
            present = not member.ended.is_set()  # so it is the tuning that ends
            self._remove(member)
            await member.part(present)

    def pause(self, member: Member, paused: bool) -> bool:
        """Send a worker nothing more for now, or use it again. Returns whether it is now paused."""
        if member.state == ("working" if paused else "paused"):
            member.state = "paused" if paused else "working"
            self._allot()
            if paused:
                self._recall()
        return member.state == "paused"

    async def _admit(self, member: Member) -> None:
        try:
            return await self._seat(member)
        except Refusal as refusal:
            member.refusal = str(refusal)
        except Exception as error:  # whatever the worker raised
            await asyncio.sleep(GRACE_SECONDS)
            advice = f" {INTERFACE_ADVICE}" * (isinstance(error, OSError) and not self._shared)
            member.refusal = f"The worker at {member.address} cannot be used ({error}).{advice}"
        member.ended.set()

    async def _seat(self, member: Member) -> None:
        """Give a worker its name and its slots."""
        wish, target, own = self.job.cluster, self.job.target, not self._shared
        await member.meet(self._workload, self._shared, queued=own and bool(wish.queue))
        offer = member.offer
        fits, note = offer.capacity(target, whole_cores=not (own and wish.workers))
        given = [(m.offer, berth) for m in self._members.values() for berth in m.berths]
        member.berths = list(islice(offer.berths(target.gpus, given), fits))
        if not member.berths:
            raise Refusal(f"{offer.host} has no GPU for a run: {note or 'all are taken'}.")
        names = (f"{offer.host}+{n}" if n else offer.host for n in count())
        member.name = next(name for name in names if name not in self._members)
        self._members[member.name] = member
        await member.call(tasks.settle, member.name, member.berths)
        member.state = "working"
        self._allot()
        if not member.local or (note and (offer.job or target.gpus)):
            slots = len(member.berths[: wish.workers])
            note = f"slot{'s' * (slots != 1)}{note and f' ({note})'}"
            self.post(f"{member.name} joined with {slots} {note}.")

    def occupied(self) -> set[Member]:
        """The workers that are known to have a chunk."""
        return set(self._places.values())

    def _remove(self, member: Member, dropped: bool = False) -> None:
        member.ended.set()
        if self._members.get(member.name) is member:
            del self._members[member.name]
            member.state = "dropped" if dropped else member.state
            self._allot()
            for ticket in [ticket for ticket, place in self._places.items() if place is member]:
                self._finish(Done(ticket, ()) if dropped else Lost(ticket, (), member.name))
            self._recall()

    def _recall(self) -> None:
        """Hand back the chunks that have not begun, as they may wait for a worker that is away."""
        for ticket in self._flying.keys() - self._places.keys():
            self._finish(Done(ticket, ()))

    def _send(self) -> None:
        while self._unsent:
            nodes, chunks = self._unsent.popitem()
            members = [m for n in nodes if (m := self._members.get(n)) and m.state == "working"]
            if not members or self.client.status != "running":
                self._news += [Done(ticket, ()) for ticket in chunks]
                continue
            futures = self.client.map(
                tasks.perform_anywhere if self._shared else tasks.perform,
                [self.label] * len(chunks),
                list(chunks),
                [pickle.dumps(runs) for runs in chunks.values()],
                key=[(self.label, ticket, runs[0].instance) for ticket, runs in chunks.items()],
                workers=[member.address for member in members],
            )
            for ticket, future in zip(chunks, futures, strict=True):
                self._flying[ticket] = future, self.spawn(self._collect(ticket, future))
                if not self._shared:
                    self._places[ticket] = members[0]
        for ticket in self._cancels:  # Dask's `cancel` does not stop a running task
            if member := self._places.get(ticket):
                self.spawn(member.tell(tasks.cancel, ticket))
            else:
                self._finish(Done(ticket, ()))
        self._cancels.clear()

    def _began(self, label: str, ticket: int, address: str) -> None:
        """A worker has begun a chunk. It is stopped if we have handed that back."""
        if label != self.label:
            return
        if ticket in self._places:  # Dask repeats a dead worker's task, which may have killed it
            self._remove(self._places[ticket])
        if (member := self._at(address)) and ticket in self._flying:
            self._places[ticket] = member
        elif member:
            self.spawn(member.tell(tasks.cancel, ticket))

    def _at(self, address: str) -> Member | None:
        return next((m for m in self._members.values() if m.address == address), None)

    async def _exchange(self, timeout: float) -> list[Done | str]:
        self._retire()
        self._send()
        began, full = self.now, 0 < self.slots <= len(self._flying)
        if not (self._news or self._error):
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._wake.wait()
        self._wake.clear()
        self.busy_share += (full - self.busy_share) * min(1, (self.now - began) / 3)
        self._retire()
        news, self._news, self.nodes = self._news, [], self._allotted
        return news

    async def _collect(self, ticket: int, future: Future[Any]) -> None:
        try:
            answer = await future
        except KilledWorker as error:
            answer = error.last_worker.address
        except (CancelledError, OSError):
            answer = ""
        await self.hear(ticket, answer)

    async def hear(self, ticket: int, answer: bytes | str) -> None:
        """Take a chunk's pickled results, or the address of the worker that has lost it."""
        if isinstance(answer, str):
            if member := self._at(answer):
                self._remove(member)
            return self._finish(Done(ticket, ()))
        results, member = pickle.loads(answer), self._places.get(ticket)
        if isinstance(results, SetupError):
            raise (
                SetupError(f"on {member.name}: {results}")
                if member and not member.local
                else results
            )
        if member and results:
            self.worked = member.worked = True
        seconds = [result.wall_seconds for result in results]
        self._longest = max([self._longest, *seconds])
        weight = 0.05 if self.chunk_seconds else 1
        self.chunk_seconds += weight * (sum(seconds) - self.chunk_seconds)
        self._finish(Done(ticket, results))

    def _finish(self, done: Done) -> None:
        """Tell the engine of a chunk's end, unless it has been told."""
        if done.ticket not in self._flying:
            return
        future, collecting = self._flying.pop(done.ticket)
        collecting.cancel()
        future.release()
        self._places.pop(done.ticket, None)
        self.post(done)

    def _retire(self) -> None:
        """Start no run that a worker's job would cut short."""
        horizon = self.now + self._longest + SPARE_SECONDS
        for member in self._members.values():
            if member.ends < horizon and member.worked:
                if member.state == "working":
                    member.state = "retiring"
                    self._allot()
                if member not in self.occupied():
                    member.ended.set()

    def _allot(self) -> None:
        """Share out the runs that may be under way at once, to fill all workers about equally."""
        working = [member for member in self._members.values() if member.state == "working"]
        seats = [((i + 0.5) / len(m.berths), m.name) for m in working for i in range(len(m.berths))]
        chosen = sorted(seats)[: self.job.cluster.workers]
        self._even = len({len(m.berths) / m.offer.threads for m in working}) <= 1
        self._allotted = dict(Counter(name for _, name in chosen))
        self._wake.set()
