"""Workers as SLURM jobs of their own, which are cancelled even if the tuning is killed."""

import asyncio
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from cluster_tune.errors import ClusterError
from cluster_tune.execution.dask.own import OwnCluster, Seat
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.slurm.allocation import STEP_NAME
from cluster_tune.execution.slurm.steps import WORKER_MODULE, last_words
from cluster_tune.job import Queue

MIN_POLL_SECONDS, MAX_POLL_SECONDS = 0.5, 30
# Once sbatch has taken our script, a refusal is a limit or an outage. With no job, we wait so long.
PATIENCE_SECONDS = 1800
# Outlives us, even after kill -9: when its input ends, it removes the key and cancels the jobs.
_JANITOR = 'trap "" TERM HUP INT; j=$(cat); rm -f -- "$0"; echo "$j" | xargs -r -L1 scancel -Q'


class _Submitted(NamedTuple):
    number: str
    cluster: tuple[str, ...]  # the option that names its cluster, if that is not the local one


class WorkerJobs:
    """Submits a job for each seat, and follows them all in the queue."""

    def __init__(self, cluster: OwnCluster, queue: Queue, key: Path, janitor: IO[str]) -> None:
        self._cluster, self._queue, self._key, self._janitor = cluster, queue, key, janitor
        self._jobs: dict[Seat, _Submitted] = {}
        self._turn = asyncio.Lock()
        self._patient_until = self._submitted_at = 0.0
        self._shown: dict[str, str] = {}
        self._directives: dict[str, str | int | bool] = {
            "job-name": STEP_NAME,
            "nodes": 1,
            "ntasks": 1,
            "cpus-per-task": queue.cpus,
            "output": str(key.parent).replace("%", "%%") + "/%j.log",
            "no-requeue": True,  # we replace it ourselves
            **queue.directives,
        }

    async def life(self, seat: Seat) -> tuple[str, str]:
        """One job's, from its submission until its worker has gone."""
        async with self._turn:
            job = self._jobs[seat] = await self._submit(seat)
        await seat.member.ended.wait()
        del self._jobs[seat]
        self._patient_until = time.monotonic() + PATIENCE_SECONDS
        with suppress(slurm.SlurmError):
            await asyncio.to_thread(slurm.ask, "scancel", "--quiet", *job.cluster, job.number)
        if seat.member.state == "dropped":
            excluded = (self._directives.get("exclude"), seat.member.offer.host)
            self._directives["exclude"] = ",".join(str(nodes) for nodes in excluded if nodes)
        log = self._key.with_name(f"{job.number}.log")
        output = log.read_text(errors="replace") if log.exists() else ""
        return f"The worker of job {job.number}", last_words(output)

    async def watch(self) -> None:
        """Notice the jobs that have left the queue, and say why others wait."""
        while True:  # ever less often, to spare the controller
            quiet = time.monotonic() - self._submitted_at if self._submitted_at else 0
            await asyncio.sleep(min(max(MIN_POLL_SECONDS, quiet / 2), MAX_POLL_SECONDS))
            jobs, rows = dict(self._jobs), {}
            with suppress(slurm.SlurmError):  # while the controller does not answer
                for cluster in {job.cluster for job in jobs.values()}:
                    words = ("squeue", *cluster, "--me", "--all", "--noheader", "--format=%i|%T|%r")
                    for line in (await asyncio.to_thread(slurm.ask, *words)).splitlines():
                        number, *state = line.split("|", 2)
                        rows[number, cluster] = state
                for seat, job in jobs.items():
                    if job not in rows and self._jobs.get(seat) == job:
                        seat.member.ended.set()
                states = [rows[job] for job in jobs.values() if job in rows]
                reasons = [reason for state, reason in states if state == "PENDING"]
                why = ", ".join(sorted(set(reasons) - {"None"})) or "just submitted"
                line = f"Waiting in the queue: {len(reasons)} of {self._queue.jobs} worker jobs"
                self._show("queue", f"{line} ({why})." if reasons else "")

    async def _submit(self, seat: Seat) -> _Submitted:
        script = self._key.with_name("job.sh")
        script.write_text(self._script(seat))
        while True:
            submission = asyncio.create_task(asyncio.to_thread(self._sbatch, script))
            try:
                return await asyncio.shield(submission)
            except slurm.SlurmError as error:
                if not self._jobs and time.monotonic() > self._patient_until:
                    text = script.read_text().strip()
                    raise ClusterError(f"{error}\nThe job script, {script}, was:\n{text}") from None
                self._show("refusal", f"A worker job will be submitted later: {error}")
            finally:
                await asyncio.wait([submission])  # even in a stop, the janitor must hear of it
            await asyncio.sleep(MAX_POLL_SECONDS)

    def _sbatch(self, script: Path) -> _Submitted:
        """The directives are options too, as variables such as SBATCH_TIMELIMIT beat a script."""
        options = [word for words in self._options() for word in words]
        wanted = {name: text for name, text in os.environ.items() if name == "SLURM_CLUSTERS"}
        answer = slurm.ask("sbatch", "--parsable", *options, str(script), **wanted)
        number, _, name = answer.splitlines()[-1].partition(";")
        job = _Submitted(number, (f"--clusters={name}",) if name else ())
        print(*job.cluster, number, file=self._janitor, flush=True)
        self._submitted_at = time.monotonic()
        return job

    def _options(self) -> Iterator[list[str]]:
        for key, value in self._directives.items():
            if value is True:
                yield [f"-{key}" if len(key) == 1 else f"--{key}"]
            elif value is not False:
                yield [f"-{key}", str(value)] if len(key) == 1 else [f"--{key}={value}"]

    def _script(self, seat: Seat) -> str:
        worker = (WORKER_MODULE, seat.member.token, str(seat.threads), str(self._key))
        directives = [f"#SBATCH {shlex.join(words)}" for words in self._options()]
        start = shlex.join(["exec", sys.executable, "-P", "-m", *worker])
        return "\n".join(["#!/usr/bin/env bash", *directives, *self._queue.prologue, start, ""])

    def _show(self, topic: str, line: str) -> None:
        if line and line != self._shown.get(topic):
            self._cluster.executor.post(line)
        self._shown[topic] = line


@contextmanager
def worker_jobs(cluster: OwnCluster, queue: Queue, folder: Path) -> Iterator[WorkerJobs]:
    """Meanwhile the cluster's key lies in `folder`, in a file that only its owner can read."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("key-*"):  # left by a node that lost power
        stale.unlink(missing_ok=True)
    key = folder / f"key-{os.urandom(4).hex()}"
    with subprocess.Popen(
        ["sh", "-c", _JANITOR, key],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=slurm.clean_environment(),
        start_new_session=True,
    ) as janitor:
        assert janitor.stdin
        key.touch(mode=0o600, exist_ok=False)
        key.write_text(cluster.invitation({}))
        yield WorkerJobs(cluster, queue, key, janitor.stdin)
