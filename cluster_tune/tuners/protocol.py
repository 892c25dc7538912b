"""What a tuner is, and what it may ask of the engine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from cluster_tune.errors import InputError
from cluster_tune.job import Budget, Constraint, Objective
from cluster_tune.runs import Fidelity, Result, Run
from cluster_tune.space import Calibration, Random, Space

State = TypeVar("State")
T = TypeVar("T")

_SMALL = 2.0**-20
# After this many requests with nothing new, a tuner should try something else if it can.
STALE = 300

Pair = tuple[str, int]  # an instance and a seed
Cost = float | None  # lower is better, whatever the job's direction; None is a failure


class Capped(float):
    """The cost of a run that was stopped at its cap. The true cost is at least this."""


class Partial(float):
    """What a run had reached at a lower fidelity, or when its `Stop` ended it."""


class Score(NamedTuple):
    """Calibrations compare by their share of failures, then by the mean of the rest."""

    failures: float
    mean: float

    @classmethod
    def of(cls, costs: Sequence[Cost]) -> "Score":
        good = [cost for cost in costs if cost is not None]
        if not good:
            return cls(1, 0)
        # Scaling by a power of two is exact, and keeps a sum of the largest floats finite.
        mean = math.fsum(cost * _SMALL for cost in good) / len(good) / _SMALL
        return cls(1 - len(good) / len(costs), min(max(mean, min(good)), max(good)))


class Tally(NamedTuple):
    """A running `Score`."""

    runs: int = 0
    successes: int = 0
    mean: float = 0.0

    def plus(self, cost: Cost) -> "Tally":
        if cost is None:
            return Tally(self.runs + 1, self.successes, self.mean)
        n = self.successes + 1
        return Tally(self.runs + 1, n, self.mean + (cost / n - self.mean / n))

    @property
    def score(self) -> Score:
        return Score(1 - self.successes / self.runs, self.mean)


class Lazy(Generic[T]):
    """A fixed sequence that is drawn only as far as it is read, so a state may hold it.

    Its source must have a random stream of its own.
    """

    def __init__(self, source: Iterator[T]) -> None:
        self._source = source
        self._items: list[T] = []

    def between(self, start: int, stop: int) -> list[T]:
        if stop > len(self._items):
            self._items.extend(islice(self._source, stop - len(self._items)))
        return self._items[start:stop]

    def get(self, i: int) -> T | None:
        """None past the end."""
        return next(iter(self.between(i, i + 1)), None)


class PastRun(NamedTuple):
    """A run that was made before the tuner started."""

    run: Run  # its calibration is one of the present space
    cost: Cost
    result: Result


class History(NamedTuple):
    """What is known before a tuner starts: from an earlier release, job or results folder."""

    # Runs of this target on these instances. They are evidence, and asking for one is free.
    evidence: tuple[PastRun, ...] = ()
    # A group of runs for each other source, with instances and a scale of its own. They may be
    # misleading, so they can only guide the search.
    hints: tuple[tuple[PastRun, ...], ...] = ()


@dataclass(frozen=True)
class Problem:
    """All that a tuner is told of a job."""

    space: Space
    instances: tuple[str, ...]
    deterministic: bool = False
    starts: tuple[Calibration, ...] = ()  # the user's, and the best of the history
    history: History = field(default_factory=History)
    reproducible: bool = True  # if not, the tuner may use `Evaluate.first`
    timed: bool = False  # the cost is the running time
    maximise: bool = False  # the target's own cost is; tuners get it negated
    capping: bool = False  # the cost is the effort spent, and runs may have a cap
    cutoff: float | None = None  # in the cost's unit, where the cost is the effort spent
    failure_cost: Cost = None
    objectives: tuple[Objective, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    relative: bool = False  # each instance counts alike, whatever the size of its costs
    fidelity: Fidelity = None  # if given, runs may have a lower one
    shows_progress: bool = False  # runs may have a `Stop`

    def passes(self, rng: Random) -> Iterator[Pair]:
        """Shuffled passes over the instances with fresh seeds; one pass if seeds do nothing."""
        while True:
            for instance in rng.shuffled(self.instances):
                yield instance, 1 if self.deterministic else rng.seed()
            if self.deterministic:
                return

    def pairs(self, n: int, rng: Random) -> tuple[Pair, ...]:
        """`n` pairs, or as many as exist."""
        return tuple(islice(self.passes(rng), n))

    def common_pairs(self, rng: Random) -> Lazy[Pair]:
        """One list of pairs, whose prefixes many calibrations share."""
        return Lazy(self.passes(Random(rng.seed())))

    def most_pairs(self, n: int) -> int:
        return min(n, len(self.instances)) if self.deterministic else n


def runs_of(calibration: Calibration, pairs: Iterable[Pair]) -> list[Run]:
    return [Run(calibration, instance, seed) for instance, seed in pairs]


class Evaluate(Protocol):
    """What a step asks for runs through, and reports its progress to.

    A step may be executed many times, with guessed costs, and is abandoned by an exception
    where the budget ends. So it must have no effect other than through this object.
    """

    spent: int  # runs charged so far, this step's included; repeated requests are free
    used: float  # `spent` as a budget in runs counts it: a partial run by its share of a full one
    seconds: float  # target time charged so far, this step's included
    # These are as they were when the step began.
    limit: Budget  # in runs and in seconds, as the job gives it
    budget: int  # that in runs, by estimate; it may grow between steps, even after it was spent
    idle: int  # free requests and empty steps since the last charge

    def __call__(self, runs: Sequence[Run]) -> list[Cost]:
        """The costs of some runs. Those of one call are performed side by side."""

    def within_budget(self, runs: Sequence[Run]) -> list[Cost]:
        """The same, but where the budget ends the step goes on, with the costs up to there."""

    def result(self, run: Run) -> Result:
        """All that was measured of a run whose cost has been given."""

    def first(self, runs: Sequence[Run], slots: int) -> tuple[list[Run], int]:
        """Keep some runs going, in their order, until any end or the tuner's `slots` change.

        Gives the runs that have ended, now charged, and its present number of slots. Both depend
        on the machine, and are replayed from the log: call it only if not `Problem.reproducible`.
        """

    def age(self, run: Run) -> float:
        """The seconds for which a run has been under way. Only `once`'s `compute` may ask."""
        return 0.0

    def expect(self, runs: Iterable[Run], doubt: float = 0) -> None:
        """Tell idle workers of runs that will be asked for.

        With `doubt`, each run is that many guesses less likely than the one before it, and the
        hint holds only while the next call waits.
        """
        return

    def once(self, compute: Callable[[], T], meanwhile: Sequence[Run] = ()) -> T:
        """Call `compute` only once, never behind a guess, and replay its value from the log.

        The value must be JSON, and always comes back as JSON would give it: with lists for
        tuples. `compute` must not draw from the step's `rng`: give it a seed drawn outside.
        The runs of `meanwhile` are kept going while it computes, in another thread.
        """

    def best(self, calibration: Calibration) -> None:
        """This is the answer if the budget ends now."""
        return

    def note(self, kind: str, calibration: Calibration | None = None, **detail: Any) -> None:
        """Log an event. `detail` must be JSON."""
        return

    def phase(self, name: str) -> None:
        """Label the runs charged from here on."""
        return


class Tuner(ABC, Generic[State]):
    """Sequential code over an immutable state. Subclasses are frozen dataclasses of settings."""

    revision: ClassVar[int] = 1  # raise it when the same job would ask for other runs
    # Modules that later steps import. The engine loads them while the first runs are under way.
    late_imports: ClassVar[tuple[str, ...]] = ()

    def suited_to(self, problem: Problem) -> "Tuner[Any]":
        """This tuner, or a variant of it for that kind of problem. Raises InputError if none."""
        if problem.objectives or problem.constraints:
            raise InputError("only the tuner 'model' takes several objectives, or constraints")
        return self

    @abstractmethod
    def start(self, problem: Problem, rng: Random) -> State:
        """The state before any run."""

    @abstractmethod
    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        """One short unit of the search."""

    def outputs(self, state: State) -> dict[str, Any]:
        """What the tuner gives besides its best, as JSON."""
        return {}

    def conclusion(self, state: State) -> tuple[Calibration | None, dict[str, Any]] | None:
        """The answer and outputs that the history alone gives, from the state before any run.

        None leaves the answer to the engine, which goes by the cost.
        """
        return None

    def part(self, state: State) -> int:
        """The number of the part, such as a restart, that a state belongs to. It only grows.

        A part's random streams are its own, and its runs should hardly depend on how the parts
        before it ended: idle workers start on several parts at once.
        """
        return 0
