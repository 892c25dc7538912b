"""Decides whether a tuner is replayed and carries on, or starts afresh from its history."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from cluster_tune.engine.account import left_of
from cluster_tune.engine.driver import tuner_of
from cluster_tune.job import Budget, Entry, Job
from cluster_tune.space import Value
from cluster_tune.store.stages import LogPlace, Stage, Start, Why, since_start

FINISHED = "finished on request"
# The race of `--finish` gets this share of the runs spent. In a small tuning it gets up to so many
# runs instead, but no more than half of those spent.
_RACE_SHARE, _RACE_RUNS = 0.15, 96


@dataclass(frozen=True)
class Standing:
    """Where a repetition stands, by its log and the last summary."""

    end: LogPlace
    used: float  # of a budget in runs
    seconds: float
    answers: list[dict[str, Value]]  # its answer, then the rest of its front
    stopped: str | None  # why it has ended with budget left
    outputs: dict[str, Any]


@dataclass(frozen=True)
class Repetition:
    """One repetition's stages. Each method gives it with a stage added, or as it is."""

    job: Job
    entry: Entry
    stages: list[Stage]
    standing: Standing

    @property
    def start(self) -> Start | None:
        return since_start(self.stages)[0].start

    @property
    def budget(self) -> Budget:
        return self.stages[-1].budget

    @property
    def finishing(self) -> bool:
        return bool(self.start and self.start.finishing)

    @property
    def has_proposed(self) -> bool:
        """Whether a replay would read proposals from the log."""
        return self.standing.end.proposals > (self.start.place.proposals if self.start else 0)

    def _left(self, budget: Budget) -> Budget | None:
        return left_of(budget, self.standing.used, self.standing.seconds)

    def _with(self, budget: Budget, start: Start | None) -> "Repetition":
        finishing = start is not None and start.finishing is not None
        stage = Stage(budget, code_of(self.job, self.entry, finishing), start)
        return replace(self, stages=[*self.stages, stage])

    def _start(self, why: Why) -> Start:
        return Start(why, self.standing.end, self.standing.answers)

    def afresh(self, why: Why) -> "Repetition":
        """All so far becomes history, under the same budget."""
        start = self._start(why)
        if self.start and self.finishing:
            start = replace(start, finishing=self.start.finishing, overruled=self.start.overruled)
        if self.finishing or why == "release":  # a new release alone is no cause to spend more
            start = replace(start, stopped=self.standing.stopped)
        standing = replace(self.standing, stopped=start.stopped)
        return replace(self._with(self.budget, start), standing=standing)

    def under_todays_code(self) -> "Repetition":
        """History, if a replay is known not to work. One that might is tried, and checked."""
        was, code = self.stages[-1].code, code_of(self.job, self.entry, self.finishing)
        differing = {key for key in code if was.get(key, code[key]) != code[key]} - {"settings"}
        settings = code["settings"]
        differing |= {"settings" for k, v in was["settings"].items() if settings.get(k, v) != v}
        # Proposals are read back as they are, so no check would notice that they are of other code.
        if differing & {"revision", "variant"} or (differing and self.has_proposed):
            return self.afresh("release")
        return self

    def with_budget(self, budget: Budget) -> "Repetition":
        if not self.stages:
            return self._with(budget, None)
        if budget == self.budget or (self.start and budget in self.start.overruled):
            return self
        if undone := self._without_unused_stage():
            return undone.with_budget(budget)
        pairs = zip(budget, self.budget, strict=True)
        lowered = any((new or math.inf) < (old or math.inf) for new, old in pairs)
        if lowered or self.finishing or (self.start and self.start.stopped):
            return self._with(budget, self._start("budget"))
        now = self.under_todays_code()
        return self._with(budget, None if now is self else self._start("release"))

    def reopened(self, budget: Budget) -> "Repetition":
        """If `good_enough` or `patience` has ended its search, that goes on."""
        ended = self.start and self.start.finishing not in (None, FINISHED)
        return self._with(budget, self._start("job")) if ended else self

    def _without_unused_stage(self) -> "Repetition | None":
        """A budget under which nothing has been done leaves no trace, such as a mistyped one."""
        start = self.stages[-1].start
        if len(self.stages) < 2:
            return None
        if start:
            unused = start.why == "budget" and start.place == self.standing.end
        else:
            unused = self._left(self.stages[-2].budget) is not None
        return replace(self, stages=self.stages[:-1]) if unused else None

    def finished(self, asked: Budget, reason: str = FINISHED) -> "Repetition":
        """Only a race between the best so far is left. `asked` is the job's budget."""
        spent, left = math.ceil(self.standing.used), self._left(self.budget)
        if self.start and self.finishing and asked not in self.start.overruled:
            start = replace(self.start, overruled=[*self.start.overruled, asked])
            return replace(self, stages=[*self.stages[:-1], replace(self.stages[-1], start=start)])
        if left is None and not self.finishing and self._left(asked):  # or a later run would go on
            return self.with_budget(asked).finished(asked, reason)
        if self.finishing or self.standing.stopped or left is None:
            return self
        runs = max(math.ceil(_RACE_SHARE * spent), min(_RACE_RUNS, spent // 2))
        if left.seconds and self.standing.seconds:
            runs = min(runs, int(left.seconds * spent / self.standing.seconds))
        runs = min(runs, left.runs or runs)
        start = replace(self._start("finish"), finishing=reason, overruled=[asked, self.budget])
        if runs < 2:
            return self._with(self.budget, replace(start, stopped=reason))
        return self._with(self.budget._replace(runs=spent + runs), start)

    @property
    def goes_on(self) -> bool:
        """Whether there is budget to spend."""
        return self._left(self.budget) is not None and not (self.start and self.start.stopped)


def code_of(job: Job, entry: Entry, finishing: bool) -> dict[str, Any]:
    tuner: Any = tuner_of(job, entry, finishing)
    return {
        "revision": tuner.revision,
        "variant": type(tuner).__name__,
        "settings": asdict(tuner),
        "one_answer": job.one_answer,
        "capping": job.target.capping,
    }


def describe(budget: Budget) -> str:
    parts = [f"{budget.runs} runs"] if budget.runs else []
    return " or ".join(parts + ([f"{budget.seconds:g} s of target time"] if budget.seconds else []))
