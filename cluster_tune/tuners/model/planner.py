"""Decides the next batch and the answer so far. All of it runs inside `Evaluate.once`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol

from cluster_tune.space import Calibration, Random, Space
from cluster_tune.tuners.model.allowance import Allowance
from cluster_tune.tuners.model.pairs import Pairs
from cluster_tune.tuners.model.state import Observation, State, count_runs, successes
from cluster_tune.tuners.protocol import Pair

MAX_RACE_OBSERVATIONS = 300
RUNS_PER_REPEAT, MAX_REPEATS = 2000, 16  # an observation has one more run for so much more budget
MAX_PROPOSALS = 64  # in a batch; a larger one runs each on more pairs
BLIND_BATCHES = 2  # at the start, which are drawn at random
STRANGERS = 6  # random calibrations from which the search for proposals may also set out
SPARE_DRAWS = 100  # random calibrations that may turn out to be known before a batch is left short


class Conclusion(NamedTuple):
    """The result of a tuning, as it stands."""

    answer: Calibration
    outputs: dict[str, Any]  # as `Tuner.outputs` gives them


class Adviser(Protocol):
    """Fitted models, as the planner sees them. One is made of a state and a seed.

    `left` is the number of runs that remain to be planned, and `repeats` that of an observation.
    """

    fits: Any  # the hyperparameters, as JSON

    def verdict(self) -> Conclusion:
        """The result if the budget ended now."""

    def proposals(self, count: int, strangers: list[Calibration], budget: int) -> list[Calibration]:
        """Calibrations worth a run, of which the first `count` are taken that can have one.

        The search for them may also set out from `strangers`.
        """

    def race_runs(self, budget: float) -> float:
        """How many runs of a budget the final race should have."""

    def nominees(self, left: int, repeats: int) -> list[Calibration]:
        """The finalists with which a race begins."""

    def survivors(self, left: int, repeats: int) -> list[Calibration]:
        """The finalists with which the race goes on."""


class Decision(NamedTuple):
    """What a round of planning writes to the log."""

    batch: Sequence[tuple[Calibration, Sequence[Pair]]]
    finalists: Sequence[Calibration]
    answer: Calibration | None
    outputs: dict[str, Any]
    fits: Any


def plan(state: State, allowed: Allowance, adviser: str, seed: int) -> Decision:
    """`adviser` names a class, as `module:name`."""
    planner = _Planner(state, allowed, Random(seed))
    opening = planner.asked < BLIND_BATCHES * allowed.batch <= allowed.left and allowed.size
    if (opening and not state.fruitless) or not successes(state.observations):
        return planner.blindly()
    from cluster_tune.tuners.model.fitting import one_thread

    with one_thread():
        return planner.advised(resolve_name(adviser)(state, seed))


def _neighbour(space: Space, centre: Calibration, rng: Random) -> Calibration:
    """Redraw up to half of the parameters."""
    redrawn = set(rng.sample(range(len(space)), 1 + rng.below(math.ceil(len(space) / 2))))
    values = [None if i in redrawn else value for i, value in enumerate(centre)]
    return space.complete(values, lambda parameter: parameter.sample(rng)) or space.sample(rng)


class _Planner:
    """Fills one batch: with the race's runs, with proposals, or with random calibrations."""

    def __init__(self, state: State, allowed: Allowance, rng: Random) -> None:
        self.state, self.allowed, self.rng = state, allowed, rng
        self.budget = state.inherited + allowed.own
        self.asked = self.budget - allowed.left
        self.repeats = min(math.ceil(self.budget / RUNS_PER_REPEAT), MAX_REPEATS, allowed.batch)
        under_way = {observation.calibration for observation in state.running}
        self.untried = [c for c in state.untried if c not in under_way]
        known = (*state.finished, *state.running)
        self.pairs = Pairs(state.problem, known, self.asked + allowed.size, rng)

    def blindly(self) -> Decision:
        """For the first batches, and until a run has succeeded."""
        answer = self.state.first_success if self.state.observations else None
        batch = self._batch(self.untried, self.allowed.size, None)
        return Decision([seen[:2] for seen in batch], (), answer, {}, None)

    def advised(self, adviser: Adviser) -> Decision:
        verdict, size = adviser.verdict(), self.allowed.size
        if not size:
            return Decision((), self.state.finalists, *verdict, adviser.fits)
        self.repeats = max(self.repeats, math.ceil(size / MAX_PROPOSALS))
        finalists, batch = self._race(adviser) if self._racing(adviser) else ([], [])
        if runs := size - count_runs(batch):
            strangers = list(islice(self._random(verdict.answer), STRANGERS))
            proposals = adviser.proposals(math.ceil(runs / self.repeats), strangers, self.budget)
            batch += self._batch((*self.untried, *proposals), runs, verdict.answer)
        return Decision([seen[:2] for seen in batch], finalists, *verdict, adviser.fits)

    def _racing(self, adviser: Adviser) -> bool:
        own, left, _, size = self.allowed
        # After much earlier work the race is longer than the new budget alone would make it.
        runs = adviser.race_runs(math.sqrt(own * self.budget))
        runs = min(runs, MAX_RACE_OBSERVATIONS * self.repeats)
        return not self.untried and left <= max(runs + size / 2, 1.5 * size)

    def _race(self, adviser: Adviser) -> tuple[list[Calibration], list[Observation]]:
        # A deterministic target's finalists run out of instances, and others take their place.
        ways = (adviser.survivors, adviser.nominees) if self.state.finalists else [adviser.nominees]
        deal = self.pairs.levelled if self.state.problem.objectives else self.pairs.common
        for choose in ways:
            chosen = choose(self.allowed.left, self.repeats)
            finalists = [c for c in chosen if c not in self.state.rejected]
            if finalists and (batch := deal(finalists, self.allowed.size, self.repeats)):
                return finalists, batch
        return finalists, []

    def _random(self, answer: Calibration | None) -> Iterator[Calibration]:
        """Every other one lies near a start, the default or the answer, where there is one."""
        problem = self.state.problem
        centres = [c for c in (*problem.starts, self.state.default, answer) if c]
        while True:
            yield problem.space.sample(self.rng)
            if centres:
                yield _neighbour(problem.space, self.rng.choice(centres), self.rng)

    def _batch(
        self, wanted: Iterable[Calibration], runs: int, answer: Calibration | None
    ) -> list[Observation]:
        """Observations of `runs` runs in all, made up with random calibrations if need be."""
        batch: list[Observation] = []
        drawn = chain(wanted, islice(self._random(answer), runs + SPARE_DRAWS))
        calibrations = (c for c in drawn if c not in self.state.rejected)
        while runs and (calibration := next(calibrations, None)):
            if observation := self.pairs.observation(calibration, min(self.repeats, runs)):
                batch.append(observation)
                runs -= len(observation.pairs)
        return batch
