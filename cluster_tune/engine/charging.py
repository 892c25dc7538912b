"""One execution of one step of a tuner, on true results."""

import json
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from cluster_tune.engine.referee import as_given
from cluster_tune.job import Budget
from cluster_tune.runs import Event, Result, Run, portion
from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Cost, Evaluate

if TYPE_CHECKING:
    from cluster_tune.engine.driver import Driver

T = TypeVar("T")

BUDGET_SPENT = "budget spent"
SPACE_EXHAUSTED = "space exhausted"
# Free requests in a row, beyond one for each known run, after which nothing new is expected.
FREE_REQUESTS = 3000


class Position(NamedTuple):
    """Where a tuner stands between two steps."""

    state: Any
    part: int = 0
    step: int = 0  # within the part
    spent: int = 0  # runs, since the tuner's start
    free: int = 0  # requests and empty steps since the last charge
    events: int = 0  # this and `proposals` are places in the repetition's log
    proposals: int = 0
    phase: str = ""
    best: Calibration | None = None


class Waiting(Exception):
    """The step needs runs that are not known yet."""


class Stopped(Exception):
    """The tuning is over; the argument says why."""


class Charging(Evaluate):
    """The `Evaluate` of one execution of one step. What an earlier execution did is not redone.

    A calibration that is rejected or wrong fails from then on, free of charge and with no run.
    """

    def __init__(self, driver: "Driver", at: Position) -> None:
        self._driver, self._at = driver, at
        self._free, self._phase, self._best = at.free, at.phase, at.best
        self._reach(at.spent)
        self._events, self._proposals = at.events, at.proposals
        self.limit = self._stage()
        self.budget, self.idle = driver.account.in_runs(self.limit, at.spent), at.free

    def _reach(self, spent: int) -> None:
        account, self.spent = self._driver.account, spent
        self.seconds, self.used = account.seconds_after[spent], account.used_after[spent]

    def _stage(self) -> Budget:
        stage = self._driver.account.stage(self.spent)
        if stage is None:
            raise Stopped(BUDGET_SPENT)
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
        if self._free > FREE_REQUESTS + self.spent + len(self._driver.account.free):
            raise Stopped(SPACE_EXHAUSTED)

    def _rejected(self, calibration: Calibration) -> bool:
        rejected = self._driver.rejected
        return bool(rejected) and rejected.get(calibration, (self.spent,))[0] < self.spent

    def within_budget(self, runs: Sequence[Run]) -> list[Cost]:
        return self(runs, to_the_end=False)

    def __call__(self, runs: Sequence[Run], to_the_end: bool = True) -> list[Cost]:
        driver, before = self._driver, self.spent
        account, results = driver.account, driver.log.results
        costs: list[Cost] = []
        for i, run in enumerate(runs):
            if not to_the_end and account.stage(self.spent) != self.limit:
                break
            if self._rejected(run.calibration):
                costs.append(None)
                continue
            result = results.get(run)
            if result is None:
                self._stage()
                raise self._waiting(runs[i:])
            costs.append(cost := driver.cost(run, result))
            if account.is_new(run, self.spent):
                self._stage()
                if self.spent == account.spent:
                    driver.charge(run, result, cost, self._phase)
                self._reach(self.spent + 1)
                if self.spent == account.spent and not driver.judge():
                    raise self._waiting(runs[i + 1 :])
        if self.spent > before:
            self._free = 0
        else:
            self._count_free()
        if driver.rejected:
            return [
                None if self._rejected(run.calibration) else cost
                for run, cost in zip(runs, costs, strict=to_the_end)
            ]
        return costs

    def _waiting(self, runs: Sequence[Run]) -> Waiting:
        driver, limit = self._driver, self._driver.account.budgets[-1].runs
        wanted = (run for run in runs if not self._rejected(run.calibration))
        new = dict.fromkeys(run for run in wanted if driver.account.is_new(run, self.spent))
        left = (limit or math.inf) - self.used
        for run in new:
            if left <= 0:
                break
            if (result := driver.log.results.get(run)) is None:
                driver.missing[run] = None
            left -= portion(run, result, driver.job.target.fidelity)
        return Waiting()

    def result(self, run: Run) -> Result:
        if self._rejected(run.calibration):
            return self._driver.rejected[run.calibration][1]
        return as_given(self._driver.job, run, self._driver.log.results[run])

    def first(self, runs: Sequence[Run], slots: int) -> tuple[list[Run], int]:
        driver = self._driver
        self._stage()

        def news() -> tuple[list[int], int]:
            results = driver.log.results
            ended = [i for i, r in enumerate(runs) if r in results or self._rejected(r.calibration)]
            now = driver.machine.slots or slots
            if runs and not ended and now == slots:
                waiting = self._waiting(runs)
                # A step looks at every missing run, so on many slots it waits for several ends.
                missing = len(driver.missing)
                driver.goes_on_at = missing - max(1, min(missing, slots) // 8)
                raise waiting
            return ended, now

        ended, slots = self.once(news)
        charged = [runs[i] for i in ended]
        return charged[: len(self.within_budget(charged))], slots

    def age(self, run: Run) -> float:
        return self._driver.machine.age(run)

    def once(self, compute: Callable[[], T], meanwhile: Sequence[Run] = ()) -> T:
        log, who = self._driver.log, self._driver.id
        if self._proposals == len(log.proposals(who)):
            text = json.dumps(self._computed(compute, meanwhile))
            log.propose(who, text, self._driver.past.spent + self.spent)
        value: T = json.loads(log.proposals(who)[self._proposals])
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
        if calibration != self._best and not self._rejected(calibration):
            self._best = calibration
            self.note("best", calibration)

    def note(self, kind: str, calibration: Calibration | None = None, **detail: Any) -> None:
        driver = self._driver
        if self._events == driver.events:
            event = Event(kind, driver.past.spent + self.spent, calibration, detail)
            driver.log.event(driver.id, driver.events, event)
            driver.events += 1
            driver.best = self._best
        self._events += 1

    def phase(self, name: str) -> None:
        self._phase = name
