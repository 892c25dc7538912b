"""Digests of files' contents. A file is read again only when its stamp has moved."""

import hashlib
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

StrPath = str | os.PathLike[str]

_END_BYTES = 2**23
# A write in the same tick of the file system's clock as an earlier one leaves the same stamp.
_SETTLED_NANOSECONDS = 2 * 10**9


class Stamp(NamedTuple):
    """What `stat` says of a file. Every write changes it, and so does a copy or a `touch`."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: StrPath) -> "Stamp":
        status = os.stat(path)  # noqa: PTH116
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


_digests: dict[str, tuple[Stamp | None, str]] = {}  # as last read; no stamp if it was too fresh


def digest(path: StrPath, stamp: Stamp | None = None) -> str:
    """Of the whole file. Raises OSError."""
    stamp, (known, found) = stamp or Stamp.of(path), _digests.get(os.fspath(path), (None, ""))
    if known != stamp:
        with open(path, "rb") as file:  # noqa: PTH123
            found = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        settled = time.time_ns() - stamp.changed > _SETTLED_NANOSECONDS
        _digests[os.fspath(path)] = (stamp if settled else None, found)
    return found


def instance_facts(path: StrPath, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What to store of an instance's file, for `same_content`. Raises OSError.

    `content` is its size and a digest of its two ends, and `whole` a digest of everything. While
    its `stamp` is the `stored` one, the file is not read.
    """
    stamp = Stamp.of(path)
    if stored and stored.get("stamp") == [*stamp]:
        _digests[os.fspath(path)] = (stamp, stored["whole"])
        return dict(stored)
    whole = digest(path, stamp)
    content = f"{stamp.size} bytes, digest {whole if stamp.size <= 2 * _END_BYTES else _ends(path)}"
    return {"content": content, "whole": whole, "stamp": _digests[os.fspath(path)][0]}


def same_content(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Earlier formats may lack `whole`, so that counts only where both have it."""
    wholes = {old.get("whole"), new.get("whole")} - {None}
    return old.get("content") == new.get("content") and len(wholes) <= 1


def _ends(path: StrPath) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        ends = hashlib.sha256(file.read(_END_BYTES))
        file.seek(-_END_BYTES, os.SEEK_END)
        ends.update(file.read())
    return ends.hexdigest()[:16]


class Watch:
    """Notices when files change while a tuning runs, from what they were when last read.

    A target also writes files that it names, such as its statistics. So `written` hears of each of
    its `data` that the very first runs have changed or that has only grown, which is then no longer
    watched. The same goes for any change to a `guessed` file, which it is not known to read.
    """

    def __init__(
        self,
        own: Collection[str],
        data: Collection[str],
        guessed: Collection[str],
        instances: Mapping[str, str],
        written: Callable[[str], None],
    ) -> None:
        self._own, self._guessed, self._instances = own, guessed, instances
        self._known = {p: _digests[p][1] for p in (*own, *instances.values()) if p in _digests}
        self._sizes = {path: Stamp.of(path).size for path in data if os.path.exists(path)}  # noqa: PTH110
        self._written, self._first_look = written, True

    def changed(self, instances: Iterable[str]) -> str | None:
        """Say which of the target's files, or of these instances, now holds something else.

        It costs one `stat` for each. A file that is missing or unreadable has not changed.
        """
        paths = [*self._own, *filter(None, map(self._instances.get, set(instances)))]
        found = [path for path in paths if path in self._known and self._differs(path)]
        self._first_look = False
        return f"the content of {found[0]} has changed" if found else None

    def _differs(self, path: str) -> bool:
        try:
            if digest(path) == self._known[path]:
                return False
            if path not in self._sizes:
                return True
            with open(path, "rb") as file:  # noqa: PTH123
                start = hashlib.sha256(file.read(min(self._sizes[path], 8 * _END_BYTES)))
        except OSError:
            return False
        grown = start.hexdigest().startswith(self._known[path])
        if written := grown or self._first_look or path in self._guessed:
            del self._known[path]
            self._written(path)
        return not written
