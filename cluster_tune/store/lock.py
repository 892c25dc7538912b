"""One writer for a folder, on any shared file system.

File locks are not kept between nodes everywhere, and can outlive a dead node. So each would-be
writer leaves a claim in `lock/`, touches it while it lives, and writes only once no other claim
lives. Of those that start together, the later ones withdraw and the earliest waits for that.
"""

import fcntl
import json
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from cluster_tune.errors import StoreError
from cluster_tune.store.files import writing

HEARTBEAT = 5
LEASE = 90  # seconds of silence after which a writer on another node is taken for dead
PATIENCE = 5.0  # seconds that the earliest claim waits for the others to withdraw


def _view() -> dict[str, str]:
    """Names for this boot of the kernel, and for the process ids that we see.

    A container may have its host's name and ids of its own, or the reverse.
    """
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return {"kernel": boot, "pids": str(Path("/proc/self/ns/pid").readlink())}
    return {}


def _flock(descriptor: int, kind: int) -> bool | None:
    """Whether the lock was granted. None where the file system has no locks."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


def _lives(owner: dict[str, Any], descriptor: int, silence: float) -> bool:
    view = _view()
    theirs = owner.get("view", view)
    if theirs == view and owner["host"] == socket.gethostname():
        if owner.get("inode") not in (None, os.fstat(descriptor).st_ino):
            return False  # the claim was copied, with its folder
        try:
            process = psutil.Process(owner["pid"])
            same = abs(process.create_time() - owner["created"]) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            pass
    # Within one kernel, a file lock lasts exactly as long as its holder.
    visible = owner.get("flock") and view and theirs.get("kernel") == view["kernel"]
    if visible and (granted := _flock(descriptor, fcntl.LOCK_SH)) is not None:
        return not granted
    requeued = owner["job"] == os.environ.get("SLURM_JOB_ID") and owner["restarts"] < _restarts()
    return silence < LEASE and not requeued


def _restarts() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def _owners(folder: Path, now: float) -> dict[Path, dict[str, Any] | None]:
    """Each claim, and its owner if that lives."""
    owners: dict[Path, dict[str, Any] | None] = {}
    for path in sorted((folder / "lock").glob("*.json")):
        owners[path] = None
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            owner = json.load(file)
            if _lives(owner, file.fileno(), now - path.stat().st_mtime):
                owners[path] = owner
    return owners


def in_use(folder: Path) -> bool:
    return any(_owners(folder, time.time()).values())


class Lock:
    """The right to write to a results folder. Taking it raises StoreError if another has it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "lock" / f"{time.time_ns()}-{secrets.token_hex(4)}.json"
        self._released = threading.Event()
        with writing(folder):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(".tmp")
            self._file = draft.open("w")
            try:
                json.dump(self._description(), self._file)
                self._file.flush()
                os.fsync(self._file.fileno())  # NFS shows other nodes no earlier
                draft.rename(self._path)
                self._contend(folder)
            except BaseException:
                self.release()
                raise
        threading.Thread(target=self._beat, daemon=True).start()

    def _description(self) -> dict[str, Any]:
        return {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "created": psutil.Process().create_time(),
            "view": _view(),
            "inode": os.fstat(self._file.fileno()).st_ino,
            "flock": _flock(self._file.fileno(), fcntl.LOCK_EX),
            "job": os.environ.get("SLURM_JOB_ID"),
            "restarts": _restarts(),
        }

    def _contend(self, folder: Path) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            # Its time of writing is the file server's clock, which the others' times are on too.
            others = _owners(folder, self._path.stat().st_mtime)
            del others[self._path]
            first = next((path for path, owner in others.items() if owner), None)
            if first is None:
                break
            if first < self._path or time.monotonic() > deadline:
                raise StoreError(_refusal(folder, others[first] or {}))
            time.sleep(0.02)
        for path in others:
            path.unlink(missing_ok=True)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(self._path)

    def check(self) -> None:
        """A writer that was suspended for long may have been replaced."""
        if not self._path.exists():
            raise StoreError(f"{self._path.parents[1]} was removed, or taken over by another run")

    def release(self) -> None:
        self._released.set()
        with suppress(OSError):
            self._file.close()
        self._path.unlink(missing_ok=True)


def _refusal(folder: Path, other: dict[str, Any]) -> str:
    job = f" (SLURM job {other['job']})" if other["job"] else ""
    message = f"{folder} is in use by process {other['pid']} on {other['host']}{job}."
    if other["host"] != socket.gethostname():
        message += f" If that has just died, the folder is free within {LEASE} s."
    return message
