"""What the engine remembers. `store.Store` keeps the same on disk."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Protocol

from cluster_tune.runs import Event, RepetitionId, Result, Run


class Log(Protocol):
    """A replay reports charges and events again; those already held are not added twice."""

    @property
    def results(self) -> Mapping[Run, Result]: ...

    @property
    def held(self) -> Mapping[Run, Result]:
        """The results that wait for a control run. `record` or `discard` ends the wait."""

    def record(self, run: Run, result: Result) -> None:
        """A result arrived, whether or not anyone asked for it."""

    def hold(self, run: Run, result: Result) -> None:
        """Store a result that may not be used yet, so that a stop does not lose it."""

    def discard(self, run: Run, why: str) -> None:
        """Withdraw a held result."""

    def inherit(self, run: Run, result: Result) -> None:
        """Make known a result that is kept elsewhere, unless the run has one already."""

    def control(self, run: Run, result: Result, purpose: str) -> None:
        """Keep a run that says something of the machine. It never enters `results`."""

    def charge(self, who: RepetitionId, order: int, run: Run, phase: str) -> None: ...

    def event(self, who: RepetitionId, index: int, event: Event) -> None: ...

    def proposals(self, who: RepetitionId) -> list[str]:
        """The JSON values of the repetition's `Evaluate.once` calls so far."""

    def propose(self, who: RepetitionId, value: str, spent: int) -> None: ...

    def withdraw(self, runs: Iterable[Run], why: str) -> None:
        """Take back results that turn out to be the machine's doing, so that they are made again.

        Each repetition goes back to before the first of them that it was charged, or keeps its
        other runs as history. All other results stay known. Every driver must then be restarted.
        """


class MemoryLog:
    """A log that is not kept, for simulations and tests."""

    def __init__(self) -> None:
        self.results: dict[Run, Result] = {}
        self.held: dict[Run, Result] = {}
        self.controls: list[tuple[Run, Result, str]] = []
        self.charged: dict[RepetitionId, list[tuple[Run, str]]] = defaultdict(list)
        self.events: dict[RepetitionId, list[Event]] = defaultdict(list)
        self._proposals: dict[RepetitionId, list[str]] = defaultdict(list)
        self._proposed_at: dict[RepetitionId, list[int]] = defaultdict(list)
        self.withdrawn: list[tuple[Run, Result, str]] = []

    def inherit(self, run: Run, result: Result) -> None:
        self.results.setdefault(run, result)

    def record(self, run: Run, result: Result) -> None:
        self.results[run] = result
        self.held.pop(run, None)

    def hold(self, run: Run, result: Result) -> None:
        self.held[run] = result

    def discard(self, run: Run, why: str) -> None:
        self.withdrawn.append((run, self.held.pop(run), why))

    def control(self, run: Run, result: Result, purpose: str) -> None:
        self.controls.append((run, result, purpose))

    def charge(self, who: RepetitionId, order: int, run: Run, phase: str) -> None:
        if order == len(self.charged[who]):
            self.charged[who].append((run, phase))

    def event(self, who: RepetitionId, index: int, event: Event) -> None:
        if index == len(self.events[who]):
            self.events[who].append(event)

    def proposals(self, who: RepetitionId) -> list[str]:
        return self._proposals[who]

    def propose(self, who: RepetitionId, value: str, spent: int) -> None:
        self._proposals[who].append(value)
        self._proposed_at[who].append(spent)

    def withdraw(self, runs: Iterable[Run], why: str) -> None:
        gone = {run: self.results.pop(run) for run in list(runs) if run in self.results}
        self.withdrawn += [(run, result, why) for run, result in gone.items()]
        for who, charged in self.charged.items():
            first = next((i for i, (run, _) in enumerate(charged) if run in gone), None)
            if first is not None:
                del charged[first:]
                self.events[who] = [event for event in self.events[who] if event.runs <= first]
                kept = bisect_right(self._proposed_at[who], first)
                del self._proposals[who][kept:], self._proposed_at[who][kept:]
