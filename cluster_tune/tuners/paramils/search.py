"""The iterated local search of ParamILS: Hutter, Hoos, Leyton-Brown and Stützle, JAIR 36, 2009.

BasicILS and FocusedILS each add their `better`. A step makes at most one comparison of a new
calibration.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Literal

from rpds import HashTrieSet

from cluster_tune.space import Calibration, Parameter, Random, Value
from cluster_tune.tuners.capping import Caps
from cluster_tune.tuners.paramils.neighbours import Neighbourhood, Point
from cluster_tune.tuners.paramils.tallies import Tallies
from cluster_tune.tuners.protocol import Evaluate, Lazy, Problem
from cluster_tune.tuners.raced import Search
from cluster_tune.tuners.settings import MAX_GRID, CountOrZero, GridSize, Multiplier, Proportion


@dataclass
class State:
    """Where the search stands. A step changes only its own copy, whose values are immutable."""

    neighbourhood: Neighbourhood
    tallies: Tallies
    first: tuple[Calibration, ...]  # the default and the user's calibrations
    stage: Literal["initial", "descent", "perturbation"] = "initial"
    drawn: int = 0  # initial calibrations so far
    current: Point | None = None
    base: Point | None = None  # θ_ils
    tried: HashTrieSet[Calibration] = field(default_factory=HashTrieSet)  # in this descent
    neighbours: Lazy[Point] = field(default_factory=lambda: Lazy(iter(())))  # of `current`
    neighbours_seen: int = 0


@dataclass(frozen=True)
class ParamIls(Search[State]):
    """Descends to a local optimum, perturbs it, and descends again."""

    initial: CountOrZero = 10  # R
    s: CountOrZero = 3
    p_restart: Proportion = 0.01
    grid: GridSize = 10
    random_grid: bool = False
    bm: Multiplier = 2  # the bound multiplier of aggressive capping; 0 turns that off
    race: bool = True

    @abstractmethod
    def most_runs(self, budget: int) -> int:
        """N."""

    @abstractmethod
    def visit(self, tallies: Tallies, x: Calibration, evaluate: Evaluate) -> None:
        """Evaluate a calibration that is compared with nothing yet."""

    @abstractmethod
    def better(
        self, tallies: Tallies, new: Calibration, old: Calibration, evaluate: Evaluate, forced: bool
    ) -> bool:
        """Whether `new` wins or ties. Without `forced`, runs are added only to reach a verdict."""

    def start(self, problem: Problem, rng: Random) -> State:
        domains = [self._domain(parameter, rng) for parameter in problem.space.parameters]
        return self.start_from(problem, domains, (problem.space.default, *problem.starts), rng)

    def start_from(
        self,
        problem: Problem,
        domains: Sequence[Sequence[Value]],
        first: Sequence[Calibration],
        rng: Random,
    ) -> State:
        tallies = Tallies(problem, problem.common_pairs(rng), Caps.of(problem), self.bm)
        return State(Neighbourhood(problem.space, domains), tallies, tuple(dict.fromkeys(first)))

    def _domain(self, parameter: Parameter, rng: Random) -> Sequence[Value]:
        """Listed values and steps as they are; a grid of any other range, with its default."""
        if not parameter.numeric:
            return parameter.values
        if parameter.step is not None and not parameter.log and not self.random_grid:
            steps = parameter.grid
            return steps if len(steps) <= MAX_GRID else parameter.spread(MAX_GRID)
        if self.random_grid:
            draws = dict.fromkeys(parameter.sample(rng) for _ in range(10 * self.grid))
            values = list(draws)[: self.grid]
        else:
            values = list(parameter.spread(self.grid))
        return sorted({*values, *([] if parameter.default is None else [parameter.default])})

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        state = copy(state)
        state.tallies = copy(state.tallies)
        if not state.tallies.limit:
            state.tallies.limit = state.tallies.problem.most_pairs(self.most_runs(evaluate.budget))
        if state.stage == "initial" or state.current is None:
            self._initialise(state, evaluate, rng)
        elif state.stage == "descent":
            self._descend(state, state.current, evaluate, rng)
        else:
            self._perturb(state, state.base or state.current, evaluate, rng)
        return state

    def finalists(self, state: State) -> list[Calibration]:
        return state.tallies.ranked()

    def _initialise(self, state: State, evaluate: Evaluate, rng: Random) -> None:
        """The default, the user's calibrations, then R random ones; each replaces if better."""
        tallies, around = state.tallies, state.neighbourhood
        given = state.drawn < len(state.first)
        point = tallies.known(around.at(state.first[state.drawn]) if given else around.random(rng))
        if state.current is None:
            self.visit(tallies, point.calibration, evaluate)
            state.current = point
        elif self.better(tallies, point.calibration, state.current.calibration, evaluate, True):
            state.current = point
        state.drawn += 1
        if state.drawn >= len(state.first) + self.initial:
            tallies.bonus = 0
            self._begin_descent(state, state.current, rng)

    def _begin_descent(self, state: State, point: Point, rng: Random) -> None:
        state.stage, state.tried = "descent", HashTrieSet([point.calibration])
        self._move_to(state, point, rng)

    @staticmethod
    def _move_to(state: State, point: Point, rng: Random) -> None:
        state.current, state.neighbours_seen = point, 0
        state.neighbours = Lazy(state.neighbourhood.neighbours(point, Random(rng.seed())))

    def _descend(self, state: State, current: Point, evaluate: Evaluate, rng: Random) -> None:
        """Iterative first improvement: try the next neighbour that this descent has not tried."""
        tallies = state.tallies
        while point := state.neighbours.get(state.neighbours_seen):
            state.neighbours_seen += 1
            if point.calibration in state.tried:
                continue
            state.tried = state.tried.insert(point.calibration)
            point = tallies.known(point)
            if self.better(tallies, point.calibration, current.calibration, evaluate, True):
                tallies.give_bonus(point.calibration, evaluate)
                self._move_to(state, point, rng)
            return
        self._settle(state, current, evaluate, rng)

    def _settle(self, state: State, optimum: Point, evaluate: Evaluate, rng: Random) -> None:
        """A local optimum challenges the incumbent, then the base; then perhaps a restart."""
        tallies, x = state.tallies, optimum.calibration
        tallies.give_bonus(x, evaluate)
        evaluate.note("local optimum", x)
        if self.better(tallies, x, tallies.incumbent, evaluate, False):
            tallies.crown(x, evaluate)
        base, state.stage = state.base, "perturbation"
        if base is None or self.better(tallies, x, base.calibration, evaluate, False):
            state.base = optimum
        if base is not None and rng.uniform() < self.p_restart:
            state.base = tallies.known(state.neighbourhood.random(rng))
            evaluate.note("restart", state.base.calibration)
            self.visit(tallies, state.base.calibration, evaluate)

    def _perturb(self, state: State, point: Point, evaluate: Evaluate, rng: Random) -> None:
        for _ in range(self.s):
            point = state.tallies.known(next(state.neighbourhood.neighbours(point, rng), point))
        self.visit(state.tallies, point.calibration, evaluate)
        self._begin_descent(state, point, rng)
