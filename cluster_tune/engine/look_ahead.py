"""The runs that a tuner will probably ask for, found by executing its steps on guessed costs.

Nothing here is charged or logged, and no state made here reaches the lane: a wrong guess wastes
an idle slot, and cannot change the answer.
"""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

from cluster_tune.engine.lane import Lane, Position
from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Cost

T = TypeVar("T")

# Each unknown run, and the number of guesses that stand before it.
Plan = dict[Run, float]

_LATER_PART = 0.5  # a later part's runs rank after the needed ones, and before any guess
_PART_RUNS = 40  # a part's length, until one has ended
_REQUESTS_PER_RUN = 20  # bounds the work on requests that are known already


class _Enough(Exception):
    """Guessing further is of no use."""


class _Guessing:
    """An `Evaluate` that guesses "the challenger loses": finite costs, ever worse."""

    def __init__(self, lane: Lane, at: Position, spent: int, want: int) -> None:
        ledger = lane.ledger
        self.plan: Plan = {}
        self.guesses = 0
        self.spent, self._began, self._limit = spent, at.spent, ledger.total
        self.budget = ledger.in_runs(ledger.stage(ledger.spent) or ledger.budgets[-1], ledger.spent)
        self.proposals = at.proposals
        self._lane, self._want = lane, want
        self._requests = _REQUESTS_PER_RUN * (want + 100)
        self._asked: set[Run] = set()
        self._guessed: dict[Run, float] = {}
        self._hint: tuple[Iterable[Run], float] | None = None

    def count_request(self) -> None:
        self._requests -= 1
        if self._requests < 0:
            raise _Enough

    def _guess(self) -> float:
        lane = self._lane
        if lane.highest < lane.lowest:
            return 1.0 + self.guesses
        spread = (lane.highest - lane.lowest) or abs(lane.highest) or 1
        return min(lane.highest + spread * (1 + self.guesses), sys.float_info.max)

    def __call__(self, runs: Sequence[Run]) -> list[Cost]:
        self.count_request()
        lane, known = self._lane, len(self._guessed)
        costs: list[Cost] = []
        for run in runs:
            if run not in self._asked and lane.ledger.is_new(run, self._began):
                if self.spent >= self._limit:
                    raise _Enough
                self._asked.add(run)
                self.spent += 1
            if (result := lane.log.results.get(run)) is None:
                self._add(run, self.guesses)
                costs.append(self._guessed.setdefault(run, self._guess()))
            else:
                costs.append(lane.cost(result))
        hint, self._hint = self._hint, None
        if len(self._guessed) > known:
            if hint:
                self._follow(*hint)
            self.guesses += 1
            if len(self._guessed) >= self._want:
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
        affordable = islice(runs, max(0, self._limit - self.spent))
        unknown = (run for run in affordable if run not in self._lane.log.results)
        for i, run in enumerate(islice(unknown, self._want), 1):
            self._add(run, self.guesses + (i * doubt or _LATER_PART))

    def once(self, compute: Callable[[], T]) -> T:
        known = self._lane.log.proposals(self._lane.id)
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

    def __init__(self, lane: Lane, at: Position) -> None:
        self.lane, self.at = lane, at
        self.origin = at
        self.runs = 0  # asked for since the origin, with no guess before them
        self.finished = False
        self._plan: Plan | None = None
        self._want = 0

    def plan(self, spent: int, want: int, one_part: bool) -> Plan:
        """`spent` is what the lane will have spent on reaching the origin."""
        results = self.lane.log.results
        if self.finished:
            return {}
        if not self._plan or want > self._want or any(run in results for run in self._plan):
            self._plan, self._want = self._explore(spent, want, one_part), want
        return self._plan

    def _explore(self, spent: int, want: int, one_part: bool) -> Plan:
        at = self.at
        guessing = _Guessing(self.lane, at, spent + self.runs, want)
        try:
            while not one_part or at.part == self.origin.part:
                guessing.count_request()
                state, part, step = self.lane.take_step(at, guessing)
                at = Position(state, part, step, at.spent, proposals=guessing.proposals)
                if not guessing.guesses:
                    self.at, self.runs = at, guessing.spent - spent
            self.finished = not guessing.guesses
        except _Enough:
            pass
        return guessing.plan


class LookAhead:
    """One lane's scouts: one from where it stands, and one in each independent later part."""

    def __init__(self, lane: Lane) -> None:
        self.lane = lane
        self._own = _Scout(lane, lane.position)
        self._later: dict[int, _Scout] = {}

    def plan(self, want: int) -> Plan:
        """About `want` runs, or more, with the needed ones among them."""
        lane, at = self.lane, self.lane.position
        if self._own.origin is not at:
            self._own = _Scout(lane, at)
            self._later = {part: scout for part, scout in self._later.items() if part > at.part}
        budget = lane.ledger.total
        unfinished = (at.spent / at.part if at.part else _PART_RUNS) // 2
        part, spent = at.part + 1, int(lane.ledger.spent + unfinished)
        state = lane.tuner.later(at.state, part, spent, budget)
        plan = dict(self._own.plan(at.spent, want, one_part=state is not None))
        sure = len(lane.missing)
        while state is not None and sure < want and part - at.part <= _REQUESTS_PER_RUN * want:
            if part not in self._later:
                start = Position(state, part, spent=at.spent, proposals=sys.maxsize)
                self._later[part] = _Scout(lane, start)
            scout = self._later[part]
            for run, guesses in scout.plan(spent, want, one_part=True).items():
                plan.setdefault(run, guesses + _LATER_PART)
                sure += guesses == 0
            spent += int(scout.runs + (0 if scout.finished else unfinished))
            part += 1
            state = lane.tuner.later(at.state, part, spent, budget)
        return plan
