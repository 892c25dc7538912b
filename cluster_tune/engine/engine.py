"""Drives any number of sequential tuners over one set of slots, in one thread."""

import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Protocol

from cluster_tune.engine.controls import Changed, Controls
from cluster_tune.engine.driver import Driver, Machine
from cluster_tune.engine.idleness import Idleness
from cluster_tune.engine.log import Log
from cluster_tune.engine.look_ahead import Forecast, LookAhead
from cluster_tune.errors import Disturbed, TargetChanged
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
        """Use the known results, and set `missing`. Results may have been withdrawn since."""


class Engine:
    """Sends the runs that tasks miss to free slots, and hands the results back to the tasks.

    Slots that no task needs get the runs that tuners will probably ask for next.
    """

    def __init__(
        self,
        job: Job,
        log: Log,
        executor: Executor,
        background: bool = False,
        *,
        say: Callable[[str], None] = lambda line: None,
        changed: Changed | None = None,
        controls: bool = True,
        longest_poll: float = _POLL,
    ) -> None:
        """With `background`, tuners may compute in another thread. That needs a real clock.

        `changed` looks at the target's files, and `controls` turns the control runs on. While no
        result comes, the engine wakes ever more seldom, down to once in `longest_poll` seconds.
        """
        self._background = ThreadPoolExecutor(1, "proposals") if background else None
        self.job, self.log, self._say, self._longest_poll = job, log, say, longest_poll
        self._controls = Controls(job, log, executor, self._withdraw, say, changed, controls)
        self.dispatcher, self.session = self._controls.dispatcher, self._controls.session
        self._idleness = Idleness(job, executor.now)
        self._drivers: dict[Driver, None] = {}  # every one so far, finished or not
        self._tasks: Sequence[Task] = ()  # those that are being completed
        self._live: dict[Task, LookAhead | None] = {}  # and those of them that miss runs
        self._waiting: dict[Run, dict[Task, None]] = {}  # the needed runs, and who needs them
        self._spare: set[Run] = set()  # runs that no task needed when last seen under way
        self._order: list[Task] = []  # the live tasks, furthest behind first when last sorted
        self._advances = 0  # since then
        self._shown = Machine()  # what the drivers last saw
        self._proposing: dict[Driver, None] = {}  # those that compute in the background
        self._last_result = executor.now
        self._results = 0

    def complete(self, tasks: Sequence[Task], pause: Callable[[], bool] = lambda: False) -> bool:
        """Work until the tasks are finished (True), or `pause`, called often, says stop.

        It also stops, and sets `session.paused`, if an outage lasts.
        """
        self._tasks = tasks
        self._drivers.update((task, None) for task in tasks if isinstance(task, Driver))
        try:
            self._begin()
            while not self.session.paused:
                if not self._live and self._controls.finish() and not self._live:
                    return True
                if pause():
                    break
                self._dispatch()
                self._collect()
            for run, result in self._controls.flush():
                self._keep(run, result)
            self.settle()
            return not self._live and not self.session.paused
        except (TargetChanged, Disturbed):
            self._controls.abandon()
            raise
        finally:
            self._live.clear()
            self._waiting.clear()

    def settle(self) -> None:
        """Charge every result that can be, also those of requests that are not complete."""
        for task in list(self._live):
            self._advance(task)

    def _begin(self) -> None:
        self._waiting.clear()
        self._spare = set(self.dispatcher.flying)
        self._order, self._shown = [], Machine()
        for task in self._tasks:
            guess = self.job.look_ahead
            self._live[task] = LookAhead(task) if guess and isinstance(task, Driver) else None
        self.settle()

    def _withdraw(self, runs: Sequence[Run], why: str) -> None:
        """Take results out of the log, and replay every task up to the first that it had used."""
        self.log.withdraw(runs, why)
        self._proposing.clear()
        for driver in self._drivers:
            driver.restart()
            driver.advance()
        if any(driver.missing for driver in self._drivers.keys() - self._tasks):
            self.session.paused = f"results of the tuning were withdrawn: {why}"
        self._begin()

    def _advance(self, task: Task) -> None:
        before = set(task.missing)
        task.advance()
        for run in before.difference(task.missing):
            if run in self._waiting:
                self._waiting[run].pop(task, None)
                if not self._waiting[run]:
                    del self._waiting[run]
                    self._spare.add(run)
        for run in task.missing:
            self._waiting.setdefault(run, {})[task] = None
        self._advances += 1
        if not task.missing:
            del self._live[task]
        elif isinstance(task, Driver):
            if task.proposal:
                self._proposing[task] = None
            elif task.goes_on_at is None and not task.eager and self.dispatcher.chunk_size == 1:
                self._longest_first(task)

    def _longest_first(self, driver: Driver) -> None:
        """Order a batch that is awaited whole, so that it does not end with one long run."""
        if self.dispatcher.executor.slots > 1:
            seconds = self._controls.baseline.expected_seconds
            for run in sorted(driver.missing, key=seconds, reverse=True):
                driver.missing.move_to_end(run)

    def _collect(self) -> None:
        dispatcher, executor = self.dispatcher, self.dispatcher.executor
        poll = min(self._longest_poll, max(_POLL, 20 * (executor.now - self._last_result)))
        slots, idle = executor.slots, dispatcher.free if self._waiting else 0
        results = self._controls.collect(_SHORT_POLL if self._proposing else poll)
        ready: dict[Task, None] = {}
        for run, result in results:
            ready.update(dict.fromkeys(self._keep(run, result)))
        if results:
            self._last_result = executor.now
            self._results += len(results)
        if not self.job.one_answer:
            ready.update(dict.fromkeys(self._show_the_machine()))
        elif self._idleness.watching:
            advice = self._idleness.advice(executor.now, slots, idle, self._results)
            if advice:
                self._say(advice)
        for task in ready:
            self._advance(task)

    def _show_the_machine(self) -> list[Driver]:
        """Tell drivers their share of the slots. Gives those that can go on without a result."""
        share = math.ceil(self.dispatcher.executor.slots / max(1, len(self._live)))
        told: Iterable[Task] = self._proposing
        if share != self._shown.slots:
            self._shown, told = Machine(share, self.dispatcher.age, self._background), self._live
        ready = [
            t for t in told if isinstance(t, Driver) and t.show(self._shown) and t in self._live
        ]
        self._proposing = {d: None for d in self._proposing if d.proposal and d not in ready}
        return ready

    def _keep(self, run: Run, result: Result) -> list[Task]:
        """Log a result, and name the tasks that can go on."""
        if run not in self.log.results:
            self.log.record(run, result)
        tasks = self._waiting.pop(run, {})
        for task in tasks:
            del task.missing[run]
        return [task for task in tasks if task.eager or not task.missing]

    def _unsent(self, runs: Iterable[Run], most: int) -> list[Run]:
        flying, controls = self.dispatcher.flying, self._controls
        holding = controls.holding
        unsent: dict[Run, None] = {}
        for run in runs:
            if len(unsent) >= most:
                break
            if run not in flying and not (holding and controls.holds(run)):
                unsent[run] = None
        return list(unsent)

    def _in_turn(self) -> list[Task]:
        """The tasks, furthest behind first. Many are sorted only when a tenth have moved."""
        if not self._order or self._advances > len(self._order) // 10:
            self._order, self._advances = sorted(self._live, key=lambda task: task.share), 0
        return self._order

    def _dispatch(self) -> None:
        dispatcher, slots = self.dispatcher, self.dispatcher.executor.slots
        self._controls.tend(self._waiting, self._order[0].share if self._order else 0)
        if not self._live:
            return
        missing = chain.from_iterable(task.missing for task in self._in_turn())
        needed = self._unsent(missing, slots * dispatcher.chunk_size)
        self._spare = {run for run in self._spare if run in dispatcher.flying}
        guessing = dispatcher.unneeded(self._waiting) if self._spare else []
        forecast: Forecast = {}
        if guessing or len(needed) < dispatcher.free * dispatcher.guess_size:
            forecast = self._forecast(slots * dispatcher.guess_size)
        likeliest = islice(
            sorted(forecast, key=forecast.__getitem__), slots * dispatcher.guess_size
        )
        guesses = self._unsent(
            (run for run in likeliest if run not in self._waiting), len(forecast)
        )
        left = dispatcher.fill(needed, guesses)
        self._spare.update(guesses[: max(0, len(guesses) - left)])
        if left and guessing:
            # Even a likely guess must yield if nothing that is needed runs: it might hang.
            stalled = not any(run in self._waiting for run in dispatcher.flying)
            dispatcher.make_room(
                math.ceil(left / dispatcher.guess_size), guessing, () if stalled else forecast
            )

    def _forecast(self, want: int) -> Forecast:
        drivers = [look_ahead for look_ahead in self._live.values() if look_ahead]
        forecast: Forecast = {}
        for look_ahead in drivers:
            for run, guesses in look_ahead.forecast(
                min(want, 2 * want // len(drivers) + 1)
            ).items():
                forecast[run] = min(guesses, forecast.get(run, guesses))
        return forecast
