"""Which runs were under way when a worker, or the tuning itself, died. It outlives the tuning."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from cluster_tune.execution.executor import Done, Lost
from cluster_tune.runs import Run

_MAX_LINES = 20_000


class Death(NamedTuple):
    """One that a run has seen. A result of that run clears them all."""

    age: float  # for how long it had run
    alone: bool  # it had a node to itself
    of_tuning: bool


def margin(age: float) -> float:
    """By how much two ages may differ, and still be alike."""
    return 0.1 * age + 0.5


def _key(run: Run) -> str:
    return hashlib.blake2b(repr(run).encode(), digest_size=12).hexdigest()


class Losses:
    """The deaths and the chunks under way, in memory and in a file.

    The file's first line holds the deaths. Each later line gives the time, and may open a chunk or
    close one. So the chunks that are open when it is read were under way when the tuning died.
    """

    def __init__(self, folder: Path) -> None:
        self._path, self._lines = folder / "losses.jsonl", 0
        self._file: IO[bytes] | None = None
        self._deaths: dict[str, list[Death]] = {}
        self._under_way: dict[int, tuple[float, list[str], bool]] = {}  # since, runs and if alone
        self._newest = self._noted = end = 0.0  # a chunk's start, and the last time written
        with suppress(OSError, ValueError, TypeError, AttributeError), self._path.open() as lines:
            stored = json.loads(lines.readline())
            self._deaths = {key: [Death(*each) for each in own] for key, own in stored.items()}
            for ticket, time, keys, alone in map(json.loads, lines):  # up to a torn line
                self._under_way[ticket], end = (float(time), list(keys), alone), max(end, time)
        for ticket in list(self._under_way):
            self._died(ticket, end, of_tuning=True)
        self._rewrite()

    def deaths(self, run: Run) -> Sequence[Death]:
        return self._deaths.get(_key(run), ()) if self._deaths else ()

    def _died(self, ticket: int, now: float, of_tuning: bool = False) -> None:
        began, keys, alone = self._under_way.pop(ticket)
        for key in keys:
            self._deaths.setdefault(key, []).append(Death(now - began, alone, of_tuning))

    def began(self, ticket: int, runs: Sequence[Run], now: float, alone: bool) -> None:
        self._under_way[ticket] = now, [_key(run) for run in runs], alone
        self._newest = self._noted = now
        self._append([ticket, *self._under_way[ticket]])

    def ended(self, news: Sequence[Done], now: float) -> None:
        """It also notes the time, often enough to tell the youngest run's age at a death."""
        if self._under_way and now > self._noted + margin(now - self._newest) / 4:
            self._noted = now
            self._append([0, now, [], False])
        changed = self._lines > _MAX_LINES
        for done in news:
            if isinstance(done, Lost):
                self._died(done.ticket, now)
                changed = True
            else:
                finished = self._under_way.pop(done.ticket)[1][: len(done.results)]
                changed |= any([self._deaths.pop(key, None) for key in finished])  # noqa: C419
                self._append([done.ticket, now, [], False])
        if changed:
            self._rewrite()

    def close(self) -> None:
        """The tuning ends in good order. A single death in company is not worth remembering."""
        self._under_way.clear()
        self._deaths = {key: own for key, own in self._deaths.items() if own[1:] or own[0].alone}
        self._rewrite()
        with suppress(OSError):
            if self._file:
                self._file.close()
            if not self._deaths:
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
            self._append(self._deaths)
            for ticket, chunk in self._under_way.items():
                self._append([ticket, *chunk])
            draft.replace(self._path)
            if old:
                old.close()
