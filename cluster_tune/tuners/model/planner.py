"""Decides the next batch and the answer so far. All of it runs inside `Evaluate.once`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster_tune.space import Calibration, Random, Space
from cluster_tune.tuners.model.history import State, Trial
from cluster_tune.tuners.model.pairs import Pairs

if TYPE_CHECKING:
    from cluster_tune.tuners.model.adviser import Adviser

# The race's share of the budget, and its share while the default is not clearly beaten.
RACE_SHARE, CLOSE_RACE_SHARE = 0.08, 0.16
MAX_RACE_TRIALS, MAX_FINALISTS, TRIALS_PER_FINALIST = 300, 4, 8
RUNS_PER_REPEAT, MAX_REPEATS = 2000, 16  # a trial has one more run for so much more budget
MAX_PROPOSALS = 64  # in a batch; a larger one runs each on more pairs
STRANGERS = 6  # random calibrations from which the search for proposals may also set out
SPARE_DRAWS = 100  # random calibrations that may turn out to be known before a batch is left short


class Plan(NamedTuple):
    trials: Sequence[Trial]
    finalists: Sequence[Calibration]
    answer: Calibration | None
    fits: Any


def plan(state: State, spent: int, budget: int, batch: int, seed: int) -> Plan:
    planner = _Planner(state, spent, budget, batch, Random(seed))
    if all(cost is None for trial in state.trials for cost in trial.costs):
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
        under_way = {trial.calibration for trial in running}
        self.untried = [c for c in state.untried if c not in under_way]
        self.pairs = Pairs(state.problem, (*state.trials, *running), asked + self.size, rng)

    def blindly(self) -> Plan:
        """Until a run has succeeded."""
        answer = self.state.first_success if self.state.trials else None
        return Plan(self._trials(self.untried, self.size, None), (), answer, None)

    def advised(self, adviser: "Adviser") -> Plan:
        answer, finalists = adviser.race.answer(), self.state.finalists
        if not self.size:
            return Plan((), finalists, answer, adviser.fits)
        finalists, trials = self._race(adviser) if self._racing(adviser) else ((), [])
        if runs := self.size - _runs(trials):
            strangers = list(islice(self._random(answer), STRANGERS))
            proposals = adviser.proposals(math.ceil(runs / self.repeats), strangers, self.budget)
            trials += self._trials((*self.untried, *proposals), runs, answer)
        return Plan(trials, finalists, answer, adviser.fits)

    def _racing(self, adviser: "Adviser") -> bool:
        def within(share: float) -> bool:
            runs = min(share * self.budget, MAX_RACE_TRIALS * self.repeats)
            return self.left <= max(runs + self.size / 2, 1.5 * self.size)

        if self.untried or not within(CLOSE_RACE_SHARE):
            return False
        return within(RACE_SHARE) or bool(self.state.finalists) or adviser.race.is_close()

    def _race(self, adviser: "Adviser") -> tuple[tuple[Calibration, ...], list[Trial]]:
        most = min(MAX_FINALISTS, max(2, self.left // (TRIALS_PER_FINALIST * self.repeats)))
        if self.state.finalists:
            finalists = adviser.race.survivors(most)
            # A deterministic target's finalists run out of instances, and others take their place.
            if trials := self.pairs.common(finalists, self.size, self.repeats):
                return tuple(finalists), trials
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

    def _trials(
        self, wanted: Iterable[Calibration], runs: int, answer: Calibration | None
    ) -> list[Trial]:
        """Trials of `runs` runs in all, made up with random calibrations if need be."""
        trials: list[Trial] = []
        calibrations = chain(wanted, islice(self._random(answer), runs + SPARE_DRAWS))
        while runs and (calibration := next(calibrations, None)):
            if trial := self.pairs.trial(calibration, min(self.repeats, runs)):
                trials.append(trial)
                runs -= len(trial.pairs)
        return trials


def _runs(trials: Iterable[Trial]) -> int:
    return sum(len(trial.pairs) for trial in trials)
