"""Which runs some tasks wait for. Whoever performs runs asks for them, and tells the results."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, filterfalse, islice
from typing import Protocol

from cluster_tune.engine.driver import Driver, Machine
from cluster_tune.runs import Result, Run
from cluster_tune.store.ledger import Ledger


class Task(Protocol):
    """Whatever waits for runs: a `Driver`, or the tests. It is finished when none is missing."""

    missing: OrderedDict[Run, None]

    @property
    def share(self) -> float:
        """Of its work that is done. The task furthest behind is served first."""

    @property
    def eager(self) -> bool:
        """Whether to advance it after each result, rather than after the last that it misses."""

    def advance(self) -> None:
        """Use the known results, and set `missing`. Results may have been withdrawn since."""


class Agenda:
    """Takes tasks as far as the ledger allows."""

    def __init__(self, log: Ledger, tasks: Sequence[Task]) -> None:
        self._log = log
        self.live = dict.fromkeys(tasks)  # the tasks that miss runs
        self.needed: dict[Run, dict[Task, None]] = {}  # those runs, and who needs them
        self.proposing: dict[Driver, None] = {}  # the drivers that compute in the background
        self._order: list[Task] = []  # the live tasks, furthest behind first when last sorted
        self._advances = 0  # since then
        self._shown = Machine()  # what the drivers last saw
        self.settle()

    @property
    def done(self) -> bool:
        return not self.live

    def ask(self, most: int, skip: Callable[[Run], bool]) -> list[Run]:
        """Needed runs, first those of the task that is furthest behind."""
        if not self._order or self._advances > len(self._order) // 10:  # many are seldom sorted
            self._order, self._advances = sorted(self.live, key=lambda task: task.share), 0
        runs = filterfalse(skip, chain.from_iterable(task.missing for task in self._order))
        found = dict.fromkeys(islice(runs, most))
        while len(found) < most and (run := next(runs, None)):  # tasks may need the same run
            found[run] = None
        return list(found)

    def tell(self, results: Iterable[tuple[Run, Result]], machine: Machine | None = None) -> None:
        """Log results, and advance the tasks that can go on.

        The drivers are shown their share of a `machine`, if there is one.
        """
        ready: dict[Task, None] = {}
        for run, result in results:
            if run not in self._log.results:
                self._log.record(run, result)
            for task in self.needed.pop(run, ()):
                del task.missing[run]
                if task.eager or not task.missing:
                    ready[task] = None
        for task in ready | dict.fromkeys(self._show(machine) if machine else ()):
            self._advance(task)

    def settle(self) -> None:
        """Charge every result that can be, also those of requests that are not complete."""
        for task in list(self.live):
            self._advance(task)

    def _show(self, machine: Machine) -> list[Driver]:
        """Gives the drivers that can go on without a result."""
        share = math.ceil(machine.slots / max(1, len(self.live)))
        told: Iterable[Task] = self.proposing
        if (share, machine.background) != (self._shown.slots, self._shown.background):
            self._shown, told = machine._replace(slots=share), self.live
        ready = [
            t for t in told if isinstance(t, Driver) and t.show(self._shown) and t in self.live
        ]
        self.proposing = {d: None for d in self.proposing if d.proposal and d not in ready}
        return ready

    def _advance(self, task: Task) -> None:
        before = set(task.missing)
        task.advance()
        for run in before.difference(task.missing):
            self.needed.get(run, {}).pop(task, None)
            if not self.needed.get(run):
                self.needed.pop(run, None)
        for run in task.missing:
            self.needed.setdefault(run, {})[task] = None
        self._advances += 1
        if not task.missing:
            del self.live[task]
        elif isinstance(task, Driver) and task.proposal:
            self.proposing[task] = None
