"""What the model tuner remembers: plain data, rebuilt on replay from the log alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rpds import List

from cluster_tune.job import Budget
from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.protocol import PastRun, Problem


class Decision(NamedTuple):
    """What a round of planning leaves for the next, besides its runs."""

    answer: Calibration | None = None
    outputs: Mapping[str, Any] = {}  # as `Tuner.outputs` gives them
    finalists: Sequence[Calibration] = ()  # those that are in the race
    nominated: Sequence[Calibration] = ()  # the model's nominees, now or earlier, that may enter it
    debt: float = 0.0  # the share of the budget by which the race has overdrawn its own
    screened: int = 0  # the screens that have been proposed
    final: bool = False  # whether all that is left of the budget goes to the race
    fits: Mapping[str, Any] = {}  # the models' hyperparameters, as JSON


@dataclass(frozen=True)
class State:
    """The model tuner between two steps."""

    problem: Problem
    key: int  # names the seeds that the finalists share
    backlog: Backlog
    past: "List[PastRun]"  # the history's evidence and the tuner's own runs, the latest first
    decision: Decision = field(default_factory=Decision)
    searching: bool = True  # if not, there is only the race
    entrants: tuple[Calibration, ...] = ()  # if there are any, no others may become the answer
    drained: bool = False  # the last plan found no new run to make

    @property
    def holders(self) -> list[Calibration]:
        """Those that stay the answer until they are clearly beaten: an earlier one, the default."""
        problem = self.problem
        earlier = problem.starts[:1] if any(problem.history) else ()
        default = [problem.space.default] if problem.space.states_default else []
        return list(dict.fromkeys([*earlier, *default]))


class Situation(NamedTuple):
    """All that a round of planning knows."""

    state: State
    limit: Budget
    used: float  # of the budget in runs
    seconds: float  # of the budget in seconds
    ages: Mapping[Run, float]  # the seconds for which each run of the backlog has been under way
    batch: int | None  # the tuner's setting
    seed: int

    def price(self, portion: Any, seconds: Any) -> Any:
        """The share of the budget that runs take, by their share of a full run and their time."""
        by_runs = portion / (self.limit.runs or 1e300)
        by_time = seconds / (self.limit.seconds or 1e300)
        return (by_runs + by_time + abs(by_runs - by_time)) / 2  # the larger, also of arrays

    @property
    def progress(self) -> float:
        """The share of the budget that is spent."""
        return float(self.price(self.used, self.seconds))
