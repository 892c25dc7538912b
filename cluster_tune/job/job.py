"""A job: its target, space, instances, tuners and budget."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from cluster_tune.job.cluster import Cluster
from cluster_tune.job.goals import MACHINE_MEASUREMENTS, Constraint, Objective, measurement_names
from cluster_tune.job.target import Command, Target
from cluster_tune.space import Calibration, Random, Space

DEFAULT_TUNER = "model"
_TEST_RUNS = 30  # for each candidate, where the job does not say how many seeds


class Budget(NamedTuple):
    """Runs, seconds of target time, or whichever ends first."""

    runs: int | None = None
    seconds: float | None = None

    def times(self, factor: float) -> "Budget":
        runs, seconds = self
        return Budget(runs and max(1, round(runs * factor)), seconds and seconds * factor)


@dataclass(frozen=True)
class Instance:
    """One input of the target, such as a file, that a calibration is run on."""

    # Identifies it wherever the job's folder lies: the path or line as the user wrote it.
    name: str
    # What the target is given: an absolute path, or a name that only the target understands.
    given: str
    # Further arguments on its line: irace's options, or ParamILS's instance information.
    extra: tuple[str, ...] = ()
    file: str | None = None  # the file behind it, if any
    reference: float | None = None  # its best-known value; the cost is then the gap in per cent
    category: str | None = None
    number: int | float | None = None  # listed as a number, which a function then gets for `given`
    features: tuple[float, ...] = ()  # the same ones for every instance that has any


# The only training instance of a job that names none, such as a function with its own data.
NO_INSTANCE = Instance("(none)", "none")


@dataclass(frozen=True)
class Entry:
    """One tuner of a campaign, under one set of settings."""

    label: str
    tuner: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    # The job's parameters in the same order, with other domains: numbers may have any range or
    # list of the same type, and lists may only lose values.
    space: Space | None = None
    budget_factor: float = 1.0


@dataclass(frozen=True)
class Job:
    """A tuning as its user asked for it, whichever file or call it came from."""

    name: str
    target: Target
    space: Space
    train: tuple[Instance, ...]
    budget: Budget
    entries: tuple[Entry, ...] = (Entry(DEFAULT_TUNER, DEFAULT_TUNER),)
    repetitions: int = 1
    seed: int = 1
    starts: tuple[Calibration, ...] = ()  # calibrations that every tuner tries first
    test: tuple[Instance, ...] = ()
    # Runs on each test instance. None picks enough for an interval, and 0 asks for no test.
    test_seeds: int | None = None
    rank_by_run: bool = False  # rank tests pair every run, and not each instance's mean
    compare: Mapping[str, Calibration] = field(default_factory=dict)  # tested beside the answers
    wall_limit: float | None = None  # seconds after which `run` pauses
    good_enough: float | None = None  # the search ends when the answer's training cost reaches it
    patience: int | None = None  # the search ends after so many runs without a better answer
    look_ahead: bool = True
    reproducible: bool | None = None  # as the job states it; see `one_answer`
    objectives: tuple[Objective, ...] = ()  # two or three; none if the cost is the only one
    constraints: tuple[Constraint, ...] = ()
    # With "relative", each instance counts alike, whatever the size or sign of its costs.
    aggregate: Literal["mean", "relative"] = "mean"
    cluster: Cluster = field(default_factory=Cluster)
    notices: tuple[str, ...] = ()  # what the reader wants the user to know, shown once
    file: str | None = field(default=None, compare=False)  # the file that says all of it

    @cached_property
    def instances(self) -> dict[str, Instance]:
        return {instance.name: instance for instance in (*self.train, *self.test)}

    @property
    def has_instances(self) -> bool:
        return self.train != (NO_INSTANCE,)

    @cached_property
    def maximise(self) -> bool:
        """Whether a higher `Result.cost` is better."""
        return self.target.maximise and self.train[0].reference is None

    @property
    def one_answer(self) -> bool:
        """Whether tuners must ask for the same runs, whichever of them happen to finish first."""
        if self.reproducible is not None:
            return self.reproducible
        program = self.target.program
        own = program.metrics if isinstance(program, Command) else {}
        names = set(measurement_names(self.objectives, self.constraints)).difference(own)
        by_clock = self.target.timed or self.target.progress_by_clock
        by_machine = by_clock or not names.isdisjoint(MACHINE_MEASUREMENTS)
        return self.budget.seconds is None and not by_machine

    @cached_property
    def test_pairs(self) -> list[tuple[str, int]]:
        """An instance's seeds depend only on its name, so more instances or seeds repeat no run."""
        if self.test_seeds == 0:
            return []
        if self.target.deterministic or not self.test:
            return [(instance.name, 1) for instance in self.test]
        seeds = self.test_seeds or math.ceil(_TEST_RUNS / len(self.test))
        streams = [(i.name, Random(self.seed, "test", i.name)) for i in self.test]
        return list(
            dict.fromkeys((name, rng.seed()) for name, rng in streams for _ in range(seeds))
        )
