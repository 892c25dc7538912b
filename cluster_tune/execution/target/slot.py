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
        self._cap_limits = CapLimits(workload.target, workload.plan.limits)
        self._busy = threading.Lock()
        self._cancelled: deque[Hashable] = deque(maxlen=256)
        self._closed = False
        self._losses: Counter[Run] = Counter()
        self._failed_loads = 0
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

    def close(self) -> None:
        """Stop any chunk, and return once no process or scratch folder is left."""
        self._closed = True
        self._ring()
        with self._busy:
            if self._supervisor:
                self._supervisor.end()
                self._supervisor = None
            self._bell.close()
            self._alarm.close()

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # it is ringing already, or closed
            self._bell.send(b"!")

    def _stopped(self, ticket: Hashable) -> bool:
        return self._closed or ticket in self._cancelled.copy()

    def _attempt(self, runs: Sequence[Run], ticket: Hashable) -> list[Outcome]:
        try:
            supervisor = self._supervisor = self._supervisor or Link(
                self._workload, self._environment
            )
        except OSError as error:
            return [not_started(error)]
        try:
            outcomes, signalled = self._exchange(supervisor, runs, ticket)
        except (EOFError, ConnectionError):
            self._supervisor = None
            last_words = supervisor.end()
            if not supervisor.loading:
                return self._count_loss(runs[0], last_words)
            self._failed_loads += 1
            if self._failed_loads < MAX_LOSSES:
                return []
            self._failed_loads = 0
            return [not_started(f"the target cannot be loaded: {last_words}")]
        except SetupError as error:
            # If the target's files have gone, they may come back.
            if not str(error).startswith(NOT_STARTED) and not self._workload.unseen():
                raise
            self._supervisor = None
            supervisor.end()
            return [not_started(str(error).removeprefix(NOT_STARTED))]
        except UnforkableError:
            self._supervisor = None
            supervisor.end()
            self._workload = self._workload.without_preloading()
            return self._attempt(runs, ticket)
        if outcomes:
            self._losses.pop(runs[0], None)
        if signalled and len(outcomes) < len(runs):
            outcomes += self._count_loss(runs[len(outcomes)], "it received a signal")
        return outcomes

    def _exchange(
        self, supervisor: Link, runs: Sequence[Run], ticket: Hashable
    ) -> tuple[list[Outcome], bool]:
        """A chunk's outcomes, and whether a signal ended it."""
        self._chunks += 1
        stem = f"{supervisor.scratch}/{self._chunks}"
        requests = [self._request(run, f"{stem}-{i}") for i, run in enumerate(runs)]
        supervisor.post((self._chunks, requests))
        stopping = False
        while True:
            message = supervisor.next_message(self._alarm)
            if message and message[0] == "loading":
                supervisor.loading = message[1]
            elif message and message[1] == self._chunks:
                self._failed_loads = 0
                if message[0] == "broken":
                    raise SetupError(message[2])
                if message[0] == "unforkable":
                    raise UnforkableError
                return message[2], message[3]
            if not stopping and self._stopped(ticket):
                stopping = True
                supervisor.post(None)
            if stopping and supervisor.loading:
                return [], False  # it may go on loading: the next chunk needs that too

    def _request(self, run: Run, scratch: str) -> object:
        workload, limits = self._workload, None
        if run.cap is not None and workload.target.timed:
            limits = self._cap_limits.of(run.instance, run.cap, workload.told(run.cap).seconds)
        return workload.request(run, scratch, self._environment[_SLOT_VARIABLE], limits)

    def _count_loss(self, run: Run, how: str) -> list[Outcome]:
        self._losses[run] += 1
        if self._losses[run] < MAX_LOSSES:
            return []
        del self._losses[run]
        cause = f"its supervisor was lost in each of {MAX_LOSSES} attempts: {how}"
        return [Outcome("crashed", detail=cause)]
