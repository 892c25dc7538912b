"""The process in which a Python target runs: a fork of the supervisor, which has loaded it.

It writes each run's figures to shared memory, so the supervisor sleeps through a chunk and still
knows every finished run if this process dies.
"""

import contextlib
import math
import mmap
import os
import pickle
import resource
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import loading, processes
from cluster_tune.execution.supervisor.messages import FunctionPlan, Limits, Outcome, receive, send
from cluster_tune.execution.supervisor.numbers import as_real, finite_numbers
from cluster_tune.execution.supervisor.surroundings import blamed, not_started

MAX_RUNS = 8192  # at a time
_METRICS_BYTES = 2**20


class SharedFigures:
    """The figures of a chunk's finished runs, in memory that a supervisor and its runner share."""

    # `state` holds: the number of finished runs, whether to stop, and the run in progress, by its
    # start on the monotonic clock (0 for none), in CPU time and in Unix time.
    FINISHED, STOP, START, CPU, STARTED = range(5)

    def __init__(self) -> None:
        self.state, self._values, self._walls, self._cpus, self._starts, self._peaks, self._ends = (
            memoryview(mmap.mmap(-1, 8 * MAX_RUNS)).cast("d") for _ in range(7)
        )
        self._metrics = mmap.mmap(-1, _METRICS_BYTES)  # pickles, each up to its place in `_ends`

    def add(self, i: int, figures: Sequence[float], metrics: dict[str, float] | None) -> bool:
        """Record the chunk's run number `i` as finished, unless there is no room for it."""
        end = int(self._ends[i - 1]) if i else 0
        if metrics:
            start, end = end, end + len(pickled := pickle.dumps(metrics))
            if end > _METRICS_BYTES:
                return False
            self._metrics[start:end] = pickled
        self._values[i], self._walls[i], self._cpus[i], self._starts[i], self._peaks[i] = figures
        self._ends[i] = end
        self.state[self.FINISHED] = i + 1
        return True

    def outcomes(self) -> list[Outcome]:
        columns = (self._values, self._walls, self._cpus, self._starts, self._peaks, self._ends)
        rows = zip(*(column[: int(self.state[self.FINISHED])] for column in columns), strict=True)
        outcomes, start = [], 0.0
        for value, wall, cpu, started, peak, end in rows:
            metrics = pickle.loads(self._metrics[int(start) : int(end)]) if end > start else None
            outcomes.append(Outcome("ok", value, "", None, wall, cpu, started, peak, metrics))
            start = end
        return outcomes


class FunctionRunner:
    """Calls the function for one chunk of runs after another."""

    def __init__(
        self,
        target: loading.Loaded | None,
        plan: FunctionPlan,
        limits: Limits,
        shared: SharedFigures,
        scratch: str,
    ) -> None:
        self._target, self._plan, self._limits = target, plan, limits
        self._shared, self._scratch = shared, scratch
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
                if not os.access(self._scratch, os.W_OK):
                    self._renew_scratch()
                self._target = self._target or loading.load(self._plan)
                answer: object = self._perform(self._target, runs, until)
            except SetupError as error:
                answer = error
            except OSError as error:  # with its folders; the function's own errors end in `_call`
                answer = (not_started(error), True)
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
            send(channel, answer)

    def _renew_scratch(self) -> None:
        processes.remove_folder(self._scratch)
        processes.make_folder(self._scratch)

    def _perform(
        self, target: loading.Loaded, runs: Sequence[Any], until: float
    ) -> tuple[Outcome | None, bool]:
        shared, state = self._shared, self._shared.state
        pid, workdir = os.getpid(), self._plan.workdir or self._scratch
        keeps = getattr(target.run, "keeps_processes", False)  # from one run to the next
        for i, (values, instance, seed, cap, own_limits) in enumerate(runs):
            if state[shared.STOP] or (i and time.monotonic() >= until):
                break
            os.chdir(workdir)
            loading.prepare(target, instance)
            options = self._options(target, cap) if target.cap else target.options
            self._forget_peak()
            children_before = _children()
            state[shared.STARTED] = started = time.time()
            state[shared.CPU] = cpu_before = time.process_time() + children_before[0]
            state[shared.START] = start = time.monotonic()
            answer = self._call(target, (values, instance, seed), options)
            wall, children = time.monotonic() - start, _children()
            cpu = time.process_time() + children[0] - cpu_before
            if os.getpid() != pid:  # the target forked, and both returned
                os._exit(0)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peak = 1024 * (peak if children == children_before else max(peak, children[1]))
            limits = own_limits or self._limits
            broke_limit = wall >= limits.wall or cpu >= limits.cpu or peak > limits.memory
            spent = broke_limit or (
                not keeps and (self._plan.fresh_forks or processes.has_children())
            )
            if isinstance(answer, Outcome):
                answer = blamed(answer, self._scratch)
            if not spent:
                state[shared.START] = 0
                if not os.access(self._scratch, os.W_OK) or os.listdir(self._scratch):  # noqa: PTH208
                    self._renew_scratch()
            cost, metrics = (None, None) if isinstance(answer, Outcome) else answer
            figures = (wall, cpu, started, peak)
            if cost is None or spent or not shared.add(i, (cost, *figures), metrics):
                last = answer if isinstance(answer, Outcome) else Outcome("ok", cost)
                last = last._replace(wall=wall, cpu=cpu, started=started, memory=peak)
                return last._replace(metrics=metrics), spent
        return None, False

    def _options(self, target: loading.Loaded, cap: float | None) -> dict[str, Any]:
        assert target.cap
        if cap is not None and self._plan.cost == "returned" and not target.cap.exact:
            cap = math.ceil(cap)
        return target.options | {"cap": target.cap.uncapped if cap is None else cap}

    def _forget_peak(self) -> None:
        """Have the kernel measure this process's peak memory afresh, where it can."""
        if self._clear_refs is not None:
            os.write(self._clear_refs, b"5")

    def _call(
        self, target: loading.Loaded, arguments: Sequence[Any], options: dict[str, Any]
    ) -> Outcome | tuple[float, dict[str, float] | None]:
        """The cost and the metrics, or else the outcome of a failure."""
        try:
            returned = target.run(*arguments, **options)
        except MemoryError as error:
            return Outcome("memout", detail=loading.explain(error))
        except BaseException as error:
            detail = loading.explain(error)
            if isinstance(error, FileNotFoundError) and self._plan.workdir is None:
                detail += "\nA run starts in an empty folder: use absolute paths, or set `workdir`."
            return Outcome("crashed", detail=detail)
        cost, metrics = returned, None
        if type(returned) is not float and isinstance(returned, Mapping):
            cost, metrics = returned.get("cost"), finite_numbers(returned)
            if isinstance(status := returned.get("status"), str) and status == "rejected":
                return Outcome("rejected", detail="it rejected the calibration")
        if self._plan.cost in ("cpu-time", "wall-time"):
            return 0.0, metrics
        if math.isfinite(value := as_real(cost)):
            return value, metrics
        # A function that was given a cap may answer None or infinity when it gives up.
        exit_code = 0 if cost is None or value == math.inf else None
        return Outcome("unreadable", detail=_why_unreadable(returned), exit_code=exit_code)


def _why_unreadable(returned: object) -> str:
    if isinstance(returned, Mapping):
        fault = "has no 'cost' that is a finite number"
    elif isinstance(returned, tuple | list):
        fault = "is not one number; for several, return a dict such as {'cost': 0.3, 'size': 12}"
    else:
        fault = "is not a finite number"
    return f"it returned {returned!r:.200}, which {fault}"


def _children() -> tuple[float, int]:
    """The CPU seconds of the children that have ended, and the largest one's peak in kB."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime, used.ru_maxrss
