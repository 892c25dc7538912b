"""Compiles kernels with numba, once for all the workers that share a cache.

Left alone, numba keeps stale code when a function that a kernel calls changes in another file, and
workers on different CPUs can overwrite each other's entries. So each target gets its own folder,
named after everything that its machine code depends on.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import filelock
import llvmlite.binding
import numba
import numba.extending

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math and no fused multiply-add, so every CPU rounds alike. Division by zero follows
# IEEE 754, since a check for it would stop loops from vectorising.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_LONGEST_WAIT_SECONDS = 300


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder) if folder else users_folder  # read while decorating only
    try:
        return cast(Function, numba.njit(cache=bool(folder), nogil=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def subroutine(function: Function) -> Function:
    """Compile a function into the kernels that call it.

    It goes without reference counts, which is faster to compile and to run, so it can neither
    allocate nor return an array.
    """
    numba.extending.register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function)
    return function


def compile_once(warm_up: Callable[[], None]) -> Callable[[], None]:
    """Decorate a function that calls each of a target's kernels on a tiny input.

    It runs once in a process. On a cold cache, one process compiles while the others wait, and
    then they all load the result at once.
    """

    @functools.cache
    def load() -> None:
        folder = _cache_folder(Path(inspect.getfile(warm_up)).parent)
        if folder and not (done := folder / "compiled").exists():
            with contextlib.ExitStack() as held:
                # The lock only saves work, and some cluster file systems have none to give.
                with contextlib.suppress(OSError, NotImplementedError):
                    held.enter_context(filelock.FileLock(folder / "lock", _LONGEST_WAIT_SECONDS))
                if not done.exists():
                    warm_up()
                    done.touch()
                    return
        warm_up()

    return load


@functools.cache
def _cache_folder(package: Path) -> Path | None:
    """Where the kernels of `package` are kept, or None if that place cannot be written."""
    cpu = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    chosen_cpu = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    build = package, sys.version, numba.__version__, cpu, chosen_cpu
    digest = hashlib.sha256(repr(build).encode())
    for source in sorted({*Path(__file__).parent.glob("*.py"), *package.glob("*.py")}):
        digest.update(source.read_bytes())
    try:
        root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root, "cluster-tune", f"{package.name}-{digest.hexdigest()[:16]}").absolute()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(2**16))  # a home over its quota may still take empty files
    except (OSError, RuntimeError):  # RuntimeError: the user has no home
        return None
    return folder
