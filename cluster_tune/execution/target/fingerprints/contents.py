"""Digests of files' contents. A file is read again only when its stamp has moved."""

import hashlib
import os
import time
from collections.abc import Mapping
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


_digests: dict[str, tuple[Stamp, str]] = {}


def digest(path: StrPath) -> str:
    """Of the whole file. Raises OSError."""
    stamp, known = Stamp.of(path), _digests.get(os.fspath(path))
    if known and known[0] == stamp:
        return known[1]
    with open(path, "rb") as file:  # noqa: PTH123
        found = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    if time.time_ns() - stamp.changed > _SETTLED_NANOSECONDS:
        _digests[os.fspath(path)] = (stamp, found)
    return found


def instance_facts(path: StrPath, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What to store of an instance's file, for `same_content`. Raises OSError.

    `content` is its size and a digest of its two ends. Where those are not all of it, `whole` is a
    digest of everything, and `stamp` lets a later call take that from `stored` in place of reading
    what may be terabytes.
    """
    stamp = Stamp.of(path)
    if stamp.size <= 2 * _END_BYTES:
        return {"content": f"{stamp.size} bytes, digest {digest(path)}"}
    if stored and stored.get("stamp") == [*stamp]:
        _digests[os.fspath(path)] = (stamp, stored["whole"])
    whole = digest(path)
    settled = _digests.get(os.fspath(path)) == (stamp, whole)
    return {"content": _ends(path), "whole": whole, "stamp": [*stamp] if settled else None}


def same_content(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Release 0.1.0 stored no `whole`, so that counts only where both have it."""
    wholes = {old.get("whole"), new.get("whole")} - {None}
    return old.get("content") == new.get("content") and len(wholes) <= 1


def _ends(path: StrPath) -> str:
    with open(path, "rb") as file:  # noqa: PTH123
        ends = hashlib.sha256(file.read(_END_BYTES))
        size = file.seek(-_END_BYTES, os.SEEK_END) + _END_BYTES
        ends.update(file.read())
    return f"{size} bytes, digest {ends.hexdigest()[:16]}"
