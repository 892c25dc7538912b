"""What the tuner remembers between steps, and what it tells the planner."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rpds import List

from cluster_tune.job import Budget
from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.protocol import PastRun, Problem


@dataclass(frozen=True)
class State:
    problem: Problem
    backlog: Backlog
    past: List[PastRun]  # the latest first
    answer: Calibration
    notes: Mapping[str, Any] = field(default_factory=dict)  # from one plan to the next, as JSON
    drained: bool = False  # the last plan found nothing to run, and no run has ended since


class Situation(NamedTuple):
    """Where the tuning stands when a batch is planned."""

    state: State
    limit: Budget
    progress: float  # the share of the budget that is spent
    runs: int  # charged so far
    width: int  # the runs that should be under way at once
    under_way: Sequence[tuple[Run, float]]  # each run of the backlog, and its age in seconds
    seed: int
