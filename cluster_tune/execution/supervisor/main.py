"""A slot's supervisor, and the keeper that is its parent.

The keeper runs none of the user's code, and kills the whole tree when the supervisor or the worker
dies. Should the keeper be killed as well, the supervisor's `Fuse` ends the run.
"""

import contextlib
import os
import select
import signal
import sys
import time
from typing import Any, NoReturn

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import processes
from cluster_tune.execution.supervisor.commands import Commands
from cluster_tune.execution.supervisor.messages import (
    CommandPlan,
    Outcome,
    Plan,
    UnforkableError,
    not_started,
    receive,
    send,
)
from cluster_tune.execution.supervisor.watch import STOP_SIGNALS, Watch

# A run that dies by SIGKILL or SIGTERM this many times in a row does so by itself.
MAX_ATTEMPTS = 3
# How long the supervisor's own signal may take to follow the one that ended a run.
_SIGNAL_SECONDS = 0.1


def main() -> NoReturn:
    """The arguments are the channel and the scratch folder. Standard input holds the plan."""
    channel, scratch = int(sys.argv[1]), sys.argv[2]
    del sys.argv[1:]
    os.set_inheritable(channel, False)
    worker = os.getppid()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    processes.adopt_orphans()
    if supervisor := os.fork():
        _keep(supervisor, worker, channel, scratch)
    processes.adopt_orphans()
    plan = receive(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with contextlib.suppress(EOFError, ConnectionError):  # the slot has gone
        try:
            _serve(plan, channel, scratch)
        except (SetupError, UnforkableError) as error:
            send(channel, error)
    _leave(scratch, 0)


def _leave(scratch: str, exit_code: int) -> NoReturn:
    processes.kill_all()
    processes.remove_folder(scratch)
    os._exit(exit_code if exit_code >= 0 else 128 - exit_code)


def _keep(supervisor: int, worker: int, channel: int, scratch: str) -> NoReturn:
    """Wait for either end, and pass the supervisor's exit code on as a shell does."""
    wakes, wake = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    poll = select.poll()
    poll.register(wakes, select.POLLIN)
    poll.register(channel, select.POLLRDHUP)
    while not (ended := os.waitpid(supervisor, os.WNOHANG))[0]:
        ready = dict(poll.poll(2000))
        # A fork of the worker could hold the channel open after the worker has died.
        if channel in ready or os.getppid() != worker:
            _leave(scratch, 0)
        if wakes in ready:
            os.read(wakes, 4096)
    _leave(scratch, os.waitstatus_to_exitcode(ended[1]))


def _serve(plan: Plan, channel: int, scratch: str) -> NoReturn:
    watch = Watch(channel, wary=bool(plan.measured))
    performer: Any
    if isinstance(plan.program, CommandPlan):
        performer = Commands(plan.program, watch, plan.limits)
    else:
        from cluster_tune.execution.supervisor.functions import Functions

        performer = Functions(plan.program, watch, scratch)
    send(channel, False)
    while True:
        runs = receive(channel)  # or None, for a stop that came too late
        if runs and not isinstance(plan.program, CommandPlan):
            runs = performer.ready(runs, time.monotonic() + plan.chunk_seconds)
        if not runs:
            continue
        done = _perform(performer, runs, watch, plan, scratch)
        if watch.hidden:
            done = [outcome._replace(hidden=watch.hidden) for outcome in done]
        send(channel, (done, watch.signalled))


def _perform(performer: Any, runs: Any, watch: Watch, plan: Plan, scratch: str) -> list[Outcome]:
    """The outcomes of the first runs, as many as there is time for. A doubtful run is repeated.

    An attempt gives the outcomes of some first runs, of which only the last may be a failure, or
    None if it was stopped.
    """
    watch.begin_chunk()
    until, done, attempts = time.monotonic() + plan.chunk_seconds, list[Outcome](), 0
    while len(done) < len(runs) and not watch.stopped and (not done or time.monotonic() < until):
        try:
            *earlier, last = performer.attempt(runs[len(done) :], until)
        except (OSError, ValueError) as error:
            earlier, last = [], not_started(error)
        done += earlier
        attempts = 1 if earlier else attempts + 1
        if not last:
            break
        if last.status in ("crashed", "unreadable") and not os.access(scratch, os.W_OK):
            last = not_started(f"its scratch folder vanished, and {last.detail}")
        watch.wait(0)  # the SIGCONT that ended a suspension may still be unread
        # Neither a kill nor the time that a job was suspended need be the target's doing.
        on_the_clock = last.status == "timeout" or plan.on_the_clock
        doubtful = last.status == "killed" or (on_the_clock and watch.was_suspended)
        watch.was_suspended = False
        watch.linger(_SIGNAL_SECONDS if doubtful else _signal_allowance(last))
        if not watch.signalled and (attempts >= MAX_ATTEMPTS or not doubtful):
            done.append(last._replace(status="crashed") if last.status == "killed" else last)
            attempts = 0
    return done


def _signal_allowance(outcome: Outcome) -> float:
    """How long to wait for the supervisor's own signal after a run that seems to have ended itself.

    A target may answer SLURM's signal with any exit code, and even with a cost. The longer it ran,
    the likelier that is, and the less the wait matters.
    """
    failed = outcome.status in ("crashed", "unreadable")
    seconds = min(_SIGNAL_SECONDS, outcome.wall if failed else outcome.wall / 200)
    return seconds if seconds >= 0.0005 else 0.0  # no wait is shorter than a millisecond
