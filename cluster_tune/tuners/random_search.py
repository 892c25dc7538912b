"""The baseline: uniform calibrations, all on the same r pairs."""

from dataclasses import dataclass

from cluster_tune.space import Random
from cluster_tune.tuners.capping import Caps
from cluster_tune.tuners.protocol import Evaluate, Pair, Problem, Score, Tuner, runs_of
from cluster_tune.tuners.settings import Count


@dataclass(frozen=True)
class State:
    """The common pairs, how many calibrations have been drawn, and the best score so far."""

    problem: Problem
    pairs: tuple[Pair, ...]
    caps: Caps
    drawn: int = 0
    best: Score | None = None


@dataclass(frozen=True)
class RandomSearch(Tuner[State]):
    """Tries the starts and then random calibrations, and keeps the best mean."""

    r: Count = 5

    def start(self, problem: Problem, rng: Random) -> State:
        return State(problem, problem.pairs(self.r, rng), Caps.of(problem))

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        space, starts = state.problem.space, state.problem.starts
        calibration = starts[state.drawn] if state.drawn < len(starts) else space.sample(rng)
        score, caps = state.caps.score(runs_of(calibration, state.pairs), state.best, evaluate)
        if better := state.best is None or score < state.best:
            evaluate.best(calibration)
        best = score if better else state.best
        return State(state.problem, state.pairs, caps, state.drawn + 1, best)
