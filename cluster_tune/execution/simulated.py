"""An executor whose clock jumps from one result to the next."""

import heapq
from collections.abc import Callable, Sequence

from cluster_tune.execution.executor import CHUNK_SECONDS, Done
from cluster_tune.runs import Result, Run


class SimulatedExecutor:
    """A run takes its result's `wall_seconds`.

    The client wakes `latency` seconds after a chunk ends, and sees all that have ended by then.
    """

    def __init__(self, perform: Callable[[Run], Result], slots: int, latency: float = 0) -> None:
        self.slots, self.now = slots, 0.0
        self._perform, self._latency = perform, latency
        self._ends: list[tuple[float, int]] = []  # a heap, by time and then by ticket
        self._chunks: dict[int, list[tuple[float, Result]]] = {}  # each result, and when it ends

    def submit(self, ticket: int, runs: Sequence[Run]) -> None:
        end, timed = self.now, []
        for run in runs:
            if end - self.now > CHUNK_SECONDS:
                break
            result = self._perform(run)
            end += result.wall_seconds
            timed.append((end, result))
        self._chunks[ticket] = timed
        heapq.heappush(self._ends, (end, ticket))

    def cancel(self, ticket: int) -> None:
        heapq.heappush(self._ends, (self.now, ticket))

    def wait(self, timeout: float) -> list[Done]:
        while self._ends and self._ends[0][1] not in self._chunks:
            heapq.heappop(self._ends)
        first = self._ends[0][0] + self._latency if self._ends else float("inf")
        self.now = min(first, self.now + timeout)
        done = []
        while self._ends and self._ends[0][0] <= self.now:
            stop, ticket = heapq.heappop(self._ends)
            if (timed := self._chunks.pop(ticket, None)) is not None:
                done.append(Done(ticket, [result for end, result in timed if end <= stop]))
        return done
