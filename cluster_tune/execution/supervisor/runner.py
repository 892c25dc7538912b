"""The process in which a Python target runs: a fork of the supervisor, which has loaded it.

It writes each run's outcome to shared memory, so the supervisor sleeps through a chunk and still
knows every finished run if this process dies.
"""

import contextlib
import marshal
import math
import mmap
import os
import pickle
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import loading, processes
from cluster_tune.execution.supervisor.measuring import CpuCounter
from cluster_tune.execution.supervisor.messages import (
    FunctionPlan,
    Outcome,
    not_started,
    receive,
    send,
)
from cluster_tune.execution.supervisor.returned import followed, outcome_of
from cluster_tune.execution.supervisor.trace import Course, Trace
from cluster_tune.execution.supervisor.watch import Position

_SHARED_BYTES = 2**24


class FunctionRunner:
    """Calls the function, chunk after chunk. The supervisor makes it, and forks to serve."""

    def __init__(self, plan: FunctionPlan, position: Position, scratch: str) -> None:
        self._plan, self._position, self.scratch = plan, position, scratch
        # Shared with the supervisor: a chunk's outcomes, and the present run's trace.
        self._outcomes, self._shown = mmap.mmap(-1, _SHARED_BYTES), mmap.mmap(-1, _SHARED_BYTES)
        self.target = loading.load(plan) if plan.preload else None

    def serve(self, channel: int) -> NoReturn:
        """Answer each `(runs, until)` with `(outcome, spent)`, or with why the set-up is broken.

        The outcome is that of the last run made. `spent` asks for this process to be ended, with
        whatever that run left behind.
        """
        self._counter = CpuCounter(own=True)
        os.environ["TMPDIR"] = self.scratch
        if tempfile := sys.modules.get("tempfile"):
            vars(tempfile)["tempdir"] = None
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()  # or every fork would repeat the same "random" numbers
        # Writing 5 to this file has the kernel measure the process's peak memory afresh.
        self._clear_refs: int | None = None
        with contextlib.suppress(OSError):  # some kernels are built without it
            self._clear_refs = os.open("/proc/self/clear_refs", os.O_WRONLY)
        while True:
            runs, until = receive(channel)
            try:
                answer: object = self._perform_all(runs, until)
            except SetupError as error:
                answer = error
            except OSError as error:  # with its folders, since `_guarded` has the function's own
                answer = (not_started(error), True)
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
            send(channel, answer)

    def _perform_all(self, runs: list[Any], until: float) -> tuple[Outcome, bool]:
        position, shared = self._position, self._outcomes
        shared.seek(0)
        for run in runs[:-1]:
            outcome, spent = self._perform(run)
            ends = position.over or time.monotonic() >= until or shared.tell() > _SHARED_BYTES / 2
            if spent or ends or outcome.status not in ("ok", "partial"):
                return outcome, spent
            shared.write(pickle.dumps(tuple(outcome)))
            position.finished += 1
        return self._perform(runs[-1])

    def finished(self) -> list[Outcome]:
        """In the supervisor: the outcomes of the chunk's runs before the present one."""
        self._outcomes.seek(0)
        return [Outcome._make(pickle.load(self._outcomes)) for _ in range(self._position.finished)]

    def _perform(self, run: Any) -> tuple[Outcome, bool]:
        values, instance, seed, cap, fidelity, limits, course = run
        if not os.access(self.scratch, os.W_OK) or os.listdir(self.scratch):  # noqa: PTH208
            processes.remove_folder(self.scratch)
            os.makedirs(self.scratch, 0o700, exist_ok=True)  # noqa: PTH103
        target = self.target = self.target or loading.load(self._plan)
        os.chdir(self._plan.workdir or self.scratch)
        loading.prepare(target, instance)
        call = partial(target.run, values, instance, seed, **self._options(target, cap, fidelity))
        trace, self._position.shown = course and Trace(course), False
        note = partial(self._show, trace) if trace and limits.wall < math.inf else None
        outcome = self._measured(lambda: followed(call(), self._plan.cost, trace, note))
        keeps = getattr(target.run, "keeps_processes", False)  # from one run to the next
        spoilt = not keeps and (self._plan.fresh_forks or processes.has_children() or _masked())
        return outcome, spoilt or bool(limits.breach(outcome.wall, outcome.cpu, outcome.memory))

    def _show(self, trace: Trace, returned: object) -> None:
        """Keep what the present run has yielded, in case it is stopped at its cutoff."""
        if not self._position.over:
            metrics = None if type(returned) is float else outcome_of(returned, "").metrics
            self._shown.seek(0)
            self._shown.write(marshal.dumps((vars(trace) | {"course": None}, metrics)))
            self._position.shown = True

    def at_cutoff(self, breach: Outcome, course: Course) -> Outcome:
        """In the supervisor: the outcome of a run that was stopped, from what it had shown."""
        trace, (state, metrics) = Trace(course), marshal.loads(self._shown)
        vars(trace).update(state, course=course)
        return trace.ended(breach._replace(metrics=metrics), 0)

    def _measured(self, call: Callable[[], Outcome]) -> Outcome:
        """Call the function, and measure the time and the memory that it uses."""
        position, pid, before = self._position, os.getpid(), _children()
        if self._clear_refs is not None:
            os.write(self._clear_refs, b"5")
        self._counter.restart()
        position.begin(time.process_time() + before[0])
        outcome = self._guarded(call)
        wall, children = position.seconds, _children()
        cpu = time.process_time() + children[0] - position.cpu_before
        if os.getpid() != pid:  # the target forked, and both returned
            os._exit(0)
        position.start = 0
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
        except BaseException as error:
            detail = loading.explain(error)
            if isinstance(error, FileNotFoundError) and self._plan.workdir is None:
                detail += "\nA run starts in an empty folder: use absolute paths, or set `workdir`."
            return Outcome("memout" if isinstance(error, MemoryError) else "crashed", detail=detail)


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
