"""Workers as SLURM jobs of their own, each replaced when it ends."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.own import OwnCluster, Seat
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.slurm.submission import Submitter, submitter
from cluster_tune.job import Queue

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.5, 30
# Once sbatch has taken our script, a refusal is a limit or an outage. With no job, we wait so long.
PATIENCE_SECONDS = 1800


async def keep_jobs(cluster: OwnCluster, seats: list[Seat], queue: Queue, folder: Path) -> None:
    """Returns when every seat is given up."""
    address, folder = cluster.scheduler.address, folder.absolute() / "workers"
    with submitter(queue, address, cluster.invitation, folder) as sbatch:
        await _Jobs(cluster, seats, sbatch).keep()


class _Jobs:
    def __init__(self, cluster: OwnCluster, seats: list[Seat], sbatch: Submitter) -> None:
        self._say, self._seats, self._sbatch = cluster.hub.pool.say, seats, sbatch
        self._jobs: dict[Seat, str] = {}
        self._pause = MIN_POLL_SECONDS
        self._patient_until = 0.0
        self._shown: dict[str, str] = {}

    async def keep(self) -> None:
        while not all(seat.given_up for seat in self._seats):
            await self._fill()
            await self._sleep()
            states = await _states()
            for seat, job in list(self._jobs.items()):
                self._patient_until = time.monotonic() + PATIENCE_SECONDS
                if seat.visit.ended.is_set() or (states is not None and job not in states):
                    del self._jobs[seat]
                    with suppress(slurm.SlurmError):
                        await asyncio.to_thread(slurm.ask, "scancel", "--quiet", job)
                    seat.vacated(f"The worker of job {job}", self._sbatch.last_words(job))
            if states is not None:
                ours = [states[job] for job in self._jobs.values()]
                self._show("queue", _waiting(ours, len(self._seats)))

    async def _fill(self) -> None:
        for seat in self._seats:
            if seat.given_up or seat in self._jobs:
                continue
            seat.expect()
            submission = asyncio.create_task(asyncio.to_thread(self._sbatch.submit, seat.name))
            try:
                self._jobs[seat] = await asyncio.shield(submission)
            except slurm.SlurmError as error:
                if self._jobs or time.monotonic() < self._patient_until:
                    return self._show("refusal", f"A worker job will be submitted later: {error}")
                script = self._sbatch.script
                raise ClusterError(
                    f"{error}\nThe job script, {script}, was:\n{script.read_text().strip()}"
                ) from None
            finally:
                await asyncio.wait([submission])  # even in a stop, its job must be known
            self._pause = MIN_POLL_SECONDS

    async def _sleep(self) -> None:
        """For longer and longer, to spare the controller, or until a worker goes."""
        waits = [asyncio.create_task(seat.visit.ended.wait()) for seat in self._jobs]
        waits.append(asyncio.create_task(asyncio.sleep(self._pause, True)))
        self._pause = min(2 * self._pause, MAX_POLL_SECONDS)
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    def _show(self, topic: str, line: str) -> None:
        if line and line != self._shown.get(topic):
            self._say(line)
        self._shown[topic] = line


async def _states() -> dict[str, tuple[str, str]] | None:
    """State and reason of the user's jobs; None while the controller does not answer."""
    try:
        words = ("squeue", "--me", "--all", "--noheader", "--format=%i|%T|%r")
        text = await asyncio.to_thread(slurm.ask, *words)
    except slurm.SlurmError:
        return None
    rows = (line.split("|", 2) for line in text.splitlines())
    return {job: (state, reason) for job, state, reason in rows}


def _waiting(states: list[tuple[str, str]], total: int) -> str:
    reasons = [reason for state, reason in states if state == "PENDING"]
    if not reasons:
        return ""
    why = ", ".join(sorted(set(reasons) - {"None"})) or "just submitted"
    return f"Waiting in the queue: {len(reasons)} of {total} worker jobs ({why})."
