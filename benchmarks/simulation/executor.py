"""An executor whose clock jumps from one result to the next."""

import heapq
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cluster_tune.errors import ClusterError
from cluster_tune.execution.executor import CHUNK_SECONDS, Done
from cluster_tune.runs import Result, Run


class Place(NamedTuple):
    """Where and when a simulated run starts."""

    node: str
    slot: int
    time: float


class _Chunk(NamedTuple):
    node: str
    slot: int
    timed: list[tuple[float, Result]]  # when each run ends, and its result


class SimulatedExecutor:
    """Performs runs by calling `perform`. A run takes its result's `wall_seconds`.

    `slots` is a number, which makes one node called "sim", or the slots of each named node.
    During a call of `perform`, `place` says where and when that run starts.

    The client wakes `latency` seconds after a chunk ends, and sees all that have ended by then.
    With `count_cpu`, the CPU time of the client's own thread passes on the clock as well.
    """

    def __init__(
        self,
        perform: Callable[[Run], Result],
        slots: int | Mapping[str, int],
        latency: float = 0,
        count_cpu: bool = False,
    ) -> None:
        self.nodes = {"sim": slots} if isinstance(slots, int) else dict(slots)
        self.dropped: dict[str, str] = {}  # each node that was dropped, and why
        self.now, self.place = 0.0, Place("", 0, 0.0)
        self._perform, self._latency = perform, latency
        self._cpu = time.thread_time if count_cpu else lambda: 0.0
        self._cpu_counted = self._cpu()
        self._free = {node: list(reversed(range(count))) for node, count in self.nodes.items()}
        self._ends: list[tuple[float, int]] = []  # a heap, by time and then by ticket
        self._chunks: dict[int, _Chunk] = {}

    @property
    def slots(self) -> int:
        return sum(self.nodes.values())

    def free(self, node: str) -> int:
        return len(self._free[node]) if node in self.nodes else 0

    def submit(
        self,
        ticket: int,
        runs: Sequence[Run],
        node: str | None = None,
        others: Collection[str] = (),
    ) -> None:
        self.now += self._cpu() - self._cpu_counted
        node = node or max(self.nodes, key=lambda name: self.free(name) / self.nodes[name])
        chunk = self._chunks[ticket] = _Chunk(node, self._free[node].pop(), [])
        end = self.now
        for run in runs:
            if end - self.now > CHUNK_SECONDS:
                break
            self.place = Place(node, chunk.slot, end)
            result = self._perform(run)
            end += result.wall_seconds
            if not result.worker:
                result = replace(result, worker=f"{node}/{chunk.slot}")
            chunk.timed.append((end, result))
        heapq.heappush(self._ends, (end, ticket))
        self._cpu_counted = self._cpu()  # `perform` is the target's work, not the client's

    def cancel(self, ticket: int) -> None:
        heapq.heappush(self._ends, (self.now, ticket))

    def drop(self, node: str, why: str) -> None:
        if self.nodes.pop(node, None) is not None:
            self.dropped[node] = why
        for ticket, chunk in self._chunks.items():
            if chunk.node == node:
                self.cancel(ticket)

    def wait(self, timeout: float) -> list[Done]:
        if self.dropped and not self.nodes and not self._chunks:
            raise ClusterError(f"No worker is left: {[*self.dropped.values()][-1]}")
        self.now += self._cpu() - self._cpu_counted
        while self._ends and self._ends[0][1] not in self._chunks:
            heapq.heappop(self._ends)
        first = self._ends[0][0] + self._latency if self._ends else float("inf")
        self.now = max(self.now, min(first, self.now + timeout))
        done = []
        while self._ends and self._ends[0][0] <= self.now:
            stop, ticket = heapq.heappop(self._ends)
            if chunk := self._chunks.pop(ticket, None):
                self._free[chunk.node].append(chunk.slot)
                done.append(Done(ticket, [result for end, result in chunk.timed if end <= stop]))
        self._cpu_counted = self._cpu()
        return done
