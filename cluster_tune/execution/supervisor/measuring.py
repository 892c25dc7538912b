"""The work of a run that waiting for its processes does not reveal.

A parent that ignores SIGCHLD never learns what its children used, so neither do we. The kernel's
performance counters still see their CPU time. Work that a daemon does for a run is out of sight.
"""

import ctypes
import os
import signal
import struct
import sys
import time

from cluster_tune.execution.supervisor import processes

# Programs that have a daemon start the real work.
_LAUNCHERS = ("srun", "sbatch", "ssh", "docker")
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "ppc64le": 319}.get(os.uname().machine, -1)
# A `perf_event_attr` for the software event "task clock", with the flags that let children inherit
# it and that an ordinary user must set (exclude_kernel, exclude_hv). System time counts anyway.
_TASK_CLOCK = struct.pack("IIQ24xQ16x", 1, 64, 1, 1 << 1 | 1 << 5 | 1 << 6)
_CLOSE_ON_EXEC = 8
# The counter also runs during interrupts, so it is believed only beyond this margin.
_MARGIN_SHARE, _MARGIN_SECONDS = 0.1, 0.002


class CpuCounter:
    """Counts the CPU time of all that this process starts, and its `own`, if the kernel allows."""

    def __init__(self, own: bool) -> None:
        arguments = (_PERF_EVENT_OPEN, _TASK_CLOCK, 0, -1, -1, ctypes.c_ulong(_CLOSE_ON_EXEC))
        self._descriptor, self._own = ctypes.CDLL(None).syscall(*arguments), own
        self.works: bool = self._descriptor >= 0
        self.restart()

    def restart(self) -> None:
        self._start = self._read()

    def missed(self, seconds: float) -> float:
        """What these CPU seconds, measured in the usual way since `restart`, leave out."""
        more = self._read() - self._start - seconds
        return more if more > _MARGIN_SHARE * seconds + _MARGIN_SECONDS else 0.0

    def _read(self) -> float:
        if not self.works:
            return 0.0
        total = int.from_bytes(os.read(self._descriptor, 8), sys.byteorder) / 1e9
        return total if self._own else total - time.process_time()


def out_of_sight(tree: dict[int, list[bytes]], counter: CpuCounter) -> dict[str, str]:
    """Those of "cpu_time" and "memory" that these processes hide, each with how they do."""
    parents, found = {int(fields[1]) for fields in tree.values()}, dict[str, str]()
    for pid, fields in tree.items():
        program = processes.read_file(f"/proc/{pid}/comm").decode(errors="replace").strip()
        if program in _LAUNCHERS:
            found |= dict.fromkeys(("cpu_time", "memory"), f"has {program} start its work")
        elif pid in parents and int(fields[30]) >> (signal.SIGCHLD - 1) & 1:
            names = ("memory",) if counter.works else ("cpu_time", "memory")
            found |= dict.fromkeys(names, f"has a process, {program}, that ignores SIGCHLD")
    return found
