"""Ends a search with a race, so that its answer is not merely the luckiest of its calibrations.

A search that judges each calibration on a few runs takes the best of many noisy means, and never
compares that with the default. The model tuner's race judges its finalists and the default on
fresh runs.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar, cast

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.model.opening import meetings
from cluster_tune.tuners.model.state import State as RaceState
from cluster_tune.tuners.model.tuner import Model, is_spent
from cluster_tune.tuners.protocol import STALE, Evaluate, Problem, Tuner

RACE_SHARE = 0.2
_RUNS_A_FINALIST = 12  # of budget: with fewer, luck would decide between them

SearchState = TypeVar("SearchState")


class Search(Tuner[SearchState]):
    """A tuner with the setting `race`. Without it, the tuner runs as published."""

    race: bool

    def suited_to(self, problem: Problem) -> Tuner[Any]:
        super().suited_to(problem)
        return Raced(self) if self.race else self

    @abstractmethod
    def finalists(self, state: SearchState) -> list[Calibration]:
        """The calibrations that are worth a race, the most promising first."""


@dataclass(frozen=True)
class State:
    """The search's own state, and the race's, which lasts from one race to the next."""

    search: Any
    race: RaceState
    turns: int = 0  # from the search to a race, and back
    search_began: int = 0  # runs spent when the last race ended


class _WithoutAnswer:
    """An `Evaluate` that ignores the search's best, which must first win a race."""

    def __init__(self, evaluate: Evaluate) -> None:
        self._evaluate = evaluate

    def __call__(self, runs: Any) -> Any:
        return self._evaluate(runs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._evaluate, name)

    def best(self, calibration: Calibration) -> None: ...


@dataclass(frozen=True)
class Raced(Tuner[State]):
    """Gives the last fifth of the budget to a race, and likewise of each later increase."""

    late_imports = Model.late_imports

    search: Search[Any]

    @property
    def revision(self) -> int:  # type: ignore[override]
        """It rises with that of the search, and with that of the race."""
        return self.search.revision + Model.revision

    def start(self, problem: Problem, rng: Random) -> State:
        return State(self.search.start(problem, rng), Model().start(problem, rng))

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        race = state.race
        if state.turns % 2:
            # Slots idle as a search ends. A budget in runs tells how the race will open.
            if not (race.past or race.backlog.batches or evaluate.limit.seconds):
                two_batches = 2 * math.isqrt(evaluate.budget)
                evaluate.expect(islice(meetings(race, race.entrants), two_batches))
            race = Model().step(race, evaluate, rng)
            if not (is_spent(evaluate) or (race.drained and not race.backlog.batches)):
                return replace(state, race=race)
            race = replace(race, backlog=Backlog(race.problem.reproducible), drained=False)
            return State(state.search, race, state.turns + 1, evaluate.spent)
        spent, budget, began = evaluate.spent, evaluate.budget, state.search_began
        # An exhausted space never reaches the race's share of the budget.
        exhausted = evaluate.idle > 3 * STALE and spent > began
        due = exhausted or budget - spent <= RACE_SHARE * (budget - began)
        if due and (finalists := self.search.finalists(state.search)):
            room = max(2, (budget - spent) // _RUNS_A_FINALIST)
            entrants = filter(None, (race.decision.answer, *finalists[:room], *race.holders))
            race = replace(race, entrants=tuple(dict.fromkeys(entrants)), searching=False)
            return replace(state, race=race, turns=state.turns + 1)
        evaluate.phase("search")
        if race.decision.answer or race.problem.history.evidence:
            evaluate = cast(Evaluate, _WithoutAnswer(evaluate))
        return replace(state, search=self.search.step(state.search, evaluate, rng))

    def outputs(self, state: State) -> dict[str, Any]:
        return self.search.outputs(state.search)

    def part(self, state: State) -> int:
        return self.search.part(state.search) + state.turns
