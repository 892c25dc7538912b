"""The model tuner with several objectives, and with constraints."""

import json
import math
import random
import subprocess
import sys
from functools import cache, partial
from itertools import count, permutations

import numpy as np
import pytest

from benchmarks.peers import constrained
from cluster_tune.engine import Ledger
from cluster_tune.formats import read_job
from cluster_tune.job import Budget, Constraint, Objective
from cluster_tune.job.goals import measured
from cluster_tune.runs import Result
from cluster_tune.space import Expression, Parameter, Space
from cluster_tune.tuners.model import front
from cluster_tune.tuners.model.limits import excess
from tests.simulated import compare, drive, make_job, name, sequence, tallies
from tests.test_docs import ROOT, blocks

SPACE = Space([Parameter(k, "real", low=0, high=1) for k in "xyz"])
BOTH = (Objective("cost"), Objective("size"))


def limit(measurement, op, value):
    return Constraint(f"{measurement} {op} {value}", compare(measurement, op, value))


def trade_off(run, noise=0.1):
    """The front is where y is 0.3, and there cost + size is 3."""
    (x, y, z), rng = run.calibration, random.Random(repr(run[:3]))
    cost, size = ((1 + share + 3 * (y - 0.3) ** 2) * rng.gauss(1, noise) for share in (1 - x, x))
    metrics = {"size": size, "gain": -size, "z": z + x}
    return Result(cost, "ok", rng.uniform(0.05, 0.4), target_seconds=1, metrics=metrics)


def tune(perform=trade_off, budget=150, slots=1, **goals):
    driver = drive(make_job("model", SPACE, budget, **{"instances": 3} | goals), perform, slots)
    return driver, outputs(driver)


def outputs(driver):
    return json.loads(json.dumps(driver.tuner.outputs(driver.position.state), allow_nan=False))


@cache
def reference():
    return tune(objectives=BOTH)


def test_the_front_is_wide_raced_and_true():
    driver, found = reference()
    points = [point["calibration"] for point in found["front"]]
    assert len(points) >= 4 and points[0]["x"] - points[-1]["x"] > 0.6
    assert all(abs(point["y"] - 0.3) < 0.2 for point in points)
    assert SPACE.named(driver.answer) in points
    for point in found["front"]:
        assert point["runs"] == tallies(driver)[SPACE.calibration(point["calibration"])].runs >= 3
        assert point["objectives"]["size"] == pytest.approx(1 + point["calibration"]["x"], rel=0.2)
    for a, b in permutations((point["objectives"] for point in found["front"]), 2):
        assert a["cost"] < b["cost"] or a["size"] < b["size"]


def test_a_quiet_front_is_dense_and_exact():
    points = tune(partial(trade_off, noise=0.01), 200, objectives=BOTH)[1]["front"]
    assert len(points) >= 10 and min(point["runs"] for point in points) >= 3
    for point in points:
        x, y, _ = point["calibration"].values()
        assert point["objectives"]["size"] == pytest.approx(1 + x + 3 * (y - 0.3) ** 2, rel=0.03)


def test_the_front_reaches_an_end_that_lies_far_from_the_rest():
    space = Space(Parameter(k, "real", low=0, high=1) for k in "vwxyz")

    def perform(run):  # each of v, w and y saves a little size, at a great cost
        (v, w, x, y, _), rng = run.calibration, random.Random(repr(run[:3]))
        cost, size = (2 - x) * math.exp(2 * (v + w + y)), (1 + x) * (1 - (v + w + y) / 10)
        return Result(cost * rng.gauss(1, 0.02), "ok", 0.1, metrics={"size": size})

    for seed in (1, 2, 3):
        job = make_job("model", space, 150, instances=3, objectives=BOTH, seed=seed)
        sizes = [point["objectives"]["size"] for point in outputs(drive(job, perform))["front"]]
        assert min(sizes) < 0.75 and max(sizes) > 1.7


def test_kills_and_slots_change_nothing():
    log, job = Ledger(), make_job("model", SPACE, 150, instances=3, objectives=BOTH)
    for life in count():
        waits = iter(range(40, -1, -1))
        driver = drive(job, trade_off, 1 + 7 * (life % 3), log, pause=lambda w=waits: not next(w))
        if driver.stopped:
            break
    assert life > 1
    assert (sequence(driver), outputs(driver)) == (sequence(reference()[0]), reference()[1])


def test_a_maximised_objective_keeps_its_sign():
    _, found = tune(objectives=(Objective("cost"), Objective("gain", maximise=True)))
    assert [p["calibration"] for p in found["front"]] == [
        p["calibration"] for p in reference()[1]["front"]
    ]
    assert all(point["objectives"]["gain"] < 0 for point in found["front"])


def test_three_exact_objectives_have_their_true_means():
    exact = {"target": {"deterministic": True}, "instances": 1}
    _, found = tune(lambda r: trade_off(r, 0), 80, objectives=(*BOTH, Objective("z")), **exact)
    assert 8 < len(found["front"]) <= 32
    for point in found["front"]:
        assert point["objectives"]["z"] == point["calibration"]["z"] + point["calibration"]["x"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_answer_lies_within_the_limit_and_near_it(seed):
    driver, found = tune(constraints=(limit("size", "<=", 1.5),), seed=seed)
    x, y, _ = driver.answer
    assert found["feasible"] and found["constraints"] == [{"text": "size <= 1.5", "met": True}]
    assert 1 + x + 3 * (y - 0.3) ** 2 <= 1.5 and x > 0.1


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_limit_on_a_rate_is_kept_with_a_margin_too(seed):
    def rate(x):
        return 1 / (1 + math.exp(-12 * (x - 0.75)))

    def perform(run):
        event = random.Random(repr(run[:3]) + "event").random() < rate(run.calibration[0])
        return Result(trade_off(run).cost, metrics={"event": float(event)})

    x, _, _ = tune(perform, constraints=(limit("event", "<=", 0.2),), seed=seed)[0].answer
    assert rate(x) <= 0.2 and x > 0.3


@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_rare_spikes_that_the_answers_runs_have_missed_still_count(seed):
    _, time, _ = constrained.tune(constrained.NOISES["rare spikes"], 300, seed)
    assert time <= 1


def test_a_measurement_that_repeats_exactly_needs_no_margin():
    def perform(run):
        x, _, z = run.calibration
        return Result(trade_off(run).cost, metrics={"size": x + z})

    answers = [
        tune(perform, constraints=(limit("size", "<=", 0.7),), seed=seed)[0].answer
        for seed in (1, 2, 3)
    ]
    assert all(0.66 < x + z <= 0.7 for x, _, z in answers)


def test_a_maximised_cost_may_be_constrained_too():
    goals = {"constraints": (limit("cost", "<", 2.5),), "target": {"maximise": True}}
    _, found = tune(**goals)
    assert found["feasible"] and 1.8 < found["means"]["cost"] < 2.5


def test_a_front_keeps_within_the_limits():
    _, found = tune(budget=200, objectives=BOTH, constraints=(limit("size", "<=", 1.7),))
    assert found["feasible"] and found["front"]
    assert all(point["calibration"]["x"] < 0.7 for point in found["front"])


def test_a_limit_that_nothing_meets_is_reported_with_the_nearest_miss():
    driver, found = tune(budget=100, objectives=BOTH, constraints=(limit("size", "<=", 0.5),))
    assert (found["feasible"], found["front"], found["constraints"][0]["met"]) == (False, [], False)
    assert driver.answer[0] < 0.2


@pytest.mark.parametrize("deterministic", [True, False])
def test_only_exact_runs_can_show_that_an_event_never_happens(deterministic):
    def perform(run):
        broken = max(0, round(20 * (run.calibration[0] - 0.6)))
        return Result(trade_off(run).cost, metrics={"broken": broken})

    driver, found = tune(
        perform, constraints=(limit("broken", "<=", 0),), target={"deterministic": deterministic}
    )
    assert found["feasible"] == deterministic and 0.2 < driver.answer[0] <= 0.625


@pytest.mark.parametrize("broken", [Result(None, "crashed"), Result(0.1)], ids=["crash", "no size"])
def test_runs_that_do_not_count_put_nothing_on_the_front(broken):
    _, found = tune(lambda r: broken if r.calibration[0] < 0.4 else trade_off(r), objectives=BOTH)
    assert found["front"] and all(point["calibration"]["x"] >= 0.4 for point in found["front"])


@pytest.mark.parametrize("budget", [1, 2, 9, Budget(seconds=30)])
def test_a_tiny_budget_gives_an_answer_that_claims_little(budget):
    driver, found = tune(budget=budget, objectives=BOTH, constraints=(limit("size", "<=", 1.01),))
    assert driver.answer in tallies(driver) and not found["feasible"]


def test_constant_measurements_give_a_front_of_one():
    _, found = tune(lambda run: Result(0.0, metrics={"size": 0.0}), 40, objectives=BOTH)
    assert [point["objectives"] for point in found["front"]] == [{"cost": 0, "size": 0}]


def test_only_a_run_that_hit_a_limit_counts_at_the_failure_cost():
    names, timeout = ("cost", "time"), Result(None, "timeout", target_seconds=5)
    assert measured(timeout, names, 50) == (50, 5)
    assert measured(timeout, names, None) is None
    assert measured(Result(None, "crashed"), names, 50) is None


@pytest.mark.parametrize("seed", range(10))
def test_an_excess_is_positive_exactly_where_a_constraint_is_broken(seed):
    rng = random.Random(seed)

    def inequality(depth):
        if depth:
            op = rng.choice(["and", "or", "not"])
            return Expression(op, tuple(inequality(depth - 1) for _ in range(1 + (op != "not"))))
        left = Expression(rng.choice(["+", "/", "max", "^"]), (name("a"), name("b")))
        return Expression(rng.choice(["<", "<=", ">", ">="]), (left, Expression("value", (1,))))

    constraint = Constraint("", inequality(seed % 3))
    assert constraint.mistake is None
    for _ in range(10):
        means = {"a": 2 * rng.random(), "b": 2 * rng.random()}
        assert (excess(constraint, means, {}) <= 0) == constraint.holds(means)
        assert excess(constraint, means, {"a": 1e-3}) >= excess(constraint, means, {})


def test_reaches_measure_the_hypervolume():
    points = np.array([[0, 1], [0.4, 0.3], [1, 0], [0.5, 0.5]])
    towards = front.directions(2000, 2, np.random.default_rng(1))
    blend = front.BLEND * (front.REFERENCE - points).sum(1, keepdims=True)
    reaches = front.reach(points[:, None], towards) - blend
    exact = np.diff([0, 0.4, 1, front.REFERENCE]) @ (front.REFERENCE - points[:3, 1])
    assert math.pi / 4 * np.mean(reaches.max(0) ** 2) == pytest.approx(exact, rel=0.01)
    assert front.undominated(points).tolist() == [0, 1, 2]
    assert front.widest(reaches, 2, 4)[0] == 1 and len(front.widest(reaches, 2, 4)) == 3


def test_on_one_instance_the_margin_from_a_limit_follows_the_noise():
    space = Space([Parameter("layers", "integer", low=1, high=12)])
    limit = Constraint("size <= 56", compare("size", "<=", 56))

    def perform(run):
        (layers,), noise = run.calibration, random.Random(run.seed)
        return Result(1 / layers, wall_seconds=1, metrics={"size": noise.gauss(10 * layers, 2)})

    for seed in range(1, 13):
        job = make_job("model", space, 100, instances=1, seed=seed, constraints=(limit,))
        assert drive(job, perform).answer == (5,)


def test_the_manuals_examples_work(tmp_path):
    page, job = ROOT / "docs/objectives.md", ROOT / "jobs/acotsp-front.toml"
    (goals,), (script,) = blocks(page, "toml"), blocks(page, "python")
    assert goals in job.read_text() and len(read_job(job).objectives) == 2
    (tmp_path / "example.py").write_text(script)
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
