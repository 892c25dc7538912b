"""Which runs were under way when a worker, or the tuning itself, died. It outlives the tuning."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from cluster_tune.runs import Run

# A run is suspect after so many deaths, and guilty after as many more while it was alone.
DEATHS = 2
_MAX_LINES = 20_000


def key_of(run: Run) -> str:
    """A short name for the run, whose first word names its calibration."""
    halves = (repr(half).encode() for half in (run.calibration, run[1:]))
    return " ".join(hashlib.blake2b(half, digest_size=8).hexdigest() for half in halves)


@dataclass
class Suspicion:
    """What is held against one run. A result of that run clears it."""

    deaths: int = 0
    alone: list[str] = field(default_factory=list)  # the `doubt` of each death that it met alone
    of_tuning: bool = False  # whether the last death was that of the tuning itself
    guilty: bool = False


class Losses:
    """The suspicions and the chunks under way, by `key_of`, in memory and in a file.

    The file's first line holds the suspicions. Each later line opens a chunk or closes one, so
    those that are open when it is read were under way when the tuning died.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self._lines = folder / "losses.jsonl", 0
        self._file: IO[bytes] | None = None
        self._suspicions: dict[str, Suspicion] = {}
        self._under_way: dict[int, list[str]] = {}
        self._guilty: dict[str, list[Suspicion]] = {}  # by calibration
        last: dict[int, list[str]] = {}
        with suppress(OSError, ValueError, TypeError, AttributeError), self._path.open() as lines:
            self._suspicions = {k: Suspicion(**s) for k, s in json.loads(lines.readline()).items()}
            last.update(map(json.loads, lines))  # up to a torn line
        for key, suspicion in self._suspicions.items():
            if suspicion.guilty:
                self._guilty.setdefault(key.split()[0], []).append(suspicion)
        self.died((key for keys in last.values() for key in keys), "", of_tuning=True)

    def suspect(self, key: str) -> Suspicion | None:
        """The reason to let this run go alone: its own deaths, or its calibration's."""
        if (own := self._suspicions.get(key)) and own.deaths >= DEATHS:
            return own
        return self._guilty.get(key.split()[0], [None])[0]

    def guilty(self, key: str) -> bool:
        """Each run of a calibration is tried, unless every try costs the user a restart."""
        restarts = sum(other.of_tuning for other in self._guilty.get(key.split()[0], ()))
        return restarts >= 2 or (key in self._suspicions and self._suspicions[key].guilty)

    def died(self, keys: Iterable[str], doubt: str, of_tuning: bool = False) -> None:
        """These runs were lost together. `doubt` names their node, if that may be to blame."""
        for key in (together := set(keys)):
            alone = len(together) == 1 and self.suspect(key)
            own = self._suspicions.setdefault(key, Suspicion())
            own.deaths, own.of_tuning = own.deaths + 1, of_tuning
            if alone and not (doubt and doubt in own.alone):
                own.alone.append(doubt)
                if len(own.alone) >= DEATHS or (key.split()[0] in self._guilty and not doubt):
                    own.guilty = True
                    self._guilty.setdefault(key.split()[0], []).append(own)
        self._rewrite()

    def began(self, ticket: int, keys: list[str]) -> None:
        self._under_way[ticket] = keys
        self._append([ticket, keys])

    def ended(self, ticket: int, finished: int) -> list[str]:
        """Close a chunk, of which so many runs finished, and return the keys of all its runs."""
        keys = self._under_way.pop(ticket)
        cleared = [self._suspicions.pop(key, None) for key in keys[:finished]]
        if any(cleared) or self._lines > _MAX_LINES:
            self._rewrite()
        else:
            self._append([ticket, []])
        return keys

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
            for chunk in self._under_way.items():
                self._append(chunk)
            draft.replace(self._path)
            if old:
                old.close()
