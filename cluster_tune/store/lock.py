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
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from cluster_tune.errors import StoreError
from cluster_tune.store.files import exists, listing, patiently, remove, retried, writing

HEARTBEAT = 5
LEASE = 90  # seconds of silence after which a writer on another node is taken for dead
PATIENCE = 5.0  # seconds that the earliest claim waits for the others to withdraw
# A step of a clock makes any claim look silent, so it is watched for so many heartbeats as well.
WATCHED_BEATS = 2.5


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


def _start_of(pid: int) -> str | None:
    """When a process began, in ticks since the boot, which no clock moves. None if it is dead."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return None if fields[0] == b"Z" else fields[19].decode()
    return None


def _lives(owner: dict[str, Any], descriptor: int) -> bool | None:
    """Whether a claim's owner lives. None if only its heartbeat can tell."""
    view, theirs = _view(), owner.get("view", {})
    if view and theirs == view and "start" in owner:
        if owner["inode"] != os.fstat(descriptor).st_ino:
            return False  # the claim was copied, with its folder
        if owner["user"] == os.getuid():  # /proc may hide other users' processes
            return bool(_start_of(owner["pid"]) == owner["start"])
    if view and "view" not in owner and owner["host"] == socket.gethostname():  # release 0.1.0
        return None if _start_of(owner["pid"]) else False
    # Within one kernel, a file lock lasts exactly as long as its holder.
    visible = owner.get("flock") and view and theirs.get("kernel") == view["kernel"]
    if visible and (granted := _flock(descriptor, fcntl.LOCK_SH)) is not None:
        return not granted
    requeued = owner["job"] == os.environ.get("SLURM_JOB_ID") and owner["restarts"] < _restarts()
    return False if requeued else None


def _restarts() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


class _Claim(NamedTuple):
    owner: dict[str, Any]
    lives: bool | None
    touched: float  # on the file server's clock

    def holds(self, now: float) -> bool:
        return now - self.touched < LEASE if self.lives is None else self.lives


def _read(path: Path) -> _Claim:
    with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
        owner = json.load(file)
        return _Claim(owner, _lives(owner, file.fileno()), os.fstat(file.fileno()).st_mtime)
    return _Claim({}, False, 0)


def _claims(folder: Path) -> dict[Path, _Claim]:
    paths = (path for path in listing(folder / "lock") if path.suffix == ".json")
    return {path: patiently(path, partial(_read, path)) for path in paths}


def in_use(folder: Path) -> bool:
    return any(claim.holds(time.time()) for claim in _claims(folder).values())


class Lock:
    """The right to write to a results folder. Taking it raises StoreError if another has it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "lock" / f"{time.time_ns()}-{secrets.token_hex(4)}.json"
        self._released = threading.Event()
        self._file: IO[str] | None = None
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            with writing(folder):
                retried(self._claim)
                self._contend(folder)
        except BaseException:
            self.release()
            raise

    def _claim(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._close()
        file = self._file = (draft := self._path.with_suffix(".tmp")).open("w")
        json.dump(_description(file.fileno()), file)
        file.flush()
        os.fsync(file.fileno())  # NFS shows other nodes no earlier
        draft.rename(self._path)

    def _contend(self, folder: Path) -> None:
        began, first_seen = time.monotonic(), dict[Path, float]()
        while True:
            # Its time of writing is the file server's clock, which the others' times are on too.
            now, others = retried(self._path.stat).st_mtime, _claims(folder)
            others.pop(self._path, None)
            waited = time.monotonic() - began
            silent = False
            for path, claim in others.items():
                beats = first_seen.setdefault(path, claim.touched) != claim.touched
                if claim.holds(now) or (beats and claim.lives is None):
                    if path < self._path or waited > PATIENCE:
                        raise StoreError(_refusal(folder, claim.owner))
                    break
                silent |= claim.lives is None
            else:
                if not silent or waited > WATCHED_BEATS * HEARTBEAT:
                    break
            time.sleep(HEARTBEAT / 10 if silent else 0.02)
        for path in others:
            remove(path)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT):
            with suppress(OSError):
                os.utime(self._path)

    def check(self) -> None:
        """A writer that was suspended for long may have been replaced."""
        if not exists(self._path):
            raise StoreError(f"{self._path.parents[1]} was removed, or taken over by another run")

    def release(self) -> None:
        self._released.set()
        self._close()
        with suppress(OSError):  # a claim that is left ends with its owner
            remove(self._path)

    def _close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()


def _description(descriptor: int) -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "user": os.getuid(),
        "pid": os.getpid(),
        "start": _start_of(os.getpid()),
        "view": _view(),
        "inode": os.fstat(descriptor).st_ino,
        "flock": _flock(descriptor, fcntl.LOCK_EX),
        "job": os.environ.get("SLURM_JOB_ID"),
        "restarts": _restarts(),
    }


def _refusal(folder: Path, other: dict[str, Any]) -> str:
    job = f" (SLURM job {other['job']})" if other["job"] else ""
    message = f"{folder} is in use by process {other['pid']} on {other['host']}{job}."
    if other["host"] != socket.gethostname():
        message += f" If that has just died, the folder is free within {LEASE} s."
    return message
