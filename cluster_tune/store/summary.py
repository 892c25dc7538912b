"""`summary.json`: the answers and the progress, for whoever cannot wait for the tables."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cluster_tune.errors import StoreError
from cluster_tune.space import Value
from cluster_tune.store.files import read_json, write_json


@dataclass
class Answer:
    """Where one repetition of one tuner stands. Costs are in the target's own sign."""

    tuner: str  # the entry's label
    repetition: int
    spent: int  # runs
    budget: int  # runs; an estimate if the budget is in seconds
    stopped: str | None  # why; None while there is budget left
    calibration: dict[str, Value] | None = None  # active parameters only
    calibration_id: str | None = None
    cost: float | None = None  # the mean of its training runs, so optimistic
    runs: int = 0  # its training runs
    failures: int = 0  # those of them that have no cost
    command: str | None = None
    outputs: dict[str, Any] = field(default_factory=dict)  # such as EvoCa's population
    test_cost: float | None = None
    test_runs: int = 0
    test_failures: int = 0


@dataclass
class Summary:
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
    unused: int = 0  # runs made ahead and never asked for
    tested: int = 0  # test runs, done and in all
    tests: int = 0
    seconds_left: float | None = None
    verdict: str | None = None  # tuned against default
    comparisons: list[str] = field(default_factory=list)  # and against each named calibration

    @property
    def best(self) -> Answer | None:
        """By test cost once every answer has been tested, else by training cost."""
        answers = [answer for answer in self.answers if answer.calibration is not None]
        tested = all(answer.test_runs for answer in answers)

        def score(a: Answer) -> tuple[float, float]:
            failures, runs, cost = (
                (a.test_failures, a.test_runs, a.test_cost)
                if tested
                else (a.failures, a.runs, a.cost)
            )
            return failures / max(runs, 1), (cost or 0) * (-1 if self.maximise else 1)

        return min(answers, key=score, default=None)

    @property
    def utilisation(self) -> float:
        """The share of the slots' time that went into finished runs."""
        return min(1, self.busy_seconds / self.slot_seconds) if self.slot_seconds else 0

    def write(self, folder: Path) -> None:
        write_json(folder / "summary.json", asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Summary":
        stored = read_json(folder / "summary.json")
        if stored is None:
            raise StoreError(f"{folder} holds no results of cluster-tune")
        try:
            return cls(**stored | {"answers": [Answer(**answer) for answer in stored["answers"]]})
        except (TypeError, KeyError):
            raise StoreError(f"{folder} is damaged, or from a later cluster-tune") from None
