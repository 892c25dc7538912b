"""One slot of a worker: a supervisor process, and the means to hand it chunks of runs."""

import contextlib
import os
import pickle
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from cluster_tune.errors import SetupError
from cluster_tune.execution.target.messages import HEADER_BYTES, Outcome, encode
from cluster_tune.execution.target.output import TAIL_BYTES, describe_exit
from cluster_tune.execution.target.workload import Workload
from cluster_tune.runs import Result, Run

# So many losses of one run, or of one load, are the target's own doing.
MAX_LOSSES = 4

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "JULIA_NUM_THREADS",
)
_START = (
    "import sys; sys.path.append(sys.argv.pop(1)); "
    "from cluster_tune.execution.target.supervisor import main; main()"
)


class Slot:
    """Performs one chunk at a time. `cancel` and `close` may be called from any thread."""

    def __init__(self, workload: Workload, name: str) -> None:
        if sys.platform != "linux":
            raise SetupError("targets can be run on Linux only")
        self.name, self._workload = name, workload
        self._busy = threading.Lock()
        self._cancelled: deque[Hashable] = deque(maxlen=256)
        self._closed = False
        self._losses: Counter[Run] = Counter()
        self._failed_loads = 0
        self._chunks = 0
        self._bell, self._alarm = socket.socketpair()
        self._bell.setblocking(False)
        self._supervisor: _Supervisor | None = _Supervisor(workload)

    def perform(self, runs: Sequence[Run], ticket: Hashable = None) -> list[Result]:
        """The results of the chunk's first runs; perhaps of none, if it was stopped.

        Raises SetupError if the target cannot be loaded or asks to abort.
        """
        with self._busy:
            if not runs or self._stopped(ticket):
                return []
            if self._losses and runs[0] in self._losses:
                runs = runs[:1]  # alone, so that a further loss is its own
            supervisor = self._supervisor = self._supervisor or _Supervisor(self._workload)
            try:
                outcomes, lost = self._exchange(supervisor, runs, ticket)
            except (EOFError, ConnectionError):
                self._bury(supervisor)
                outcomes, lost = [], not supervisor.loading
            if lost and len(outcomes) < len(runs):
                outcomes += self._count_loss(runs[len(outcomes)])
            pairs = zip(runs, outcomes, strict=False)
            return [self._workload.result(run, outcome, self.name) for run, outcome in pairs]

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

    def _exchange(
        self, supervisor: "_Supervisor", runs: Sequence[Run], ticket: Hashable
    ) -> tuple[list[Outcome], bool]:
        """A chunk's outcomes, and whether a signal ended it."""
        self._chunks += 1
        stem = f"{supervisor.scratch}/{self._chunks}"
        requests = [self._workload.request(run, f"{stem}-{i}") for i, run in enumerate(runs)]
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
                return message[2], message[3]
            if not stopping and self._stopped(ticket):
                stopping = True
                supervisor.post(None)
            if stopping and supervisor.loading:
                return [], False  # it may go on loading: the next chunk needs that too

    def _bury(self, supervisor: "_Supervisor") -> None:
        self._supervisor = None
        last_words = supervisor.end()
        self._failed_loads += supervisor.loading
        if self._failed_loads >= MAX_LOSSES:
            raise SetupError(f"the target cannot be loaded: {last_words}")

    def _count_loss(self, run: Run) -> list[Outcome]:
        self._losses[run] += 1
        if self._losses[run] < MAX_LOSSES:
            return []
        del self._losses[run]
        cause = f"its supervisor was signalled or killed in each of {MAX_LOSSES} attempts"
        return [Outcome("crashed", detail=cause)]


class _Supervisor:
    """The process and its channel. Nothing here blocks on a supervisor that is busy loading."""

    def __init__(self, workload: Workload) -> None:
        self.loading = True
        self._outbox, self._inbox = bytearray(), bytearray()
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(workload.target.cpus))
        # A command's supervisor needs no installed package. A function's sets must iterate alike.
        options = ["-P", "-S"] if workload.caller else ["-P"]
        environment |= {} if workload.caller else {"PYTHONHASHSEED": "0"}
        root = str(Path(__file__).parents[3])
        try:
            self.scratch = tempfile.mkdtemp(prefix="cluster-tune-run-")
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `end`)
            self._channel, theirs = socket.socketpair()
            with theirs, tempfile.TemporaryFile() as plan:
                plan.write(encode(workload.plan))
                plan.seek(0)
                arguments = [root, str(theirs.fileno()), self.scratch]
                self._process = subprocess.Popen(
                    [sys.executable, *options, "-c", _START, *arguments],
                    stdin=plan,
                    stdout=subprocess.DEVNULL,
                    stderr=self._log,
                    pass_fds=[theirs.fileno()],
                    env=environment,
                    start_new_session=True,  # out of reach of Ctrl-C
                )
        except OSError as error:
            raise SetupError(f"a supervisor for the target cannot start: {error}") from None
        self._channel.setblocking(False)

    def post(self, message: object) -> None:
        self._outbox += encode(message)
        self._flush()

    def _flush(self) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):  # reading reports the latter
            del self._outbox[: self._channel.send(self._outbox, socket.MSG_NOSIGNAL)]

    def next_message(self, alarm: socket.socket) -> Any:
        """The next message, or None if the alarm rings first."""
        while True:
            end = HEADER_BYTES + int.from_bytes(self._inbox[:HEADER_BYTES])
            if len(self._inbox) >= end:
                message = pickle.loads(self._inbox[HEADER_BYTES:end])
                del self._inbox[:end]
                return message
            poll = select.poll()
            poll.register(alarm, select.POLLIN)
            poll.register(self._channel, select.POLLIN | (select.POLLOUT if self._outbox else 0))
            events = dict(poll.poll()).get(self._channel.fileno(), 0)
            if events & ~select.POLLOUT:
                if not (block := self._channel.recv(2**16)):
                    raise EOFError
                self._inbox += block
            elif events:
                self._flush()
            else:
                alarm.recv(4096)
                return None

    def end(self) -> str:
        """End it, with all that it started. Returns how it ended and what it last wrote."""
        self._channel.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
        shutil.rmtree(self.scratch, ignore_errors=True)
        with self._log as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
            tail = log.read().decode(errors="replace")
        return f"{describe_exit(self._process.wait())}\n{tail}".strip()
