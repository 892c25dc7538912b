"""The end of any tuner's search, on request: a race between the best that it has found."""

from dataclasses import dataclass

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.protocol import Evaluate, Lazy, Pair, Problem, Tuner
from cluster_tune.tuners.race import Race
from cluster_tune.tuners.ranking import ranked

_MOST_FINALISTS = 8
_RUNS_A_FINALIST = 12  # of budget: with fewer, luck would decide the first round


@dataclass(frozen=True)
class State:
    finalists: tuple[Calibration, ...]  # the most promising first
    pairs: Lazy[Pair]
    race: Race | None = None


@dataclass(frozen=True)
class Finish(Tuner[State]):
    """Races the earlier answer against the calibrations that the evidence ranks first."""

    def start(self, problem: Problem, rng: Random) -> State:
        known = (*problem.starts[:1], *ranked(problem.history.evidence), problem.space.default)
        return State(tuple(dict.fromkeys(known))[:_MOST_FINALISTS], problem.common_pairs(rng))

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        evaluate.phase("race")
        field = max(2, evaluate.budget // _RUNS_A_FINALIST)
        race = state.race or Race.between(list(state.finalists[:field]), state.pairs)
        if not race.over:
            race = race.step(evaluate)
        # The leader of an early round is a worse guess than the earlier answer.
        if race.over or len(race.runners) == 2:
            evaluate.best(race.leader)
        return State(state.finalists, state.pairs, race)
