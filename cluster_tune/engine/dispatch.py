"""Keeps an executor's slots full: needed runs first, then guesses, with short runs in chunks."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from cluster_tune.execution.executor import Executor
from cluster_tune.runs import Result, Run

# Needed runs share a chunk up to this much work. Guesses delay the needed runs that they travel
# with, so they only top a chunk up to about the time of its round trip, within these bounds.
_CHUNK_WORK, _MIN_GUESS_WORK, _MAX_GUESS_WORK = 0.2, 0.008, 0.15
_MAX_CHUNK, _MAX_GUESSES = 500, 32
# A chunk this old holds a slow run: it is recalled, lest finished results wait behind a hang.
_OVERDUE = 1.0
_TOO_YOUNG = 0.02  # seconds before which a chunk is not worth stopping


@dataclass
class _SentChunk:
    runs: Sequence[Run]
    sent: float
    cancelled: bool = False


class Dispatcher:
    """Packs runs into chunks, sends them to free slots, and knows which runs are under way."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.flying: dict[Run, float] = {}  # the runs under way, and when each was sent
        self.busy_seconds = self.slot_seconds = 0.0
        self._chunks: dict[int, _SentChunk] = {}
        self._tickets = count()
        self._slow: set[Run] = set()  # they travel alone
        self._timed, self._run_seconds = 0, math.inf
        self._round_trip = _MIN_GUESS_WORK  # what a chunk has lately taken beyond its runs
        self._clock = executor.now

    @property
    def free(self) -> int:
        return max(0, self.executor.slots - len(self._chunks))

    def age(self, run: Run) -> float:
        now = self.executor.now
        return now - self.flying.get(run, now)

    def _runs_in(self, seconds: float, most: int) -> int:
        return max(1, min(int(seconds / self._run_seconds), most, self._timed))

    @property
    def chunk_size(self) -> int:
        return self._runs_in(_CHUNK_WORK, _MAX_CHUNK)

    @property
    def guess_size(self) -> int:
        return self._runs_in(max(_MIN_GUESS_WORK, self._round_trip), _MAX_GUESSES)

    def fill(self, needed: Sequence[Run], guesses: Sequence[Run]) -> int:
        """Send runs to the free slots. Returns how many runs are left waiting."""
        queue, sent = [*needed, *guesses], 0
        share = math.ceil((len(needed) + len(self.flying)) / max(1, self.executor.slots))
        while self.free and sent < len(queue):
            size = min(math.ceil((len(needed) - sent) / self.free), share, self.chunk_size)
            size = max(size, min(self.guess_size, math.ceil((len(queue) - sent) / self.free)))
            runs = queue[sent : sent + size]
            if self._slow:
                runs = runs[: next((i or 1 for i, r in enumerate(runs) if r in self._slow), None)]
            ticket = next(self._tickets)
            self._chunks[ticket] = _SentChunk(runs, self.executor.now)
            self.flying.update(dict.fromkeys(runs, self.executor.now))
            self.executor.submit(ticket, runs)
            sent += len(runs)
        return len(queue) - sent

    def unneeded(self, needed: Container[Run]) -> list[int]:
        """The chunks that hold only guesses, and are old enough to stop."""
        before = self.executor.now - _TOO_YOUNG
        return [
            ticket
            for ticket, chunk in self._chunks.items()
            if not chunk.cancelled
            and chunk.sent <= before
            and not any(run in needed for run in chunk.runs)
        ]

    def make_room(self, slots: int, tickets: Iterable[int], useful: Container[Run]) -> None:
        """Stop chunks with no useful run, until `slots` slots are about to be free."""
        slots -= sum(chunk.cancelled for chunk in self._chunks.values())
        for ticket in tickets:
            if slots > 0 and not any(run in useful for run in self._chunks[ticket].runs):
                self._cancel(ticket)
                slots -= 1

    def _cancel(self, ticket: int) -> None:
        self._chunks[ticket].cancelled = True
        self.executor.cancel(ticket)

    def collect(self, timeout: float) -> Iterator[tuple[Run, Result]]:
        """Wait for results. A run that comes back without one is simply no longer in flight."""
        executor, slots = self.executor, self.executor.slots
        for ticket, chunk in self._chunks.items():
            if len(chunk.runs) > 1 and not chunk.cancelled and executor.now > chunk.sent + _OVERDUE:
                self._cancel(ticket)
        finished = executor.wait(timeout)
        now = executor.now
        self.slot_seconds += slots * (now - self._clock)
        self._clock = now
        for ticket, results, _ in finished:
            chunk = self._chunks.pop(ticket)
            for run in chunk.runs:
                self.flying.pop(run, None)
            if len(results) == len(chunk.runs):
                trip = now - chunk.sent - sum(result.wall_seconds for result in results)
                self._round_trip += (min(trip, _MAX_GUESS_WORK) - self._round_trip) / 8
            self._slow.difference_update(chunk.runs[: len(results)])
            if len(chunk.runs) > 1 and chunk.cancelled and now > chunk.sent + _OVERDUE:
                self._slow.update(chunk.runs[len(results) :][:1])
            for run, result in zip(chunk.runs, results, strict=False):
                self._time(result.wall_seconds)
                yield run, result

    def _time(self, seconds: float) -> None:
        self.busy_seconds += seconds
        self._timed += 1
        mean = self._run_seconds if self._timed > 1 else 0.0
        self._run_seconds = max(1e-6, mean + (seconds - mean) / min(self._timed, 50))
