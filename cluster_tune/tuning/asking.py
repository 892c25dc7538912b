"""Ask and tell: a tuning whose runs the caller makes."""

import atexit
import math
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from cluster_tune.analysis import Results, load, progress
from cluster_tune.analysis.results import Location
from cluster_tune.engine.agenda import Agenda
from cluster_tune.engine.driver import Machine
from cluster_tune.errors import ClusterTuneError, InputError
from cluster_tune.execution.supervisor.trace import Trace
from cluster_tune.execution.target.workload import Workload, argument
from cluster_tune.runs import Result, Run
from cluster_tune.tuning import api
from cluster_tune.tuning.display import Observer, from_python
from cluster_tune.tuning.opening.opening import Request
from cluster_tune.tuning.workspace import Workspace, open_workspace

_OFFERS = 3  # of a run that is never told, after which `ask` gives up on it
_unattended: dict[Path, "Tuning"] = {}  # by folder: those that no `with` block will close


@dataclass(frozen=True)
class AskedRun:
    """A run for the caller to make. It can be pickled, and be a dict's key."""

    calibration: dict[str, Any] = field(compare=False)
    instance: Any = field(compare=False)
    seed: int
    fidelity: float | None  # how much to do, if the tuning has a `fidelity`
    cap: float | None  # the cost at which to give up, if it has `capping`
    key: Run = field(repr=False)


class Tuning:
    """What `start` gives. It holds its folder until it is closed.

    Without a `with` block, it closes when all its runs are told, when Python exits, or when `start`
    opens the folder again, as a notebook's cell does that is run twice.
    """

    def __init__(self, opening: ExitStack, workspace: Workspace, workers: int, retry: bool) -> None:
        self._workspace, self._slots, self._folder = workspace, workers, workspace.folder
        self._workload, self._stages = Workload.of(workspace.job), workspace.stages(True, retry)
        self._agenda = Agenda(workspace.store, ())
        self._out: dict[Run, float] = {}  # asked for and not told, and since when
        self._offers: Counter[Run] = Counter()
        self._traces: dict[Run, Trace] = {}
        self._told, self._open, self._closing = False, True, opening.pop_all()
        self.done = False  # whether the tuning and its test have all the runs that they need
        _unattended[self._folder] = self
        self._go_on()

    def __enter__(self) -> Self:
        _unattended.pop(self._folder, None)
        return self

    def __exit__(self, *error: Any) -> None:
        if self._open:
            self._open = False
            _unattended.pop(self._folder, None)
            self._closing.callback(self._agenda.settle)
            self._closing.__exit__(*error)

    def close(self) -> None:
        """Write the tables and the verdict, and free the folder."""
        self.__exit__(None, None, None)

    def __repr__(self) -> str:
        return f"<{progress.line(self.results.summary)}, in {self._folder}>"

    @property
    def results(self) -> Results:
        """The folder as it is now. It has the verdict once the tuning is done."""
        if self._open:
            self._agenda.settle()
            (self._workspace.close if self.done else self._workspace.report)()
        return load(self._folder)

    def ask(self, n: int = 1, *, again: bool = True) -> list[AskedRun]:
        """Up to `n` runs, or none once the tuning is over.

        When it can go on only with runs that were asked for and never told, it gives those `again`.
        A caller that still has them under way turns that off, and gets none until it tells one.
        """
        n = api.option("n", n) or 1
        self._slots = max(self._slots, n if again else n + len(self._out))
        if self.done or self._go_on():
            return []
        runs = self._agenda.ask(n, self._out.__contains__)
        if not runs and again and self._told:
            runs = self._agenda.ask(n, lambda run: self._offers[run] >= _OFFERS)
        self._offers.update(runs)
        self._out |= dict.fromkeys(runs, time.monotonic())
        return list(map(self._shown, runs))

    def goes_on(self, run: AskedRun, cost: float, effort: float | None = None) -> bool:
        """Show a run's cost so far. False means that it should end, and be told with that cost.

        The effort defaults to the number of costs shown.
        """
        if (course := self._workload.course(self._known(run))) is None:
            raise InputError("to show the progress of runs, give start() `progress=True`")
        trace = self._traces.setdefault(run.key, Trace(course))
        trace.add(trace.effort + 1 if effort is None else float(effort), float(cost))
        return not trace.over

    def tell(self, run: AskedRun, cost: Any, seconds: float | None = None) -> None:
        """Store what a target would return for a run. None or an exception is a failure.

        `seconds` defaults to the time since it was asked for. A run counts as it was first told.
        """
        key, now = self._known(run), time.monotonic()
        if key in self._workspace.store.results and not self._open:
            return
        took = now - self._out.get(key, now) if seconds is None else float(seconds)
        if not 0 <= took < math.inf:
            raise InputError(f"a run's seconds must be a finite number of 0 or more, not {took}")
        if cost is None or isinstance(cost, BaseException):
            cause = "it was told as a failure" if cost is None else repr(cost)
            result = Result(None, "crashed", took, took, took, stderr=cause)
        else:
            result = self._workload.from_answer(key, cost, took, self._traces.get(key))
        self._out.pop(key, None)
        self._traces.pop(key, None)
        self._told = True
        self._go_on((key, replace(result, started=time.time() - took)))

    def _known(self, run: AskedRun) -> Run:
        with suppress(AttributeError, KeyError, ValueError):  # it is no run of this job
            if self._shown(run.key).calibration == run.calibration:
                return run.key
        raise InputError("this is not a run as ask() gave it, with its calibration unchanged")

    def _shown(self, run: Run) -> AskedRun:
        job = self._workspace.job
        values = job.space.native(job.space.named(job.space.passed(run.calibration)))
        instance, fidelity = argument(job.instances[run.instance]), job.target.told(run.fidelity)
        return AskedRun(values, instance, run.seed, fidelity, run.cap, run)

    def _go_on(self, *told: tuple[Run, Result]) -> bool:
        """Advance the tasks, and take up the next ones when they are done. True if paused."""
        workspace = self._workspace
        if not self._open:
            raise InputError(f"this tuning is closed; start() with out='{self._folder}' carries on")
        try:
            self._agenda.tell(told, None if workspace.job.one_answer else Machine(self._slots))
            while self._agenda.done and (tasks := next(self._stages, None)) is not None:
                workspace.begin(tasks)
                self._agenda = Agenda(workspace.store, tasks)
            self.done, paused = self._agenda.done, workspace.tend(self._agenda.settle)
        except BaseException:  # such as Ctrl-C, which may leave a task in the middle of a step
            self._agenda = Agenda(workspace.store, ())
            self.__exit__(*sys.exc_info())
            raise
        if self.done and not self._out and _unattended.get(self._folder) is self:
            self.close()
        return paused


@atexit.register
def _close_unattended(only: Path | None = None) -> None:
    for folder, tuning in list(_unattended.items()):
        with suppress(ClusterTuneError):  # the folder has been removed
            if only in (None, folder):
                tuning.close()


def target(calibration: Any, instance: Any, seed: int, fidelity: float | None = None) -> float:
    """Stands for the caller in the folder's job. It is never run."""
    raise InputError("the runs of this tuning are made by the caller of start()")


def start(
    parameters: Mapping[str, Any] | Location,
    instances: Sequence[Location | float] | None = None,
    budget: int | None = None,
    *,
    test_instances: Sequence[Location | float] | None = None,
    workers: int = 1,
    out: Location | None = None,
    start_from: api.Folders = (),
    finish: bool = False,
    retry_failures: bool = False,
    observer: Observer | None = None,
    **keys: Any,
) -> Tuning:
    """A tuning whose runs the caller makes. It takes the arguments of `tune`, without the target.

    With the same `out`, a later call carries on, and asks again for any run that was not told.
    """
    workers = api.option("workers", workers) or 1
    job = api.job_of(target, parameters, instances, test_instances, keys | {"budget": budget})
    job = replace(job, name="tuning")
    folder = (api.new_folder(job) if out is None else Path(out).expanduser()).resolve()
    _close_unattended(folder)
    if hasattr(sys, "ps1") and sys.stdout.isatty():  # a live bar would draw over the prompt
        observer = observer or Observer(print)
    with ExitStack() as stack:
        shown = stack.enter_context(from_python(observer))
        request = Request(api.folders(start_from), finish)
        workspace = stack.enter_context(open_workspace(job, folder, shown, request))
        return Tuning(stack, workspace, workers, retry_failures)
