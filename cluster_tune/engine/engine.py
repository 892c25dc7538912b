"""Drives any number of sequential tuners over one pool of slots, in one thread."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Protocol

from cluster_tune.engine.dispatch import Dispatcher
from cluster_tune.engine.driver import Driver, Machine
from cluster_tune.engine.log import Log
from cluster_tune.engine.look_ahead import LookAhead, Plan
from cluster_tune.engine.probation import Probation
from cluster_tune.execution.executor import Executor
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run

_POLL, _SHORT_POLL = 0.2, 0.01  # seconds; the second is for while a proposal is being computed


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
        """Use the known results, and set `missing`."""


class Engine:
    def __init__(self, job: Job, log: Log, executor: Executor, background: bool = False) -> None:
        """With `background`, tuners may compute in another thread. That needs a real clock."""
        self._background = ThreadPoolExecutor(1, "proposals") if background else None
        self.job, self.log, self.dispatcher = job, log, Dispatcher(executor)
        self._probation = Probation(job, log.results)
        self._live: dict[Task, LookAhead | None] = {}
        self._waiting: dict[Run, dict[Task, None]] = {}  # the needed runs, and who needs them

    def complete(self, tasks: Sequence[Task], pause: Callable[[], bool] = lambda: False) -> bool:
        """Work until the tasks are finished (True), or `pause`, called often, says stop."""
        for task in tasks:
            guess = self.job.look_ahead
            self._live[task] = LookAhead(task) if guess and isinstance(task, Driver) else None
        try:
            self.settle()
            self._probation.include(self._waiting)
            while self._live and not pause():
                self._dispatch()
                self._collect()
            return not self._live
        finally:
            self._live.clear()
            self._waiting.clear()

    def settle(self) -> None:
        """Charge every result that can be, also those of requests that are not complete."""
        for task in list(self._live):
            self._advance(task)

    def _advance(self, task: Task) -> None:
        for run in task.missing:
            if run in self._waiting:
                self._waiting[run].pop(task, None)
                if not self._waiting[run]:
                    del self._waiting[run]
        task.advance()
        for run in task.missing:
            self._waiting.setdefault(run, {})[task] = None
        if not task.missing:
            del self._live[task]

    def _collect(self) -> None:
        ready: dict[Task, None] = {}
        drivers = [] if self.job.one_answer else [t for t in self._live if isinstance(t, Driver)]
        poll = _SHORT_POLL if any(driver.proposal for driver in drivers) else _POLL
        for arrived in self.dispatcher.collect(poll):
            for run, result in self._probation.admit(*arrived):
                ready.update(dict.fromkeys(self._keep(run, result)))
        share = math.ceil(self.dispatcher.executor.slots / max(1, len(drivers)))
        machine = Machine(share, self.dispatcher.age, self._background)
        ready.update((driver, None) for driver in drivers if driver.show(machine))
        for task in ready:
            self._advance(task)

    def _keep(self, run: Run, result: Result) -> Iterator[Task]:
        """Log a result, and name the tasks that can go on."""
        if run not in self.log.results:
            self.log.record(run, result)
        for task in self._waiting.pop(run, ()):
            del task.missing[run]
            if task.eager or not task.missing:
                yield task

    def _unsent(self, runs: Iterator[Run], most: int) -> list[Run]:
        flying, held = self.dispatcher.flying, self._probation.held
        unsent: dict[Run, None] = {}
        for run in runs:
            if len(unsent) >= most:
                break
            if run not in flying and run not in held:
                unsent[run] = None
        return list(unsent)

    def _dispatch(self) -> None:
        dispatcher, slots = self.dispatcher, self.dispatcher.executor.slots
        tasks = sorted(self._live, key=lambda task: task.share)
        if probes := self._probation.probes(self._waiting):
            dispatcher.fill(self._unsent(chain(probes, *(t.missing for t in tasks)), slots), ())
            return
        needed = self._unsent(
            chain(*(task.missing for task in tasks)), slots * dispatcher.chunk_size
        )
        guessing = dispatcher.unneeded(self._waiting)
        plan: Plan = {}
        if guessing or len(needed) < dispatcher.free * dispatcher.guess_size:
            plan = self._plan(slots * dispatcher.guess_size)
        likeliest = islice(sorted(plan, key=plan.__getitem__), slots * dispatcher.guess_size)
        guesses = self._unsent((run for run in likeliest if run not in self._waiting), len(plan))
        left = dispatcher.fill(needed, guesses)
        if left and guessing:
            # Even a likely guess must yield if nothing that is needed runs: it might hang.
            stalled = not any(run in self._waiting for run in dispatcher.flying)
            dispatcher.make_room(
                math.ceil(left / dispatcher.guess_size), guessing, () if stalled else plan
            )

    def _plan(self, want: int) -> Plan:
        drivers = [look_ahead for look_ahead in self._live.values() if look_ahead]
        plan: Plan = {}
        for look_ahead in drivers:
            for run, guesses in look_ahead.plan(min(want, 2 * want // len(drivers) + 1)).items():
                plan[run] = min(guesses, plan.get(run, guesses))
        return plan
