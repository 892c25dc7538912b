"""Decides the next batch and the answer so far. All of it runs inside `Evaluate.once`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster_tune.space import Calibration, Random, Space
from cluster_tune.tuners.model.pairs import Pairs
from cluster_tune.tuners.model.state import Observation, State

if TYPE_CHECKING:
    from cluster_tune.tuners.model.adviser import Adviser

# The race's share of the budget, and its share while the default is not clearly beaten.
RACE_SHARE, CLOSE_RACE_SHARE = 0.08, 0.16
MAX_RACE_OBSERVATIONS, MAX_FINALISTS, OBSERVATIONS_PER_FINALIST = 300, 4, 8
RUNS_PER_REPEAT, MAX_REPEATS = 2000, 16  # an observation has one more run for so much more budget
MAX_PROPOSALS = 64  # in a batch; a larger one runs each on more pairs
STRANGERS = 6  # random calibrations from which the search for proposals may also set out
SPARE_DRAWS = 100  # random calibrations that may turn out to be known before a batch is left short


class Decision(NamedTuple):
    observations: Sequence[Observation]
    finalists: Sequence[Calibration]
    answer: Calibration | None
    fits: Any


def plan(state: State, spent: int, budget: int, batch: int, seed: int) -> Decision:
    planner = _Planner(state, spent, budget, batch, Random(seed))
    if all(cost is None for observation in state.observations for cost in observation.costs):
        return planner.blindly()
    # NumPy and SciPy load while the first batches run.
    from cluster_tune.tuners.model.adviser import Adviser, one_thread

    with one_thread():
        return planner.advised(Adviser(state, spent, seed))


def _neighbour(space: Space, centre: Calibration, rng: Random) -> Calibration:
    """Redraw up to half of the parameters."""
    redrawn = set(rng.sample(range(len(space)), 1 + rng.below(math.ceil(len(space) / 2))))
    values = [None if i in redrawn else value for i, value in enumerate(centre)]
    return space.complete(values, lambda parameter: parameter.sample(rng)) or space.sample(rng)


class _Planner:
    def __init__(self, state: State, spent: int, budget: int, batch: int, rng: Random) -> None:
        self.state, self.budget, self.rng = state, budget, rng
        running = state.running
        asked = spent + _runs(running)
        self.left = max(budget - asked, 0)
        self.size = min(batch, self.left)
        self.repeats = max(
            min(math.ceil(budget / RUNS_PER_REPEAT), MAX_REPEATS, batch),
            math.ceil(batch / MAX_PROPOSALS),
        )
        under_way = {observation.calibration for observation in running}
        self.untried = [c for c in state.untried if c not in under_way]
        self.pairs = Pairs(state.problem, (*state.observations, *running), asked + self.size, rng)

    def blindly(self) -> Decision:
        """Until a run has succeeded."""
        answer = self.state.first_success if self.state.observations else None
        return Decision(self._observations(self.untried, self.size, None), (), answer, None)

    def advised(self, adviser: "Adviser") -> Decision:
        answer, finalists = adviser.referee.answer(), self.state.finalists
        if not self.size:
            return Decision((), finalists, answer, adviser.fits)
        finalists, observations = self._race(adviser) if self._racing(adviser) else ((), [])
        if runs := self.size - _runs(observations):
            strangers = list(islice(self._random(answer), STRANGERS))
            proposals = adviser.proposals(math.ceil(runs / self.repeats), strangers, self.budget)
            observations += self._observations((*self.untried, *proposals), runs, answer)
        return Decision(observations, finalists, answer, adviser.fits)

    def _racing(self, adviser: "Adviser") -> bool:
        def within(share: float) -> bool:
            runs = min(share * self.budget, MAX_RACE_OBSERVATIONS * self.repeats)
            return self.left <= max(runs + self.size / 2, 1.5 * self.size)

        if self.untried or not within(CLOSE_RACE_SHARE):
            return False
        return within(RACE_SHARE) or bool(self.state.finalists) or adviser.referee.is_close()

    def _race(self, adviser: "Adviser") -> tuple[tuple[Calibration, ...], list[Observation]]:
        most = min(MAX_FINALISTS, max(2, self.left // (OBSERVATIONS_PER_FINALIST * self.repeats)))
        if self.state.finalists:
            finalists = adviser.referee.survivors(most)
            # A deterministic target's finalists run out of instances, and others take their place.
            if observations := self.pairs.common(finalists, self.size, self.repeats):
                return tuple(finalists), observations
        finalists = adviser.finalists(most)
        return tuple(finalists), self.pairs.common(finalists, self.size, self.repeats)

    def _random(self, answer: Calibration | None) -> Iterator[Calibration]:
        """Every other one lies near a start, the default or the answer, where there is one."""
        problem = self.state.problem
        centres = [c for c in (*problem.starts, self.state.default, answer) if c]
        while True:
            yield problem.space.sample(self.rng)
            if centres:
                yield _neighbour(problem.space, self.rng.choice(centres), self.rng)

    def _observations(
        self, wanted: Iterable[Calibration], runs: int, answer: Calibration | None
    ) -> list[Observation]:
        """Observations of `runs` runs in all, made up with random calibrations if need be."""
        observations: list[Observation] = []
        calibrations = chain(wanted, islice(self._random(answer), runs + SPARE_DRAWS))
        while runs and (calibration := next(calibrations, None)):
            if observation := self.pairs.observation(calibration, min(self.repeats, runs)):
                observations.append(observation)
                runs -= len(observation.pairs)
        return observations


def _runs(observations: Iterable[Observation]) -> int:
    return sum(len(observation.pairs) for observation in observations)
