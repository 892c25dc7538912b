"""`summary.json`: the answers and the progress, for whoever cannot wait for the tables."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

from cluster_tune.errors import StoreError
from cluster_tune.space import Value
from cluster_tune.store.files import adapter, read_json, write_json


@dataclass
class Answer:
    """Where one repetition of one tuner stands. Costs are in the target's own sign."""

    tuner: str  # the entry's label
    repetition: int
    spent: int  # runs
    budget: int  # runs; an estimate if the budget is in seconds
    stopped: str | None  # why; None while there is budget left
    calibration: dict[str, Value] | None = None  # active parameters; None until a run succeeds
    calibration_id: str | None = None
    cost: float | None = None  # the mean of its training runs that were not capped, so optimistic
    runs: int = 0  # those runs
    failures: int = 0  # those of them that have no cost
    command: str | None = None
    outputs: dict[str, Any] = field(default_factory=dict)  # such as EvoCa's population
    test_cost: float | None = None
    test_runs: int = 0
    test_failures: int = 0
    capped: int = 0  # pairs of instance and seed on which it has only a capped run
    seconds: float = 0  # of target time spent
    budget_seconds: float | None = None
    # Where untested answers compete: the worse end of an interval for its mean cost over all
    # training instances, which neither easy instances nor a few lucky runs can flatter.
    cautious_cost: float | None = None


@dataclass
class Activity:
    """Work other than tuning and testing that is under way, with its runs done and at most."""

    name: str
    done: int
    total: int


@dataclass
class Summary:
    """The state of a results folder. It is rewritten about once a second while runs are made."""

    job: str
    maximise: bool
    answers: list[Answer] = field(default_factory=list)
    complete: bool = False  # the tuning, and the tests if there are any
    reason: str | None = None  # why the last `run` stopped; None while it runs, or if it was killed
    updated: float = 0  # Unix time
    workers: int = 0
    elapsed: float = 0  # this and the next two add up over resumes
    busy_seconds: float = 0
    slot_seconds: float = 0
    executed: int = 0  # runs with a result
    failed: int = 0
    capped: int = 0
    unused: int = 0  # runs made ahead and never asked for
    tested: int = 0  # test runs, done and in all
    tests: int = 0
    seconds_left: float | None = None
    verdict: str | None = None  # tuned against default
    comparisons: list[str] = field(default_factory=list)  # and against each named calibration
    # These two go with the verdict, and mean nothing without one.
    remarks: list[str] = field(default_factory=list)  # on categories and constraints
    keep_default: bool | None = None  # the answer was shown to be worse; None if not recorded
    notices: list[str] = field(default_factory=list)  # what went wrong outside the tuner
    slow_run: str | None = None  # names a run that has taken far longer than all others
    activity: Activity | None = None

    @property
    def best(self) -> Answer | None:
        """By test cost once every answer has been tested, else by training runs.

        One that meets the job's constraints comes before all that do not.
        """
        answers = [answer for answer in self.answers if answer.calibration is not None]
        tested = all(answer.test_runs for answer in answers)
        unknown = -math.inf if self.maximise else math.inf

        def score(a: Answer) -> tuple[bool, float, float]:
            failures, runs, cost = (
                (a.test_failures, a.test_runs, a.test_cost)
                if tested
                else (a.failures, a.runs, a.cost)
            )
            if not tested and any(other.cautious_cost is not None for other in answers):
                cost = unknown if a.cautious_cost is None else a.cautious_cost
            infeasible = a.outputs.get("feasible") is False
            return (
                infeasible,
                failures / runs if runs else 1,
                (cost or 0) * (-1 if self.maximise else 1),
            )

        return min(answers, key=score, default=None)

    @property
    def nothing_succeeded(self) -> bool:
        """Runs were charged, and there is no answer because none of them gave a cost."""
        return self.best is None and any(answer.spent for answer in self.answers)

    @property
    def utilisation(self) -> float:
        """The share of the slots' time that went into finished runs."""
        return min(1, self.busy_seconds / self.slot_seconds) if self.slot_seconds else 0

    def write(self, folder: Path) -> None:
        write_json(folder / "summary.json", asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Summary":
        """Of any release: unknown keys are ignored, and missing ones have their defaults."""
        stored = read_json(folder / "summary.json")
        if stored is None:
            raise StoreError(f"{folder} holds no results of cluster-tune")
        try:
            return cast(Summary, adapter(Summary).validate_python(stored))
        except ValueError:
            raise StoreError(f"{folder / 'summary.json'} is damaged") from None
