"""Drives any number of sequential tuners over one set of slots, in one thread."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from importlib import import_module
from types import ModuleType

from cluster_tune.engine.agenda import Agenda, Task
from cluster_tune.engine.driver import Driver, Machine
from cluster_tune.engine.guard.guard import Changed, Guard
from cluster_tune.engine.look_ahead import Forecast, LookAhead
from cluster_tune.execution.executor import Workers
from cluster_tune.execution.losses import Losses
from cluster_tune.job import Job
from cluster_tune.runs import RepetitionId, Run
from cluster_tune.store.ledger import Ledger

_SHORT_POLL = 0.01  # seconds, in the place of `Engine.poll` while a proposal is being computed


class Engine:
    """Sends the runs that tasks miss to free slots, and hands the results back to the tasks.

    Slots that no task needs get the runs that tuners will probably ask for next.
    """

    poll = 0.2  # seconds after which it wakes though no result has come

    def __init__(
        self,
        job: Job,
        log: Ledger,
        executor: Workers,
        background: bool = False,
        *,
        say: Callable[[str], None] = lambda line: None,
        changed: Changed | None = None,
        losses: Losses | None = None,
        controls: bool = True,
    ) -> None:
        """With `background`, tuners may compute in another thread. That needs a real clock.

        `changed` looks at the target's files, `losses` remembers the deaths of workers, and
        `controls` turns the control runs on.
        """
        self._background = ThreadPoolExecutor(1, "proposals") if background else None
        self.job, self.log = job, log
        self._guard = Guard(job, log, executor, self._withdraw, say, changed, losses, controls)
        self.dispatcher, self.session = self._guard.dispatcher, self._guard.session
        self._drivers: dict[RepetitionId, Driver] = {}  # every one so far, finished or not
        self._tasks: Sequence[Task] = ()  # those that are being completed
        self._agenda = Agenda(log, ())
        self._guessers: dict[Task, LookAhead] = {}
        self._unloaded: set[str] = set()
        self._loading: list[Future[ModuleType]] = []

    def complete(self, tasks: Sequence[Task], pause: Callable[[], bool] = lambda: False) -> bool:
        """Work until the tasks are finished (True), or `pause`, called often, says stop.

        It also stops, and sets `session.paused`, if an outage lasts.
        """
        self._tasks = tasks
        self._drivers.update((task.id, task) for task in tasks if isinstance(task, Driver))
        self._unloaded = {name for d in self._drivers.values() for name in d.tuner.late_imports}
        try:
            self._begin()
            while not self.session.paused:
                if self._agenda.done and self._guard.finish() and self._agenda.done:
                    return True
                if pause():
                    break
                self._dispatch()
                self._collect()
            self._agenda.tell(self._guard.flush())
            self.settle()
            return self._agenda.done and not self.session.paused
        finally:
            wait(self._loading)  # two threads that import SciPy may each see half of it
            self._agenda = Agenda(self.log, ())

    def settle(self) -> None:
        """Charge every result that can be, also those of requests that are not complete."""
        self._agenda.settle()

    def _begin(self) -> None:
        guessing = self._tasks if self.job.look_ahead else ()
        self._guessers = {t: LookAhead(t) for t in guessing if isinstance(t, Driver)}
        self._agenda = Agenda(self.log, self._tasks)

    def _withdraw(self, runs: Sequence[Run], why: str) -> None:
        """Take results out of the log, and replay every task up to the first that it had used."""
        self.log.withdraw(runs, why)
        for driver in self._drivers.values():
            driver.restart()
            driver.advance()
        if any(driver.missing for driver in {*self._drivers.values()} - {*self._tasks}):
            self.session.paused = f"results of the tuning were withdrawn: {why}"
        self._begin()

    def _collect(self) -> None:
        dispatcher, executor = self.dispatcher, self.dispatcher.gate
        results = self._guard.collect(_SHORT_POLL if self._agenda.proposing else self.poll)
        self._load_late_imports()
        shown = Machine() if self.job.one_answer else Machine(executor.slots, dispatcher.age)
        self._agenda.tell(results, shown._replace(background=self._background))

    def _load_late_imports(self) -> None:
        """Once runs are under way. Left to a step, the import would keep every slot waiting."""
        while self._background and self._unloaded and self.dispatcher.flying:
            self._loading.append(self._background.submit(import_module, self._unloaded.pop()))

    def _is_sent(self, run: Run) -> bool:
        return run in self.dispatcher.flying or self._guard.holds(run)

    def _dispatch(self) -> None:
        dispatcher, slots = self.dispatcher, self.dispatcher.gate.slots
        self._guard.tend(self._agenda.needed)
        if (agenda := self._agenda).done:
            return
        needed = agenda.ask(slots * dispatcher.chunk_size, self._is_sent)
        spare = not dispatcher.flying.keys() <= agenda.needed.keys()
        guessing = dispatcher.unneeded(agenda.needed) if spare else []
        forecast: Forecast = {}
        if guessing or len(needed) < dispatcher.gate.vacant * dispatcher.guess_size:
            forecast = self._forecast(slots * dispatcher.guess_size)
        likeliest = sorted(forecast, key=forecast.__getitem__)[: slots * dispatcher.guess_size]
        guesses = [r for r in likeliest if r not in agenda.needed and not self._is_sent(r)]
        left = dispatcher.fill(needed, guesses)
        if left and guessing:
            # Even a likely guess must yield if nothing that is needed runs: it might hang.
            stalled = not any(run in agenda.needed for run in dispatcher.flying)
            dispatcher.make_room(
                math.ceil(left / dispatcher.guess_size), guessing, () if stalled else forecast
            )

    def _forecast(self, want: int) -> Forecast:
        live = [ahead for task, ahead in self._guessers.items() if task in self._agenda.live]
        forecast: Forecast = {}
        for ahead in live:
            for run, guesses in ahead.forecast(min(want, 2 * want // len(live) + 1)).items():
                forecast[run] = min(guesses, forecast.get(run, guesses))
        return forecast
