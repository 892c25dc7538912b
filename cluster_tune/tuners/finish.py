"""The end of any tuner's search, on request: a race between the best that it has found."""

from dataclasses import dataclass

from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Evaluate, Problem, Tuner
from cluster_tune.tuners.race import Race
from cluster_tune.tuners.ranking import ranked

_MOST_FINALISTS = 8


@dataclass(frozen=True)
class Finish(Tuner[Race]):
    """Races the calibrations that the evidence ranks first.

    The earlier answer takes the default's place in the race: it leads until it is clearly beaten.
    """

    def start(self, problem: Problem, rng: Random) -> Race:
        known = (*problem.starts[:1], *ranked(problem.history.evidence), problem.space.default)
        finalists = list(dict.fromkeys(known))[:_MOST_FINALISTS]
        return Race.between(finalists, problem.common_pairs(rng), problem, holder=finalists[0])

    def step(self, state: Race, evaluate: Evaluate, rng: Random) -> Race:
        evaluate.phase("race")
        race = state if state.over else state.step(evaluate)
        # The leader of an early round is a worse guess than the earlier answer.
        if race.done and (race.over or (race.places == 2 and len(race.runners) <= 3)):
            evaluate.best(race.leader)
        return race
