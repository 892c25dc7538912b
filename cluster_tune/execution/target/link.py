"""A slot's end of its supervisor: the process, and the channel to it."""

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
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cluster_tune.execution.supervisor.messages import HEADER_BYTES, encode
from cluster_tune.execution.supervisor.output import TAIL_BYTES, describe_exit
from cluster_tune.execution.target.workload import Workload
from cluster_tune.job import Command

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
    "from cluster_tune.execution.supervisor.main import main; main()"
)


class Link:
    """Starts a supervisor, or raises OSError. Nothing here blocks on one that is busy loading."""

    def __init__(self, workload: Workload, variables: Mapping[str, str]) -> None:
        self.loading, self.scratch = True, ""
        self._outbox, self._inbox = bytearray(), bytearray()
        target, environment = workload.target, dict(os.environ)
        # Other configurators leave a wrapper's threads alone.
        is_wrapper = isinstance(target.program, Command) and target.program.is_wrapper
        if not is_wrapper or target.states_cpus or target.cpus > 1:
            environment |= dict.fromkeys(_THREAD_VARIABLES, str(target.cpus))
        environment.update(variables)
        # A command's supervisor needs no installed package. A function's sets must iterate alike.
        options = ["-P", "-S"] if workload.caller else ["-P"]
        if not workload.caller:
            environment["PYTHONHASHSEED"] = "0"
            environment.setdefault("NUMBA_THREADING_LAYER", "forksafe")
        root = str(Path(__file__).parents[3])
        try:
            Path(tempfile.gettempdir()).mkdir(0o700, parents=True, exist_ok=True)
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
            if self.scratch:
                shutil.rmtree(self.scratch, ignore_errors=True)
            raise OSError(f"its supervisor cannot start: {error}") from error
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
        code = self._process.wait()
        return f"{describe_exit(128 - code if code > 128 else code)}\n{tail}".strip()
