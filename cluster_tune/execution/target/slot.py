"""One slot of a worker: a supervisor process, and the means to hand it chunks of runs."""

import contextlib
import socket
import sys
import threading
from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor.messages import NOT_STARTED, Outcome, UnforkableError
from cluster_tune.execution.supervisor.surroundings import not_started
from cluster_tune.execution.target.link import Link
from cluster_tune.execution.target.stopping import CapLimits
from cluster_tune.execution.target.workload import Workload
from cluster_tune.runs import Result, Run

# So many losses of one run, or of one load, are the target's own doing.
MAX_LOSSES = 4
_SLOT_VARIABLE = "CLUSTER_TUNE_SLOT"


class Slot:
    """Performs one chunk at a time. `cancel` and `close` may be called from any thread.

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
        self._busy = threading.Lock()
        self._cancelled: deque[Hashable] = deque(maxlen=256)
        self._closed = False
        self._losses: Counter[Run | None] = Counter()  # in a row; None stands for loading
        self._chunks = 0
        self._bell, self._alarm = socket.socketpair()
        self._bell.setblocking(False)
        self._supervisor: Link | None = None
        with contextlib.suppress(OSError):  # the first run tries again, and reports it
            self._supervisor = Link(workload, self._environment)

    def perform(self, runs: Sequence[Run], ticket: Hashable = None) -> list[Result]:
        """The results of the chunk's first runs; perhaps of none, if it was stopped.

        A run that could not start is a crash whose cause begins with NOT_STARTED. Raises
        SetupError for a mistake in the job that loading reveals, or if the target asks to abort.
        """
        with self._busy:
            if not runs or self._stopped(ticket):
                return []
            if self._losses and runs[0] in self._losses:
                runs = runs[:1]  # alone, so that a further loss is its own
            outcomes = self._attempt(runs, ticket)
            pairs = zip(runs, outcomes, strict=False)
            results = [self._workload.result(run, outcome, self.name) for run, outcome in pairs]
            self._cap_limits.note(runs, results)
            return results

    def cancel(self, ticket: Hashable) -> None:
        """Stop the chunk with this ticket, whether it has started yet or not, and no other."""
        self._cancelled.append(ticket)
        self._ring()

    def hang_up(self) -> None:
        """Stop any chunk, and let the supervisor begin to end, so that many can end at once."""
        self._closed = True
        self._ring()
        with self._busy:
            if self._supervisor:
                self._supervisor.hang_up()

    def close(self) -> None:
        """Stop any chunk, and return once no process or scratch folder is left."""
        self.hang_up()
        with self._busy:
            self._end_supervisor()
            self._bell.close()
            self._alarm.close()

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # it is ringing already, or closed
            self._bell.send(b"!")

    def _stopped(self, ticket: Hashable) -> bool:
        return self._closed or ticket in self._cancelled.copy()

    def _attempt(self, runs: Sequence[Run], ticket: Hashable) -> list[Outcome]:
        try:
            link = self._supervisor = self._supervisor or Link(self._workload, self._environment)
        except OSError as error:
            return [not_started(error)]
        self._chunks += 1
        stem = f"{link.scratch}/{self._chunks}"
        requests = [self._request(run, f"{stem}-{i}") for i, run in enumerate(runs)]
        try:
            outcomes, signalled = link.perform(requests, self._alarm, lambda: self._stopped(ticket))
        except (EOFError, ConnectionError):
            return self._count_loss(None if link.loading else runs[0], self._end_supervisor())
        except SetupError as error:
            self._end_supervisor()
            # If the target's files have gone, they may come back.
            if not str(error).startswith(NOT_STARTED) and not self._workload.unseen():
                raise
            return [not_started(str(error).removeprefix(NOT_STARTED))]
        except UnforkableError:
            self._end_supervisor()
            self._workload = self._workload.without_preloading()
            return self._attempt(runs, ticket)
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
            limits = self._cap_limits.of(run.instance, run.cap, workload.told(run.cap).seconds)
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
