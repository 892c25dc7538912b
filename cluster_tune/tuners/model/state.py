"""What the model tuner remembers: plain data, rebuilt on replay from the log alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Cost, Pair, Problem, runs_of

# A fit takes time cubic in the observations. Beyond these many, the middle ones are forgotten:
# the first describe the whole space, and the latest the region that matters.
FIRST_KEPT, LATEST_KEPT = 120, 880


class Observation(NamedTuple):
    """One observation of the model: a calibration on one pair, or on several in a large budget."""

    calibration: Calibration
    pairs: tuple[Pair, ...]
    costs: tuple[Cost, ...] = ()  # empty while it is running


class Batch(NamedTuple):
    observations: tuple[Observation, ...]
    racing: bool = False

    @classmethod
    def from_json(cls, observations: Sequence[Any], racing: bool) -> "Batch":
        return cls(
            tuple(Observation(tuple(t[0]), tuple(map(tuple, t[1]))) for t in observations), racing
        )

    @property
    def runs(self) -> list[Run]:
        return [
            run
            for observation in self.observations
            for run in runs_of(observation.calibration, observation.pairs)
        ]

    def first(self, runs: int) -> "Batch":
        observations = []
        for observation in self.observations:
            if runs > 0:
                observations.append(observation._replace(pairs=observation.pairs[:runs]))
                runs -= len(observation.pairs)
        return self._replace(observations=tuple(observations))

    def with_costs(self, costs: Sequence[Cost]) -> tuple[Observation, ...]:
        rest = iter(costs)
        return tuple(
            t._replace(costs=tuple(next(rest) for _ in t.pairs)) for t in self.observations
        )


@dataclass(frozen=True)
class State:
    problem: Problem
    observations: tuple[Observation, ...] = ()  # finished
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
    def running(self) -> list[Observation]:
        return [observation for batch in self.queue for observation in batch.observations]

    @property
    def first_success(self) -> Calibration:
        """The answer until there is a model: a start or the default, unless those failed."""
        return min(self.observations, key=lambda observation: None in observation.costs).calibration

    def remembered(self, finished: tuple[Observation, ...]) -> tuple[Observation, ...]:
        observations = self.observations + finished
        if len(observations) <= FIRST_KEPT + LATEST_KEPT:
            return observations
        middle = observations[FIRST_KEPT:-LATEST_KEPT]
        spared = [t for t in middle if t.calibration in (self.answer, self.default)]
        return (*observations[:FIRST_KEPT], *spared[-FIRST_KEPT:], *observations[-LATEST_KEPT:])
