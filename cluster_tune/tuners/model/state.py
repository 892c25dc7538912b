"""What the model tuner remembers: plain data, rebuilt on replay from the log alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.protocol import Cost, Pair, Problem, runs_of

# A fit takes time cubic in the observations. Beyond these many, the middle ones are forgotten:
# the first describe the whole space, and the latest the region that matters.
FIRST_KEPT, LATEST_KEPT = 120, 880


class Reading(NamedTuple):
    """What the tuner keeps of one run's result."""

    cost: Cost
    seconds: float = 0.0
    rejected: bool = False  # the target says that this calibration is useless
    measurements: tuple[float, ...] = ()  # those that objectives and constraints name


class Observation(NamedTuple):
    """One data point of the model: a calibration on one pair, or on several in a large budget."""

    calibration: Calibration
    pairs: tuple[Pair, ...]
    outcomes: tuple[Reading, ...] = ()  # empty until its runs have ended

    @property
    def runs(self) -> list[Run]:
        return runs_of(self.calibration, self.pairs)

    @property
    def costs(self) -> list[Cost]:
        return [outcome.cost for outcome in self.outcomes]

    def with_outcomes(self, outcomes: Iterable[Reading | None]) -> "Observation":
        """With an outcome for each pair. The pairs that get None are left out."""
        kept = [(p, outcome) for p, outcome in zip(self.pairs, outcomes, strict=True) if outcome]
        return Observation(self.calibration, tuple(p for p, _ in kept), tuple(o for _, o in kept))


def count_runs(observations: Iterable[Observation]) -> int:
    return sum(len(observation.pairs) for observation in observations)


def successes(observations: Iterable[Observation]) -> list[Observation]:
    """The observations without their failed runs."""
    cut = (
        seen.with_outcomes(None if outcome.cost is None else outcome for outcome in seen.outcomes)
        if None in seen.costs
        else seen
        for seen in observations
    )
    return [seen for seen in cut if seen.pairs]


def thinned(observations: Sequence[Observation], spared: Iterable[Any]) -> tuple[Observation, ...]:
    """As many as a model can take. Those of the `spared` calibrations are the last to go."""
    if len(observations) <= FIRST_KEPT + LATEST_KEPT:
        return tuple(observations)
    wanted = set(spared)
    middle = [seen for seen in observations[FIRST_KEPT:-LATEST_KEPT] if seen.calibration in wanted]
    return (*observations[:FIRST_KEPT], *middle[-FIRST_KEPT:], *observations[-LATEST_KEPT:])


@dataclass(frozen=True)
class State:
    """The model tuner between two steps."""

    problem: Problem
    backlog: Backlog
    finished: tuple[Observation, ...] = ()  # the history's evidence, then the tuner's own
    running: tuple[Observation, ...] = ()  # the backlog's runs, as they were planned
    ended: Mapping[Run, Reading] = field(default_factory=dict)  # the runs of those that have ended
    racing: frozenset[Run] = frozenset()  # the backlog's runs that belong to the race
    inherited: int = 0  # runs of evidence
    made: int = 0  # the tuner's own runs that have ended
    hints: tuple[tuple[Observation, ...], ...] = ()  # a group for each source
    guides: dict[str, Any] = field(default_factory=dict)  # a cache for the hints' models
    proven: tuple[Calibration, ...] = ()  # the starts that have evidence, an earlier answer first
    untried: tuple[Calibration, ...] = ()  # of the starts and the default
    rejected: frozenset[Calibration] = frozenset()
    finalists: tuple[Calibration, ...] = ()  # empty outside the race
    answer: Calibration | None = None
    outputs: dict[str, Any] = field(default_factory=dict)
    fits: Any = None  # the models' hyperparameters, as JSON
    fruitless: int = 0  # attempts in a row that found no new run to make

    @property
    def default(self) -> Calibration | None:
        """The calibration to beat, if the user stated one."""
        space = self.problem.space
        return (
            space.default if space.states_default and space.default not in self.rejected else None
        )

    @cached_property
    def observations(self) -> list[Observation]:
        """All that is known. Every run of a rejected calibration counts as failed."""
        partial = (seen.with_outcomes(map(self.ended.get, seen.runs)) for seen in self.running)
        return [
            seen.with_outcomes(outcome._replace(cost=None) for outcome in seen.outcomes)
            if seen.calibration in self.rejected
            else seen
            for seen in (*self.finished, *partial)
            if seen.pairs
        ]

    @property
    def first_success(self) -> Calibration:
        """The answer until there is a model: a start or the default, unless those failed."""
        return min(
            self.observations, key=lambda o: (o.calibration in self.rejected, None in o.costs)
        ).calibration

    def after(self, outcomes: Mapping[Run, Reading]) -> "State":
        """The state once some of the running observations' runs have ended."""
        ended, finished, running = {**self.ended, **outcomes}, list(self.finished), []
        tried = {run.calibration for run in outcomes}
        for seen in self.running:
            if seen.calibration in tried and all(run in ended for run in seen.runs):
                finished.append(seen.with_outcomes(map(ended.pop, seen.runs)))
            else:
                running.append(seen)
        return replace(
            self,
            finished=thinned(finished, (self.answer, self.default, *self.finalists, *self.proven)),
            running=tuple(running),
            ended=ended,
            racing=self.racing.difference(outcomes),
            made=self.made + len(outcomes),
            untried=tuple(c for c in self.untried if c not in tried),
            rejected=self.rejected | {r.calibration for r, o in outcomes.items() if o.rejected},
        )
