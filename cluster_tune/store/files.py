"""Files that are whole or absent, whenever the writer is killed."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cluster_tune.errors import StoreError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk, or any other refusal, into a message."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " What was logged is safe, and the same command carries on once there is room."
        raise StoreError(f"cannot write {path}: {cause}.{advice * full}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a hidden file to write, and rename it to `path` once it is on disk."""
    draft = path.with_name(f".{path.name}.tmp")
    with writing(path):
        path.parent.mkdir(exist_ok=True)
        try:
            yield draft
            sync(draft)
            draft.replace(path)
            sync(path.parent)
        finally:
            draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, default=repr) + "\n")


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise StoreError(f"{path} is damaged: {error}") from None
