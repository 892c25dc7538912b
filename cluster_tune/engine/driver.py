"""One repetition of one tuner, advanced on true results only.

A step that meets an unknown run is abandoned, and executed again when the run is known. Resuming
is the same thing, with a log that already knows many runs.
"""

import json
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from cluster_tune.engine.account import Account
from cluster_tune.engine.log import Log
from cluster_tune.job import Budget, Entry, Job
from cluster_tune.runs import Event, RepetitionId, Result, Run
from cluster_tune.space import Calibration, Random
from cluster_tune.tuners import make_tuner
from cluster_tune.tuners.protocol import Cost, Problem, Tally

T = TypeVar("T")

BUDGET_SPENT = "budget spent"
SPACE_EXHAUSTED = "space exhausted"
# Free requests in a row, beyond one for each run so far, after which nothing new is expected.
FREE_REQUESTS = 3000


class Position(NamedTuple):
    """Where a tuner stands between two steps."""

    state: Any
    part: int = 0
    step: int = 0  # within the part
    spent: int = 0
    free: int = 0  # requests and empty steps since the last charge
    events: int = 0
    proposals: int = 0
    phase: str = ""
    best: Calibration | None = None


class _Waiting(Exception):
    """The step needs runs that are not known yet."""


class _Stopped(Exception):
    """The tuning is over; the argument says why."""


class Driver:
    def __init__(
        self, job: Job, entry: Entry, repetition: int, budgets: Sequence[Budget], log: Log
    ) -> None:
        self.id, self.job, self.log = RepetitionId(entry.label, repetition), job, log
        self.tuner = make_tuner(entry.tuner, entry.settings)
        self.account = Account(budgets)
        self.missing: OrderedDict[Run, None] = OrderedDict()  # the runs needed now
        self.stopped: str | None = None
        self.tallies: dict[Calibration, Tally] = defaultdict(Tally)
        self.lowest, self.highest = float("inf"), float("-inf")  # of the costs charged
        self.events = 0
        self.best: Calibration | None = None
        # The label is no part of the key, so two settings of one tuner share their random numbers.
        self._key = (job.seed, entry.tuner, repetition)
        names = tuple(instance.name for instance in job.train)
        problem = Problem(entry.space or job.space, names, job.target.deterministic, job.starts)
        state = self.tuner.start(problem, Random(*self._key, "start"))
        self.position = Position(state, self.tuner.part(state))

    @property
    def share(self) -> float:
        return 1 if self.stopped else self.account.share

    @property
    def eager(self) -> bool:
        """Target time can run out at any result, so each one is charged as soon as it can be."""
        return self.account.budgets[-1].seconds is not None

    @property
    def answer(self) -> Calibration | None:
        """The tuner's best, or the best of what it ran if it has not named one yet."""
        if self.best is None and self.tallies:
            return min(self.tallies, key=lambda calibration: self.tallies[calibration].score)
        return self.best

    def cost(self, result: Result) -> Cost:
        cost = self.job.counted(result)
        return -cost if cost is not None and self.job.maximise else cost

    def take_step(self, at: Position, evaluate: Any) -> tuple[Any, int, int]:
        """The state, part and step number that follow a position."""
        state = self.tuner.step(at.state, evaluate, Random(*self._key, at.part, at.step))
        part = self.tuner.part(state)
        return state, part, at.step + 1 if part == at.part else 0

    def advance(self) -> None:
        """Go as far as the known results allow."""
        self.missing.clear()
        try:
            while True:
                self.position = _Charging(self, self.position).finish()
        except _Waiting:
            pass
        except _Stopped as stop:
            self.stopped = stop.args[0]

    def charge(self, run: Run, result: Result, phase: str) -> None:
        self.log.charge(self.id, self.account.spent, run, phase)
        self.account.charge(run, result.target_seconds)
        cost = self.cost(result)
        self.tallies[run.calibration] = self.tallies[run.calibration].plus(cost)
        if cost is not None:
            self.lowest, self.highest = min(self.lowest, cost), max(self.highest, cost)


class _Charging:
    """The `Evaluate` of one execution of one step. What an earlier execution did is not redone."""

    def __init__(self, driver: Driver, at: Position) -> None:
        self._driver, self._at = driver, at
        self.spent, self._free, self._phase, self._best = at.spent, at.free, at.phase, at.best
        self._events, self._proposals = at.events, at.proposals
        self.budget, self.idle = driver.account.in_runs(self._stage(), at.spent), at.free

    def _stage(self) -> Budget:
        stage = self._driver.account.stage(self.spent)
        if stage is None:
            raise _Stopped(BUDGET_SPENT)
        return stage

    def finish(self) -> Position:
        at = self._at
        state, part, step = self._driver.take_step(at, self)
        if (self.spent, self._free) == (at.spent, at.free):
            self._count_free()
        progress = (self.spent, self._free, self._events, self._proposals)
        return Position(state, part, step, *progress, self._phase, self._best)

    def _count_free(self) -> None:
        self._free += 1
        if self._free > FREE_REQUESTS + self.spent:
            raise _Stopped(SPACE_EXHAUSTED)

    def __call__(self, runs: Sequence[Run]) -> list[Cost]:
        driver, before = self._driver, self.spent
        account, results = driver.account, driver.log.results
        costs = []
        for i, run in enumerate(runs):
            result = results.get(run)
            if result is None:
                self._stage()
                raise self._waiting(runs[i:])
            if account.is_new(run, self.spent):
                self._stage()
                if self.spent == account.spent:
                    driver.charge(run, result, self._phase)
                self.spent += 1
            costs.append(driver.cost(result))
        if self.spent > before:
            self._free = 0
        else:
            self._count_free()
        return costs

    def _waiting(self, runs: Sequence[Run]) -> _Waiting:
        driver, limit = self._driver, self._driver.account.budgets[-1].runs
        new = dict.fromkeys(run for run in runs if driver.account.is_new(run, self.spent))
        affordable = islice(new, limit and limit - self.spent)
        driver.missing.update((run, None) for run in affordable if run not in driver.log.results)
        return _Waiting()

    def expect(self, runs: Iterable[Run], doubt: float = 0) -> None:
        """Only look-ahead listens."""

    def once(self, compute: Callable[[], T]) -> T:
        log, driver = self._driver.log, self._driver.id
        if self._proposals == len(log.proposals(driver)):
            log.propose(driver, json.dumps(compute()))
        value: T = json.loads(log.proposals(driver)[self._proposals])
        self._proposals += 1
        return value

    def best(self, calibration: Calibration) -> None:
        if calibration != self._best:
            self._best = calibration
            self.note("best", calibration)

    def note(self, kind: str, calibration: Calibration | None = None, **detail: Any) -> None:
        driver = self._driver
        if self._events == driver.events:
            driver.log.event(driver.id, driver.events, Event(kind, self.spent, calibration, detail))
            driver.events += 1
            driver.best = self._best
        self._events += 1

    def phase(self, name: str) -> None:
        self._phase = name
