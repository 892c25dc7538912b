"""Targets that use process pools, whose default changed with Python 3.14."""

import subprocess
import sys

SCRIPT = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
import cluster_tune

open(__file__ + ".starts", "a").write("once")

def part(x):
    return (x - 0.2) ** 2

def solve(calibration, instance, seed):
    with multiprocessing.Pool(1) as pool, ProcessPoolExecutor(1) as other:
        return pool.apply(part, [calibration["x"]]) + other.submit(part, 0.2).result()

space = {"x": {"range": [0.0, 1.0]}}
results = cluster_tune.tune(solve, space, instances=[1], budget=2, tuner="random", test=False)
print(*results.evaluations["status"].to_pylist())
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "go.py").write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, "go.py"], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "ok ok"
    assert (tmp_path / "go.py.starts").read_text() == "once"
