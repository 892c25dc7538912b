"""Keeps the slots full: needed runs first, then guesses, with short runs in chunks."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence

from cluster_tune.engine.guard.gate import Arrival, Gate
from cluster_tune.runs import Run

# Needed runs share a chunk up to this much work. Guesses delay the needed runs that they travel
# with, so they only top a chunk up to about the time of its round trip, within these bounds.
# The lower bound is a few times what a Dask task costs the client.
_CHUNK_WORK, _MIN_GUESS_WORK, _MAX_GUESS_WORK = 0.2, 0.03, 0.15
_MAX_CHUNK, _MAX_GUESSES = 500, 32
# A chunk this old holds a slow run: it is recalled, lest finished results wait behind a hang.
_OVERDUE = 1.0
_TOO_YOUNG = 0.02  # seconds before which a chunk is not worth stopping


class Dispatcher:
    """Packs the tasks' runs into chunks, and sends them through the gate."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.flying: dict[Run, float] = {}  # the runs under way, and when each was sent
        self.busy_seconds = self.slot_seconds = 0.0
        self._slow: set[Run] = set()  # they travel alone
        self._rivals = False  # so do the runs of a timed test, each to its own rivals' node
        self._timed, self._run_seconds = 0, math.inf
        self._round_trip = _MIN_GUESS_WORK  # what a chunk has lately taken beyond its runs
        self._clock = gate.now

    def age(self, run: Run) -> float:
        now = self.gate.now
        return now - self.flying.get(run, now)

    def _runs_in(self, seconds: float, most: int) -> int:
        return (
            1 if self._rivals else max(1, min(int(seconds / self._run_seconds), most, self._timed))
        )

    @property
    def chunk_size(self) -> int:
        return self._runs_in(_CHUNK_WORK, _MAX_CHUNK)

    @property
    def guess_size(self) -> int:
        return self._runs_in(max(_MIN_GUESS_WORK, self._round_trip), _MAX_GUESSES)

    def fill(self, needed: Sequence[Run], guesses: Sequence[Run]) -> int:
        """Send runs to the free slots. Returns how many runs are left waiting."""
        gate, queue, sent, free = self.gate, [*needed, *guesses], 0, self.gate.vacant
        self._rivals = bool(needed) and needed[0].repeat > 0 and len(gate.nodes) > 1
        share = math.ceil((len(needed) + len(self.flying)) / max(1, gate.slots))
        while free and sent < len(queue):
            size = min(math.ceil((len(needed) - sent) / free), share, self.chunk_size)
            size = max(size, min(self.guess_size, math.ceil((len(queue) - sent) / free)))
            runs = queue[sent : sent + size]
            if self._slow:
                runs = runs[: next((i or 1 for i, r in enumerate(runs) if r in self._slow), None)]
            if gate.submit(runs):
                self.flying.update(dict.fromkeys(runs, gate.now))
                free -= 1
            sent += len(runs)
        return len(queue) - sent

    def unneeded(self, needed: Container[Run]) -> list[int]:
        """The chunks that hold only guesses, and are old enough to stop."""
        before = self.gate.now - _TOO_YOUNG
        return [
            ticket
            for ticket, chunk in self.gate.flights.items()
            if not (chunk.stopped or chunk.purpose)
            and chunk.since <= before
            and not any(run in needed for run in chunk.runs)
        ]

    def make_room(self, slots: int, tickets: Iterable[int], useful: Container[Run]) -> None:
        """Stop chunks with no useful run, until `slots` slots are about to be free."""
        flights = self.gate.flights
        slots -= sum(chunk.stopped for chunk in flights.values())
        for ticket in tickets:
            if slots > 0 and not any(run in useful for run in flights[ticket].runs):
                self.gate.cancel(ticket)
                slots -= 1

    def collect(self, timeout: float) -> Iterator[tuple[Arrival, str]]:
        """Wait for results; an errand's comes with its purpose. Other runs are just not flying."""
        gate, slots, overdue = self.gate, self.gate.slots, self.gate.now - _OVERDUE
        for ticket, chunk in gate.flights.items():
            if len(chunk.runs) > 1 and chunk.since < overdue:
                gate.cancel(ticket)
        finished = gate.wait(timeout)
        now = gate.now
        self.slot_seconds += slots * (now - self._clock)
        self._clock = now
        for chunk in finished:
            arrivals = chunk.arrivals or []
            if chunk.purpose:
                self.busy_seconds += sum(arrival.result.wall_seconds for arrival in arrivals)
                yield from ((arrival, chunk.purpose) for arrival in arrivals)
                continue
            for run in chunk.runs:
                self.flying.pop(run, None)
            seconds = [arrival.result.wall_seconds for arrival in arrivals]
            if len(arrivals) == len(chunk.runs):
                trip = now - chunk.since - sum(seconds)
                self._round_trip += (min(trip, _MAX_GUESS_WORK) - self._round_trip) / 8
            self._slow.difference_update(chunk.runs[: len(arrivals)])
            if len(chunk.runs) > 1 and chunk.stopped and now > chunk.since + _OVERDUE:
                self._slow.update(chunk.runs[len(arrivals) :][:1])
            for arrival in arrivals:
                self._time(arrival.result.wall_seconds)
                yield arrival, ""

    def _time(self, seconds: float) -> None:
        self.busy_seconds += seconds
        self._timed += 1
        mean = self._run_seconds if self._timed > 1 else 0.0
        self._run_seconds = max(1e-6, mean + (seconds - mean) / min(self._timed, 50))
