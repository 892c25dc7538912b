import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from cluster_tune.errors import SetupError
from cluster_tune.execution.target import Workload, command_line
from cluster_tune.job import Function, Instance
from cluster_tune.runs import Run
from cluster_tune.tuning.trial import try_run
from tests.execution.target.jobs import (
    alive,
    finish,
    job_of,
    module,
    pids_in,
    results_of,
    runs_of,
    slot_of,
)

MISHAPS = """
import ctypes, os, signal, sys, time
log = open("log", "a", buffering=1)
print("import", file=log)

def answer_term():
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.pause()
    return 0

ACTS = [
    lambda: 1 / 0, lambda: ctypes.string_at(0), lambda: sys.exit(2), lambda: os._exit(0),
    lambda: os.kill(os.getpid(), 9), lambda: float("nan"), lambda: None, lambda: "3",
    lambda: time.sleep(99), answer_term, lambda: len(b"x" * 2**27),
]

def solve(calibration, instance, seed):
    x = calibration["x"]
    return ACTS[x]() if x < len(ACTS) else x

loaded = set()
def prepare(instance):
    if instance not in loaded:
        loaded.add(instance)
        print(instance, file=log)
        time.sleep(0.6)
solve.prepare = prepare
"""


def test_a_mishap_costs_one_run_and_nothing_is_loaded_again(tmp_path):
    values = [x for mishap in range(11) for x in (mishap, 50)]
    results = results_of(module(tmp_path, MISHAPS), tmp_path, *values, cutoff=0.5, memory_mb=100)
    statuses = [r.status for r in results[::2]]
    assert statuses[:10] == ["crashed"] * 5 + ["unreadable"] * 3 + ["timeout"] * 2
    assert statuses[10] == "memout" or results[20].wall_seconds >= 0.5
    assert [r.cost for r in results[1::2]] == [50] * 11
    assert results[0].stderr.startswith("ZeroDivisionError") and "solver.py" in results[0].stderr
    assert "Segmentation fault" in results[2].stderr
    assert (tmp_path / "log").read_text().split() == ["import", "a"]


def test_arguments_and_surroundings(tmp_path):
    source = """
import os, tempfile
def solve(calibration, instance, seed, scale):
    assert (instance, seed, os.listdir()) == (12, 7, [])
    assert tempfile.gettempdir() == os.getcwd() and os.environ["OMP_NUM_THREADS"] == "1"
    open("litter", "w").close()
    print("noise" * 100_000)
    return scale * calibration["x"]
"""
    program = module(tmp_path, source, options={"scale": 3})
    instances = [Instance("a", "12", number=12)]
    assert [r.cost for r in results_of(program, tmp_path, 1, 2, instances=instances)] == [3, 6]
    job = job_of(program, tmp_path, instances=instances)
    assert command_line(job, (4,)) == "solve({'x': 4}, 12, 1, scale=3)"


def test_children_end_with_their_run_and_their_time_counts(tmp_path):
    source = f"""
import multiprocessing, subprocess, time
def burn(_):
    while time.process_time() < 0.1: pass
def solve(calibration, instance, seed):
    global pool
    pool = multiprocessing.Pool(1)
    pool.map(burn, [0])
    subprocess.run("setsid sleep 99 & echo $! > {tmp_path}/pid", shell=True)
"""
    with slot_of(module(tmp_path, source, cost="cpu-time"), tmp_path) as slot:
        for result in finish(slot, runs_of(1, 2)):
            assert 0.1 <= result.cost == result.cpu_seconds
        assert not alive(*pids_in(tmp_path / "pid", 1))


def test_a_thread_started_on_import_is_there_in_every_run(tmp_path):
    source = """
import os
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(int).result()
def solve(calibration, instance, seed):
    return pool.submit(abs, calibration["x"] or os._exit(3)).result(timeout=20)
"""
    results = results_of(module(tmp_path, source), tmp_path, 1, 0, 2)
    assert [r.cost for r in results] == [1, None, 2]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import nowhere", r"(?s)No module named 'nowhere'.*solver.py"),
        ("def solve(:", "SyntaxError"),
        ("other = 1", "no attribute 'solve'"),
        ("import os; os.abort()", r"(?s)cannot be loaded.*Abort"),
        ("def solve(): ...\nsolve.prepare = open", "cannot prepare a: FileNotFoundError"),
    ],
)
def test_a_target_that_cannot_load_is_a_set_up_error(tmp_path, source, message):
    with pytest.raises(SetupError, match=message):
        try_run(job_of(module(tmp_path, source), tmp_path))


def test_a_closure_runs_elsewhere_and_the_worker_never_unpickles_it(tmp_path):
    ours = os.getpid()
    program = Function("test:f", callable=lambda c, i, s: c["x"] + (os.getpid() == ours))
    assert pickle.loads(pickle.dumps(Workload.of(job_of(program, tmp_path)))).unseen() == []
    assert results_of(program, tmp_path, 5)[0].cost == 5


def test_a_scripts_function_can_use_its_neighbours_and_multiprocessing(tmp_path):
    (tmp_path / "neighbour.py").write_text("def double(x): return 2 * x")
    (tmp_path / "script.py").write_text("""
import multiprocessing, neighbour
from tests.execution.target.jobs import Function, results_of
def helper(x): return neighbour.double(x)
def solve(calibration, instance, seed):
    with multiprocessing.Pool(2) as pool:
        return sum(pool.map(helper, [calibration["x"], 1]))
print(results_of(Function("__main__:solve", callable=solve), "/", 4)[0].cost)
""")
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment)
    assert printed == b"10.0\n"


def test_a_builtin_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "toy-1.dist-info").mkdir()
    (tmp_path / "toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    (tmp_path / "toy-1.dist-info/entry_points.txt").write_text("[cluster_tune.targets]\ntoy = toy")
    (tmp_path / "toy.py").write_text("""
sizes = {}
def prepare(instance, base): sizes[instance] = base + ord(instance)
def run(calibration, instance, seed, base): return sizes.pop(instance)
""")
    monkeypatch.syspath_prepend(tmp_path)
    with slot_of(Function("toy", {"base": 100}), tmp_path) as slot:
        results = finish(slot, [Run((1,), name, 1) for name in "aab"])
    assert [r.cost for r in results] == [197, 197, 198]
    with pytest.raises(SetupError, match="no built-in target 'tot'"):
        results_of(Function("tot"), tmp_path, 1)


def test_a_module_may_change_its_process_on_import(tmp_path):
    source = """
import os, socket
socket.setdefaulttimeout(30)
del os.environ["OMP_NUM_THREADS"]
def solve(calibration, instance, seed): return calibration["x"]
"""
    with slot_of(module(tmp_path, source), tmp_path) as slot:
        assert [finish(slot, runs_of(x))[0].cost for x in range(9)] == [*range(9)]
