"""Runs a Python target, from within the supervisor.

The supervisor imports the target and prepares its instances, but never calls it. Calls happen in
a fork, which serves many runs and is replaced in milliseconds when it has to be killed.
"""

import contextlib
import faulthandler
import gc
import math
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import loading, processes
from cluster_tune.execution.supervisor.messages import (
    HEADER_BYTES,
    FunctionPlan,
    Limits,
    Outcome,
    UnforkableError,
    send,
)
from cluster_tune.execution.supervisor.output import Output
from cluster_tune.execution.supervisor.runner import FunctionRunner, Position, SharedOutcomes
from cluster_tune.execution.supervisor.surroundings import not_started
from cluster_tune.execution.supervisor.watch import STOP_SIGNALS, Watch, death

# A cancelled run may take this long to finish, which saves the fork and whatever it has cached.
_PATIENCE_SECONDS = 0.02


class Functions:
    """Hands runs to a runner, and replaces the runner when a run has ended or spoiled it."""

    def __init__(self, plan: FunctionPlan, watch: Watch, scratch: str, seconds: float) -> None:
        self._plan, self._watch, self._chunk_seconds = plan, watch, seconds
        self._scratch = f"{scratch}/run"
        self._shared = SharedOutcomes()
        self._prepared: set[str] = set()
        self._channel: int | None = None  # to the runner, while there is one
        self._output, self._answer = Output(), bytearray()
        faulthandler.enable()
        self._target = loading.load(plan) if plan.preload else None
        watch.catch_signals()  # which an import may have taken over

    def prepare(self, runs: Sequence[Any]) -> Sequence[Any]:
        """Prepare new instances here, so that every later fork has them. Returns the ready runs."""
        target = self._target
        if not (target and target.prepare) or all(run[1] in self._prepared for run in runs):
            return runs
        self._end_runner()
        until = time.monotonic() + self._chunk_seconds
        with self._loading():
            for i, (_, instance, *_) in enumerate(runs):
                if instance not in self._prepared:
                    if i and time.monotonic() >= until:
                        return runs[:i]
                    loading.prepare(target, instance)
                    self._prepared.add(instance)
        return runs

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        send(self._watch.channel, True)
        try:
            yield
        finally:
            self._watch.catch_signals()
            send(self._watch.channel, False)

    def attempt(self, runs: Sequence[Any], until: float) -> list[Outcome]:
        """The outcomes of the first runs, up to the first that fails."""
        watch, position = self._watch, self._shared.position
        if watch.exit_code is not None:
            self._end_runner()
        position.finished = position.stop = position.start = 0
        self._output, self._answer = Output(), bytearray()
        try:
            channel = self._start_runner() if self._channel is None else self._channel
        except OSError as error:
            return [not_started(error)]
        with contextlib.suppress(ConnectionError):  # its death is seen below
            send(channel, (runs, until))
        breach, judged = self._await_answer([run[4] for run in runs])
        last, spent = None, True
        if self._answered():
            answer = pickle.loads(self._answer[HEADER_BYTES:])
            if isinstance(answer, SetupError):
                raise answer
            last, spent = answer
        elif watch.exit_code is not None:
            last = death(watch.exit_code)
        # Read before it is signalled: what a target returns in answer to TERM is not a result.
        position.stop = True
        outcomes, seen = self._shared.read(), Position.from_buffer_copy(position)
        if breach:  # unless that run has finished after all
            last = breach if len(outcomes) == judged else None
        if spent:
            *_, own, _, course = runs[min(len(outcomes), len(runs) - 1)]
            wall = time.monotonic() - seen.start
            self._end_runner(breach, own.grace)
            last = last and self._with_final_figures(last, own, seen, last.wall or wall)
            if last and last.stopped_by and seen.shown:
                last = self._shared.at_cutoff(last, course)
        if last is None or len(outcomes) == len(runs):
            return outcomes
        if last.status not in ("ok", "partial"):
            watch.wait(0)  # for the last of its output
            if tail := self._output.tail():
                last = last._replace(detail=f"{last.detail}\n--- output ---\n{tail}")
        return [*outcomes, last]

    def _with_final_figures(
        self, last: Outcome, limits: Limits, position: Position, wall: float
    ) -> Outcome:
        """Count in the processes that have just been reaped."""
        if not position.start:
            return last._replace(started=time.time())
        cpu = max(last.cpu, self._watch.reaped_cpu - position.cpu_before)
        peak = max(last.memory, self._watch.peak_memory)
        if last.status not in ("timeout", "memout"):
            last = limits.breach(wall, cpu, peak) or last
        return last._replace(wall=wall, cpu=cpu, started=position.started, memory=peak)

    def _answered(self) -> bool:
        return len(self._answer) >= HEADER_BYTES + int.from_bytes(self._answer[:HEADER_BYTES])

    def _await_answer(self, limits: Sequence[Limits]) -> tuple[Outcome | None, int]:
        """Wait for an answer, a death or a stop; or return a broken limit, and by which run."""
        watch, position = self._watch, self._shared.position
        # Any run may start while this sleeps, so the tightest limits decide how long it may.
        longest = min(watch.check(each, 0)[1] for each in set(limits))
        look, give_up = time.monotonic() + longest, math.inf
        while not self._answered() and watch.exit_code is None and not watch.signalled:
            now = time.monotonic()
            if watch.cancelled and give_up == math.inf:
                position.stop, give_up = True, now + _PATIENCE_SECONDS
            if now >= give_up:
                break
            if now < look:
                watch.wait(min(look, give_up) - now)
                continue
            finished, start = position.finished, position.start
            own = limits[min(finished, len(limits) - 1)]
            breach, pause = watch.check(own, now - start if start else 0, position.cpu_before)
            if breach and position.start == start:
                return breach, finished
            look = now + min(pause, longest)
        return None, 0

    def _start_runner(self) -> int:
        if self._target and not _can_fork():
            raise UnforkableError
        ours, theirs = (end.detach() for end in socket.socketpair())
        for end in (ours, theirs):
            os.set_blocking(end, True)  # which the target's `socket.setdefaulttimeout` undoes
        self._pipe, writer = os.pipe()
        sys.stdout.flush()
        gc.freeze()  # a collection in the fork would copy every page that it visits
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until the fork has its own ways
        try:
            pid = os.fork()
        except OSError:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            for descriptor in (ours, theirs, self._pipe, writer):
                os.close(descriptor)
            raise
        if pid == 0:
            for descriptor in (ours, self._pipe, self._watch.channel, self._watch.fuse.writer):
                os.close(descriptor)
            self._become_runner(theirs, writer)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        os.close(theirs)
        os.close(writer)
        self._watch.follow(pid)
        self._watch.read(self._pipe, lambda block: self._output.feed(block))
        self._watch.read(ours, lambda block: self._answer.extend(block))
        self._channel = ours
        return ours

    def _become_runner(self, channel: int, output: int) -> NoReturn:
        try:
            os.setsid()
            processes.adopt_orphans()
            signal.set_wakeup_fd(-1)
            for number in (*STOP_SIGNALS, signal.SIGCHLD, signal.SIGCONT, signal.SIGRTMIN):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            os.dup2(output, 1)
            os.dup2(output, 2)
            FunctionRunner(self._target, self._plan, self._shared, self._scratch).serve(channel)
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
        processes.remove_folder(self._scratch)
        self._channel = None


def _can_fork() -> bool:
    """Libraries' idle helper threads are harmless, but a pool that has been used would hang."""
    if processes.has_children() or threading.active_count() > 1:
        return False
    pooled = os.getenv("OMP_NUM_THREADS") != "1" or sys.modules.keys() & {"jax", "tensorflow"}
    return not pooled or len(os.listdir("/proc/self/task")) == 1  # noqa: PTH208
