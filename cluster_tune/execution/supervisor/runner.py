"""The process in which a Python target runs: a fork of the supervisor, which has loaded it.

It writes each run's figures to shared memory, so the supervisor sleeps through a chunk and still
knows every finished run if this process dies.
"""

import contextlib
import math
import mmap
import os
import resource
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import loading, processes
from cluster_tune.execution.supervisor.messages import FunctionPlan, Limits, Outcome, receive, send

MAX_RUNS = 8192  # at a time


class Ledger:
    """Shared between a supervisor and its runner."""

    # `state` holds: the number of finished runs, whether to stop, and the run in progress, by its
    # start on the monotonic clock (0 for none), in CPU time and in Unix time.
    FINISHED, STOP, START, CPU, STARTED = range(5)

    def __init__(self) -> None:
        self.state, self.values, self.walls, self.cpus, self.starts = (
            memoryview(mmap.mmap(-1, 8 * MAX_RUNS)).cast("d") for _ in range(5)
        )

    def outcomes(self) -> list[Outcome]:
        finished = int(self.state[self.FINISHED])
        columns = (c[:finished] for c in (self.values, self.walls, self.cpus, self.starts))
        return [Outcome("ok", v, "", None, w, c, s) for v, w, c, s in zip(*columns, strict=True)]


class Runner:
    def __init__(
        self,
        target: loading.Loaded | None,
        plan: FunctionPlan,
        limits: Limits,
        ledger: Ledger,
        scratch: str,
    ) -> None:
        self._target, self._plan, self._limits = target, plan, limits
        self._ledger, self._scratch = ledger, scratch

    def serve(self, channel: int) -> NoReturn:
        """Answer each `(runs, until)` with `(last, spent)`, or with why the set-up is broken.

        `last` is the outcome of a run that is not in the ledger, if any. `spent` asks for this
        process to be ended, with whatever the run left behind.
        """
        os.environ["TMPDIR"] = self._scratch
        if tempfile := sys.modules.get("tempfile"):
            vars(tempfile)["tempdir"] = None
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()  # or every fork would repeat the same "random" numbers
        self._renew_scratch()
        while True:
            runs, until = receive(channel)
            try:
                self._target = self._target or loading.load(self._plan)
                answer: object = self._perform(self._target, runs, until)
            except SetupError as error:
                answer = str(error)
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
            send(channel, answer)

    def _renew_scratch(self) -> None:
        processes.remove_folder(self._scratch)
        os.makedirs(self._scratch, exist_ok=True)  # noqa: PTH103

    def _perform(
        self, target: loading.Loaded, runs: Sequence[Any], until: float
    ) -> tuple[Outcome | None, bool]:
        ledger, limits, state = self._ledger, self._limits, self._ledger.state
        pid, workdir = os.getpid(), self._plan.workdir or self._scratch
        for i, (values, instance, seed) in enumerate(runs):
            if state[Ledger.STOP] or (i and time.monotonic() >= until):
                break
            os.chdir(workdir)
            loading.prepare(target, instance)
            state[Ledger.STARTED] = started = time.time()
            state[Ledger.CPU] = cpu_before = _cpu_seconds()
            state[Ledger.START] = start = time.monotonic()
            status, value, detail = self._call(target, values, instance, seed)
            wall, cpu = time.monotonic() - start, _cpu_seconds() - cpu_before
            if os.getpid() != pid:  # the target forked, and both returned
                os._exit(0)
            broke_limit = wall >= limits.wall or cpu >= limits.cpu
            if broke_limit or processes.has_children() or self._peak_memory() > limits.memory:
                return Outcome(status, value, detail, None, wall, cpu, started), True
            state[Ledger.START] = 0
            if not os.access(self._scratch, os.W_OK) or os.listdir(self._scratch):  # noqa: PTH208
                self._renew_scratch()
            if status != "ok":
                return Outcome(status, None, detail, None, wall, cpu, started), False
            ledger.values[i], ledger.walls[i], ledger.cpus[i] = value, wall, cpu
            ledger.starts[i] = started
            state[Ledger.FINISHED] = i + 1
        return None, False

    def _call(
        self, target: loading.Loaded, values: dict[str, Any], instance: str, seed: int
    ) -> tuple[str, float, str]:
        try:
            returned = target.run(values, instance, seed, **target.options)
        except MemoryError as error:
            return "memout", 0, loading.explain(error)
        except BaseException as error:
            detail = loading.explain(error)
            if isinstance(error, FileNotFoundError) and self._plan.workdir is None:
                detail += "\nA run starts in an empty folder: use absolute paths, or set `workdir`."
            return "crashed", 0, detail
        if not self._plan.returns_cost:
            return "ok", 0, ""
        try:
            if not isinstance(returned, str | bytes) and math.isfinite(cost := float(returned)):
                return "ok", cost, ""
        except Exception:  # whatever the object's own conversion raises
            pass
        return "unreadable", 0, f"it returned {returned!r:.200}, which is not a finite number"

    def _peak_memory(self) -> int:
        if self._limits.memory == math.inf:
            return 0
        whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return 1024 * max(resource.getrusage(who).ru_maxrss for who in whose)


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
