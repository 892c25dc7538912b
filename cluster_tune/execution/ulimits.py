"""Fits cluster-tune into the `ulimit -v` and `-u` of a login node, or says that it cannot.

Libraries reserve address space and start a thread for each core as they load. When that fails,
some of them crash with no message, so it has to be prevented before they are imported.
"""

import contextlib
import math
import os
import re
import resource
from pathlib import Path

from cluster_tune.errors import SetupError
from cluster_tune.execution import environment

_LEAST_BYTES = 750 * 2**20  # a small tuning needs 600 MB, most of it for libraries
_AMPLE_BYTES = 2**35
_M_ARENA_MAX = -8
# Processes and threads: those of the client and Dask, and for each slot a thread, a keeper, a
# supervisor and a run that may be a wrapper with its solver.
_TASKS, _TASKS_PER_SLOT = 32, 6
_NO_PROCESS = (
    r"temporarily unavailable|can(not|'t) fork|pthread_create|(start|launch|create).*thread"
)
_NO_MEMORY = r"MemoryError|alloc|out of memory|failed to map"


def economise() -> None:
    """Have the libraries that are not yet loaded reserve little, above all under a tight limit.

    Our programs call this first. No variable that is set from here on reaches a target.
    """
    environment.fix(environment.initial_environment())
    # Our messages are small, so Dask need not measure each to see if it deserves a thread.
    os.environ.setdefault("DASK_DISTRIBUTED__COMM__OFFLOAD", "False")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # more would spin on the workers' CPUs
    if _limit(resource.RLIMIT_AS) < _AMPLE_BYTES:
        import ctypes

        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)  # or glibc reserves 64 MB for each thread


def require_address_space() -> None:
    if _limit(resource.RLIMIT_AS) < _LEAST_BYTES:
        needed = f"a tuning needs {_LEAST_BYTES >> 20} MB to load its libraries"
        raise SetupError(f"{needed}. {ulimit_advice('MemoryError')}")


def require_processes(slots: int) -> None:
    """Refuse to start slots that `ulimit -u` has no room for, since Dask would hang half way."""
    limit, user = _limit(resource.RLIMIT_NPROC), os.getuid()
    if limit == math.inf or user == 0:  # the limit does not bind root
        return
    in_use = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if process.stat().st_uid == user and process.name != str(os.getpid()):
                in_use += len(list((process / "task").iterdir()))
    room = int(limit - in_use - _TASKS) // _TASKS_PER_SLOT
    if room < slots:
        fewer = f"use --workers {room}, " if room > 0 else ""
        raise SetupError(
            f"`ulimit -u` allows you {limit} processes and threads, and {in_use} are in use. "
            f"This needs about {_TASKS + _TASKS_PER_SLOT * slots} more: "
            f"{fewer}raise that limit, or run on a compute node."
        )


def ulimit_advice(message: str) -> str:
    """The remedy, if an error's text suggests that a limit which is in force caused it."""
    processes, memory = _limit(resource.RLIMIT_NPROC), _limit(resource.RLIMIT_AS)
    if memory < math.inf and re.search(f"{_NO_PROCESS}|{_NO_MEMORY}", message, re.IGNORECASE):
        limit = f"`ulimit -v` allows a process only {memory // 2**20} MB of address space"
    elif processes < math.inf and re.search(_NO_PROCESS, message, re.IGNORECASE):
        limit = f"`ulimit -u` allows you only {processes} processes and threads"
    else:
        return ""
    return f"Here {limit}: raise that limit, use fewer --workers, or run on a compute node."


def _limit(which: int) -> float:
    soft, _ = resource.getrlimit(which)
    return math.inf if soft == resource.RLIM_INFINITY else soft
