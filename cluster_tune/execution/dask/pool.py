"""The executor that the engine sees: the slots of whichever nodes are present."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue

from cluster_tune.execution.executor import Done
from cluster_tune.runs import Result, Run

# A node takes no further run unless it outlives the longest run so far by this much.
SPARE_SECONDS = 5.0


@dataclass(eq=False)
class Node:
    """One Dask worker. `send` may be called from any thread."""

    name: str
    capacity: int  # the runs that fit on its CPUs
    ends: float  # when its SLURM job does, on the monotonic clock
    send: Callable[..., None]
    free: list[int] = field(default_factory=list)
    busy: dict[int, int] = field(default_factory=dict)  # ticket: slot
    worked: bool = False
    retiring: bool = False

    @property
    def slots(self) -> int:
        return len(self.free) + len(self.busy)


class Pool:
    """The network's thread only posts news, which takes effect in the engine's `wait`."""

    def __init__(self, workers: int | None, expected: int, say: Callable[[str], None]) -> None:
        """`workers` is shared in proportion to capacity, of which `expected` is coming in all."""
        self._workers, self._expected, self._say = workers, expected, say
        self._news: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._nodes: list[Node] = []
        self._tickets: dict[int, Node] = {}
        self._done: list[Done] = []
        self._error: BaseException | None = None
        self._longest = 0.0
        self.slots = 0

    @property
    def now(self) -> float:
        return time.monotonic()

    @property
    def nodes(self) -> dict[str, int]:
        return {node.name: node.slots for node in self._nodes if not node.retiring}

    def free(self, node: str) -> int:
        return sum(len(n.free) for n in self._nodes if n.name == node)

    def submit(self, ticket: int, runs: Sequence[Run], node: str | None = None) -> None:
        fit = (n for n in self._nodes if n.free and node in (None, n.name))
        chosen = max(fit, key=lambda n: len(n.free) / n.slots)
        slot = chosen.busy[ticket] = chosen.free.pop()
        self._tickets[ticket] = chosen
        chosen.send("perform", slot, ticket, runs)

    def drop(self, node: str, why: str) -> None:
        for dropped in (n for n in self._nodes if n.name == node):
            self._say(f"{node} is no longer used: {why}")
            dropped.retiring = True
            dropped.free.clear()
            for ticket in dropped.busy:
                self.cancel(ticket)
        self.slots = sum(n.slots for n in self._nodes)

    def cancel(self, ticket: int) -> None:
        if node := self._tickets.get(ticket):
            node.send("cancel", node.busy[ticket], ticket)

    def wait(self, timeout: float) -> list[Done]:
        before, deadline = self.slots, self.now + timeout
        while True:
            self._read_news(0 if self._error else max(0, deadline - self.now))
            self._retire()
            self.slots = sum(node.slots for node in self._nodes)
            if self._error and not self._done:  # what has finished is handed over first
                raise self._error
            if self._done or self.slots != before or self.now >= deadline:
                done, self._done = self._done, []
                return done

    def joined(self, node: Node, announce: bool) -> None:
        self._news.put(partial(self._join, node, announce))

    def left(self, node: Node) -> None:
        self._news.put(partial(self._leave, node))

    def finished(self, node: Node, ticket: int, results: Sequence[Result]) -> None:
        self._news.put(partial(self._finish, node, ticket, results))

    def say(self, line: str) -> None:
        self._news.put(partial(self._say, line))

    def fail(self, error: BaseException) -> None:
        self._news.put(partial(self._fail, error))

    def _read_news(self, timeout: float) -> None:
        try:
            news = self._news.get(timeout=timeout)
        except Empty:
            return
        news()
        for _ in range(self._news.qsize()):
            self._news.get()()

    def _join(self, node: Node, announce: bool) -> None:
        self._nodes.append(node)
        self._allot()
        if announce:
            self._say(f"{node.name} joined with {node.slots} slot{'s' * (node.slots != 1)}.")

    def _leave(self, node: Node) -> None:
        self._nodes.remove(node)
        for ticket in node.busy:
            del self._tickets[ticket]
            self._done.append(Done(ticket, ()))
        self._allot()

    def _finish(self, node: Node, ticket: int, results: Sequence[Result]) -> None:
        del self._tickets[ticket]
        slot = node.busy.pop(ticket)
        if not node.retiring:
            node.free.append(slot)
        node.worked |= bool(results)
        self._longest = max([self._longest, *(result.wall_seconds for result in results)])
        self._done.append(Done(ticket, results))

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error

    def _allot(self) -> None:
        """Bring each node up to its share. A slot is never taken back."""
        total = max(self._expected, sum(node.capacity for node in self._nodes))
        wanted = self._workers or total
        spare = wanted - sum(node.slots for node in self._nodes)
        for node in self._nodes:
            more = min(spare, math.ceil(wanted * node.capacity / total) - node.slots)
            if more > 0 and not node.retiring:
                spare -= more
                node.free[:0] = reversed(range(node.slots, node.slots + more))
                node.send("open", node.slots)

    def _retire(self) -> None:
        """Start no run that a node's job would cut short, and let the node go once it is idle."""
        horizon = self.now + self._longest + SPARE_SECONDS
        for node in self._nodes:
            if node.worked and node.ends < horizon:
                node.retiring = True
                node.free.clear()
                if not node.busy:
                    node.ends = math.inf
                    node.send("leave")
