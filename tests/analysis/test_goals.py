"""What users are told of measurements, constraints and a front."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from cluster_tune.analysis.evidence.goals import shown_to_hold
from cluster_tune.analysis.report import write_report
from cluster_tune.job import Constraint, Objective
from cluster_tune.runs import Result
from cluster_tune.space import Expression, Parameter, Space
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.protocol import Tuner, runs_of
from tests import commands
from tests.analysis.folders import job, tune

SPACE = Space([Parameter("x", "integer", low=0, high=20, default=10)])
OBJECTIVES = (Objective("cost"), Objective("nodes"))


@dataclass(frozen=True)
class Told(Tuner):
    """Its answer is x = 4, and its front 6, 4 and 2."""

    def suited_to(self, problem):
        return self

    def start(self, problem, rng):
        return problem

    def step(self, problem, evaluate, rng):
        evaluate.best((4,))
        evaluate(runs_of((4,), problem.pairs(4, rng)))
        return problem

    def outputs(self, problem):
        points = [
            {"calibration": {"x": x}, "objectives": {"cost": 30 - x, "nodes": x}} for x in (6, 4, 2)
        ]
        found = {"front": points} if problem.objectives else {}
        return found | (
            {"feasible": problem.constraints[0].holds({"nodes": 4})} if problem.constraints else {}
        )


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(TUNERS, "told", f"{__name__}:Told")


def measure(values, instance, rng):
    """Test instances take twice the nodes."""
    return Result(30.0 - values["x"], metrics={"nodes": values["x"] * (1.0 + ("test" in instance))})


def at_most(limit):
    sides = (Expression("name", ("nodes",)), Expression("value", (limit,)))
    return (Constraint(f"nodes <= {limit}", Expression("<=", sides)),)


def tuned(folder, **goals):
    return tune(folder, job(["told"], 8, SPACE, **goals), measure)


def best(folder, *options):
    return commands.invoke("best", folder, *options).stdout


def test_measurements_are_shown_only_where_there_are_any(tmp_path):
    assert "mean nodes: 8, against 20 for the default" in tuned(tmp_path / "a").summary.remarks
    tune(tmp_path / "b", job(budget=10))
    said = best(tmp_path / "b") + best(tmp_path / "b", "--json")
    assert not [word for word in ("memory", "front", "feasible") if word in said]


@pytest.mark.parametrize(("limit", "word"), [(9, "is met"), (5, "is broken")])
def test_a_constraint_on_the_test(tmp_path, limit, word):
    results = tuned(tmp_path, constraints=at_most(limit))
    assert f"the constraint nodes <= {limit} {word} on the test" in best(tmp_path)
    assert results.summary.verdict.endswith("but the default breaks a constraint")
    assert results.recommended == {"x": 4}


def test_a_better_default_that_meets_the_constraints_is_kept(tmp_path):
    assert tuned(tmp_path, constraints=at_most(25)).recommended == {"x": 10}


def test_nothing_meets_the_constraints(tmp_path):
    tuned(tmp_path, constraints=at_most(1))
    assert best(tmp_path).startswith("Nothing was shown to meet the constraints")
    assert json.loads(best(tmp_path, "--json"))["feasible"] is False


def test_the_front(tmp_path):
    results = tuned(tmp_path, objectives=OBJECTIVES)
    assert "in cost, worse, +30%" in results.summary.verdict
    assert "in nodes, −60%" in results.summary.verdict
    found = json.loads(best(tmp_path, "--json"))
    assert found["recommended"] == {"x": 4}
    assert found["front"][2] == {
        "calibration": {"x": 2},
        "objectives": {"cost": 28, "nodes": 2},
        "test": {"cost": 28, "nodes": 4},
    }
    assert best(tmp_path, "--point", "1").endswith("Command:       true --x 6\n")
    assert best(tmp_path, "--point", "3", "--changed") == "--x 2\n"
    assert "2 (the answer)" in best(tmp_path)
    page = write_report(tmp_path).read_text("utf-8")
    assert "A front of 3 calibrations" in page
    assert "The front, on the test instances" in page


def test_a_constraint_that_only_the_answer_breaks(tmp_path):
    def cost(values, instance, rng):
        swollen = values["x"] == 4 and "test" in instance
        return Result(float(values["x"]), metrics={"nodes": 500.0 if swollen else 5.0})

    results = tune(tmp_path, job(["told"], 8, SPACE, constraints=at_most(100)), cost)
    assert results.summary.verdict.startswith("keep the default, as the answer breaks a constraint")
    said = json.loads(best(tmp_path, "--json"))
    assert (said["recommended"], said["feasible"]) == ({"x": 10}, False)


@pytest.mark.parametrize(("runs", "met"), [(30, False), (250, False), (400, True)])
def test_a_rare_event_that_was_never_seen(runs, met):
    """Clopper and Pearson's 95% bound falls below 1% at 299 runs."""
    assert shown_to_hold(at_most(0.01)[0], np.zeros((runs, 1)), np.arange(runs) % 10) == met


@pytest.mark.parametrize("spread", [0.3, 1.0])
def test_a_mean_at_its_limit_is_seldom_called_met(spread):
    rng, (limit,) = np.random.default_rng(1), at_most(float(np.exp(spread**2 / 2)))
    samples = rng.lognormal(0, spread, (60, 10, 1))
    assert sum(shown_to_hold(limit, runs, np.arange(10)) for runs in samples) <= 5
    assert sum(shown_to_hold(limit, runs / 5, np.arange(10)) for runs in samples) >= 54


def test_a_measurement_says_over_which_runs(tmp_path):
    def cost(values, instance, rng):
        if instance == "test0":
            return Result(None, "timeout", metrics={"gap": 8.0} if values["x"] == 4 else {})
        return Result(1.0, metrics={"gap": 0.0})

    remarks = tune(tmp_path, job(["told"], 8, SPACE), cost).summary.remarks
    assert "mean gap: 1, against 0 (over the 14 of 16 runs that gave it) for the default" in remarks
