"""Decides the next batch and the answer so far. Everything here runs once, inside `evaluate.once`."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.design import scattered
from cluster_tune.tuners.model.history import State, Trial
from cluster_tune.tuners.model.pairs import Pairs

if TYPE_CHECKING:
    from cluster_tune.tuners.model.adviser import Adviser

RACE_SHARE = 0.15
RUNS_PER_REPEAT, MAX_REPEATS = 2000, 16  # a trial has one more run for so much more budget
MAX_PROPOSALS = 64  # in a batch; a larger one repeats each on more pairs
MAX_FINALISTS = 5
SPARE_DRAWS = 100  # random calibrations that may turn out to be known before a batch is left short


class Plan(NamedTuple):
    trials: Sequence[Trial]
    finalists: Sequence[Calibration]
    answer: Calibration | None
    fits: Any


def plan(state: State, spent: int, budget: int, batch: int, seed: int) -> Plan:
    if all(cost is None for trial in state.trials for cost in trial.costs):
        return _Planner(state, None, spent, budget, batch, seed).plan()
    # NumPy and SciPy load while the first batches run.
    from cluster_tune.tuners.model.adviser import Adviser, one_thread

    with one_thread():
        return _Planner(state, Adviser(state, spent, seed), spent, budget, batch, seed).plan()


class _Planner:
    def __init__(
        self,
        state: State,
        adviser: "Adviser | None",
        spent: int,
        budget: int,
        batch: int,
        seed: int,
    ) -> None:
        self.state, self.adviser, self.budget, self.rng = state, adviser, budget, Random(seed)
        asked = spent + sum(len(trial.pairs) for trial in state.running)
        self.left = max(budget - asked, 0)
        self.size = min(batch, self.left)
        self.repeats = max(
            min(math.ceil(budget / RUNS_PER_REPEAT), MAX_REPEATS, batch),
            math.ceil(batch / MAX_PROPOSALS),
        )
        self.race_runs = round(RACE_SHARE * budget)
        running = {trial.calibration for trial in state.running}
        self.untried = [c for c in state.untried if c not in running]
        trials = (*state.trials, *state.running)
        self.pairs = Pairs(state.problem, trials, asked + self.size, self.rng)

    def plan(self) -> Plan:
        adviser, state = self.adviser, self.state
        if adviser is None:
            answer = state.first_success if state.trials else None
            return Plan(self._trials(self.untried, self.size), (), answer, state.fits)
        finalists: Sequence[Calibration] = ()
        trials: list[Trial] = []
        if not self.size:
            finalists = state.finalists
        elif self.left <= self.race_runs + self.size // 2 and not self.untried:
            finalists = self._finalists(adviser)
            trials = self.pairs.common(finalists, self.size, self.repeats)
        if runs := self.size - sum(len(trial.pairs) for trial in trials):
            count = math.ceil(runs / self.repeats)
            proposals = adviser.proposals(count, self._scattered(24), self.left / self.budget)
            trials += self._trials((*self.untried, *proposals), runs)
        return Plan(trials, finalists, adviser.race.answer(), adviser.fits)

    def _finalists(self, adviser: "Adviser") -> list[Calibration]:
        most = min(MAX_FINALISTS, max(2, self.left // (12 * self.repeats)))
        if self.state.finalists:
            return adviser.race.survivors(most)
        return adviser.finalists(most)

    def _scattered(self, count: int) -> list[Calibration]:
        return list(islice(self._draws(), count))

    def _draws(self) -> Iterable[Calibration]:
        state = self.state
        known = (*state.problem.starts, state.default, self.adviser and state.answer)
        return scattered(state.problem.space, [c for c in known if c], self.rng)

    def _trials(self, calibrations: Iterable[Calibration], runs: int) -> list[Trial]:
        """Trials of `runs` runs in all, made up with random calibrations if need be."""
        trials = []
        for calibration in chain(calibrations, islice(self._draws(), runs + SPARE_DRAWS)):
            if not runs:
                break
            if trial := self.pairs.trial(calibration, min(self.repeats, runs)):
                trials.append(trial)
                runs -= len(trial.pairs)
        return trials
