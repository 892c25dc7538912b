"""Ends a search with a race, so that its answer is not merely the luckiest of its calibrations.

A search that judges each calibration on a few runs takes the best of many noisy means, and never
compares that with the default. The race judges its finalists and the default on fresh runs.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar, cast

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.protocol import STALE, Evaluate, Lazy, Pair, Problem, Tuner
from cluster_tune.tuners.race import Race

RACE_SHARE = 0.2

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
    """The search's own state, and the race that interrupts it, if one is under way."""

    problem: Problem
    search: Any
    pairs: Lazy[Pair]
    race: Race | None = None
    champion: Race | None = None  # the race whose winner is the answer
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

    revision: ClassVar[int] = 2

    search: Search[Any]

    def start(self, problem: Problem, rng: Random) -> State:
        return State(problem, self.search.start(problem, rng), problem.common_pairs(rng))

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if state.race:
            return self._race(state, state.race, evaluate)
        spent, budget, began = evaluate.spent, evaluate.budget, state.search_began
        # An exhausted space never reaches the race's share of the budget.
        exhausted = evaluate.idle > 3 * STALE and spent > began
        due = exhausted or budget - spent <= RACE_SHARE * (budget - began)
        if due and (finalists := self.search.finalists(state.search)):
            return replace(state, race=self._open_race(state, finalists), turns=state.turns + 1)
        evaluate.phase("search")
        if state.champion:
            evaluate = cast(Evaluate, _WithoutAnswer(evaluate))
        return replace(state, search=self.search.step(state.search, evaluate, rng))

    @staticmethod
    def _open_race(state: State, finalists: list[Calibration]) -> Race:
        """An earlier answer on this very problem holds the title in the default's place."""
        problem = state.problem
        start = problem.starts[:1]
        earlier = start[0] if start and problem.history.evidence else None
        holder = state.champion.leader if state.champion else earlier
        default = [problem.space.default] if holder and problem.space.states_default else []
        entrants = [finalists[0], *start, *default, *finalists[1:]]
        return Race.between(entrants, state.pairs, problem, holder)

    def _race(self, state: State, race: Race, evaluate: Evaluate) -> State:
        evaluate.phase("race")
        race, champion = race.step(evaluate), state.champion
        # A race on what a small increase of the budget leaves must not undo a long one.
        counts = race.done > 0 and (champion is None or 2 * race.done >= champion.done)
        if counts:
            evaluate.best(race.leader)
        if not race.over:
            return replace(state, race=race)
        champion, turns = race if counts else champion, state.turns + 1
        return replace(
            state, race=None, champion=champion, turns=turns, search_began=evaluate.spent
        )

    def outputs(self, state: State) -> dict[str, Any]:
        return self.search.outputs(state.search)

    def part(self, state: State) -> int:
        return self.search.part(state.search) + state.turns
