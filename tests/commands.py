"""The real command, on a small job with a real child process as its target."""

import io
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import pyarrow.parquet as pq

import cluster_tune
from cluster_tune.cli import execute

CLI = [sys.executable, "-m", "cluster_tune"]

SOLVER = """#!/bin/sh
echo "$*" >> "$(dirname "$0")/calls"
sleep "$(cat "$1")"
echo $(( ($3 - 30) * ($3 - 30) + $4 * 10 + $2 % 7 ))
"""
JOB = """
budget = 60
tuner = "clois"

[target]
command = "./solver.sh {instance} {seed} {x} {y}"

[instances]
train = "train/*"

[parameters]
x = { range = [0, 100], default = 90 }
y = { range = [0, 9], default = 5 }
"""


def write_job(folder, job=JOB, sleep=0):
    for name in ("train/a", "train/b", "test/c", "test/d", "test/e"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(str(sleep))
    (folder / "solver.sh").write_text(SOLVER)
    (folder / "solver.sh").chmod(0o755)
    (folder / "job.toml").write_text(job)
    return folder / "job.toml"


def cli(*words, status=0, **options):
    done = subprocess.run([*CLI, *map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def invoke(*words):
    """A command in this process. Its errors are raised."""
    code = 0
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            execute(list(map(str, words)))
        except SystemExit as end:
            code = end.code
    return SimpleNamespace(exit_code=code, stdout=out.getvalue(), stderr=err.getvalue())


def evaluations(folder):
    """What must not depend on the workers, read with pyarrow alone."""
    table = pq.read_table(folder / "evaluations")
    columns = ["tuner", "repetition", "order", "instance_name", "seed", "cost", "status"]
    columns += [name for name in table.column_names if name.startswith("params_")]
    return table.select(columns).sort_by([(c, "ascending") for c in columns[:3]]).to_pylist()


def calls(folder):
    return (folder / "calls").read_text().splitlines() if (folder / "calls").exists() else []


def runs_made(folder):
    """The distinct calls of the solver. Only control runs repeat one, and a few are not kept."""
    controls = cluster_tune.load(folder / "out").read("controls")
    distinct = {call.rpartition("/")[2] for call in calls(folder)}  # the job may have moved
    assert len(calls(folder)) - len(distinct) <= len(controls) + 3
    return len(distinct)


def wait_until(condition, seconds=90):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "timed out"
        time.sleep(0.01)
