"""A tuning on the private SLURM, whose runs wait at a gate so that a test sets the pace."""

import os
import select
import shutil
import signal
import subprocess
import sys
import weakref
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from cluster_tune.execution.slurm.steps import WORKER_MODULE
from cluster_tune.store.journal import read_journal
from tests.execution.cluster.support import MARK, command_line, marked, wait_until

CHECKOUT = Path(__file__).parents[2]
SCRIPT = CHECKOUT / "slurm/tune.sh"
PROGRAM = shutil.which("cluster-tune", path=Path(sys.executable).parent)

_TARGET = """\
cd "$(dirname "$0")"
echo "${SLURMD_NODENAME:-local} $1 $2 $3" >> started
[ -f hook.sh ] && . ./hook.sh
read token < gate
echo $(( ($1 - 400) * ($1 - 400) + $2 + $3 % 1000 ))
"""
_JOB = """\
budget = {budget}
tuner = "clois"
[target]
command = "sh target.sh {{x}} {{y}} {{seed}} {{instance}}"
[instances]
train = "*.instance"
[parameters]
x = {{ range = [0, 1000], default = 900 }}
y = {{ range = [0, 1000], default = 900 }}
"""
BUDGET = 90


class Tuning:
    def __init__(self, slurm, folder, budget=BUDGET, more=""):
        self.slurm, self.folder, self.out, self.job = slurm, folder, folder / "results/job", None
        path = f"{Path(PROGRAM).parent}:{slurm.environment['PATH']}"
        self.environment = slurm.environment | {MARK: str(folder), "PATH": path}
        (folder / "target.sh").write_text(_TARGET)
        (folder / "job.toml").write_text(_JOB.format(budget=budget) + more)
        for name in ("a.instance", "b.instance"):
            (folder / name).write_text(name)
        for name in ("started", "log"):
            (folder / name).touch()
        os.mkfifo(folder / "gate")
        self._gate = os.open(folder / "gate", os.O_RDWR)
        weakref.finalize(self, os.close, self._gate)

    def edit(self, old, new):
        job = self.folder / "job.toml"
        job.write_text(job.read_text().replace(old, new))

    def submit(self, *options, script=SCRIPT, arguments=("job.toml",), through=()):
        words = (*through, "sbatch", "--parsable", "--output=log", *options, script, *arguments)
        self.job = self.slurm(*words, cwd=self.folder, env=self.environment)

    @contextmanager
    def on_the_login_node(self, *prefix):
        """The command's process, outside any job. Leaving the block kills it."""
        with (
            (self.folder / "log").open("a") as log,
            subprocess.Popen(
                [*prefix, PROGRAM, "run", "job.toml"],
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            ) as client,
        ):
            try:
                yield client
            finally:
                client.kill()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait(self, condition):
        return wait_until(condition, lambda: self.log)

    def says(self, words, times=1):
        self.wait(lambda: self.log.count(words) >= times)

    def lines(self, name):
        return (self.folder / name).read_text().splitlines()

    def started_on(self):
        return Counter(line.split()[0] for line in self.lines("started"))

    def admit(self, runs):
        os.write(self._gate, b"\n" * runs)

    def let_pass(self, runs=6):
        """Admit runs until so many more are in the log."""
        wanted = len(self.logged()) + runs

        def enough():
            missing = wanted - len(self.logged())
            if missing > 0 and not select.select([self._gate], [], [], 0)[0]:
                self.admit(1)
            return missing <= 0

        self.wait(enough)

    def logged(self):
        """Every run in the results folder, with the time at which it started."""
        rows = [row for tables in read_journal(self.out).values() for row in tables["unused"]]
        runs = {(*row["params"], row["seed"]): row["started"] for row in rows}
        for part in [*self.out.glob("unused/part*"), *self.out.glob("evaluations/part*")]:
            for row in pq.read_table(part).to_pylist():
                runs[row["params_x"], row["params_y"], row["seed"]] = row["started"]
        return runs

    def ended(self):
        """The job's exit status and signal, once it has left the queue."""
        self.wait(lambda: self.job not in self.slurm.jobs())
        return self.slurm.field(self.job, "ExitCode")

    def hurry(self):
        self.admit(4000)

    def finish(self):
        self.hurry()
        assert self.ended() == "0:0", self.log
        return self.evaluations()

    def evaluations(self):
        columns = ["order", "params_x", "params_y", "seed", "cost", "status"]
        return pq.read_table(self.out / "evaluations", columns=columns).to_pylist()

    def on_one_local_worker(self):
        self.hurry()
        self.slurm(PROGRAM, "run", "job.toml", "--workers=1", cwd=self.folder, env=self.environment)
        return self.evaluations()

    def processes(self, **variables):
        return marked(self.folder, **variables)

    def clients(self):
        return [p for p in self.processes() if f"{PROGRAM} run" in command_line(p)]

    def targets(self, **variables):
        return [p for p in self.processes(**variables) if "target.sh" in command_line(p)]

    def workers(self, **variables):
        lines = {process: command_line(process) for process in self.processes(**variables)}
        return [p for p, line in lines.items() if WORKER_MODULE in line and line[:4] != "srun"]

    def kill_node(self, node):
        """As when it loses power: no process lives on to clean up after the others."""
        worker, *_ = self.wait(lambda: self.workers(SLURMD_NODENAME=node))
        kill([worker, *worker.children(recursive=True)])

    def kill_worker(self, node):
        kill(self.wait(lambda: self.workers(SLURMD_NODENAME=node)))


def kill(processes):
    assert processes
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: not any(map(command_line, processes)))
