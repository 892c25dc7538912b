"""The process in which a Python target runs: a fork of the supervisor, which has loaded it.

It writes each run's outcome to shared memory, so the supervisor sleeps through a chunk and still
knows every finished run if this process dies.
"""

import contextlib
import ctypes
import marshal
import math
import mmap
import os
import pickle
import resource
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import loading, processes
from cluster_tune.execution.supervisor.measuring import CpuCounter
from cluster_tune.execution.supervisor.messages import FunctionPlan, Outcome, receive, send
from cluster_tune.execution.supervisor.returned import followed, outcome_of
from cluster_tune.execution.supervisor.surroundings import blamed, not_started
from cluster_tune.execution.supervisor.trace import Course, Trace

_SHARED_BYTES = 2**20


class Position(ctypes.Structure):
    """How far a runner is in its chunk."""

    _fields_ = (
        ("finished", ctypes.c_long),  # runs
        ("stop", ctypes.c_bool),  # the supervisor's request
        ("start", ctypes.c_double),  # of the run in progress on the monotonic clock; 0 for none
        ("cpu_before", ctypes.c_double),  # the same moment in CPU time
        ("started", ctypes.c_double),  # and in Unix time
        ("shown", ctypes.c_bool),  # that run has yielded a cost
    )


class SharedOutcomes:
    """The outcomes of a chunk's finished runs, in memory that a supervisor shares with a runner."""

    def __init__(self) -> None:
        self._pickles, self._trace = mmap.mmap(-1, _SHARED_BYTES), mmap.mmap(-1, _SHARED_BYTES)
        self.position = Position.from_buffer(mmap.mmap(-1, ctypes.sizeof(Position)))

    def add(self, outcome: Outcome) -> bool:
        """Record the next run as finished, unless there is no room for it."""
        if not self.position.finished:
            self._pickles.seek(0)
        try:
            self._pickles.write(pickle.dumps(tuple(outcome)))
        except ValueError:
            return False
        self.position.finished += 1
        return True

    def show(self, trace: Trace, returned: object) -> None:
        """Keep what the present run has yielded, in case it is stopped at its cutoff."""
        if not self.position.stop:
            metrics = None if type(returned) is float else outcome_of(returned, "").metrics
            self._trace.seek(0)
            self._trace.write(marshal.dumps((vars(trace) | {"course": None}, metrics)))
            self.position.shown = True

    def at_cutoff(self, breach: Outcome, course: Course) -> Outcome:
        """The outcome of a run that had to be stopped, from what it had shown."""
        trace, (state, metrics) = Trace(course), marshal.loads(self._trace)
        vars(trace).update(state, course=course)
        return trace.ended(breach._replace(metrics=metrics), 0)

    def read(self) -> list[Outcome]:
        self._pickles.seek(0)
        return [Outcome._make(pickle.load(self._pickles)) for _ in range(self.position.finished)]


class FunctionRunner:
    """Calls the function for one chunk of runs after another."""

    def __init__(
        self,
        target: loading.Loaded | None,
        plan: FunctionPlan,
        shared: SharedOutcomes,
        scratch: str,
    ) -> None:
        self._target, self._plan, self._shared, self._scratch = target, plan, shared, scratch
        self._counter = CpuCounter(own=True)
        # Writing 5 to this file has the kernel measure the process's peak memory afresh.
        self._clear_refs: int | None = None
        with contextlib.suppress(OSError):  # some kernels are built without it
            self._clear_refs = os.open("/proc/self/clear_refs", os.O_WRONLY)

    def serve(self, channel: int) -> NoReturn:
        """Answer each `(runs, until)` with `(last, spent)`, or with why the set-up is broken.

        `last` is the outcome of a run that is not in shared memory, if any. `spent` asks for
        this process to be ended, with whatever the run left behind.
        """
        os.environ["TMPDIR"] = self._scratch
        if tempfile := sys.modules.get("tempfile"):
            vars(tempfile)["tempdir"] = None
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()  # or every fork would repeat the same "random" numbers
        while True:
            runs, until = receive(channel)
            try:
                self._empty_scratch()
                self._target = self._target or loading.load(self._plan)
                answer: object = self._perform(self._target, runs, until)
            except SetupError as error:
                answer = error
            except OSError as error:  # with its folders, since `_guarded` has the function's own
                answer = (not_started(error), True)
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
            send(channel, answer)

    def _empty_scratch(self) -> None:
        if not os.access(self._scratch, os.W_OK) or os.listdir(self._scratch):  # noqa: PTH208
            processes.remove_folder(self._scratch)
            os.makedirs(self._scratch, 0o700, exist_ok=True)  # noqa: PTH103

    def _perform(
        self, target: loading.Loaded, runs: Sequence[Any], until: float
    ) -> tuple[Outcome | None, bool]:
        position = self._shared.position
        keeps = getattr(target.run, "keeps_processes", False)  # from one run to the next
        for i, (values, instance, seed, cap, limits, fidelity, course) in enumerate(runs):
            if position.stop or (i and time.monotonic() >= until):
                break
            os.chdir(self._plan.workdir or self._scratch)
            loading.prepare(target, instance)
            options = self._options(target, cap, fidelity)
            trace, position.shown = course and Trace(course), False
            note = partial(self._shared.show, trace) if trace and limits.wall < math.inf else None
            call = partial(target.run, values, instance, seed, **options)
            outcome = self._measured(call, trace, note)
            if failed := outcome.status not in ("ok", "partial"):
                outcome = blamed(outcome, self._scratch)
            if limits.breach(outcome.wall, outcome.cpu, outcome.memory) or (
                not keeps and (self._plan.fresh_forks or processes.has_children() or _masked())
            ):
                return outcome, True
            position.start = 0
            self._empty_scratch()
            if failed or not self._shared.add(outcome):
                return outcome, False
        return None, False

    def _measured(self, call: Callable[[], object], trace: Trace | None, note: Any) -> Outcome:
        """Call the function, and measure the time and the memory that it uses."""
        position, pid, before = self._shared.position, os.getpid(), _children()
        if self._clear_refs is not None:
            os.write(self._clear_refs, b"5")
        position.started = time.time()
        self._counter.restart()
        position.cpu_before = time.process_time() + before[0]
        position.start = time.monotonic()
        outcome = self._guarded(lambda: followed(call(), self._plan.cost, trace, note))
        wall, children = time.monotonic() - position.start, _children()
        cpu = time.process_time() + children[0] - position.cpu_before
        if os.getpid() != pid:  # the target forked, and both returned
            os._exit(0)
        cpu += self._counter.missed(cpu)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak = 1024 * (peak if children[1] == before[1] else max(peak, children[1]))
        return outcome._replace(wall=wall, cpu=cpu, started=position.started, memory=peak)

    def _options(self, target: loading.Loaded, cap: float | None, fidelity: object) -> Any:
        options = target.options if fidelity is None else target.options | {"fidelity": fidelity}
        if not target.cap:
            return options
        if cap is not None and self._plan.cost == "returned" and not target.cap.exact:
            cap = math.ceil(cap)
        return options | {"cap": target.cap.uncapped if cap is None else cap}

    def _guarded(self, call: Callable[[], Outcome]) -> Outcome:
        try:
            return call()
        except MemoryError as error:
            return Outcome("memout", detail=loading.explain(error))
        except BaseException as error:
            detail = loading.explain(error)
            if isinstance(error, FileNotFoundError) and self._plan.workdir is None:
                detail += "\nA run starts in an empty folder: use absolute paths, or set `workdir`."
            return Outcome("crashed", detail=detail)


def _masked() -> bool:
    """Whether an ended child was so large that a later one's peak would be hidden behind it.

    The kernel keeps only the largest peak of all children. One that is about our own size matters
    little, since we count in every run.
    """
    if not (largest := _children()[1]):
        return False
    return 1024 * largest > 1.1 * int(processes.status(os.getpid())[21]) * mmap.PAGESIZE


def _children() -> tuple[float, int]:
    """The CPU seconds of the children that have ended, and the largest one's peak in kB."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime, used.ru_maxrss
