"""Which runs were under way when a worker, or the tuning itself, died. It outlives the tuning."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import IO, NamedTuple

from cluster_tune.runs import Run

# A run is suspect after so many deaths. To be guilty it must meet as many more while it is alone,
# and the last must come at the same age of the run as so many before it.
DEATHS = 2
# Two ages are alike if they differ by no more than this share, plus these seconds.
_ALIKE_SHARE, _ALIKE_SECONDS = 0.1, 0.5
_RESTARTING_RUNS = 2  # of a calibration that took the tuning down, before the rest fail untried
_MAX_LINES = 20_000


@lru_cache(_MAX_LINES)
def key_of(run: Run) -> str:
    """A short name for the run: a word for its calibration, and one for the rest."""
    halves = (repr(half).encode() for half in (run.calibration, run[1:]))
    return " ".join(hashlib.blake2b(half, digest_size=8).hexdigest() for half in halves)


def calibration_of(key: str) -> str:
    return key.split()[0]


def _margin(age: float) -> float:
    return _ALIKE_SHARE * age + _ALIKE_SECONDS


@dataclass
class Suspicion:
    """What is held against one run. A result of that run clears it."""

    ages: list[float] = field(default_factory=list)  # for how long it had run, at each death
    alone: list[str] = field(default_factory=list)  # the `unproven` of each death that it met alone
    of_tuning: bool = False  # whether the last death was that of the tuning itself
    guilty: bool = False

    def recurs(self, age: float) -> bool:
        """Whether the latest deaths all came at this age, as outside kills seldom do.

        It takes one more of them if the run has been seen to outlive that age.
        """
        needed = DEATHS + (max(self.ages, default=0) > age + _margin(age))
        return sum(abs(age - other) <= _margin(age) for other in self.ages[-needed:]) == needed


class _OpenChunk(NamedTuple):
    began: float
    keys: list[str]


class Losses:
    """The suspicions and the chunks under way, by `key_of`, in memory and in a file.

    The file's first line holds the suspicions. Each later line gives the time, and may open a chunk
    or close one. So the chunks that are open when it is read were under way when the tuning died.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self._lines = folder / "losses.jsonl", 0
        self._file: IO[bytes] | None = None
        self._suspicions: dict[str, Suspicion] = {}
        self._under_way: dict[int, _OpenChunk] = {}
        self._newest = self._noted = 0.0  # when a chunk last began, and `lives` last wrote
        chunks, end = dict[int, _OpenChunk](), 0.0
        with suppress(OSError, ValueError, TypeError, AttributeError), self._path.open() as lines:
            self._suspicions = {k: Suspicion(**s) for k, s in json.loads(lines.readline()).items()}
            for time, ticket, keys in map(json.loads, lines):  # up to a torn line
                chunks[ticket], end = _OpenChunk(float(time), list(keys)), max(end, time)
        self._guilty: dict[str, list[Suspicion]] = {}  # by calibration
        for key, suspicion in self._suspicions.items():
            if suspicion.guilty:
                self._guilty.setdefault(calibration_of(key), []).append(suspicion)
        ages = {key: end - began for began, keys in chunks.values() for key in keys}
        self.died(ages, "", of_tuning=True)

    @property
    def suspects(self) -> bool:
        """Whether anything is held against any run."""
        return bool(self._suspicions)

    def suspect(self, key: str) -> Suspicion | None:
        """The reason to let this run go alone: its own deaths, or its calibration's."""
        if (own := self._suspicions.get(key)) and len(own.ages) >= DEATHS:
            return own
        return self._guilty.get(calibration_of(key), [None])[0]

    def fatal_age(self, key: str) -> float:
        """The age near which one more death may make this run guilty; 0 if there is none."""
        own = self._suspicions.get(key)
        if not own or len(own.alone) < DEATHS - 1 or calibration_of(key) in self._guilty:
            return 0
        return own.ages[-1] * own.recurs(fmean(own.ages[-DEATHS:]))

    def guilty(self, key: str) -> bool:
        """Each run of a calibration is tried, unless every try costs the user a restart."""
        restarts = sum(other.of_tuning for other in self._guilty.get(calibration_of(key), ()))
        own = self._suspicions.get(key)
        return restarts >= _RESTARTING_RUNS or bool(own and own.guilty)

    def died(self, ages: Mapping[str, float], unproven: str, of_tuning: bool = False) -> None:
        """These runs were lost together. `unproven` names their node, if that may be to blame."""
        for key, age in ages.items():
            alone = len(ages) == 1 and self.suspect(key)
            own = self._suspicions.setdefault(key, Suspicion())
            if alone and not (unproven and unproven in own.alone):
                own.alone.append(unproven)
                like_its_fellows = calibration_of(key) in self._guilty and not unproven
                if like_its_fellows or (len(own.alone) >= DEATHS and own.recurs(age)):
                    own.guilty = True
                    self._guilty.setdefault(calibration_of(key), []).append(own)
            own.ages.append(age)
            own.of_tuning = of_tuning
        self._rewrite()

    def began(self, ticket: int, runs: Sequence[Run], now: float) -> None:
        keys = [key_of(run) for run in runs]
        self._under_way[ticket] = _OpenChunk(now, keys)
        self._newest = self._noted = now
        self._append([now, ticket, keys])

    def lives(self, now: float) -> None:
        """Note the time, just often enough to tell the youngest run's age if the tuning dies."""
        if self._under_way and now > self._noted + _margin(now - self._newest) / 4:
            self._noted = now
            self._append([now, None, []])

    def ended(self, ticket: int, finished: int, now: float) -> dict[str, float]:
        """Close a chunk, of which so many runs finished, and return the ages of all its runs."""
        began, keys = self._under_way.pop(ticket)
        cleared = [self._suspicions.pop(key, None) for key in keys[:finished]]
        if any(cleared) or self._lines > _MAX_LINES:
            self._rewrite()
        self._append([now, ticket, []])
        return dict.fromkeys(keys, now - began)

    def close(self) -> None:
        self._under_way.clear()
        self._suspicions = {key: own for key, own in self._suspicions.items() if self.suspect(key)}
        self._rewrite()
        with suppress(OSError):
            if self._file:
                self._file.close()
            if not self._suspicions:
                self._path.unlink()

    def _append(self, line: object) -> None:
        self._lines += 1
        with suppress(OSError):  # a full disk is for the store to report
            if self._file:
                self._file.write(json.dumps(line).encode() + b"\n")

    def _rewrite(self) -> None:
        with suppress(OSError):
            draft, old = self._path.with_suffix(".tmp"), self._file
            self._file, self._lines = draft.open("wb", buffering=0), 0
            self._append({key: asdict(own) for key, own in self._suspicions.items()})
            for ticket, (began, keys) in self._under_way.items():
                self._append([began, ticket, keys])
            draft.replace(self._path)
            if old:
                old.close()
