"""The tree of processes below this one, on Linux.

A subreaper inherits every orphan below it, so neither `setsid` nor a double fork leaves its tree.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import time
from collections.abc import Iterator

_PR_SET_CHILD_SUBREAPER = 36
_MAX_GROUPS = 16
_TICKS, _PAGE = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")
_LISTS_CHILDREN = os.access(f"/proc/self/task/{os.getpid()}/children", os.R_OK)

# Each process's parent when it was first seen, by its entry in /proc.
_first_parents: dict[tuple[str, int], int] = {}


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


class Fuse:
    """Has the kernel kill process groups when this process dies, with no one left to clean up.

    A run inherits the reading end of a pipe, opened once for each group that can be covered. When
    the writing end closes, the kernel sends SIGKILL to the group that owns each opening. A run may
    have several groups: GNU `timeout` starts one for its child.
    """

    def __init__(self) -> None:
        reader, self.writer = os.pipe()
        path = f"/proc/self/fd/{reader}"
        self._readers = [reader, *(os.open(path, os.O_RDONLY) for _ in range(_MAX_GROUPS - 1))]
        for reader in self._readers:
            os.set_inheritable(reader, True)
            fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)

    def attach(self, *groups: int) -> None:
        for reader, group in zip(self._readers, groups, strict=False):
            with contextlib.suppress(ProcessLookupError):
                fcntl.fcntl(reader, fcntl.F_SETOWN, -group)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def descendants() -> list[int]:
    """Parents come before their children."""
    scanned = {} if _LISTS_CHILDREN else _scan()
    found = [os.getpid()]
    for pid in found:
        found += _children(pid) if _LISTS_CHILDREN else scanned.get(pid, ())
    return found[1:]


def _children(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208
            yield from map(int, read_file(f"/proc/{pid}/task/{thread}/children").split())


def _scan() -> dict[int, list[int]]:
    """Children by parent, for kernels that do not list them. Each process is read only once."""
    with os.scandir("/proc") as entries:
        present = {(entry.name, entry.inode()) for entry in entries if entry.name.isdigit()}
    for key in _first_parents.keys() - present:
        del _first_parents[key]
    alive = {int(name) for name, _ in present}
    children: dict[int, list[int]] = {}
    for key in present:
        if _first_parents.get(key, -1) not in alive and (fields := status(int(key[0]))):
            _first_parents[key] = int(fields[1])  # it is new, or an orphan
        children.setdefault(_first_parents.get(key, 0), []).append(int(key[0]))
    return children


def tree() -> dict[int, list[bytes]]:
    """The `status` of each descendant."""
    return {pid: fields for pid in descendants() if (fields := status(pid))}


def usage(memory_limit: float) -> tuple[float, int]:
    """The CPU seconds and resident bytes of the processes that are still in the tree."""
    rows = (pids := tree()).values()
    seconds = sum(int(ticks) for fields in rows for ticks in fields[11:15]) / _TICKS
    resident = sum(int(fields[21]) for fields in rows) * _PAGE
    if resident > memory_limit and len(rows) > 1:  # shared pages were counted many times
        resident = sum(map(_proportional_bytes, pids)) or resident
    return seconds, resident


def _proportional_bytes(pid: int) -> int:
    _, found, rest = read_file(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")
    return int(rest.split()[0]) * 1024 if found else 0


def status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name; none if the process has gone."""
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def read_file(path: str, size: int = -1) -> bytes:
    """Nothing, if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read(size)
    except OSError:
        return b""


def signal_all(number: int) -> None:
    for pid in descendants():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def kill_all() -> None:
    """Kill and reap the whole tree, however fast it forks."""
    while has_children():
        signal_all(signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            time.sleep(0.002)


def remove_folder(path: str) -> None:
    try:
        os.rmdir(path)  # noqa: PTH106
    except FileNotFoundError:
        pass
    except OSError:
        import shutil

        for parent, folders, _ in os.walk(path):  # a target may leave read-only folders
            for folder in (f"{parent}/{name}" for name in folders):
                with contextlib.suppress(OSError, NotImplementedError):
                    os.chmod(folder, 0o700, follow_symlinks=False)  # noqa: PTH101
        shutil.rmtree(path, ignore_errors=True)
