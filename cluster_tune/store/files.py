"""Files that are whole or absent, whenever the writer is killed."""

import errno
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from cluster_tune.errors import StoreError

T = TypeVar("T")

REWRITTEN = ".rewritten"  # see `rewriting.py`

_PART = "part-[0-9][0-9][0-9][0-9][0-9].parquet"
_STALE_WAITS = (0.0, 0.1, 0.3, 1.0, 3.0)  # seconds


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


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Have a hidden file written, and rename it to `path` once it is on disk."""
    # Polars refuses a table's folder that holds anything but Parquet files.
    draft = (path.parent if path.match(_PART) else path).with_name(f".{path.name}.tmp")

    def attempt() -> None:
        try:
            path.parent.mkdir(exist_ok=True)
            write(draft)
            _fsync(draft)
            draft.replace(path)
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise

    with writing(path):
        retried(attempt)
        sync(path.parent)


def sync(folder: Path) -> None:
    """Make a folder's list of names survive the machine, where its file system can do that."""
    try:
        retried(lambda: _fsync(folder))
    except OSError as error:
        if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
            raise


def _fsync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, content: Any) -> None:
    write_whole(path, lambda draft: draft.write_text(json.dumps(content, default=repr) + "\n"))


def remove(path: Path) -> None:
    retried(lambda: path.unlink(missing_ok=True))


def retried(action: Callable[[], T]) -> T:
    """Call `action`, and again for a few seconds while it meets a stale file handle.

    On NFS a handle goes stale when another node replaces the file, or its server is replaced.
    Opening the file again mends that.
    """
    for wait in _STALE_WAITS:
        try:
            return action()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
        time.sleep(wait)
    return action()


def patiently(path: Path, read: Callable[[], T]) -> T:
    """Call `read`, and turn a refusal into a message. A missing file is left to the caller."""
    try:
        return retried(read)
    except (FileNotFoundError, NotADirectoryError):
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise StoreError(f"cannot read {path}: {cause}") from None


def _if_present(path: Path, read: Callable[[], T]) -> T | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return patiently(path, read)
    return None


def exists(path: Path) -> bool:
    return _if_present(path, path.stat) is not None


def newest_path(folder: Path, name: str) -> Path:
    """A file or table of a results folder: its new version, if that is not yet in place."""
    new = folder / REWRITTEN / name
    return new if exists(new) else folder / name


def move_into_place(folder: Path) -> None:
    """Finish a rewrite of the folder, if there is one to finish. Only the writer may."""

    def move() -> None:
        for new in listing(folder / REWRITTEN):
            for old in listing(folder / new.name) if new.is_dir() else ():
                if old.match(_PART):
                    old.unlink()
                else:  # the user's
                    old.rename(new / old.name)
            new.replace(folder / new.name)
        sync(folder)
        (folder / REWRITTEN).rmdir()

    if exists(folder / REWRITTEN):
        with writing(folder):
            retried(move)


def listing(folder: Path) -> list[Path]:
    """A folder's files, sorted. A missing folder is empty, but one that cannot be read is not."""
    return _if_present(folder, lambda: sorted(folder.iterdir())) or []


def part_files(table: Path) -> list[Path]:
    return [path for path in listing(table) if path.match(_PART)]


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return _if_present(path, lambda: json.loads(path.read_bytes()))
    except ValueError as error:
        raise StoreError(f"{path} is damaged: {error}") from None


@cache
def adapter(kind: type) -> Any:
    """pydantic's reader and writer of a dataclass. It ignores unknown keys."""
    from pydantic import TypeAdapter  # not at the top: workers never need it

    return TypeAdapter(kind)
