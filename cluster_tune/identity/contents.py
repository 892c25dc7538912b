"""Digests of files' contents. A file is read again only when its stamp has moved."""

import hashlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_END_BYTES = 2**23
# A write in the same tick of the file system's clock as an earlier one leaves the same stamp.
_SETTLED_NANOSECONDS = 2 * 10**9

# By path: the `whole` digest and the `size`, and the `stamp` unless it was too fresh to go by.
last_read: dict[str, Mapping[str, Any]] = {}


def read(path: str) -> Mapping[str, Any]:
    """What a file holds now, as in `last_read`. Raises OSError."""
    status = os.stat(path)  # noqa: PTH116
    stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    if last_read.get(path, {}).get("stamp") != stamp:
        digest = hashlib.sha256()
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            while block := file.read(min(status.st_size + 1, 2**18)):
                digest.update(block)
        whole = digest.hexdigest()[:16]
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NANOSECONDS
        last_read[path] = {"whole": whole, "size": stamp[0], "stamp": stamp if settled else None}
    return last_read[path]


def instance_facts(path: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """What to store of an instance's file, which is not read while it has the `stored` stamp.

    `content`, which every format has, is its size and a digest of its two ends. Raises OSError.
    """
    if stored.get("stamp"):
        last_read.setdefault(path, stored)
    if "content" in (found := read(path)):
        return dict(found)
    ends = found["whole"]
    if found["size"] > 2 * _END_BYTES:
        with Path(path).open("rb") as file:
            last = os.pread(file.fileno(), _END_BYTES, found["size"] - _END_BYTES)
            ends = hashlib.sha256(file.read(_END_BYTES) + last).hexdigest()[:16]
    return {"content": f"{found['size']} bytes, digest {ends}", **found}


def same_content(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Earlier formats may lack `whole`, so that counts only where both have it."""
    wholes = {old.get("whole"), new.get("whole")} - {None}
    return old.get("content") == new.get("content") and len(wholes) <= 1


def has_only_grown(path: str, before: Mapping[str, Any]) -> bool:
    with Path(path).open("rb") as file:
        start = file.read(min(before["size"], 8 * _END_BYTES))
    return hashlib.sha256(start).hexdigest().startswith(before["whole"])
