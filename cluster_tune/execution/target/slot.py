"""One slot of a worker: a supervisor process, and the means to hand it chunks of runs."""

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor.messages import (
    NOT_STARTED,
    Outcome,
    UnforkableError,
    not_started,
)
from cluster_tune.execution.target.limits import CapLimits
from cluster_tune.execution.target.link import Link
from cluster_tune.execution.target.workload import Workload
from cluster_tune.runs import Result, Run

# So many losses of one run, or of one load, are the target's own doing.
MAX_LOSSES = 4
_SLOT_VARIABLE = "CLUSTER_TUNE_SLOT"


class Slot:
    """Performs one chunk at a time. Only `wake` may be called meanwhile, from another thread.

    `name` is its node and its number there, such as "n1/3". Its runs get the variables of
    `environment`, and that number in CLUSTER_TUNE_SLOT unless `environment` gives another.
    """

    def __init__(
        self, workload: Workload, name: str, environment: Mapping[str, str] | None = None
    ) -> None:
        if sys.platform != "linux":
            raise SetupError("targets can be run on Linux only")
        self.name, self._workload = name, workload
        self._environment = {_SLOT_VARIABLE: name.rpartition("/")[2], **(environment or {})}
        if workload.target.program.is_wrapper:  # SMAC 2 tells its wrappers the same number
            self._environment["AEATK_CONCURRENT_TASK_ID"] = self._environment[_SLOT_VARIABLE]
        self._cap_limits = CapLimits(workload.target, workload.plan.limits)
        self._losses: Counter[Run | None] = Counter()  # in a row; None stands for loading
        self._chunks = 0
        self._bell, self._rope = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._supervisor: Link | None = None
        with contextlib.suppress(OSError):  # the first run tries again, and reports it
            self._supervisor = Link(workload, self._environment)

    def perform(
        self, runs: Sequence[Run], stopped: Callable[[], bool] = lambda: False
    ) -> list[Result]:
        """The results of the chunk's first runs; perhaps of none, once `stopped` is true.

        A run that could not start is a crash whose cause begins with NOT_STARTED. Raises
        SetupError for a mistake in the job that loading reveals, or if the target asks to abort.
        """
        if self._losses and runs[0] in self._losses:
            runs = runs[:1]  # alone, so that a further loss is its own
        pairs = zip(runs, self._attempt(runs, stopped), strict=False)
        results = [self._workload.result(run, outcome, self.name) for run, outcome in pairs]
        for run, result in zip(runs, results, strict=False):
            self._cap_limits.note(run, result)
        return results

    def wake(self) -> None:
        """Have the chunk in progress ask whether it is `stopped`."""
        with contextlib.suppress(BlockingIOError):  # the bell is ringing already
            os.write(self._rope, b"!")

    def hang_up(self) -> None:
        """Let the supervisor begin to end, so that many can end at once."""
        if self._supervisor:
            self._supervisor.channel.close()

    def close(self) -> None:
        """Return once no process or scratch folder is left."""
        self._end_supervisor()
        os.close(self._bell)
        os.close(self._rope)

    def _attempt(self, runs: Sequence[Run], stopped: Callable[[], bool]) -> list[Outcome]:
        try:
            link = self._supervisor = self._supervisor or Link(self._workload, self._environment)
        except OSError as error:
            return [not_started(error)]
        self._chunks += 1
        stem = f"{link.scratch}/{self._chunks}"
        requests = [self._request(run, f"{stem}-{i}") for i, run in enumerate(runs)]
        try:
            outcomes, signalled = link.perform(requests, self._bell, stopped)
        except (EOFError, ConnectionError):
            return self._count_loss(None if link.loading else runs[0], self._end_supervisor())
        except SetupError as error:
            self._end_supervisor()
            # If the target's files have gone, they may come back.
            if not str(error).startswith(NOT_STARTED) and not self._workload.unseen():
                raise
            return [not_started(error)]
        except UnforkableError:
            self._end_supervisor()
            self._workload = self._workload.without_preloading()
            return self._attempt(runs, stopped)
        if outcomes:
            del self._losses[runs[0]], self._losses[None]
        if signalled and len(outcomes) < len(runs):
            outcomes += self._count_loss(runs[len(outcomes)], "it received a signal")
        return outcomes

    def _end_supervisor(self) -> str:
        link, self._supervisor = self._supervisor, None
        return link.end() if link else ""

    def _request(self, run: Run, scratch: str) -> object:
        workload, limits = self._workload, None
        if run.cap is not None and workload.target.timed:
            limits = self._cap_limits.of(run.instance, run.cap, workload.told(run.cap))
        return workload.request(run, scratch, self._environment[_SLOT_VARIABLE], limits)

    def _count_loss(self, run: Run | None, how: str) -> list[Outcome]:
        """No outcome, so that the run is handed back, until it has been lost too often."""
        self._losses[run] += 1
        if self._losses[run] < MAX_LOSSES:
            return []
        del self._losses[run]
        if run is None:
            return [not_started(f"the target cannot be loaded: {how}")]
        cause = f"its supervisor was lost in each of {MAX_LOSSES} attempts: {how}"
        return [Outcome("crashed", detail=cause)]
