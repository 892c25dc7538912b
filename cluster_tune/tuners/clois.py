"""CLOIS: Rojas-Morales and Riff, "A Practical Tuner based on Opposite Information".

Comments give the lines of its Algorithm 1. `paired` and `race` are additions to it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from rpds import HashTrieMap, HashTrieSet, List

from cluster_tune.space import Calibration, Random, Value, text
from cluster_tune.tuners.capping import Caps
from cluster_tune.tuners.protocol import Evaluate, Pair, Problem, Score, runs_of
from cluster_tune.tuners.raced import Search
from cluster_tune.tuners.settings import Count, CountOrZero

_FORBIDDEN_DRAWS = 100  # after so many forbidden values, a parameter is taken to have no move

Move = tuple[int, Value]  # a parameter's position, and its new value


class Scored(NamedTuple):
    score: Score
    calibration: Calibration


@dataclass(frozen=True)
class Climb:
    """One restart."""

    current: Scored
    pairs: tuple[Pair, ...]
    visited: HashTrieSet[Calibration]
    tabu: tuple[Move, ...] = ()
    failed_moves: int = 0  # vis_neigh


@dataclass(frozen=True)
class State:
    """The climb under way, and what the finished ones found."""

    problem: Problem
    caps: Caps
    starts: tuple[Calibration, ...] | None  # of the first restarts; None until they are ranked
    part: int = 0  # each restart is one
    climb: Climb | None = None
    results: List[Scored] = field(default_factory=List)  # of the finished restarts, last first
    best: Score | None = None  # of those
    insertions: HashTrieMap[Move, int] = field(default_factory=HashTrieMap)


@dataclass(frozen=True)
class Clois(Search[State]):
    """Hill climbing with restarts, in which a value that did harm is tabu for a while."""

    r: Count = 3
    tabu_size: CountOrZero = 9
    k_nb: Count = 5
    paired: bool = True
    race: bool = True

    def start(self, problem: Problem, rng: Random) -> State:
        starts = problem.starts if len(problem.starts) < 2 else None
        return State(problem, Caps.of(problem), starts)

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        evaluate.phase("search")
        if state.starts is None:
            return self._rank_starts(state, evaluate, rng)
        if state.climb is None:
            state = self._restart(state, evaluate, rng)
        else:
            state = self._move(state, state.climb, evaluate, rng)
        leads = state.climb and (state.best is None or state.climb.current.score < state.best)
        if state.climb and leads:
            evaluate.best(state.climb.current.calibration)
        if state.climb and state.climb.failed_moves >= self.k_nb:  # line 14
            return self._store(state)
        return state

    def _rank_starts(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        """The budget may not reach a restart from each of the user's calibrations."""
        starts, pairs = state.problem.starts, state.problem.pairs(self.r, rng)
        runs = [run for start in starts for run in runs_of(start, pairs)]
        costs, caps = state.caps.costs(runs, [math.inf] * len(runs), evaluate)
        each = len(pairs)
        scored = [Scored(Score.of(costs[i * each :][:each]), x) for i, x in enumerate(starts)]
        scored.sort(key=lambda start: start.score)
        evaluate.best(scored[0].calibration)
        return replace(state, starts=tuple(start.calibration for start in scored), caps=caps)

    def _restart(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        problem = state.problem
        if state.starts and state.part < len(state.starts):
            calibration = state.starts[state.part]
        else:
            calibration = problem.space.sample(rng, lambda p: rng.choice(p.grid))  # line 2
        pairs = problem.pairs(self.r, rng)
        evaluate.note("restart", calibration)
        score, caps = state.caps.score(runs_of(calibration, pairs), None, evaluate)  # line 3
        climb = Climb(Scored(score, calibration), pairs, HashTrieSet([calibration]))
        return replace(state, climb=climb, caps=caps)

    def _move(self, state: State, climb: Climb, evaluate: Evaluate, rng: Random) -> State:
        problem = state.problem
        perturbed = self._perturb(problem, climb, rng)  # line 5
        if perturbed is None:
            return self._store(state)
        move, calibration = perturbed
        pairs = climb.pairs if self.paired else problem.pairs(self.r, rng)
        runs = runs_of(calibration, pairs)
        score, caps = state.caps.score(runs, climb.current.score, evaluate)  # line 6
        if score <= climb.current.score:  # lines 7 to 9
            # Without fresh noise, going back and forth between two ties would never end.
            circling = (self.paired or problem.deterministic) and calibration in climb.visited
            failed_moves = climb.failed_moves + 1 if circling else 0
            visited = climb.visited.insert(calibration)
            moved = Climb(Scored(score, calibration), pairs, visited, climb.tabu, failed_moves)
            return replace(state, climb=moved, caps=caps)
        tabu, insertions = climb.tabu, state.insertions
        if self.tabu_size:  # line 11
            tabu = (*tabu, move)[-self.tabu_size :]
            insertions = insertions.insert(move, (insertions.get(move) or 0) + 1)
            name = problem.space.parameters[move[0]].name
            evaluate.note("tabu", parameter=name, value=move[1])
        stayed = replace(climb, tabu=tabu, failed_moves=climb.failed_moves + 1)  # line 12
        return replace(state, climb=stayed, insertions=insertions, caps=caps)

    def _perturb(
        self, problem: Problem, climb: Climb, rng: Random
    ) -> tuple[Move, Calibration] | None:
        """A random active parameter gets a random other value, neither tabu nor forbidden."""
        space, current = problem.space, climb.current.calibration
        for i in rng.shuffled(range(len(space))):
            if current[i] is None or not (domain := space.domain(i, current)):
                continue
            others = (v for v in rng.shuffled(domain.grid) if v != current[i])
            for value in islice((v for v in others if (i, v) not in climb.tabu), _FORBIDDEN_DRAWS):
                if changed := space.changed(current, i, value, lambda p: rng.choice(p.grid)):
                    return (i, value), changed
        return None

    def _store(self, state: State) -> State:
        """End the restart (line 16)."""
        if state.climb is None:
            return state
        result = state.climb.current
        best = result.score if state.best is None else min(state.best, result.score)
        results = state.results.push_front(result)
        return replace(state, part=state.part + 1, climb=None, results=results, best=best)

    def finalists(self, state: State) -> list[Calibration]:
        results = sorted(self._store(state).results, key=lambda result: result.score)
        return [result.calibration for result in results]

    def outputs(self, state: State) -> dict[str, Any]:
        """The paper's statistics: tabu insertions per parameter and value."""
        counts: dict[str, dict[str, int]] = {}
        for (i, value), count in sorted(
            state.insertions.items(), key=lambda item: (item[0][0], -item[1], text(item[0][1]))
        ):
            counts.setdefault(state.problem.space.parameters[i].name, {})[text(value)] = count
        return {"tabu": counts} if self.tabu_size else {}

    def part(self, state: State) -> int:
        return state.part
