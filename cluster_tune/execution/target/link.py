"""A slot's end of its supervisor: the process, and the channel to it."""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import cast

from cluster_tune.execution.environment import users_environment
from cluster_tune.execution.supervisor.messages import Reply, describe_exit, receive, send
from cluster_tune.execution.supervisor.output import TAIL_BYTES
from cluster_tune.execution.target.workload import Workload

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
    """Starts a supervisor, or raises OSError, and hands it one chunk at a time."""

    def __init__(self, workload: Workload, variables: Mapping[str, str]) -> None:
        self.loading, self.scratch = True, ""
        target, environment = workload.target, users_environment()
        # Other configurators leave a wrapper's threads alone.
        if not target.program.is_wrapper or target.states_cpus or target.cpus > 1:
            environment |= dict.fromkeys(_THREAD_VARIABLES, str(target.cpus))
        environment.update(variables)
        if not workload.caller:
            environment["PYTHONHASHSEED"] = "0"  # so that sets iterate alike in every slot
            environment.setdefault("NUMBA_THREADING_LAYER", "forksafe")
        options = ["-P", "-S"] if workload.caller else ["-P"]  # a command needs no package
        root = str(Path(__file__).parents[3])
        try:
            Path(tempfile.gettempdir()).mkdir(0o700, parents=True, exist_ok=True)
            self.scratch = tempfile.mkdtemp(prefix="cluster-tune-run-")
            self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `end`)
            self.channel, theirs = socket.socketpair()
            for end in (self.channel, theirs):
                end.setblocking(True)  # which the user's `socket.setdefaulttimeout` undoes
            with theirs, tempfile.TemporaryFile(buffering=0) as plan:
                send(plan.fileno(), workload.plan)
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

    def perform(self, requests: Sequence[object], bell: int, stopped: Callable[[], bool]) -> Reply:
        """The answer to a chunk. The pipe `bell` rings when `stopped` may have become true.

        A stop does not wait while the supervisor loads. That goes on, for the next chunk.
        Raises the supervisor's exception, or EOFError or ConnectionError if it has died.
        """
        channel, poll, sent = self.channel.fileno(), select.poll(), False
        poll.register(bell, select.POLLIN)
        poll.register(channel, select.POLLIN)
        while sent or not stopped():
            if not (self.loading or sent):
                send(channel, requests)
                sent = True
            if sent and stopped():
                send(channel, None)
            if channel not in dict(poll.poll()):
                os.read(bell, 4096)
            elif isinstance(message := receive(channel), bool):
                self.loading, sent = message, False
            elif isinstance(message, Exception):
                raise message
            else:
                return cast(Reply, message)
        return [], False

    def end(self) -> str:
        """End it, with all that it started. Returns how it ended and what it last wrote."""
        self.channel.close()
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
