"""Signals that stop a tuning, and whether its SLURM job should then be requeued."""

import os
import signal
import threading
from types import FrameType
from typing import Any, Self

from cluster_tune.execution.slurm import commands as slurm

_REASONS = {
    signal.SIGINT: "interrupted",
    signal.SIGHUP: "the terminal was closed",
    signal.SIGTERM: "terminated",
    signal.SIGUSR1: "the SLURM time limit is near",
}
# Pre-emption before the first run ends is bad luck, unless the job has restarted this often.
MAX_IDLE_RESTARTS = 5


class Interruptions:
    """While entered, a signal only sets `reason`, so that the tuning can stop in order."""

    def __init__(self) -> None:
        self._signal: signal.Signals | None = None
        self._previous: dict[signal.Signals, Any] = {}
        self._job = os.environ.get("SLURM_JOB_ID")

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _REASONS:
                if number == signal.SIGUSR1:
                    wanted = self._job is not None  # the batch script ignores it until now
                else:
                    wanted = signal.getsignal(number) != signal.SIG_IGN  # as under nohup
                if wanted:
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self._previous.clear()

    @property
    def reason(self) -> str | None:
        return None if self._signal is None else _REASONS[self._signal]

    @property
    def exit_status(self) -> int:
        """The shell's convention for a command that a signal ended."""
        return 0 if self._signal is None else 128 + self._signal

    def carry_on(self, progress: bool, command: str) -> str:
        """Requeue the job if SLURM's limits stopped it. Returns what the user should be told."""
        by_hand = f"To carry on: {command}"
        if self._job is None or self._signal not in (signal.SIGTERM, signal.SIGUSR1):
            return by_hand
        try:
            return self._requeue(self._job, progress, by_hand)
        except slurm.SlurmError as error:
            return f"SLURM did not requeue job {self._job} ({error}). {by_hand}"

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT == self._signal:
            raise KeyboardInterrupt  # the second Ctrl-C does not wait
        if self._signal is None or number == signal.SIGINT:
            self._signal = signal.Signals(number)

    def _requeue(self, job: str, progress: bool, by_hand: str) -> str:
        fields = slurm.fields(slurm.job_record(job))
        if "ArrayTaskId" in fields:  # one task's plain number stands for the whole array
            job = f"{fields['ArrayJobId']}_{fields['ArrayTaskId']}"
        requeued = f"Job {job} is requeued, and will carry on in the same folder."
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        if int(fields.get("Restarts", 0)) > restarts:
            return requeued  # by SLURM itself, or by an administrator
        # scancel, the time limit and pre-emption all send SIGTERM, so only SLURM can tell which.
        preempted = _preempted(fields)
        warned = self._signal == signal.SIGUSR1 and fields.get("JobState") == "RUNNING"
        if not (preempted or warned or fields.get("Reason") == "TimeLimit"):
            return by_hand
        if fields.get("BatchFlag") == "0" or fields.get("Requeue") == "0":
            return f"SLURM does not allow job {job} to be requeued. {by_hand}"
        if not progress and not (preempted and restarts < MAX_IDLE_RESTARTS):
            return (
                f"No run finished in job {job}, so it is not requeued: it needs longer. {by_hand}"
            )
        if threading.current_thread() is threading.main_thread():
            # Requeueing sends SIGTERM, which must not come before our last words.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            self._previous.pop(signal.SIGTERM, None)
        slurm.ask("scontrol", "requeue", job)
        return requeued


def _preempted(job: dict[str, str]) -> bool:
    """A job that ends within its grace time was cancelled."""
    chosen, end = job.get("PreemptTime", ""), job.get("EndTime", "")
    if not chosen.isdigit():
        return False
    if job.get("JobState") == "RUNNING" or not end.isdigit():
        return True
    partition = slurm.fields(slurm.ask("scontrol", "show", "partition", job["Partition"]))
    return int(end) >= int(chosen) + int(partition.get("GraceTime", 0))
