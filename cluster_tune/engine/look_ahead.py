"""The runs that a tuner will probably ask for, found by executing its steps on guessed costs.

Nothing here is charged or logged, and no state made here reaches the driver: a wrong guess wastes
an idle slot, and cannot change the answer.
"""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

from cluster_tune.engine.driver import Driver, Position
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Cost

T = TypeVar("T")

# Each unknown run, and the number of guesses that stand before it.
Plan = dict[Run, float]

_LATER_PART = 0.5  # a later part's runs rank after the needed ones, and before any guess
_AFTER = 3.75  # what follows the parts ranks below the guesses that would end them sooner
_PART_RUNS = 40  # a part's length, until one has ended
_REMAINING = 0.35  # of a mean part: what an unfinished part is expected to spend yet
_WORST_GUESS = 1e300
_MOST_SCOUTS = 4  # for each slot: behind an endless part, they would explore in vain
_REQUESTS_PER_RUN = 20  # bounds the work on requests that are known already


class _Enough(Exception):
    """Guessing further is of no use."""


class _Guessing:
    """An `Evaluate` that guesses "the challenger loses": finite costs, ever worse."""

    def __init__(self, driver: Driver, at: Position, spent: int, want: int) -> None:
        account = driver.account
        self.plan: Plan = {}
        self.guessed_calls: list[list[Run]] = []  # the unknown runs of each
        self.spent, self._began, self._limit = spent, at.spent, account.total
        self.budget = account.in_runs(
            account.stage(account.spent) or account.budgets[-1], account.spent
        )
        self.limit = account.stage(account.spent) or account.budgets[-1]
        self.seconds = account.seconds
        self.proposals, self.idle = at.proposals, at.free
        self._driver, self._want = driver, want
        self._requests = _REQUESTS_PER_RUN * (want + 100)
        self._asked: set[Run] = set()
        self._guessed: dict[Run, float] = {}
        self._hint: tuple[Iterable[Run], float] | None = None

    @property
    def guesses(self) -> int:
        return len(self.guessed_calls)

    def count_request(self) -> None:
        self._requests -= 1
        if self._requests < 0 or self.spent >= self._limit:
            raise _Enough

    def _guess(self) -> float:
        driver = self._driver
        if driver.highest < driver.lowest:
            return 1.0 + self.guesses
        spread = (driver.highest - driver.lowest) or abs(driver.highest) or 1
        return min(driver.highest + spread * (1 + self.guesses), _WORST_GUESS)

    def __call__(self, runs: Sequence[Run]) -> list[Cost]:
        self.count_request()
        driver, results = self._driver, self._driver.log.results
        costs: list[Cost] = []
        unknown, cut_short = [], False
        for run in runs:
            if run not in self._asked and driver.account.is_new(run, self._began):
                if self.spent >= self._limit:
                    cut_short = True
                    break
                self._asked.add(run)
                self.spent += 1
            if (result := results.get(run)) is not None:
                costs.append(driver.cost(run, result))
                continue
            if run not in self._guessed:
                self._add(run, self.guesses)
                self._guessed[run] = self._guess()
                unknown.append(run)
            costs.append(self._guessed[run])
        hint, self._hint = self._hint, None
        if unknown:
            if hint:
                self._follow(*hint)
            self.guessed_calls.append(unknown)
        if cut_short or len(self._guessed) >= self._want:
            raise _Enough
        return costs

    def _add(self, run: Run, guesses: float) -> None:
        self.plan[run] = min(guesses, self.plan.get(run, guesses))

    def expect(self, runs: Iterable[Run], doubt: float = 0) -> None:
        if doubt:
            self._hint = runs, doubt
        else:
            self._follow(runs, 0)

    def _follow(self, runs: Iterable[Run], doubt: float) -> None:
        # Past `want` guesses a run would never get a slot.
        useful = int((self._want - self.guesses) / doubt) if doubt else self._limit
        affordable = islice(runs, max(0, min(useful, self._limit - self.spent)))
        unknown = (run for run in affordable if run not in self._driver.log.results)
        for i, run in enumerate(islice(unknown, self._want), 1):
            self._add(run, self.guesses + (i * doubt or _LATER_PART))

    def result(self, run: Run) -> Result:
        if run not in self._driver.log.results:
            raise _Enough
        return self._driver.log.results[run]

    def first(self, runs: Sequence[Run], slots: int) -> tuple[list[Run], int]:
        raise _Enough

    def age(self, run: Run) -> float:
        return 0.0

    def once(self, compute: Callable[[], T], meanwhile: Sequence[Run] = ()) -> T:
        known = self._driver.log.proposals(self._driver.id)
        if self.guesses or self.proposals >= len(known):
            raise _Enough
        value: T = json.loads(known[self.proposals])
        self.proposals += 1
        return value

    def best(self, calibration: Calibration) -> None: ...

    def note(self, kind: str, calibration: Calibration | None = None, **detail: Any) -> None: ...

    def phase(self, name: str) -> None: ...


class _Scout:
    """Explores from one position. It keeps the steps that needed no guess, and its last plan."""

    def __init__(self, driver: Driver, at: Position) -> None:
        self.driver, self.at = driver, at
        self.origin = at
        self.runs = 0  # asked for since the origin, with no guess before them
        self.finished = False
        self._plan: Plan = {}
        self._guessed_calls: list[list[Run]] = []
        self._want = 0

    def plan(self, spent: int, want: int, one_part: bool) -> Plan:
        """`spent` is what the driver will have spent on reaching the origin."""
        results = self.driver.log.results
        if self.finished:
            return {}
        known = results.__contains__
        plan = {run: guesses for run, guesses in self._plan.items() if not known(run)}
        # Exploring is the client's main cost, so wait until a whole, early guess is settled.
        early = self._guessed_calls[: 2 + len(self._guessed_calls) // 16]
        settled = any(all(map(known, runs)) for runs in early)
        running_low = not plan or (len(self._plan) >= want and len(plan) < want * 3 / 4)
        if settled or running_low or want > self._want:
            guessing = self._explore(spent, want, one_part)
            self._plan, self._guessed_calls = guessing.plan, guessing.guessed_calls
            plan, self._want = dict(self._plan), want
        return plan

    def _explore(self, spent: int, want: int, one_part: bool) -> _Guessing:
        at = self.at
        guessing = _Guessing(self.driver, at, spent + self.runs, want)
        with suppress(Exception):  # _Enough, or a state that only guesses lead to
            while not one_part or at.part == self.origin.part:
                guessing.count_request()
                state, part, step = self.driver.take_step(at, guessing)
                at = Position(state, part, step, at.spent, proposals=guessing.proposals)
                guessing.idle = 0
                if not guessing.guesses:
                    self.at, self.runs = at, guessing.spent - spent
            self.finished = not guessing.guesses
        return guessing


class LookAhead:
    """One driver's scouts: one from where it stands, and one in each independent later part."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._own = _Scout(driver, driver.position)
        self._later: dict[int, _Scout] = {}
        self._after: tuple[int, _Scout, int] | None = None  # parts ended, the scout, runs spent

    def plan(self, want: int) -> Plan:
        """About `want` runs, or more, with the needed ones among them."""
        driver, at = self.driver, self.driver.position
        if self._own.origin is not at:
            self._own = _Scout(driver, at)
            self._later = {part: scout for part, scout in self._later.items() if part > at.part}
        budget = driver.account.total
        unfinished = _REMAINING * (at.spent + _PART_RUNS) / (at.part + 1)
        part, spent = at.part + 1, int(driver.account.spent + unfinished)
        state = driver.tuner.later(at.state, part, spent, budget)
        plan = self._own.plan(at.spent, want, one_part=state is not None)
        sure = len(driver.missing)
        while state is not None:  # the scouts that are out stay in the plan, or their runs stop
            if part not in self._later:
                if sure >= want or len(self._later) >= _MOST_SCOUTS * want:
                    break
                self._later[part] = self._scout_from(state, part)
            scout = self._later[part]
            for run, guesses in scout.plan(spent, want, one_part=True).items():
                plan.setdefault(run, guesses + _LATER_PART)
                sure += guesses == 0
            spent += int(scout.runs + (0 if scout.finished else unfinished))
            part += 1
            state = driver.tuner.later(at.state, part, spent, budget)
        if state is None:
            scouts = [self._later[later] for later in range(at.part + 1, part)]
            for run, guesses in self._plan_after(scouts, want).items():
                plan.setdefault(run, guesses + _AFTER)
        return plan

    def _scout_from(self, state: Any, part: int) -> _Scout:
        """A scout in a part that the driver has not reached, where no logged proposal applies."""
        start = Position(state, part, spent=self.driver.position.spent, proposals=sys.maxsize)
        return _Scout(self.driver, start)

    def _plan_after(self, scouts: list[_Scout], want: int) -> Plan:
        driver, at = self.driver, self.driver.position
        ended = at.part + sum(scout.finished for scout in scouts)
        if self._after is None or self._after[0] != ended:
            found = driver.tuner.after(at.state, [s.at.state for s in scouts], driver.account.total)
            if found is None:
                return {}
            state, spent = found
            self._after = ended, self._scout_from(state, driver.tuner.part(state)), spent
        _, scout, spent = self._after
        return scout.plan(spent, want, one_part=True)
