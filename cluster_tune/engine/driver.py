"""One repetition of one tuner, advanced on true results only.

A step that meets an unknown run is abandoned, and executed again when the run is known. Resuming
is the same thing, with a log that already knows many runs.
"""

import json
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from cluster_tune.engine.account import Account
from cluster_tune.engine.log import Log
from cluster_tune.job import Budget, Entry, Job
from cluster_tune.runs import Event, RepetitionId, Result, Run
from cluster_tune.space import Calibration, Random
from cluster_tune.tuners import make_tuner
from cluster_tune.tuners.protocol import Capped, Cost, Problem, Tally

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


def problem_of(job: Job, entry: Entry) -> Problem:
    target = job.target
    return Problem(
        space=entry.space or job.space,
        instances=tuple(instance.name for instance in job.train),
        deterministic=target.deterministic,
        starts=job.starts,
        reproducible=job.one_answer,
        timed=target.timed and not job.maximise and job.train[0].reference is None,
        maximise=job.maximise,
        capping=target.capping,
        cutoff=target.most_effort,
        failure_cost=target.failure_cost and target.failure_cost * (-1 if job.maximise else 1),
        features={i.name: i.features for i in job.train if i.features},
        objectives=job.objectives,
        constraints=job.constraints,
    )


class Machine(NamedTuple):
    """What the engine shows of the workers to a tuner that need not be reproducible."""

    slots: int = 0  # this tuner's share
    age: Callable[[Run], float] = lambda run: 0.0
    background: Executor | None = None  # computes proposals while the engine goes on sending runs


class Driver:
    """Takes one repetition of one tuner through its steps, and charges their runs."""

    def __init__(
        self, job: Job, entry: Entry, repetition: int, budgets: Sequence[Budget], log: Log
    ) -> None:
        self.id, self.job, self.log = RepetitionId(entry.label, repetition), job, log
        problem = problem_of(job, entry)
        self.tuner = make_tuner(entry.tuner, entry.settings).suited_to(problem)
        self.machine = Machine()
        self.takes_any = False  # the tuner goes on as soon as any missing run ends
        self.proposal: Future[Any] | None = None  # being computed in the background
        self.account = Account(budgets)
        self.missing: OrderedDict[Run, None] = OrderedDict()  # the runs needed now
        self.stopped: str | None = None
        self.tallies: dict[Calibration, Tally] = defaultdict(Tally)
        self.lowest, self.highest = float("inf"), float("-inf")  # of the costs charged
        self.events = 0
        self.best: Calibration | None = None
        # The label is no part of the key, so two settings of one tuner share their random numbers.
        self._key = (job.seed, entry.tuner, repetition)
        state = self.tuner.start(problem, Random(*self._key, "start"))
        self.position = Position(state, self.tuner.part(state))

    @property
    def spent(self) -> int:
        """The runs charged to this repetition, also before the tuner's present start."""
        return self.account.spent

    @property
    def seconds(self) -> float:
        """The target time of those runs."""
        return self.account.seconds

    @property
    def limit(self) -> Budget:
        """What `spent` and `seconds` may reach."""
        return self.account.budgets[-1]

    @property
    def total(self) -> int:
        """`limit` in runs: an estimate if it is given in seconds."""
        return self.account.total

    @property
    def share(self) -> float:
        return 1 if self.stopped else self.account.share

    @property
    def eager(self) -> bool:
        """Target time can run out at any result, so each one is charged as soon as it can be."""
        return self.takes_any or self.account.budgets[-1].seconds is not None

    @property
    def answer(self) -> Calibration | None:
        """The tuner's best, or the best of what it ran if it has not named one yet."""
        if self.best is None and self.tallies:
            return min(self.tallies, key=lambda calibration: self.tallies[calibration].score)
        return self.best

    def show(self, machine: Machine) -> bool:
        """Returns whether the tuner can now go on, though none of its runs has ended."""
        changed, self.machine = machine.slots != self.machine.slots, machine
        return self.proposal.done() if self.proposal else changed and self.takes_any

    def cost(self, run: Run, result: Result) -> Cost:
        if result.status == "capped":
            return Capped(run.cap or 0)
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
        self.takes_any = False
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
        cost = self.cost(run, result)
        if isinstance(cost, Capped):
            return
        self.tallies[run.calibration] = self.tallies[run.calibration].plus(cost)
        if cost is not None:
            self.lowest, self.highest = min(self.lowest, cost), max(self.highest, cost)


class _Charging:
    """The `Evaluate` of one execution of one step. What an earlier execution did is not redone."""

    def __init__(self, driver: Driver, at: Position) -> None:
        self._driver, self._at = driver, at
        self.spent, self._free, self._phase, self._best = at.spent, at.free, at.phase, at.best
        self._events, self._proposals = at.events, at.proposals
        self.limit = self._stage()
        self.budget, self.idle = driver.account.in_runs(self.limit, at.spent), at.free

    @property
    def seconds(self) -> float:
        return self._driver.account.seconds_after(self.spent)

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
            costs.append(driver.cost(run, result))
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

    def result(self, run: Run) -> Result:
        return self._driver.log.results[run]

    def first(self, runs: Sequence[Run], slots: int) -> tuple[list[Run], int]:
        driver = self._driver

        def news() -> tuple[list[int], int]:
            ended = [i for i, run in enumerate(runs) if run in driver.log.results]
            now = driver.machine.slots or slots
            if runs and not ended and now == slots:
                driver.takes_any = True
                raise self._waiting(runs)
            return ended, now

        ended, slots = self.once(news)
        charged = []
        for i in ended:
            if driver.account.stage(self.spent) != self.limit:
                break  # the step goes on, so that the tuner can still name its answer
            self([runs[i]])
            charged.append(runs[i])
        return charged, slots

    def age(self, run: Run) -> float:
        return self._driver.machine.age(run)

    def expect(self, runs: Iterable[Run], doubt: float = 0) -> None:
        """Only look-ahead listens."""

    def once(self, compute: Callable[[], T], meanwhile: Sequence[Run] = ()) -> T:
        log, driver = self._driver.log, self._driver.id
        if self._proposals == len(log.proposals(driver)):
            log.propose(driver, json.dumps(self._computed(compute, meanwhile)))
        value: T = json.loads(log.proposals(driver)[self._proposals])
        self._proposals += 1
        return value

    def _computed(self, compute: Callable[[], T], meanwhile: Sequence[Run]) -> T:
        driver, background = self._driver, self._driver.machine.background
        if not (meanwhile and background):
            return compute()
        proposal = driver.proposal = driver.proposal or background.submit(compute)
        if not proposal.done():
            waiting = self._waiting(meanwhile)
            if driver.missing:
                raise waiting
        driver.proposal = None
        value: T = proposal.result()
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
