"""One writer for a folder, on any shared file system.

File locks are not kept between nodes everywhere, and can outlive a dead node. So each would-be
writer leaves a file in `lock/`, touches it while it lives, and yields to any other that lives.
"""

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


def _lives(owner: dict[str, Any], silence: float) -> bool:
    if owner["host"] == socket.gethostname():
        try:
            process = psutil.Process(owner["pid"])
            same = abs(process.create_time() - owner["created"]) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            pass
    requeued = owner["job"] == os.environ.get("SLURM_JOB_ID") and owner["restarts"] < _restarts()
    return silence < LEASE and not requeued


def _restarts() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def _owners(folder: Path, now: float) -> dict[Path, dict[str, Any] | None]:
    """Each lock file, and its owner if that lives."""
    owners: dict[Path, dict[str, Any] | None] = {}
    for path in (folder / "lock").glob("*.json"):
        try:
            owner = json.loads(path.read_bytes())
            owners[path] = owner if _lives(owner, now - path.stat().st_mtime) else None
        except (FileNotFoundError, ValueError):
            owners[path] = None
    return owners


def in_use(folder: Path) -> bool:
    return any(_owners(folder, time.time()).values())


class Lock:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "lock" / f"{secrets.token_hex(8)}.json"
        self._released = threading.Event()
        owner = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "created": psutil.Process().create_time(),
            "job": os.environ.get("SLURM_JOB_ID"),
            "restarts": _restarts(),
        }
        with writing(folder):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(".tmp")
            draft.write_text(json.dumps(owner))
            draft.rename(self._path)
            # Its time of writing is the file server's clock, which the others' times are on too.
            others = _owners(folder, self._path.stat().st_mtime)
            del others[self._path]
            if other := next(filter(None, others.values()), None):
                self.release()
                raise StoreError(self._refusal(folder, other))
            for path in others:
                path.unlink(missing_ok=True)
        threading.Thread(target=self._beat, daemon=True).start()

    @staticmethod
    def _refusal(folder: Path, other: dict[str, Any]) -> str:
        job = f" (SLURM job {other['job']})" if other["job"] else ""
        message = f"{folder} is in use by process {other['pid']} on {other['host']}{job}."
        if other["host"] != socket.gethostname():
            message += f" If that has just died, the folder is free within {LEASE} s."
        return message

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
        self._path.unlink(missing_ok=True)
