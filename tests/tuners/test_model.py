import json
import math
import random
import subprocess
import sys
from collections import Counter
from statistics import mean, median

import pytest

from benchmarks.simulation import simulate
from cluster_tune.job import Budget
from cluster_tune.runs import Result
from cluster_tune.space import Expression, Parameter, Space
from cluster_tune.tuners.model import table, tuner
from tests.simulated import (
    MIXED,
    compare,
    drive,
    make_job,
    noisy,
    quality,
    sequence,
    tallies,
    target,
)


def reals(count, default=None):
    return [Parameter(f"x{k}", "real", low=0, high=1, default=default) for k in range(count)]


def bowl(values, centre=0.25):
    return sum((x - centre) ** 2 for x in values)


def luck(run):
    return random.Random(repr(run))


def tune(space, cost, budget, **rest):
    return drive(make_job("model", space, budget, look_ahead=False, **rest), target(cost))


def test_it_nears_the_optimum_of_a_space_with_every_kind_of_rule():
    assert quality(tune(MIXED, noisy, 200).answer) < 0.03


@pytest.mark.parametrize(
    "cost",
    [
        lambda f, i: 10**i * (1 + f),
        lambda f, i: -1000 * (i + 1) + f,
        lambda f, i: 3**i * (f - 0.2),
        lambda f, i: 1e6 * (i + 1) * (1 + f / 1000),
        lambda f, i: 1e200 * (f - 0.2),
        lambda f, i: 1e-300 * (1 + f),
        lambda f, i: max(0, round(20 * f)),
        lambda f, i: math.exp(40 * f),
    ],
    ids=["scales", "negative", "both signs", "tours", "huge", "tiny", "zeros", "steep"],
)
def test_costs_may_have_any_sign_and_scale(cost):
    def measured(run):
        return cost(bowl(run.calibration) + luck(run).gauss(0, 0.02), int(run.instance))

    # One random calibration in 40 is as near.
    assert bowl(tune(Space(reals(3)), measured, 120).answer) < 0.03


@pytest.mark.parametrize(
    ("chance", "won", "lost", "best"),
    [(0.2, 0.5, 12, "steady"), (0.35, 0.2, 5, "steady"), (0.1, 0.3, 2, "gambler")],
)
def test_it_minimises_the_mean_and_not_the_median(chance, won, lost, best):
    space = Space([*reals(1), Parameter("style", "categorical", ("gambler", "steady"))])

    def cost(run):
        x, style = run.calibration
        rng = luck(run)
        factor = 1 if style == "steady" else lost if rng.random() < chance else won
        return factor * (1 + bowl([x])) * rng.lognormvariate(0, 0.2)

    assert {tune(space, cost, 300, seed=seed).answer[1] for seed in (1, 2)} == {best}


def test_a_calibration_that_suits_half_of_the_instances_does_not_win():
    space = Space([*reals(1), Parameter("style", "categorical", ("specialist", "even"))])

    def cost(run):
        x, style = run.calibration
        factor = 1 if style == "even" else (0.1, 3)[int(run.instance) % 2]
        return factor * (1 + bowl([x])) * luck(run).lognormvariate(0, 0.1)

    styles = [tune(space, cost, 200, instances=10, seed=seed).answer[1] for seed in range(1, 11)]
    assert styles.count("even") >= 7


def test_it_stays_clear_of_crashes_next_to_the_optimum():
    def cost(run):
        crashes = run.calibration[0] < 0.35
        return None if crashes else bowl(run.calibration) + luck(run).gauss(0, 0.01)

    drivers = [tune(Space(reals(3)), cost, 200, seed=seed) for seed in (1, 2, 3)]
    assert all(d.answer[0] >= 0.35 and bowl(d.answer) < 0.06 for d in drivers)
    # The cost falls towards the crashes, so a search that ignored them would do little else.
    assert mean(cost(run) is None for d in drivers for run in sequence(d)[100:]) < 0.45


def test_a_small_gap_decides_on_instances_that_no_calibration_solves():
    def perform(run):
        if int(run.instance) % 2:
            return Result(100, "ok", 1)
        return Result(1000, "unsolved", 1, metrics={"gap": 2000 + 1000 * bowl(run.calibration)})

    priced = {"failure_formula": Expression("name", ("gap",))}
    jobs = (make_job("model", Space(reals(1)), 120, None, 8, priced, seed=s) for s in range(1, 7))
    assert all(bowl(drive(job, perform).answer) < 0.01 for job in jobs)


def test_failures_that_no_calibration_avoids_do_not_mislead_it():
    def cost(run):
        return None if run.instance == "0" or luck(run).random() < 0.1 else bowl(run.calibration)

    assert bowl(tune(Space(reals(3)), cost, 200).answer) < 0.03


def test_a_default_that_is_best_stays_the_answer():
    space = Space(reals(5, default=0.25))

    def cost(run):
        return (1 + 0.3 * (run.calibration != space.default)) * luck(run).lognormvariate(0, 0.3)

    # The gap is one standard deviation of a run, so a rival is now and then lucky enough.
    answers = [tune(space, cost, 150, seed=seed).answer for seed in range(1, 6)]
    assert answers.count(space.default) >= 4


def test_a_default_that_is_a_little_worse_than_the_best_is_left():
    space = Space(reals(2, default=0.6))

    def cost(run):
        return (1 + 2 * bowl(run.calibration)) * luck(run).lognormvariate(0, 0.4)

    answers = [tune(space, cost, 200, seed=seed).answer for seed in range(1, 6)]
    assert sum(bowl(answer) < bowl(space.default) for answer in answers) >= 4


@pytest.mark.parametrize(("default", "runs"), [(0.27, range(15, 60)), (1, range(1, 10))])
def test_the_default_gets_many_runs_only_while_it_may_be_best(default, runs):
    space = Space(reals(3, default=default))

    def cost(run):
        return (1 + 2 * bowl(run.calibration)) * luck(run).lognormvariate(0, 0.2)

    assert tallies(tune(space, cost, 200))[space.default].runs in runs


def test_the_race_runs_the_finalists_on_common_pairs():
    drivers = [tune(MIXED, noisy, 200, seed=seed) for seed in range(1, 6)]
    lasts = [sequence(driver)[-16:] for driver in drivers]
    assert median(tallies(driver)[driver.answer].runs for driver in drivers) >= 3
    assert all(len({run.calibration for run in last}) <= 6 for last in lasts)
    assert median(max(Counter(run[1:3] for run in last).values()) for last in lasts) > 1


def test_a_deterministic_target_gets_the_best_that_was_run():
    def cost(run):
        return bowl(run.calibration) + 0.2 * luck(run).random()

    driver = tune(Space(reals(2)), cost, 80, instances=1, target={"deterministic": True})
    assert driver.account.spent == 80
    assert driver.answer == min(sequence(driver), key=cost).calibration


def test_hundreds_of_instances_are_each_met_often_enough_to_compare():
    def cost(run):
        return 100 * int(run.instance) + bowl(run.calibration) + luck(run).gauss(0, 0.02)

    driver = tune(Space(reals(3)), cost, 150, instances=900)
    assert bowl(driver.answer) < 0.03
    assert 20 <= len({run.instance for run in sequence(driver)}) <= 50


def test_a_chain_of_conditions_among_hundreds_of_parameters():
    links = [
        Parameter(f"c{k}", "boolean", condition=compare(f"c{k - 1}", "==", True) if k else None)
        for k in range(101)
    ]
    space = Space([*links, *reals(199)])
    driver = tune(space, lambda run: -run.calibration.count(True), 100)
    assert all(space.complete(run.calibration) == run.calibration for run in sequence(driver))
    assert driver.answer.count(True) >= 3


def test_a_large_budget_repeats_calibrations_and_forgets_old_observations(monkeypatch):
    monkeypatch.setattr(table, "MOST_ROWS", 100)
    driver = tune(MIXED, noisy, 2500, settings={"batch": 200})
    assert driver.account.spent == 2500 and quality(driver.answer) < 0.05
    assert len(tallies(driver)) < 1000


def test_a_resume_takes_its_decisions_from_the_log(monkeypatch):
    job = make_job("model", budget=80)
    first = drive(job, target(noisy))
    monkeypatch.setattr(tuner, "_plan", lambda *_: pytest.fail("another CPU may round otherwise"))
    again = drive(job, None, log=first.log)
    assert (sequence(again), again.answer) == (sequence(first), first.answer)
    for proposal in first.log.proposals(first.id):
        json.dumps(json.loads(proposal), allow_nan=False)


def test_a_short_budget_in_seconds_still_leaves_room_for_the_model():
    def cost(run):
        return bowl(run.calibration) + int(run.instance)

    driver = tune(Space(reals(2)), cost, Budget(seconds=60))  # about 75 runs, not the assumed 1000
    assert bowl(driver.answer) < 0.005


def test_two_batches_keep_the_slots_full():
    clock = random.Random(1)

    def perform(run):
        return Result(noisy(run), wall_seconds=clock.lognormvariate(0, 0.25))

    job = make_job("model", budget=400, settings={"batch": 32})
    assert simulate(job, perform, slots=24).speed_up > 20


def test_numpy_is_not_loaded_before_the_first_fit():
    code = "import sys, cluster_tune.tuners.model; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
