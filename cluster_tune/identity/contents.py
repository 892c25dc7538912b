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

last_read: dict[str, Mapping[str, Any]] = {}  # by path


def read(path: str, stored: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
    """A file's `size`, the digest of the `whole`, and its `stamp` unless that is too fresh.

    `content`, which every format has, is its size and a digest of its two ends. The `stored` facts
    are given back as long as the file has their stamp. Raises OSError.
    """
    status = os.stat(path)  # noqa: PTH116
    size, stamp = status.st_size, [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    if (found := last_read.get(path) or stored or {}).get("stamp") != stamp:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            whole = ends = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            if size > 2 * _END_BYTES:
                parts = (os.pread(file.fileno(), _END_BYTES, at) for at in (0, size - _END_BYTES))
                ends = hashlib.sha256(b"".join(parts)).hexdigest()[:16]
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NANOSECONDS
        found = {"content": f"{size} bytes, digest {ends}", "whole": whole, "size": size}
        found["stamp"] = stamp if settled else None
    last_read[path] = found
    return found


def same_content(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Earlier formats may lack `whole`, so that counts only where both have it."""
    wholes = {old.get("whole"), new.get("whole")} - {None}
    return old.get("content") == new.get("content") and len(wholes) <= 1


def has_only_grown(path: str, before: Mapping[str, Any]) -> bool:
    with Path(path).open("rb") as file:
        start = file.read(min(before["size"], 8 * _END_BYTES))
    return hashlib.sha256(start).hexdigest().startswith(before["whole"])
