"""Fits cluster-tune into the `ulimit -v` and `-u` of a login node, or says that it cannot.

Libraries reserve address space and start a thread for each core as they load. When that fails,
some of them crash with no message, so it has to be prevented before they are imported.
"""

import os
import resource

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor.surroundings import ulimit_advice

_LEAST_BYTES = 750 * 2**20  # a small tuning needs 600 MB, most of it for libraries
_AMPLE_BYTES = 2**35
_M_ARENA_MAX = -8


def economise() -> None:
    """Under a tight limit, have the libraries that are not yet loaded reserve little."""
    address_space = _limit(resource.RLIMIT_AS)
    if address_space < _AMPLE_BYTES or _limit(resource.RLIMIT_NPROC) < 8 * (os.cpu_count() or 1) + 64:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if address_space < _AMPLE_BYTES:
        import ctypes

        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        # glibc reserves 64 MB for each thread. The variable is for the processes that we start.
        os.environ.setdefault("MALLOC_ARENA_MAX", "1")
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 1)


def require_address_space() -> None:
    if _limit(resource.RLIMIT_AS) < _LEAST_BYTES:
        needed = f"a tuning needs {_LEAST_BYTES >> 20} MB to load its libraries"
        raise SetupError(f"{needed}. {ulimit_advice('MemoryError')}")


def _limit(which: int) -> float:
    soft, _ = resource.getrlimit(which)
    return float("inf") if soft == resource.RLIM_INFINITY else soft
