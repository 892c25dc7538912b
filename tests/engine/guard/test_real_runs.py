"""The same accidents with the real command, real workers and a real solver."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client

from tests.commands import cli, evaluations
from tests.execution.cluster.support import users_cluster

JOB = """
budget = 80
tuner = "random"

[target]
command = "./solver.sh {x} {seed}"
workdir = "."

[instances]
train.names = ["a", "b"]

[parameters]
x = { range = [0, 1000], default = 500 }
"""
COST = "echo $(( $1 * 1000 + $2 % 1000 ))"
COUNT = "echo >> calls; n=$(wc -l < calls)"


def tune(folder, script, *options, status=0):
    (folder / "solver.sh").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "solver.sh").chmod(0o755)
    (folder / "job.toml").write_text(JOB)
    return cli("run", folder / "job.toml", "--out", folder / "out", *options, status=status)


def is_right(rows):
    return all(row["cost"] == row["params_x"] * 1000 + row["seed"] % 1000 for row in rows)


@pytest.mark.parametrize("symptom", ["echo no licence >&2; exit 3", "echo -1e9; exit"])
def test_an_outage_is_waited_out(tmp_path, symptom):
    script = f"{COUNT}; [ $n -gt 40 -a $n -le 52 ] && {{ {symptom}; }}; {COST}"
    tune(tmp_path, script, "--workers", 2)
    rows = evaluations(tmp_path / "out")
    assert len(rows) == 80
    assert is_right(rows)


def test_a_solver_that_is_replaced_in_mid_tuning_stops_it(tmp_path):
    replace = "printf '#!/bin/sh\\necho 7' > new; chmod +x new; mv new solver.sh"
    script = f"{COUNT}; [ $n = 40 ] && {{ {replace}; }}; {COST}"
    said = tune(tmp_path, script, "--workers", 1, status=1)
    assert "solver.sh has changed" in said
    assert is_right(evaluations(tmp_path / "out"))


def test_a_fixed_file_is_found_and_one_worker_then_tunes_rightly(tmp_path):
    script = f"{COST} > result; sleep 0.03; cat result"
    assert "disturb each other" in tune(tmp_path, script, "--workers", 4, status=1)
    tune(tmp_path, script, "--workers", 1, "--budget", 10)
    assert is_right(evaluations(tmp_path / "out"))


def test_a_solver_that_gives_up_with_exit_code_0_has_failed(tmp_path):
    (tmp_path / "job.toml").write_text(JOB.replace("workdir", "exit_codes = [10, 20]\nworkdir"))
    (tmp_path / "solver.sh").write_text("#!/bin/sh\necho 1\n")
    (tmp_path / "solver.sh").chmod(0o755)
    assert '"crashed"' in cli("try", tmp_path / "job.toml", "--json", status=1)


def test_a_node_that_lacks_a_library_is_named_and_its_runs_are_repeated(tmp_path):
    with ExitStack() as stack:
        cluster = stack.enter_context(users_cluster(1))
        words = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        words += ["--nthreads=1", "--name=lacking", "--no-nanny", "--no-dashboard"]
        words += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]
        worker = stack.enter_context(subprocess.Popen(words, env=os.environ | {"LACKING": "1"}))
        stack.callback(worker.kill)
        stack.enter_context(Client(cluster)).wait_for_workers(2)
        script = f'[ "$LACKING" ] && {{ echo no libfoo >&2; exit 127; }}; sleep 0.03; {COST}'
        said = tune(tmp_path, script, "--scheduler", cluster.scheduler_address)
    assert "is dropped" in said
    assert "no libfoo" in said
    assert is_right(evaluations(tmp_path / "out"))
