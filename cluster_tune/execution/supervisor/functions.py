"""Runs a Python target, from within the supervisor.

The supervisor imports the target and prepares its instances, but never calls it. Calls happen in
a fork, which serves many runs and is replaced in milliseconds when it has to be killed.
"""

import contextlib
import faulthandler
import gc
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NoReturn

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import loading, processes
from cluster_tune.execution.supervisor.messages import (
    HEADER_BYTES,
    FunctionPlan,
    Outcome,
    UnforkableError,
    send,
)
from cluster_tune.execution.supervisor.output import Output
from cluster_tune.execution.supervisor.runner import FunctionRunner
from cluster_tune.execution.supervisor.watch import STOP_SIGNALS, Watch, death

# A cancelled run may take this long to finish, which saves the fork and whatever it has cached.
_PATIENCE_SECONDS = 0.02


class Functions:
    """Hands runs to a runner, and replaces the runner when a run has ended or spoiled it."""

    def __init__(self, plan: FunctionPlan, watch: Watch, scratch: str) -> None:
        faulthandler.enable()
        self._watch, self._runner = watch, FunctionRunner(plan, watch.position, f"{scratch}/run")
        self._prepared: set[str] = set()
        self._channel: int | None = None  # to the runner, while there is one
        self._output, self._answer = Output(), bytearray()
        watch.catch_signals()  # which an import may have taken over

    def ready(self, runs: Sequence[Any], until: float) -> Sequence[Any]:
        """The first runs whose instances are prepared. If there are none, it prepares some.

        That happens here, so that every later fork has them.
        """
        if not ((target := self._runner.target) and target.prepare):
            return runs
        if ready := [*takewhile(lambda run: run[1] in self._prepared, runs)]:
            return ready
        self._end_runner()
        send(self._watch.channel, True)
        for instance in dict.fromkeys(run[1] for run in runs if run[1] not in self._prepared):
            loading.prepare(target, instance)
            self._prepared.add(instance)
            if time.monotonic() >= until:
                break
        self._watch.catch_signals()
        send(self._watch.channel, False)
        return []

    def attempt(self, runs: Sequence[Any], until: float) -> list[Outcome | None]:
        watch, position = self._watch, self._watch.position
        if watch.exit_code is not None:
            self._end_runner()
        position.finished = position.start = position.over = 0
        self._output, self._answer = Output(), bytearray()
        with contextlib.suppress(ConnectionError):  # its death is seen below
            send(self._channel or self._start_runner(), (runs, until))
        breach = watch.await_end([limits for *_, limits, _ in runs], self._answered)
        position.over = True
        watch.linger(_PATIENCE_SECONDS * watch.cancelled, self._answered)
        # Read before it is signalled: what a target returns in answer to TERM is not a result.
        earlier = self._runner.finished()
        breach = breach if len(earlier) == watch.judged else None  # or that run ended after all
        return [*earlier, self._last(runs[len(earlier)], breach)]

    def _last(self, run: Any, breach: Outcome | None) -> Outcome | None:
        """The outcome of the run with which the runner has answered, died or been stopped."""
        watch, position, (*_, limits, course) = self._watch, self._watch.position, run
        outcome = breach or (None if watch.exit_code is None else death(watch.exit_code))
        wall, spent = position.seconds, True
        if self._answered():
            if isinstance(answer := pickle.loads(self._answer[HEADER_BYTES:]), SetupError):
                raise answer
            outcome, spent = answer
        if spent:
            self._end_runner(breach, limits.grace)
        if outcome and spent:  # count in the processes that have just been reaped
            wall, peak = outcome.wall or wall, max(outcome.memory, watch.peak_memory)
            cpu = max(outcome.cpu, watch.reaped_cpu - position.cpu_before) if wall else 0
            if outcome.status not in ("timeout", "memout"):
                outcome = limits.breach(wall, cpu, peak) or outcome
            started = position.started if wall else time.time()
            outcome = outcome._replace(wall=wall, cpu=cpu, started=started, memory=peak)
            if outcome.stopped_by and position.shown:
                outcome = self._runner.at_cutoff(outcome, course)
        if outcome and outcome.status not in ("ok", "partial"):
            watch.wait(0)  # for the last of its output
            if tail := self._output.tail():
                return outcome._replace(detail=f"{outcome.detail}\n--- output ---\n{tail}")
        return outcome

    def _answered(self) -> bool:
        return len(self._answer) >= HEADER_BYTES + int.from_bytes(self._answer[:HEADER_BYTES])

    def _start_runner(self) -> int:
        if self._runner.target and not _can_fork():
            raise UnforkableError
        ours, theirs = (end.detach() for end in socket.socketpair())
        for end in (ours, theirs):
            os.set_blocking(end, True)  # which the target's `socket.setdefaulttimeout` undoes
        self._channel, (self._pipe, writer) = ours, os.pipe()
        self._watch.read(self._pipe, lambda block: self._output.feed(block))
        self._watch.read(ours, lambda block: self._answer.extend(block))
        sys.stdout.flush()
        gc.freeze()  # a collection in the fork would copy every page that it visits
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until the fork has its own ways
        try:
            self._watch.follow(os.fork() or self._become_runner(ours, theirs, writer))
        except OSError:
            self._end_runner()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            os.close(theirs)
            os.close(writer)
        return ours

    def _become_runner(self, parents: int, channel: int, output: int) -> NoReturn:
        try:
            for descriptor in (parents, self._pipe, self._watch.channel, self._watch.fuse.writer):
                os.close(descriptor)
            os.setsid()
            processes.adopt_orphans()
            signal.set_wakeup_fd(-1)
            for number in (*STOP_SIGNALS, signal.SIGCHLD, signal.SIGCONT):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            os.dup2(output, 1)
            os.dup2(output, 2)
            self._runner.serve(channel)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _end_runner(self, breach: Outcome | None = None, grace: float = 0.0) -> None:
        if self._channel is None:
            return
        self._watch.end_tree(breach, grace)
        self._watch.finish_reading(self._channel)
        self._watch.finish_reading(self._pipe)
        processes.remove_folder(self._runner.scratch)
        self._channel = None


def _can_fork() -> bool:
    """Libraries' idle helper threads are harmless, but a pool that has been used would hang."""
    if processes.has_children() or threading.active_count() > 1:
        return False
    pooled = os.getenv("OMP_NUM_THREADS") != "1" or sys.modules.keys() & {"jax", "tensorflow"}
    return not pooled or len(os.listdir("/proc/self/task")) == 1  # noqa: PTH208
