"""A run, and what comes of it."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from cluster_tune.space import Calibration

Status = Literal["ok", "crashed", "timeout", "memout", "unreadable", "rejected"]


class Run(NamedTuple):
    """One execution of the target. `instance` is an `Instance.name`."""

    calibration: Calibration
    instance: str
    seed: int


@dataclass(frozen=True, slots=True)
class Result:
    """`cost` is finite if `status` is "ok", and None otherwise.

    `rejected` is irace's `Inf`: the target worked, and says that the calibration is useless.
    """

    cost: float | None
    status: Status = "ok"
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    # What a budget in target time is charged: the time that a wrapper reports, else the
    # measured time on the job's clock.
    target_seconds: float = 0.0
    worker: str = ""  # node and slot, such as "n1/3"
    started: float = 0.0  # Unix time
    raw_cost: float | None = None  # the target's own value, where `cost` is a gap to a reference
    stderr: str | None = None  # after a failure: its cause, then the tail of the output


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
