"""`ablation.json`: a finished ablation, as users and the report read it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, cast

from cluster_tune.errors import StoreError
from cluster_tune.space import Value
from cluster_tune.store.files import adapter, read_json, write_json

FILE = "ablation.json"

# A change in mean cost: the estimate, and the ends of its 95% interval, or None if it has none.
StoredInterval = tuple[float, float | None, float | None]


@dataclass(frozen=True)
class Step:
    """One calibration of the path. The first is the default, and the last the answer."""

    changes: dict[str, Value]  # to the step before
    cost: float | None  # the mean over the confirming runs that have a cost
    failures: int
    worth: StoredInterval | None  # against the step before
    total: StoredInterval | None  # against the default


@dataclass(frozen=True)
class Ablation:
    """The path from the default to the answer, and the minimal calibration on it."""

    path: list[Step]
    minimal: dict[str, Value]  # only its changes to the default
    minimal_step: int  # its position in `path`
    verdicts: list[str]  # the minimal calibration against the default, and against the answer
    command: str  # with only those changes
    relative: bool  # changes are in per cent, and not in the cost's unit
    confirmed_on: Literal["test", "training"]
    confirming_runs: int  # of each step
    search_runs: int
    search_seconds: float
    cut_short: bool  # by the budget
    default: dict[str, Value]
    answer: dict[str, Value]

    def write(self, folder: Path) -> None:
        write_json(folder / FILE, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Ablation | None":
        if (stored := read_json(folder / FILE)) is None:
            return None
        try:
            return cast(Ablation, adapter(Ablation).validate_python(stored))
        except ValueError:
            raise StoreError(f"{folder / FILE} is damaged. `ablate` writes it again.") from None
