"""The stages of one repetition of one tuner: each budget that it was given, and by which code."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from cluster_tune.job import Budget
from cluster_tune.space import Value

Why = Literal["job", "budget", "release", "retry", "finish"]


class LogPlace(NamedTuple):
    """A point in a repetition's log: the runs charged, and the events and proposals, before it."""

    spent: int = 0
    events: int = 0
    proposals: int = 0


@dataclass(frozen=True)
class Start:
    """A tuner started afresh. What the log holds before `place` is history, and is not replayed."""

    why: Why
    place: LogPlace
    answers: list[dict[str, Value]] = field(default_factory=list)  # at that time, the best first
    stopped: str | None = None  # why the tuner had ended, if it has no cause to go on
    finishing: str | None = None  # if only a final race was left: the reason to give after it
    # Budgets that `--finish` has overruled. A job that still gives one of them stays finished.
    overruled: list[Budget] = field(default_factory=list)


@dataclass(frozen=True)
class Stage:
    """Without a `start`, the tuner carries on from the stage before, whose budget was smaller."""

    budget: Budget  # it includes what earlier stages have spent
    # What decides the runs that the tuner asks for, besides the job: its `revision`, `variant`
    # and `settings`, and whether it had to give `one_answer` and could use `capping`.
    code: dict[str, Any]
    start: Start | None = None

    def moved(self, renumbered: Callable[[int], int]) -> "Stage":
        """After some runs before its start were withdrawn, which is a cause to go on."""
        if not self.start:
            return self
        place = self.start.place._replace(spent=renumbered(self.start.place.spent))
        return replace(self, start=replace(self.start, place=place, stopped=None))


def since_start(stages: list[Stage]) -> list[Stage]:
    """The stages that are replayed: those from the tuner's last start on."""
    return stages[max((i for i, stage in enumerate(stages) if stage.start), default=0) :]


def restarted(stages: list[Stage], place: LogPlace, answers: list[dict[str, Value]]) -> list[Stage]:
    """The same budgets, with the tuner's last start moved on to `place`."""
    first, *rest = since_start(stages)
    start = replace(first.start or Start("retry", place), why="retry", place=place, answers=answers)
    return [*stages[: -len(rest) - 1], replace(first, start=start), *rest]
