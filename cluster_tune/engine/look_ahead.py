"""The runs that a tuner will probably ask for, found by executing its steps on guessed costs.

Nothing here is charged or logged, and no state made here reaches the driver: a wrong guess wastes
an idle slot, and cannot change the answer.
"""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from cluster_tune.engine.charging import Position
from cluster_tune.engine.driver import Driver
from cluster_tune.runs import Result, Run
from cluster_tune.tuners.protocol import Capped, Cost, Evaluate

T = TypeVar("T")

# Each unknown run, and its doubt: the number of guesses that must hold for it to be asked for.
Forecast = dict[Run, float]

_SURE = 0.5  # the doubt of a run that is certain, but not needed yet
_UNLIKELY = 3.75  # added in a later part that will probably not be executed as it was guessed
_OVERRUN = 0.4  # of the mean length of a part: by so much an unfinished one outlasts its guess
_FEWEST_GUESSES = 10  # however few runs are wanted: it takes several to reach a part's end
_MOST_SCOUTS = 4  # for each run wanted: parts that need no new run could follow without end
_REQUESTS_PER_RUN = 20  # bounds the work on requests that are known already
_WORST_GUESS = 1e300
# What made-up costs can do to sound code. Any other error in a tuner is a fault, and is raised.
_MISLED = (ArithmeticError, ValueError, LookupError, AssertionError)


class _Enough(Exception):
    """Guessing further is of no use."""


class _Guessing(Evaluate):
    """An `Evaluate` that guesses "the challenger loses": it is capped, or worse than all before."""

    def __init__(self, driver: Driver, at: Position, spent: int, want: int) -> None:
        account = driver.account
        self.forecast: Forecast = {}
        self.guessed_calls: list[list[Run]] = []  # the unknown runs of each
        self.spent, self._began, self._limit = spent, at.spent, account.total
        self.limit = account.stage(account.spent) or account.budgets[-1]
        self.budget = account.in_runs(self.limit, account.spent)
        self.seconds, self.used = account.seconds, account.used_after[account.spent]
        self.proposals, self.idle = at.proposals, at.free
        self._driver, self.want = driver, want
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
            if run.calibration in driver.rejected:
                costs.append(None)
                continue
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
                self._guessed[run] = self._guess() if run.cap is None else Capped(run.cap)
                unknown.append(run)
            costs.append(self._guessed[run])
        hint, self._hint = self._hint, None
        if unknown:
            if hint:
                self._follow(*hint)
            self.guessed_calls.append(unknown)
        if cut_short or (len(self._guessed) >= self.want and self.guesses >= _FEWEST_GUESSES):
            raise _Enough
        return costs

    within_budget = __call__

    def _add(self, run: Run, guesses: float) -> None:
        self.forecast[run] = min(guesses, self.forecast.get(run, guesses))

    def expect(self, runs: Iterable[Run], doubt: float = 0) -> None:
        if doubt:
            self._hint = runs, doubt
        else:
            self._follow(runs, 0)

    def _follow(self, runs: Iterable[Run], doubt: float) -> None:
        # Past `want` guesses a run would never get a slot.
        useful = int((self.want - self.guesses) / doubt) if doubt else self._limit
        affordable = islice(runs, max(0, min(useful, self._limit - self.spent)))
        unknown = (run for run in affordable if run not in self._driver.log.results)
        # Twice as many, since a forecast is kept until a quarter of `want` is missing.
        for i, run in enumerate(islice(unknown, 2 * self.want), 1):
            self._add(run, self.guesses + (i * doubt or _SURE))

    def result(self, run: Run) -> Result:
        if run not in self._driver.log.results:
            raise _Enough
        return self._driver.log.results[run]

    def first(self, runs: Sequence[Run], slots: int) -> tuple[list[Run], int]:
        raise _Enough

    def once(self, compute: Callable[[], T], meanwhile: Sequence[Run] = ()) -> T:
        known = self._driver.log.proposals(self._driver.id)
        if self.guesses or self.proposals >= len(known):
            raise _Enough
        value: T = json.loads(known[self.proposals])
        self.proposals += 1
        return value


class _Scout:
    """Executes one part's steps from `origin`, and remembers how far it got without a guess."""

    def __init__(self, driver: Driver, origin: Position) -> None:
        self.origin = origin
        self.end: Position | None = None  # where the next part begins, if the guesses hold
        self.runs = 0  # from the origin to there
        self._driver, self._certain, self._certain_runs = driver, origin, 0
        self._last: _Guessing | None = None

    @property
    def guessed(self) -> bool:
        return bool(self._last and self._last.guesses)

    def forecast(self, spent: int, want: int) -> Forecast:
        """`spent` is what the driver will have spent on reaching the origin."""
        known, last = self._driver.log.results.__contains__, self._last
        if self.end is self._certain:
            return {}
        if last and want <= last.want:
            # Exploring is the client's main cost, so wait until a whole, early guess is settled.
            early = last.guessed_calls[: 2 + last.guesses // 16]
            left = {run: doubt for run, doubt in last.forecast.items() if not known(run)}
            running_low = not left or len(left) < want * 3 / 4 < want <= len(last.forecast)
            if not running_low and not any(all(map(known, runs)) for runs in early):
                return left
        return dict(self._explore(spent, want).forecast)

    def _explore(self, spent: int, want: int) -> _Guessing:
        at, self.end = self._certain, None
        self._last = guessing = _Guessing(self._driver, at, spent + self._certain_runs, want)
        try:
            while at.part == self.origin.part:
                guessing.count_request()
                state, part, step = self._driver.take_step(at, guessing)
                at = Position(state, part, step, at.spent, proposals=guessing.proposals)
                guessing.idle = 0
                if not guessing.guesses:
                    self._certain, self._certain_runs = at, guessing.spent - spent
            self.end, self.runs = at, guessing.spent - spent
        except _Enough:
            pass
        except _MISLED:
            if not guessing.guesses:
                raise
        return guessing


class LookAhead:
    """One driver's chain of scouts. Each begins where the one before expects its part to end.

    Guesses end a part as early as can be, so the chain holds more parts than the budget will
    reach. Those that would probably begin after the chain's last one get slots only as a last
    resort, and so does that one, whose runs may depend on the parts before it.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._scouts: list[_Scout] = []
        self._last_begins = math.inf  # the runs spent before the last part, once a scout is in it

    def forecast(self, want: int) -> Forecast:
        """About `want` runs, or more, with the needed ones among them."""
        at, scouts = self._driver.position, self._scouts
        if scouts and scouts[0].origin.part != at.part:
            scouts.clear()  # they began from guesses at how the driver's last part would end
        if not scouts or scouts[0].origin is not at:
            scouts[:1] = [_Scout(self._driver, at)]
        (forecast, _), *later = self._parts(want)
        for runs, begins in later:
            added = _SURE if begins < self._last_begins else _UNLIKELY
            for run, doubt in runs.items():
                forecast.setdefault(run, doubt + added)
        return forecast

    def _parts(self, want: int) -> Iterator[tuple[Forecast, float]]:
        """Each part's forecast, and the runs that will probably be spent before that part."""
        driver, scouts, at = self._driver, self._scouts, self._driver.position
        end_in_sight, self._last_begins = self._last_begins < math.inf, math.inf
        overrun = _OVERRUN * at.spent / (at.part + 1)
        spent, delay, horizon, sure = at.spent, 0.0, 0.0, 0
        for i, scout in enumerate(scouts):  # which grow
            had_guessed, runs = scout.guessed, scout.forecast(spent, want)
            yield runs, spent + delay
            if not scout.end or spent + scout.runs + 1 >= driver.account.total:
                self._last_begins = spent
                return
            spent += scout.runs
            if sure < want:
                horizon = spent + delay  # look so far, to learn whether this part will be reached
            sure += sum(doubt == 0 for doubt in runs.values())
            delay += overrun * scout.guessed
            if end_in_sight and had_guessed and not scout.guessed:
                del scouts[i + 1 :]  # the last part should see how this one really ended
            if scout is scouts[-1] and spent <= horizon and i < _MOST_SCOUTS * want:
                no_proposals = sys.maxsize  # none of the logged ones applies in a later part
                scouts.append(_Scout(driver, scout.end._replace(proposals=no_proposals)))
