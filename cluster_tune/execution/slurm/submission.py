"""Submits worker jobs, whose script dask-jobqueue writes, and sees that none outlives us."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import IO

from cluster_tune.errors import ClusterError
from cluster_tune.execution.slurm import commands as slurm
from cluster_tune.execution.slurm.allocation import WORKER_MODULE, last_words
from cluster_tune.job import Queue

# Our defaults replace dask-jobqueue's, so that the user can change or drop each one.
_REPLACED = [f"#SBATCH {start}" for start in ("-J", "-n", "-t", "--cpus-per-task", "--mem")]
_NAME = "@WORKER_NAME@"
_WRITER = (
    "import json, sys; from dask_jobqueue.slurm import SLURMJob; "
    "print(SLURMJob(**json.loads(sys.argv[1])).job_script())"
)
# Outlives us, even after kill -9: when its input ends, it removes the key and cancels the jobs.
_JANITOR = 'trap "" TERM HUP INT; jobs=$(cat); rm -f -- "$0"; [ -z "$jobs" ] || scancel -Q $jobs'


@dataclass(frozen=True)
class Submitter:
    queue: Queue
    scheduler: str
    invitation: Path
    janitor: IO[str]

    @property
    def script(self) -> Path:
        """The one that was submitted last."""
        return self.invitation.with_name("job.sh")

    def submit(self, name: str) -> str:
        """The number of a new job, whose worker will register under this name."""
        self.script.write_text(self._text.replace(_NAME, name))
        answer = slurm.ask("sbatch", "--parsable", str(self.script))
        job = answer.splitlines()[-1].partition(";")[0]
        print(job, file=self.janitor, flush=True)
        return job

    def last_words(self, job: str) -> str:
        log = self.invitation.with_name(f"{job}.log")
        return last_words(log.read_text(errors="replace")) if log.exists() else ""

    @cached_property
    def _text(self) -> str:
        directives: dict[str, str | int | bool] = {
            "job-name": "cluster-tune-worker",
            "nodes": 1,
            "ntasks": 1,
            "cpus-per-task": self.queue.cpus,
            "output": str(self.invitation.parent).replace("%", "%%") + "/%j.log",
            "no-requeue": True,  # we replace it ourselves
            **self.queue.directives,
        }
        return _job_script(
            scheduler=self.scheduler,
            name=_NAME,
            cores=self.queue.cpus,
            processes=1,
            memory="1GB",  # required, but never requested
            python=f"exec {shlex.quote(sys.executable)} -P",
            worker_command=WORKER_MODULE,
            worker_extra_args=["--invitation", shlex.quote(str(self.invitation))],
            job_directives_skip=_REPLACED,
            job_extra_directives=[
                _directive(key, value) for key, value in directives.items() if value is not False
            ],
            job_script_prologue=self.queue.prologue,
        )


def _job_script(**options: object) -> str:
    """In a process of its own, since importing dask-jobqueue takes over Ctrl-C."""
    if not find_spec("dask_jobqueue"):
        raise ClusterError(
            "[cluster.queue] needs dask-jobqueue: pip install 'cluster-tune[jobqueue]'"
        )
    done = subprocess.run(
        [sys.executable, "-P", "-c", _WRITER, json.dumps(options)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        start_new_session=True,
    )
    if done.returncode:
        raise ClusterError(f"dask-jobqueue wrote no job script: {last_words(done.stderr)}")
    return done.stdout


@contextmanager
def submitter(queue: Queue, scheduler: str, invitation: str, folder: Path) -> Iterator[Submitter]:
    """Meanwhile the invitation lies in `folder`, in a file that only its owner can read."""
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
        assert janitor.stdin
        file.touch(mode=0o600, exist_ok=False)
        file.write_text(invitation)
        yield Submitter(queue, scheduler, file, janitor.stdin)


def _directive(key: str, value: str | int | bool) -> str:
    dashes, between = ("-", " ") if len(key) == 1 else ("--", "=")
    return dashes + key if value is True else f"{dashes}{key}{between}{shlex.quote(str(value))}"
