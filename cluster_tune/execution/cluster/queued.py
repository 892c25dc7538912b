"""Workers as SLURM jobs of their own, submitted through dask-jobqueue and replaced as they end."""

import asyncio
import os
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cluster_tune.errors import ClusterError
from cluster_tune.execution.cluster import slurm
from cluster_tune.execution.cluster.allocation import WORKER_MODULE, last_words
from cluster_tune.execution.cluster.own import OwnCluster, Seat
from cluster_tune.job import Queue

MAX_POLL_SECONDS = 30
# Our defaults replace dask-jobqueue's, so that the user can change or drop each one.
_REPLACED = [f"#SBATCH {start}" for start in ("-J", "-n", "-t", "--cpus-per-task", "--mem")]
# Outlives us, even after kill -9: when its input ends, it removes the key and cancels the jobs.
_JANITOR = 'trap "" TERM HUP INT; jobs=$(cat); rm -f -- "$0"; [ -z "$jobs" ] || scancel -Q $jobs'


async def keep_jobs(cluster: OwnCluster, seats: list[Seat], queue: Queue, folder: Path) -> None:
    """Returns when every seat is given up."""
    folder = folder.absolute() / "workers"
    with _invitation_file(cluster, folder) as (invitation, cancel_later):
        jobs: dict[Seat, str] = {}
        shown, pause = "", 0.5
        while wanted := [seat for seat in seats if not seat.given_up]:
            for seat in wanted:
                if seat not in jobs:
                    seat.expect()
                    script = _script(cluster, seat.name, queue, folder, invitation)
                    jobs[seat], pause = _submit(script, folder / "job.sh"), 0.5
                    cancel_later(jobs[seat])
            await _first_to_end(list(jobs), pause)
            pause = min(2 * pause, MAX_POLL_SECONDS)
            states = await _states()
            for seat, job in list(jobs.items()):
                if seat.visit.ended.is_set() or (states is not None and job not in states):
                    with suppress(slurm.SlurmError):
                        await asyncio.to_thread(slurm.ask, "scancel", "--quiet", jobs.pop(seat))
                    log = folder / f"{job}.log"
                    words = last_words(log.read_text(errors="replace")) if log.exists() else ""
                    seat.vacated(f"The worker of job {job}", words)
            if states is not None:
                waiting = _waiting([states[job] for job in jobs.values()], len(seats))
                if waiting and waiting != shown:
                    cluster.hub.pool.say(waiting)
                shown = waiting


@contextmanager
def _invitation_file(
    cluster: OwnCluster, folder: Path
) -> Iterator[tuple[Path, Callable[[str], None]]]:
    """The key in a file that only its owner can read, and a way to have a job cancelled with it."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("key-*"):  # left by a node that lost power
        stale.unlink(missing_ok=True)
    file = folder / f"key-{os.urandom(4).hex()}"
    with subprocess.Popen(
        ["sh", "-c", _JANITOR, file],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as janitor:
        file.touch(mode=0o600, exist_ok=False)
        file.write_text(cluster.invitation)
        yield file, lambda job: print(job, file=janitor.stdin, flush=True)


def _script(cluster: OwnCluster, name: str, queue: Queue, folder: Path, invitation: Path) -> str:
    try:
        from dask_jobqueue.slurm import SLURMJob
    except ImportError:
        raise ClusterError(
            "[cluster.queue] needs dask-jobqueue: pip install 'cluster-tune[jobqueue]'"
        ) from None
    directives: dict[str, Any] = {
        "job-name": "cluster-tune-worker",
        "nodes": 1,
        "ntasks": 1,
        "cpus-per-task": queue.cpus,
        "output": str(folder).replace("%", "%%") + "/%j.log",
        "no-requeue": True,  # we replace it ourselves
        **queue.directives,
    }
    job = SLURMJob(
        cluster.scheduler.address,
        name=name,
        cores=queue.cpus,
        processes=1,
        memory="1GB",  # required, but never requested
        python=f"exec {shlex.quote(sys.executable)} -P",
        worker_command=WORKER_MODULE,
        worker_extra_args=["--invitation", shlex.quote(str(invitation))],
        job_directives_skip=_REPLACED,
        job_extra_directives=[
            _directive(key, value) for key, value in directives.items() if value is not False
        ],
        job_script_prologue=list(queue.prologue),
    )
    return f"{job.job_script()}\n"


def _directive(key: str, value: str | int | bool) -> str:
    dashes, between = ("-", " ") if len(key) == 1 else ("--", "=")
    return dashes + key if value is True else f"{dashes}{key}{between}{shlex.quote(str(value))}"


def _submit(script: str, file: Path) -> str:
    """Not awaited, so that a stop cannot come between sbatch and our learning the job's number."""
    file.write_text(script)
    try:
        return slurm.ask("sbatch", "--parsable", str(file)).splitlines()[-1].partition(";")[0]
    except slurm.SlurmError as error:
        raise ClusterError(f"{error}\nThe job script, {file}, was:\n{script.strip()}") from None


async def _first_to_end(seats: list[Seat], timeout: float) -> None:
    waits = [asyncio.create_task(seat.visit.ended.wait()) for seat in seats]
    try:
        await asyncio.wait(waits, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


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
    reasons = Counter(reason for state, reason in states if state == "PENDING")
    if not reasons:
        return ""
    why = ", ".join(sorted(reasons.keys() - {"None"})) or "just submitted"
    return f"Waiting in the queue: {reasons.total()} of {total} worker jobs ({why})."
