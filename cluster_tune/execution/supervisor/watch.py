"""The supervisor's event loop: output, children's ends, signals, limits and the slot's cancel."""

import contextlib
import ctypes
import errno
import math
import mmap
import os
import select
import signal
import time
from collections.abc import Callable

from cluster_tune.execution.supervisor import measuring, processes
from cluster_tune.execution.supervisor.messages import Limits, Outcome, describe_exit

# What SLURM, a shutdown or a closed terminal sends to every process of a job.
STOP_SIGNALS = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
# Between TERM and KILL after a cancel, and for what a finished run left behind.
_SHORT_GRACE_SECONDS = 0.1
_BUSY_THREADS = 8  # so many are stopped on time at a limit of CPU time, and more nearly so

_SHORTEST_LOOK, _MEMORY_LOOK = 0.01, 0.05
_FIRST_SURVEY, _LONGEST_SURVEY = 0.1, 2.0  # seconds between two surveys of a run's processes


class Position(ctypes.Structure):
    """How far a chunk is. A function's runner writes to it, so it lies in shared memory."""

    _fields_ = (
        ("finished", ctypes.c_long),  # runs
        ("start", ctypes.c_double),  # of the present run on the monotonic clock; 0 for none
        ("cpu_before", ctypes.c_double),  # the same moment in a runner's CPU time
        ("started", ctypes.c_double),  # and in Unix time
        ("shown", ctypes.c_bool),  # a generator has yielded a cost
        ("over", ctypes.c_bool),  # no further run is to start, and no further cost counts
    )

    def begin(self, cpu_before: float = 0.0) -> None:
        self.started, self.cpu_before, self.start = time.time(), cpu_before, time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - start if (start := float(self.start)) else 0.0


class Watch:
    """Follows one child and its descendants: what they write, what they use, and their end."""

    def __init__(self, channel: int, wary: bool) -> None:
        """A `wary` one surveys even the shortest runs, and not only a slot's first ones."""
        self.channel = channel
        self.counter = measuring.CpuCounter(own=False)
        self.position = Position.from_buffer(mmap.mmap(-1, ctypes.sizeof(Position)))
        self.hidden: dict[str, str] = {}  # the measurements that a run was seen to hide, and how
        self._first_survey, self._pause = _SHORTEST_LOOK if wary else _FIRST_SURVEY, _SHORTEST_LOOK
        self.judged = 0  # the run of a chunk whose limits were last checked
        self.rest_until = 0.0  # no output is read before this moment
        self.fuse = processes.Fuse()
        self.cancelled = self.signalled = False
        self._readers: dict[int, Callable[[bytes], object]] = {}
        self._poll = select.poll()
        self._signals, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self.read(self._signals, self._note_signals)
        self.catch_signals()
        self.follow(0)

    def catch_signals(self) -> None:
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        for number in (*STOP_SIGNALS, signal.SIGCHLD, signal.SIGCONT):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def _note_signals(self, numbers: bytes) -> None:
        self.signalled |= any(number in STOP_SIGNALS for number in numbers)
        self.was_suspended |= signal.SIGCONT in numbers

    @property
    def stopped(self) -> bool:
        return self.cancelled or self.signalled

    def begin_chunk(self) -> None:
        self._poll.register(self.channel, select.POLLIN)
        self.cancelled = False
        self._survey_in(min(self._pause, self._first_survey))
        self.wait(0)
        self.signalled = self.was_suspended = False  # a signal between chunks hit no run

    def follow(self, pid: int) -> None:
        """Start the accounts of a new child, which leads its own process group."""
        self._pid = pid
        self.exit_code: int | None = None  # negative for a signal
        self.reaped_cpu = 0.0
        self.counter.restart()
        self.peak_memory = 0
        self.was_suspended = False
        self.fuse.attach(pid)
        self._survey_in(min(self._pause, self._first_survey))

    def _survey_in(self, seconds: float) -> None:
        self._pause, self._next_survey = seconds, time.monotonic() + seconds

    def read(self, descriptor: int, consume: Callable[[bytes], object]) -> None:
        self._readers[descriptor] = consume
        self._poll.register(descriptor, select.POLLIN)

    def finish_reading(self, descriptor: int) -> None:
        """Take what is left in a pipe whose writers have ended, and close it."""
        os.set_blocking(descriptor, False)
        with contextlib.suppress(BlockingIOError):
            while descriptor in self._readers:
                self._take(descriptor)
        if self._readers.pop(descriptor, None):
            self._poll.unregister(descriptor)
        os.close(descriptor)

    def _take(self, descriptor: int) -> None:
        try:
            block = os.read(descriptor, 2**16)
        except OSError as error:  # its peer died with a message unread, or a terminal was closed
            if error.errno not in (errno.ECONNRESET, errno.EIO):
                raise
            block = b""
        if block:
            self._readers[descriptor](block)
        else:
            del self._readers[descriptor]
            self._poll.unregister(descriptor)

    def wait(self, seconds: float) -> None:
        """Handle the next events. Now and then, look for new process groups and hidden work."""
        if (left := self._next_survey - time.monotonic()) <= 0:
            tree = processes.tree()
            self.fuse.attach(*{int(fields[2]) for fields in tree.values()} - {os.getpgrp()})
            self.hidden |= measuring.out_of_sight(tree, self.counter)
            self._survey_in(left := min(1.5 * self._pause, _LONGEST_SURVEY))
        for descriptor, _ in self._poll.poll(min(max(seconds, 0), left) * 1000):
            if descriptor == self.channel:
                self.cancelled = True
                self._poll.unregister(descriptor)
            else:
                self._take(descriptor)
                if descriptor == self._signals:
                    self._reap()

    def _reap(self) -> bool:
        """Whether any child is left."""
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, used = ended
                self.reaped_cpu += used.ru_utime + used.ru_stime
                self.peak_memory = max(self.peak_memory, used.ru_maxrss * 1024)
                if pid == self._pid:
                    self.exit_code = os.waitstatus_to_exitcode(status)
        except ChildProcessError:
            return False
        return True

    def linger(self, seconds: float, over: Callable[[], bool] = lambda: False) -> None:
        """Wait a little, unless a signal comes or the wait is `over`."""
        end = time.monotonic() + seconds
        while not (self.signalled or over()) and (left := end - time.monotonic()) > 0:
            self.wait(left)

    def await_end(
        self,
        limits: list[Limits],
        over: Callable[[], bool],
        look: Callable[[], float] | None = None,
    ) -> Outcome | None:
        """Wait until the child ends, is stopped, is `over`, or breaks a limit, which is returned.

        `limits` are those of a chunk's runs. `look` is called with each check of them, and says
        how soon it must be called again.
        """
        # A later run may start while this sleeps, so its limits too decide how long this may.
        longest = min((self._check(each, 0)[1] for each in set(limits[1:])), default=math.inf)
        position, due = self.position, 0.0
        while self.exit_code is None and not (self.stopped or over()):
            if (now := time.monotonic()) >= due:
                self.judged = position.finished
                breach, pause = self._check(limits[self.judged], position.seconds if due else 0)
                if breach and position.finished == self.judged:
                    return breach
                due = now + min(pause, longest, look() if look else longest)
                if over():  # which `look` has just found
                    break
            if now < (until := min(self.rest_until, due)):
                select.select([self._signals], [], [], until - now)
            self.wait(due - time.monotonic())
        return None

    def _check(self, limits: Limits, wall: float) -> tuple[Outcome | None, float]:
        """The limit that a run has broken after `wall` seconds, and when to look again."""
        cpu, memory, cpu_before = 0.0, 0, self.position.cpu_before
        if wall > 0 and min(limits.cpu, limits.memory) < math.inf:
            cpu, memory = processes.usage(limits.memory)
            cpu += self.reaped_cpu - cpu_before
            cpu += 0 if cpu_before else self.counter.missed(cpu)  # a runner counts for itself
        pause = min(limits.wall - wall, max((limits.cpu - cpu) / _BUSY_THREADS, _SHORTEST_LOOK))
        if limits.memory < math.inf:
            pause = min(pause, max(wall / 4, _SHORTEST_LOOK), _MEMORY_LOOK)
        return limits.breach(wall, cpu, memory), pause

    def end_tree(self, breach: Outcome | None = None, grace: float = 0.0) -> bool:
        """TERM, then KILL, until no process is left. Memory cannot wait for the first.

        `grace` is the time between the two for a run that has broken a limit. Returns whether
        all had ended before the KILL.
        """
        if not self._reap():
            return True
        if breach is None or breach.status == "timeout":
            processes.signal_all(signal.SIGTERM)
            asked = time.monotonic()
            while self._reap():
                allowed = grace if breach and not self.stopped else _SHORT_GRACE_SECONDS
                if (left := asked + allowed - time.monotonic()) <= 0:
                    break
                self.wait(left)
        in_time = not self._reap()
        while self._reap():
            processes.signal_all(signal.SIGKILL)
            self.wait(_SHORTEST_LOOK)
        return in_time


def death(exit_code: int, advice: str = "") -> Outcome:
    """The outcome of an unwanted exit. A shell reports its child's signal as 128 + n."""
    number = -exit_code if exit_code < 0 else exit_code - 128
    outside = number == signal.SIGKILL or number in STOP_SIGNALS
    detail = describe_exit(exit_code) + (advice.format(exit_code) if exit_code >= 0 else "")
    return Outcome("killed" if outside else "crashed", detail=detail)
