"""What a run measures beside its cost."""

from contextlib import closing

import pytest

from cluster_tune.execution.target import Slot, Workload
from cluster_tune.job import Command
from tests.execution.target.jobs import command, finish, job_of, module, results_of, runs_of, script


def test_patterns_are_sought_in_the_cost_file_then_in_each_output(tmp_path):
    body = "echo a 1 > out; echo a 2 b 3 b 4 d nan; echo b 5 c 6 >&2"
    metrics = {name: rf"{name} (\S+)" for name in "abcde"}
    (result,) = results_of(script(tmp_path, body, cost_file="out", metrics=metrics), tmp_path, 1)
    assert (result.cost, result.metrics) == (1, {"a": 1, "b": 4, "c": 6})
    assert result.memory_mb > 0


@pytest.mark.parametrize(
    ("convention", "printed", "expected"),
    [
        ("irace", "7 0.5", {"runtime": 0.5}),
        ("smac", "Result for SMAC: SAT, 2, -1, 7, 1", {"runtime": 2, "quality": 7}),
        ("smac3", "cost=7; size=3; note=fine", {"quality": 7, "size": 3}),
    ],
)
def test_a_wrappers_own_fields(tmp_path, convention, printed, expected):
    program = Command(("sh", "-c", f"echo '{printed}'"), convention, cost="reported")
    (result,) = results_of(program, tmp_path, 1)
    assert (result.cost, result.metrics) == (7, expected)


def test_a_function_returns_a_dict(tmp_path):
    source = """
def solve(calibration, instance, seed):
    x = calibration["x"]
    if x < 3:
        return [(1, 2), {"size": 3}, 5][x]
    return {"cost": x, "model size": 2 * x, "gap": float("inf"), "note": "4", "none": None}
"""
    pair, costless, plain, *rest = results_of(module(tmp_path, source), tmp_path, 0, 1, 2, 3, 4)
    assert pair.status == "unreadable" and "return a dict" in pair.stderr
    assert costless.status == "unreadable" and "no 'cost'" in costless.stderr
    assert [(r.cost, r.metrics) for r in (plain, *rest)] == [
        (5, {}),
        (3, {"model_size": 6}),
        (4, {"model_size": 8}),
    ]


def test_a_functions_peak_memory_is_each_runs_own(tmp_path):
    source = "def solve(calibration, instance, seed): return len(b'x' * (calibration['x'] << 20))"
    large, small = results_of(module(tmp_path, source), tmp_path, 60, 0)
    assert 55 < large.memory_mb - small.memory_mb < 65


def test_a_slot_has_a_number_and_variables_of_its_own(tmp_path):
    program = command("sh -c 'echo {x}{slot}$CLUSTER_TUNE_SLOT$DEVICE'")
    with closing(Slot(Workload.of(job_of(program, tmp_path)), "n/2", {"DEVICE": "3"})) as slot:
        assert finish(slot, runs_of(1))[0].cost == 1223
