"""`ablate` in a results folder."""

import json
import math
import shutil
import subprocess
from dataclasses import replace

import pytest

import cluster_tune
from cluster_tune.analysis.findings import tables
from cluster_tune.errors import InputError
from cluster_tune.space import Parameter, Space
from tests.analysis.folders import bowl, job, scale, simulated, timed_target, tune
from tests.commands import CLI, cli, write_job

SPACE = Space(Parameter(f"p{i}", "integer", low=0, high=1, default=0) for i in range(7))
ANSWER = (1,) * 7


def cost(values, instance, rng):
    """p1 halves it, p4 takes a quarter off, and the rest add up to 1%."""
    rest = 1 - sum(values.values()) / 700
    return scale(instance) * 0.5 ** values["p1"] * 0.75 ** values["p4"] * rest


def noisy(values, instance, rng):
    return cost(values, instance, rng) * math.exp(rng.gauss(0, 0.05))


def seconds(*run):
    return cost(*run) / 1000


def tuned(folder, cost=cost, **changes):
    made = job(**{"budget": 300, "space": SPACE, "starts": (ANSWER,)} | changes)
    return tune(folder, made, cost).job


def ablate(folder, made, cost=cost, slots=4, **options):
    with simulated(made, cost, slots):
        return cluster_tune.ablate(folder, **options)


def test_the_path_is_confirmed_on_the_test_instances(tmp_path):
    made = tuned(tmp_path)
    before = cluster_tune.load(tmp_path)
    results = ablate(tmp_path, made)
    found = results.ablation
    assert [list(step.changes) for step in found.path[:3]] == [[], ["p1"], ["p4"]]
    assert found.minimal == {"p1": 1, "p4": 1}
    assert found.command == "true --p1 1 --p4 1"
    assert found.path[2].worth == pytest.approx((-25.1,) * 3, abs=0.1)
    assert found.verdicts[0].startswith("minimal against default: −63% (95% interval")
    tests = results.tests.to_pandas()
    assert tests[tests.candidate == "ablation step 2"].cost.mean() == pytest.approx(
        found.path[2].cost
    )
    assert {name[:5] for name in results.read("ablation")["instance"].to_pylist()} == {"train"}
    assert (results.summary.verdict, results.summary.complete) == (before.summary.verdict, True)
    assert results.evaluations == before.evaluations
    assert tables(tmp_path)["ablation"].rows[2][0] == "p4=1 (minimal)"


def test_one_outcome_whatever_the_workers_and_pauses(tmp_path):
    made = tuned(tmp_path / "a", noisy)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    whole, polls, pauses = ablate(tmp_path / "a", made, noisy, slots=64), iter(range(10**6)), 0
    observer = cluster_tune.Observer(
        interruption=lambda: "stop" if next(polls) in (60, 300, 600) else None
    )
    while not (resumed := ablate(tmp_path / "b", made, noisy, observer=observer)).ablation:
        pauses += 1
        assert resumed.summary.verdict == whole.summary.verdict
    assert pauses > 1
    assert resumed.ablation == whole.ablation
    again = ablate(tmp_path / "b", made, lambda *_: pytest.fail("no run is made twice"))
    assert again.ablation == whole.ablation


def test_maximising_without_test_instances(tmp_path):
    def gain(*run):
        return -cost(*run)

    found = ablate(
        tmp_path, tuned(tmp_path, gain, test=0, target={"maximise": True}), gain
    ).ablation
    assert (found.minimal, found.relative) == ({"p1": 1, "p4": 1}, False)
    assert found.path[0].cost < found.path[1].cost < 0
    assert found.verdicts[0].endswith("on the training instances, not on unseen ones")


@pytest.mark.parametrize("limit", [{"budget": 30}, {"budget_seconds": 5}])
def test_the_budget_holds_and_no_figure_rests_on_a_cap(tmp_path, limit):
    made = replace(job(budget=100, space=SPACE, starts=(ANSWER,)), target=timed_target(0.8))
    tune(tmp_path, made, seconds)
    results = ablate(tmp_path, made, seconds, **limit)
    searched = results.read("ablation").to_pandas()
    assert len(searched) == results.ablation.search_runs <= limit.get("budget", math.inf)
    assert searched.target_seconds[:-1].sum() < limit.get("budget_seconds", math.inf)
    assert results.ablation.cut_short
    assert {"p1", "p4"} <= results.ablation.minimal.keys()
    assert results.tests["cap"].null_count == len(results.tests)


def test_another_answer_outdates_it(tmp_path):
    made = job(budget=6)
    tune(tmp_path, made)
    assert ablate(tmp_path, made, bowl, budget=20).ablation
    assert tune(tmp_path, job(budget=200)).ablation is None


def test_the_answer_is_the_default(tmp_path):
    made = tuned(tmp_path, lambda values, *_: 1 + sum(values.values()), starts=(SPACE.default,))
    found = ablate(tmp_path, made, lambda *_: pytest.fail("there is nothing to run")).ablation
    assert (len(found.path), found.minimal, found.search_runs) == (1, {}, 0)


def test_mistakes(tmp_path):
    with pytest.raises(InputError, match="must be a number above 0"):
        cluster_tune.ablate(tmp_path, budget_seconds=math.nan)


def test_a_python_function(tmp_path):
    parameters = {name: {"values": [0, 1], "default": 0} for name in "abc"}
    options = {"workers": 1, "out": tmp_path, "tuner": "random"}
    target = {
        "function": lambda c, *_: 100 - 50 * c["b"] - (c["a"] + c["c"]) / 10,
        "deterministic": True,
    }
    results = cluster_tune.tune(target, parameters, [1], 30, **options)
    assert cluster_tune.ablate(results, workers=1).ablation.minimal == {"b": 1}


def test_it_says_that_it_follows_one_of_several_objectives(tmp_path):
    def target(values, *_):
        return {"cost": 2 - values["a"], "size": 2 - values["a"]}

    parameters = {"a": {"values": [0, 1], "default": 0}}
    options = {"workers": 1, "out": tmp_path, "objectives": ["cost", "size"]}
    results = cluster_tune.tune(target, parameters, [1], 10, **options)
    assert "the cost alone" in cluster_tune.ablate(results, workers=1).ablation.verdicts[-1]


def test_the_commands(tmp_path):
    cli("run", write_job(tmp_path), "--out", tmp_path / "out", "--workers", 1)
    done = subprocess.run(
        [*CLI, "ablate", tmp_path / "out", "--json", "--budget", "200"], capture_output=True
    )
    found = json.loads(done.stdout)
    assert list(found["path"][1]["changes"]) == ["x"]
    assert found["path"][0]["cost"] > 3000 > found["path"][-1]["cost"]
    assert b"minimal against default: " in done.stderr
    assert b"Stopped:       the ablation is complete" in done.stderr
    assert f"Minimal:       x={found['minimal']['x']}" in cli("best", tmp_path / "out")
