"""What the engine remembers. `store.Store` keeps the same on disk."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

from cluster_tune.runs import Event, RepetitionId, Result, Run


class Log(Protocol):
    """A replay reports charges and events again; those already held are not added twice."""

    @property
    def results(self) -> Mapping[Run, Result]: ...

    def record(self, run: Run, result: Result) -> None:
        """A result arrived, whether or not anyone asked for it."""

    def control(self, run: Run, result: Result, purpose: str) -> None:
        """Keep a run that says something of the machine. It never enters `results`."""

    def charge(self, who: RepetitionId, order: int, run: Run, phase: str) -> None: ...

    def event(self, who: RepetitionId, index: int, event: Event) -> None: ...

    def proposals(self, who: RepetitionId) -> list[str]:
        """The JSON values of the who's `Evaluate.once` calls so far."""

    def propose(self, who: RepetitionId, value: str) -> None: ...


class MemoryLog:
    """A log that is not kept, for simulations and tests."""

    def __init__(self) -> None:
        self.results: dict[Run, Result] = {}
        self.controls: list[tuple[Run, Result, str]] = []
        self.charged: dict[RepetitionId, list[tuple[Run, str]]] = defaultdict(list)
        self.events: dict[RepetitionId, list[Event]] = defaultdict(list)
        self._proposals: dict[RepetitionId, list[Any]] = defaultdict(list)

    def record(self, run: Run, result: Result) -> None:
        self.results[run] = result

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

    def propose(self, who: RepetitionId, value: str) -> None:
        self._proposals[who].append(value)
