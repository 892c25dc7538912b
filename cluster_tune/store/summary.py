"""`summary.json`: the answers and the progress, for whoever cannot wait for the tables."""

import math
from collections.abc import Container, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

from cluster_tune.errors import StoreError
from cluster_tune.space import Value
from cluster_tune.store.files import adapter, newest_path, read_json, write_json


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
    # The mean over the training instances of its mean on each, so optimistic. None if that would
    # mislead: it has not met them all, or runs of it were cut short.
    cost: float | None = None
    runs: int = 0  # its full training runs
    failures: int = 0  # those of them that have no cost
    command: str | None = None
    outputs: dict[str, Any] = field(default_factory=dict)  # such as EvoCa's population
    test_cost: float | None = None
    test_runs: int = 0
    test_failures: int = 0
    capped: int = 0  # pairs of instance and seed on which its run was capped or stopped early
    seconds: float = 0  # of target time spent
    budget_seconds: float | None = None
    # Where untested answers compete: the worse end of an interval for its mean cost over all
    # training instances, which neither easy instances nor a few lucky runs can flatter.
    cautious_cost: float | None = None
    used: float | None = None  # of the budget in runs, if partial runs make that less than `spent`
    instances: int = 0  # the training instances that it has met
    # Where each instance counts alike: its mean change against the default, in instances' sizes.
    test_change: float | None = None

    @property
    def charged(self) -> int:
        """How much of `budget` is gone, in whole runs. The last may pass it by a fraction."""
        return self.spent if self.used is None else int(round(self.used, 6))


@dataclass
class Activity:
    """Work other than tuning and testing that is under way, with its runs done and at most."""

    name: str
    done: int
    total: int


@dataclass
class WrongResult:
    """What was wrong with a run, and the command that makes it again."""

    cause: str
    command: str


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
    remarks: list[str] = field(default_factory=list)  # on categories and constraints
    keep_default: bool | None = None  # the test speaks against the answer
    broken: bool = False  # the answer breaks a constraint on the test
    judged: bool = False  # these five fields take in all the folder's tests, by today's rules
    wrong: dict[str, WrongResult] = field(default_factory=dict)  # one for each such calibration_id
    notices: list[str] = field(default_factory=list)  # what went wrong outside the tuner
    slow_run: str | None = None  # names a run that has taken far longer than all others
    activity: Activity | None = None

    @property
    def best(self) -> Answer | None:
        return best_of(self.answers, self.maximise, self.wrong)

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


def best_of(every: Iterable[Answer], maximise: bool, wrong: Container[str | None]) -> Answer | None:
    """By test cost once every answer has been tested, else by training runs.

    One that gave a `wrong` result comes last, and before it those that miss the constraints.
    """
    answers = [answer for answer in every if answer.calibration is not None]
    tested = all(answer.test_runs for answer in answers)
    cautious = any(answer.cautious_cost is not None for answer in answers)

    def score(a: Answer) -> tuple[bool, bool, float, float]:
        if tested:
            cost = a.test_cost if a.test_change is None else a.test_change
            failing = a.test_failures / a.test_runs
        else:
            cost = a.cautious_cost if cautious else a.cost
            failing = a.failures / a.runs if a.runs else 1
        signed = math.inf if cost is None else -cost if maximise else cost
        return a.calibration_id in wrong, a.outputs.get("feasible") is False, failing, signed

    return min(answers, key=score, default=None)


def summarised_runs(folder: Path) -> int:
    """The charged runs that the summary counts. It is not needed, so a damaged one counts none."""
    try:
        return sum(a["spent"] for a in read_json(newest_path(folder, "summary.json"))["answers"])
    except (StoreError, KeyError, TypeError):
        return 0
