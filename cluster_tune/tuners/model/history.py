"""What the model tuner remembers: plain data, rebuilt on replay from the log alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Cost, Pair, Problem, runs_of

# The model is exact, and so cubic in its trials. Beyond these many it forgets the middle ones:
# the first describe the whole space, and the latest the region that matters.
FIRST_KEPT, LATEST_KEPT = 120, 880


class Trial(NamedTuple):
    """One observation of the model: a calibration on one pair, or on several in a large budget."""

    calibration: Calibration
    pairs: tuple[Pair, ...]
    costs: tuple[Cost, ...] = ()  # empty while it is running


class Batch(NamedTuple):
    trials: tuple[Trial, ...]
    racing: bool = False

    @classmethod
    def from_json(cls, trials: Sequence[Any], racing: bool) -> "Batch":
        return cls(tuple(Trial(tuple(t[0]), tuple(map(tuple, t[1]))) for t in trials), racing)

    @property
    def runs(self) -> list[Run]:
        return [run for trial in self.trials for run in runs_of(trial.calibration, trial.pairs)]

    def first(self, runs: int) -> "Batch":
        trials = []
        for trial in self.trials:
            if runs > 0:
                trials.append(trial._replace(pairs=trial.pairs[:runs]))
                runs -= len(trial.pairs)
        return self._replace(trials=tuple(trials))

    def with_costs(self, costs: Sequence[Cost]) -> tuple[Trial, ...]:
        rest = iter(costs)
        return tuple(t._replace(costs=tuple(next(rest) for _ in t.pairs)) for t in self.trials)


@dataclass(frozen=True)
class State:
    problem: Problem
    trials: tuple[Trial, ...] = ()  # finished
    queue: tuple[Batch, ...] = ()  # proposed; the first is the next to be awaited
    untried: tuple[Calibration, ...] = ()  # of the starts and the default
    finalists: tuple[Calibration, ...] = ()  # empty outside the race
    answer: Calibration | None = None
    fits: Any = None  # the models' hyperparameters, as JSON
    fruitless: int = 0  # steps in a row that were charged for nothing

    @property
    def default(self) -> Calibration | None:
        """The calibration to beat, if the user stated one."""
        space = self.problem.space
        return space.default if space.states_default else None

    @property
    def running(self) -> list[Trial]:
        return [trial for batch in self.queue for trial in batch.trials]

    @property
    def first_success(self) -> Calibration:
        """The answer until there is a model: a start or the default, unless those failed."""
        return min(self.trials, key=lambda trial: None in trial.costs).calibration

    def remembered(self, finished: tuple[Trial, ...]) -> tuple[Trial, ...]:
        trials = self.trials + finished
        if len(trials) <= FIRST_KEPT + LATEST_KEPT:
            return trials
        middle = trials[FIRST_KEPT:-LATEST_KEPT]
        spared = [t for t in middle if t.calibration in (self.answer, self.default)]
        return (*trials[:FIRST_KEPT], *spared[-FIRST_KEPT:], *trials[-LATEST_KEPT:])
