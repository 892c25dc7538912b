"""A run's CPU time and memory are right, or the tuning is refused."""

import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor import processes
from cluster_tune.execution.supervisor.measuring import CpuCounter, out_of_sight
from cluster_tune.execution.target import Slot, Workload
from cluster_tune.job.goals import Objective
from tests.execution.target.jobs import (
    command,
    finish,
    job_of,
    module,
    results_of,
    runs_of,
    script,
    wait_for,
)

# Its solver uses x tenths of a second, and nobody waits for it.
CARELESS = """
import signal, subprocess, sys
def solve(calibration, instance=None, seed=None):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    burn = f"import time\\nwhile time.process_time() < {calibration['x'] / 10}: pass"
    subprocess.run([sys.executable, "-S", "-c", burn])
    return 1
if __name__ == "__main__":
    print(solve({"x": int(sys.argv[1])}))
"""


def careless(folder, kind, **fields):
    function = module(folder, CARELESS, **fields)
    return (
        function if kind == "function" else command(f"{sys.executable} solver.py {{x}}", **fields)
    )


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_solver_counts_though_its_wrapper_ignores_sigchld(tmp_path, kind):
    program = careless(tmp_path, kind, cost="cpu-time")
    if not CpuCounter(own=True).works:
        with pytest.raises(SetupError, match="ignores SIGCHLD"):
            results_of(program, tmp_path, 4, cutoff=20)
        return
    long, short = results_of(program, tmp_path, 4, 1, cutoff=20)
    assert long.memory_mb is None
    assert 0.39 < long.cost < 0.8
    assert 0.09 < short.cost < long.cost - 0.15


def test_memory_that_a_wrapper_hides_is_refused_as_an_objective(tmp_path):
    job = job_of(careless(tmp_path, "command"), tmp_path)
    job = replace(job, objectives=(Objective("cost"), Objective("memory")))
    with closing(Slot(Workload.of(job), "n/0")) as slot, pytest.raises(SetupError, match="memory"):
        finish(slot, runs_of(3))


@pytest.mark.parametrize("launcher", ["srun", "ssh"])
def test_cpu_time_behind_a_daemon_is_refused_with_the_way_out(tmp_path, launcher):
    shutil.copy(shutil.which("sleep"), tmp_path / launcher)
    line = f"{tmp_path}/{launcher} 0.5; echo 1"
    with pytest.raises(SetupError, match=f"has {launcher} start its work.*tune for the wall time"):
        results_of(script(tmp_path, line, cost="cpu-time"), tmp_path, 1, cutoff=20)


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_launchers_own_figures_are_not_stored_as_the_solvers(tmp_path, kind):
    shutil.copy(shutil.which("sleep"), tmp_path / "ssh")
    source = f"import os\ndef solve(c, i, s): return os.system('{tmp_path}/ssh 0.5') + 1"
    line = f"{tmp_path}/ssh 0.5; echo 1"
    program = script(tmp_path, line) if kind == "command" else module(tmp_path, source)
    (result,) = results_of(program, tmp_path, 1)
    assert (result.cost, result.cpu_seconds, result.memory_mb) == (1, None, None)
    assert result.target_seconds == result.wall_seconds >= 0.5


def test_where_the_kernel_does_not_count_a_careless_wrapper_hides_the_cpu_time(tmp_path):
    (tmp_path / "solver.py").write_text(CARELESS)
    counter = CpuCounter(own=False)
    counter.works = False
    with subprocess.Popen([sys.executable, tmp_path / "solver.py", "5"]):
        hidden = wait_for(lambda: out_of_sight(processes.tree(), counter))
    assert "ignores SIGCHLD" in hidden["cpu_time"]


def test_a_functions_memory_is_that_of_its_own_runs_solver(tmp_path):
    source = """
import subprocess, sys
def solve(calibration, instance, seed):
    subprocess.run([sys.executable, "-S", "-c", f"b'x' * ({calibration['x']} << 22)"])
    return 1
"""
    large, small, middling = results_of(module(tmp_path, source), tmp_path, 60, 0, 30)
    assert small.memory_mb < 60 < 120 < middling.memory_mb < 180 < 240 < large.memory_mb
