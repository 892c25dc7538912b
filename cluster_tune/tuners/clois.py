"""CLOIS: Rojas-Morales and Riff, "A Practical Tuner based on Opposite Information".

Comments give the lines of its Algorithm 1. `paired` and `race` are additions to it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from rpds import HashTrieMap, HashTrieSet

from cluster_tune.space import Calibration, Random, Value, text
from cluster_tune.tuners.protocol import (
    STALE,
    Evaluate,
    Lazy,
    Pair,
    Problem,
    Score,
    Tuner,
    require,
    runs_of,
)
from cluster_tune.tuners.race import Race

RACE_SHARE = 0.2
_FIELD = 20  # restarts whose results are worth a race that costs nothing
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
    problem: Problem
    race_pairs: Lazy[Pair]
    starts: tuple[Calibration, ...] | None  # of the first restarts; None until they are ranked
    part: int = 0  # each restart is one, and so is each race
    climb: Climb | None = None
    results: tuple[Scored, ...] = ()  # of the restarts since the last race
    best: Score | None = None  # of the finished restarts
    insertions: HashTrieMap[Move, int] = field(default_factory=HashTrieMap)
    race: Race | None = None
    champion: Race | None = None  # the race whose winner is the answer
    search_began: int = 0  # runs spent when the last race ended


@dataclass(frozen=True)
class Clois(Tuner[State]):
    r: int = 3
    tabu_size: int = 9
    k_nb: int = 5
    paired: bool = True
    race: bool = True

    def __post_init__(self) -> None:
        require(self, 1, 10_000, "r", "k_nb")
        require(self, 0, 10_000, "tabu_size")

    def start(self, problem: Problem, rng: Random) -> State:
        starts = problem.starts if len(problem.starts) < 2 else None
        return State(problem, problem.common_pairs(rng), starts)

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        if state.race:
            return self._race(state, state.race, evaluate)
        # An exhausted space never reaches the race's share of the budget.
        exhausted = evaluate.idle > STALE and len(state.results) >= _FIELD
        if exhausted or self._time_to_race(state, evaluate.spent, evaluate.budget):
            return self._open_race(state)
        evaluate.phase("search")
        if state.starts is None:
            return self._rank_starts(state, evaluate, rng)
        if state.climb is None:
            state = self._restart(state, evaluate, rng)
        else:
            state = self._move(state, state.climb, evaluate, rng)
        leads = state.climb and (state.best is None or state.climb.current.score < state.best)
        if state.climb and leads and not state.champion:
            evaluate.best(state.climb.current.calibration)
        if state.climb and state.climb.failed_moves >= self.k_nb:  # line 14
            return self._store(state)
        return state

    def _rank_starts(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        """The budget may not reach a restart from each of the user's calibrations."""
        starts, pairs = state.problem.starts, state.problem.pairs(self.r, rng)
        costs = iter(evaluate([run for start in starts for run in runs_of(start, pairs)]))
        scored = [Scored(Score.of(list(islice(costs, len(pairs)))), start) for start in starts]
        scored.sort(key=lambda start: start.score)
        evaluate.best(scored[0].calibration)
        return replace(state, starts=tuple(start.calibration for start in scored))

    def _restart(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        problem = state.problem
        if state.starts and state.part < len(state.starts):
            calibration = state.starts[state.part]
        else:
            calibration = problem.space.sample(rng, lambda p: rng.choice(p.grid))  # line 2
        pairs = problem.pairs(self.r, rng)
        evaluate.note("restart", calibration)
        score = Score.of(evaluate(runs_of(calibration, pairs)))  # line 3
        climb = Climb(Scored(score, calibration), pairs, HashTrieSet([calibration]))
        return replace(state, climb=climb)

    def _move(self, state: State, climb: Climb, evaluate: Evaluate, rng: Random) -> State:
        problem = state.problem
        perturbed = self._perturb(problem, climb, rng)  # line 5
        if perturbed is None:
            return self._store(state)
        move, calibration = perturbed
        pairs = climb.pairs if self.paired else problem.pairs(self.r, rng)
        score = Score.of(evaluate(runs_of(calibration, pairs)))  # line 6
        if score <= climb.current.score:  # lines 7 to 9
            # Without fresh noise, going back and forth between two ties would never end.
            circling = (self.paired or problem.deterministic) and calibration in climb.visited
            failed_moves = climb.failed_moves + 1 if circling else 0
            visited = climb.visited.insert(calibration)
            moved = Climb(Scored(score, calibration), pairs, visited, climb.tabu, failed_moves)
            return replace(state, climb=moved)
        tabu, insertions = climb.tabu, state.insertions
        if self.tabu_size:  # line 11
            tabu = (*tabu, move)[-self.tabu_size :]
            insertions = insertions.insert(move, (insertions.get(move) or 0) + 1)
            name = problem.space.parameters[move[0]].name
            evaluate.note("tabu", parameter=name, value=move[1])
        stayed = replace(climb, tabu=tabu, failed_moves=climb.failed_moves + 1)  # line 12
        return replace(state, climb=stayed, insertions=insertions)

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
        results = (*state.results, result) if self.race else ()
        return replace(state, part=state.part + 1, climb=None, results=results, best=best)

    def _time_to_race(self, state: State, spent: int, budget: int) -> bool:
        return self.race and budget - spent <= RACE_SHARE * (budget - state.search_began)

    def _open_race(self, state: State) -> State:
        state, space = self._store(state), state.problem.space
        results = sorted(state.results, key=lambda result: result.score)
        entrants = [state.champion.leader] if state.champion else []
        entrants += [result.calibration for result in results]
        if space.states_default and not state.champion:
            entrants.insert(1, space.default)
        race = Race.between(list(dict.fromkeys(entrants)), state.race_pairs)
        return replace(state, results=(), race=race)

    def _race(self, state: State, race: Race, evaluate: Evaluate) -> State:
        evaluate.phase("race")
        race, champion = race.step(evaluate), state.champion
        # A race on what a small increase of the budget leaves must not undo a long one.
        counts = race.done > 0 and (champion is None or 2 * race.done >= champion.done)
        if counts:
            evaluate.best(race.leader)
        if not race.over:
            return replace(state, race=race)
        return replace(
            state,
            part=state.part + 1,
            race=None,
            champion=race if counts else champion,
            search_began=evaluate.spent,
        )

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
