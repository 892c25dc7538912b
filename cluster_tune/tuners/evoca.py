"""EvoCa, as in Algorithm 1 of Riff and Montero, "A Collaborative Strategy to Reduce Initial Setup
Requirements of ParamILS using EvoCa". Comments give its lines.

A step evaluates one calibration, so the population is up to date wherever the budget ends.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, zip_longest
from typing import Any, NamedTuple

from rpds import List

from cluster_tune.space import Calibration, Random, Space, Value
from cluster_tune.tuners.capping import Caps
from cluster_tune.tuners.protocol import STALE, Evaluate, Pair, Problem, Score, runs_of
from cluster_tune.tuners.raced import Search
from cluster_tune.tuners.settings import Count, PopulationSize

MIN_POPULATION = 10
_CROSSOVERS = 100  # forbidden children in a row, before a parent is copied instead

Genes = tuple[Value, ...]  # a value for every parameter, active or not


class Offspring(NamedTuple):
    """A calibration that is yet to be evaluated."""

    genes: Genes
    calibration: Calibration
    pairs: tuple[Pair, ...]


class Individual(NamedTuple):
    """A calibration that has been evaluated."""

    score: Score
    genes: Genes
    calibration: Calibration


@dataclass(frozen=True)
class State:
    """The population, and the calibrations that are waiting to be evaluated."""

    problem: Problem
    caps: Caps
    founders: tuple[Offspring, ...]  # of the first population, and not evaluated yet
    # In the order of the generation's start, best first; a child has the last place.
    population: tuple[Individual, ...] = ()
    mutants: tuple[Offspring, ...] = ()  # of the child, and not tried yet
    evaluated: List[Individual] = field(default_factory=List)

    @property
    def ranked(self) -> tuple[Individual, ...]:
        return tuple(sorted(self.population, key=lambda member: member.score))


def wheel(scores: Sequence[Score]) -> list[float]:
    """Fitness at any sign and scale: share of successes × (worst − own + spread / size)."""
    halves = [score.mean / 2 for score in scores if score.failures < 1]  # cannot overflow
    if not halves:
        return [1.0] * len(scores)
    worst, spread = max(halves), max(halves) - min(halves)
    return [
        (1 - failures) * ((worst - mean / 2) / spread + 1 / len(scores) if spread else 1)
        if failures < 1
        else 0.0
        for failures, mean in scores
    ]


def _filled(space: Space, calibration: Calibration, genes: Genes) -> Genes:
    return tuple(genes[i] if (v := calibration[i]) is None else v for i in range(len(space)))


@dataclass(frozen=True)
class Evoca(Search[State]):
    """A steady-state evolution, with wheel crossover and a hill-climbing mutation."""

    r: Count = 10
    max_population: PopulationSize = 20
    finer: bool = False
    race: bool = True

    def start(self, problem: Problem, rng: Random) -> State:
        return State(problem, Caps.of(problem), self._found(problem, rng))

    def _found(self, problem: Problem, rng: Random) -> tuple[Offspring, ...]:
        """Line 1: each parameter's values spread evenly, and shuffled independently."""
        space = problem.space
        grids = [parameter.grid for parameter in space.parameters]
        size = min(max(MIN_POPULATION, *map(len, grids)), self.max_population)
        size = max(size, len(problem.starts))
        columns = [list(rng.shuffled(self._spread(grid, size))) for grid in grids]
        founders = []
        for i, genes in enumerate(zip(*columns, strict=True)):
            calibration = problem.starts[i] if i < len(problem.starts) else space.complete(genes)
            calibration = calibration or space.sample(rng, lambda p: rng.choice(p.grid))
            pairs = problem.pairs(self.r, rng)
            founders.append(Offspring(_filled(space, calibration, genes), calibration, pairs))
        if problem.history.hints:  # they may mislead, so the starts take turns with the others
            given = len(problem.starts)
            return tuple(filter(None, chain(*zip_longest(founders[:given], founders[given:]))))
        return tuple(founders)

    @staticmethod
    def _spread(grid: Sequence[Value], size: int) -> list[Value]:
        if len(grid) < size:
            return [grid[i % len(grid)] for i in range(size)]
        return [grid[(i * (len(grid) - 1) + (size - 1) // 2) // (size - 1)] for i in range(size)]

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if evaluate.idle > STALE and not state.founders and not state.mutants:
            # Converged, and without noise nothing new can come of it: keep only the best.
            founders = self._found(replace(state.problem, starts=()), rng)
            return replace(state, population=state.ranked[:1], founders=founders[1:])
        if state.founders:
            member, caps = self._evaluate(state.founders[0], None, state.caps, evaluate)
            population = (*state.population, member)
            state = replace(state, founders=state.founders[1:], population=population)
        elif state.mutants:
            *rest, _, child = state.population
            mutant = state.mutants[0]
            member, caps = self._evaluate(mutant, child.score, state.caps, evaluate)  # line 7
            if member.score < child.score:  # lines 8 and 9
                state = replace(state, population=(*rest, member, child), mutants=())
            else:
                state = replace(state, mutants=state.mutants[1:])
        else:
            ranked = state.ranked
            offspring = self._cross(state.problem, ranked, rng)  # line 3
            member, caps = self._evaluate(offspring, None, state.caps, evaluate)  # line 4
            mutants = self._mutate(state.problem, offspring, len(ranked), rng)  # line 6
            state = replace(state, population=(*ranked[:-1], member), mutants=mutants)  # line 5
        evaluate.best(min(state.population, key=lambda member: member.score).calibration)
        return replace(state, evaluated=state.evaluated.push_front(member), caps=caps)

    @staticmethod
    def _evaluate(
        offspring: Offspring, rival: Score | None, caps: Caps, evaluate: Evaluate
    ) -> tuple[Individual, Caps]:
        """Only a mutant has a rival, and can be capped: the wheel needs every member's cost."""
        genes, calibration, pairs = offspring
        score, caps = caps.score(runs_of(calibration, pairs), rival, evaluate)
        return Individual(score, genes, calibration), caps

    def _cross(self, problem: Problem, population: Sequence[Individual], rng: Random) -> Offspring:
        edges = list(accumulate(wheel([member.score for member in population])))

        def parent() -> Individual:
            return population[bisect_right(edges, rng.uniform() * edges[-1], hi=len(edges) - 1)]

        space, pairs = problem.space, problem.pairs(self.r, rng)
        for _ in range(_CROSSOVERS):
            genes = tuple(parent().genes[i] for i in range(len(space)))
            if calibration := space.complete(genes):
                return Offspring(genes, calibration, pairs)
        _, genes, calibration = parent()
        return Offspring(genes, calibration, pairs)

    def _mutate(
        self, problem: Problem, child: Offspring, size: int, rng: Random
    ) -> tuple[Offspring, ...]:
        """Other values for one active parameter: at most min(domain size, population size)."""
        space, current = problem.space, child.calibration
        for i in rng.shuffled(range(len(space))):
            if current[i] is None or not (domain := space.domain(i, current)):
                continue
            values = rng.sample(domain.grid, size + 1)
            if self.finer and domain.kind == "real":
                values = list(dict.fromkeys(domain.sample(rng) for _ in range(size)))
            mutants = []
            for value in [value for value in values if value != current[i]][:size]:
                genes = (*child.genes[:i], value, *child.genes[i + 1 :])
                if calibration := space.complete(genes):
                    mutants.append(Offspring(genes, calibration, problem.pairs(self.r, rng)))
            if mutants:
                return tuple(mutants)
        return ()

    def finalists(self, state: State) -> list[Calibration]:
        return [member.calibration for member in state.ranked]

    def outputs(self, state: State) -> dict[str, Any]:
        named = state.problem.space.named
        return {"population": [named(member.calibration) for member in state.ranked]}
