"""What the engine remembers. `store.Store` keeps the same on disk."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

from cluster_tune.runs import Event, LaneId, Result, Run


class Log(Protocol):
    """A replay reports charges and events again; those already held are not added twice."""

    @property
    def results(self) -> Mapping[Run, Result]: ...

    def record(self, run: Run, result: Result) -> None:
        """A result arrived, whether or not anyone asked for it."""

    def charge(self, lane: LaneId, order: int, run: Run, phase: str) -> None: ...

    def event(self, lane: LaneId, index: int, event: Event) -> None: ...

    def proposals(self, lane: LaneId) -> list[str]:
        """The JSON values of the lane's `Evaluate.once` calls so far."""

    def propose(self, lane: LaneId, value: str) -> None: ...


class MemoryLog:
    def __init__(self) -> None:
        self.results: dict[Run, Result] = {}
        self.charged: dict[LaneId, list[tuple[Run, str]]] = defaultdict(list)
        self.events: dict[LaneId, list[Event]] = defaultdict(list)
        self._proposals: dict[LaneId, list[Any]] = defaultdict(list)

    def record(self, run: Run, result: Result) -> None:
        self.results[run] = result

    def charge(self, lane: LaneId, order: int, run: Run, phase: str) -> None:
        if order == len(self.charged[lane]):
            self.charged[lane].append((run, phase))

    def event(self, lane: LaneId, index: int, event: Event) -> None:
        if index == len(self.events[lane]):
            self.events[lane].append(event)

    def proposals(self, lane: LaneId) -> list[str]:
        return self._proposals[lane]

    def propose(self, lane: LaneId, value: str) -> None:
        self._proposals[lane].append(value)
