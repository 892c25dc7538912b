"""A run, and what comes of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from cluster_tune.space import Calibration, Value

Status = Literal[
    "ok",
    "capped",
    "partial",
    "crashed",
    "timeout",
    "memout",
    "unreadable",
    "unsolved",
    "wrong",
    "rejected",
]
# Points of effort and of the cost by then, in the terms and the sign of `Result.cost`.
Curve = tuple[tuple[float, float], ...]

# The measurements that every run has, and the field of `Result` that holds each.
MEASUREMENTS = {
    "cost": "cost",
    "time": "target_seconds",
    "cpu_time": "cpu_seconds",
    "wall_time": "wall_seconds",
    "memory": "memory_mb",
}
Fidelity = tuple[float, float] | None  # the least and the most that a target can be told to do


class Stop(NamedTuple):
    """When to give up a run that shows its progress.

    The run is stopped at the first point of `curve` whose effort it has reached with a best cost
    that is worse than the point's. A run that has shown no cost yet goes on.
    """

    curve: Curve
    full: float  # the effort that a full run is expected to take


class Run(NamedTuple):
    """One execution of the target. `instance` is an `Instance.name`.

    A run with a `cap` is stopped once its cost reaches that. The cap lies below any cutoff, and is
    part of the run's identity: the same run under another cap is another run. So is one with
    another `fidelity` or `stop`, or with another `repeat`, which the target never sees: it is how
    to ask for a run to be made again.
    """

    calibration: Calibration
    instance: str
    seed: int
    cap: float | None = None
    repeat: int = 0
    fidelity: float | None = None  # how much the target is told to do; None is a full run
    stop: Stop | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """`cost` is finite if `status` is "ok", and None otherwise.

    `capped` is no failure: it says that the cost is at least the run's cap.
    `partial` is none either: the run had a lower `fidelity`, or its `stop` ended it. The last point
    of its `progress` has the effort that it took and the cost that it reached.
    `unsolved` says that the target ended in good order, but without a solution.
    `wrong` is a solved run that other runs of its instance have overruled.
    `rejected` is irace's `Inf`: the target worked, and says that the calibration is useless.
    """

    cost: float | None
    status: Status = "ok"
    wall_seconds: float = 0.0
    cpu_seconds: float | None = 0.0  # None where it cannot be seen, as behind srun
    # What a budget in target time is charged: the time that a wrapper reports, else the
    # measured time on the job's clock.
    target_seconds: float = 0.0
    worker: str = ""  # node and slot, such as "n1/3"
    started: float = 0.0  # Unix time
    raw_cost: float | None = None  # the target's own value, where `cost` is a gap to a reference
    stderr: str | None = None  # after a failure: its cause, then the tail of the output
    memory_mb: float | None = None  # at its peak
    metrics: Mapping[str, float] = field(default_factory=dict)  # the target's own, all finite
    progress: Curve = ()  # the best cost so far, at a few dozen efforts at most
    verdict: str | None = None  # what a solved run says of its instance, such as "SAT"

    @property
    def bars(self) -> bool:
        """Whether this one run rules its calibration out."""
        return self.status in ("rejected", "wrong")

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "capped", "partial")

    def measurement(self, name: str) -> float | None:
        """One of the target's own `metrics`, else one of MEASUREMENTS. None if it is missing."""
        if name in self.metrics or name not in MEASUREMENTS:
            return self.metrics.get(name)
        value: float | None = getattr(self, MEASUREMENTS[name])
        return value


def portion(run: "Run | EarlierRun", result: Result | None, fidelity: Fidelity) -> float:
    """The share of a full run that a budget in runs is charged.

    Without a result it is the least that the run can be charged.
    """
    share = run.fidelity / fidelity[1] if run.fidelity and fidelity else 1.0
    if run.stop and (result is None or (result.status == "partial" and result.progress)):
        effort, _ = result.progress[-1] if result else run.stop.curve[0]
        share *= min(1, effort / run.stop.full)
    return share


NamedValues = tuple[tuple[str, Value], ...]  # of the parameters that were active


class EarlierRun(NamedTuple):
    """A finished run, in terms that outlive a change to the space."""

    values: NamedValues
    instance: str
    seed: int
    cap: float | None
    result: Result
    comparable: bool  # its target and its instance are the present ones
    fidelity: float | None = None
    stop: Stop | None = None


class RepetitionId(NamedTuple):
    """One repetition of one entry of a campaign. Repetitions count from 0."""

    tuner: str  # the entry's label
    repetition: int


class Event(NamedTuple):
    """Something that a tuner did, such as "best", "restart" or "tabu"."""

    kind: str
    runs: int  # charged before it
    calibration: Calibration | None
    detail: dict[str, Any]
