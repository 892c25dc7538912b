"""What the model tuner must do on every kind of problem, and on kinds combined."""

import math
import random
from dataclasses import replace
from functools import cache
from itertools import count
from statistics import median

import pytest

from benchmarks.measured.stopping import until_stopped
from benchmarks.simulation.earlier import source_of
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Driver, Engine, Ledger
from cluster_tune.engine.past import recall
from cluster_tune.job import Budget, Constraint, Objective
from cluster_tune.runs import Result
from cluster_tune.space import Parameter, Space
from tests.simulated import compare, drive, make_job, sequence, tallies

SPACE = Space([Parameter(name, "real", low=0, high=1, default=0.9) for name in "xyz"])
SMALL = {"constraints": (Constraint("size <= 1.8", compare("size", "<=", 1.8)),)}
BOTH = {"objectives": (Objective("cost"), Objective("size"))}
CAPPED = {"capping": True, "failure_cost": 500}
TOLD, SHOWN = {"fidelity": (2, 20)}, {"shows_progress": True}
# Each kind's target, and the rest of its job.
KINDS = {
    "capped": (CAPPED, {}),
    "capped within a limit": (CAPPED, SMALL),
    "capped front": (CAPPED, BOTH),
    "relative": ({}, {"aggregate": "relative"}),
    "told": (TOLD, {}),
    "told and capped": (TOLD | CAPPED, {}),
    "told front": (TOLD, BOTH),
    "shown": (SHOWN, {}),
    "shown within a limit": (SHOWN, SMALL),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def distance(calibration):
    return sum((x - 0.3) ** 2 for x in calibration)


def solver(job, timing=0, optimum=lambda effort: 0.3):
    """Runs of 20 steps, which obey a cap, a fidelity and a `Stop`."""
    clock = random.Random(timing)

    def perform(run):
        luck = random.Random(repr(run[:3])).lognormvariate(0, 0.05) * (1 + int(run.instance))

        def cost(effort):
            return luck * (
                math.exp(sum((x - optimum(effort)) ** 2 for x in run.calibration)) + 1 / effort
            )

        last = run.fidelity or 20
        for effort, bar in run.stop.curve[::-1] if run.stop else ():
            last = math.ceil(effort) if cost(math.ceil(effort)) > bar else last
        steps = range(1, last + 1) if job.target.shows_progress else [last] * (last < 20)
        known = {"wall_seconds": clock.expovariate(2), "target_seconds": last / 20}
        if run.cap and cost(last) >= run.cap:
            return Result(None, "capped", **known)
        known |= {"metrics": {"size": 2 - run.calibration[0]}}
        progress = tuple((effort, cost(effort)) for effort in steps)
        if last < 20:
            return Result(None, "partial", progress=progress, **known)
        return Result(cost(20), progress=progress, **known)

    return perform


def job_of(kind, budget=60, **rest):
    target, goals = KINDS[kind]
    return make_job("model", SPACE, budget, instances=3, target=target, **goals | rest)


@cache
def reference(kind):
    return drive(job_of(kind), solver(job_of(kind)))


def outcome(driver):
    return sequence(driver), driver.answer, driver.outputs, driver.stopped


@every_kind
def test_it_spends_the_budget_and_answers_on_the_strength_of_full_runs(kind):
    driver, (target, _) = reference(kind), KINDS[kind]
    assert driver.stopped == "budget spent" and 60 <= driver.used < 61
    jobs = (job_of(kind, seed=s, look_ahead=False) for s in range(2, 6))
    drivers = [driver, *(drive(job, solver(job)) for job in jobs)]
    left = median(distance(d.answer[1:]) for d in drivers)  # x also sets the size
    assert left < distance(SPACE.default[1:]) / 4
    assert median(tallies(d)[d.answer].successes for d in drivers) >= 2
    statuses = [driver.log.results[run].status for run in sequence(driver)]
    assert ("partial" in statuses) == ("fidelity" in target or "shows_progress" in target)
    assert any(run.cap for run in sequence(driver)) == ("capping" in target)


@every_kind
def test_slots_and_kills_change_nothing(kind):
    job, log = job_of(kind), Ledger()
    for life in count():
        waits = iter(range(25, -1, -1))
        driver = drive(
            job, solver(job, life), 1 + 7 * (life % 3), log, pause=lambda w=waits: not next(w)
        )
        if driver.stopped:
            break
    assert life and outcome(driver) == outcome(reference(kind))


@every_kind
@pytest.mark.parametrize("budget", [Budget(1), Budget(7), Budget(seconds=12)])
def test_a_tiny_budget_gives_an_answer_that_had_a_full_run(kind, budget):
    job = job_of(kind, budget)
    driver = drive(job, solver(job), 4)
    assert driver.stopped == "budget spent" and tallies(driver)[driver.answer].successes


@every_kind
@pytest.mark.parametrize("evidence", [True, False])
def test_earlier_work_is_not_thrown_away(kind, evidence):
    first, job, log = reference(kind), job_of(kind, 36, seed=2), Ledger()
    source = source_of(job, first.log.results, [first.answer], job.instances if evidence else ())
    driver = Driver(job, job.entries[0], 0, [job.budget], log, recall(job, *job.entries, [source]))
    Engine(job, log, SimulatedExecutor(solver(job), 1), controls=False).complete([driver])
    assert distance(driver.answer) < distance(first.answer) + (0.3 if job.objectives else 0.05)


@pytest.mark.parametrize("kind", ["told", "shown"])
def test_short_runs_that_prefer_the_opposite_do_not_decide(kind):
    job = job_of(kind, 80)
    driver = drive(job, solver(job, optimum=lambda effort: 0.9 - 0.6 * effort / 20))
    assert distance(driver.answer) < 0.05


def test_early_stops_pay_though_a_runs_start_costs_far_more_than_its_end():
    space = Space([Parameter(f"x{k}", "real", low=0, high=1) for k in range(6)])

    def perform(run):
        luck = random.Random(repr(run[:3]))
        curve = ((k, distance(run.calibration) + 9 / k + luck.gauss(0, 0.03)) for k in range(1, 28))
        return until_stopped(curve, run)

    def regret(budget, target):
        jobs = (
            make_job("model", space, budget, None, 3, target, seed=s, look_ahead=False)
            for s in range(1, 8)
        )
        return median(distance(drive(job, perform).answer) for job in jobs)

    assert regret(40, SHOWN) < regret(80, {})


def test_with_a_relative_aggregate_a_huge_instance_counts_like_the_others():
    def perform(run):
        size, best = (1000, 0.8) if run.instance == "0" else (1, 0.2)
        return Result(size * (1 + (run.calibration[0] - best) ** 2))

    job = make_job("model", Space(SPACE.parameters[:1]), 100, instances=8)
    (mean,), (relative,) = (
        drive(replace(job, aggregate=how), perform).answer for how in ("mean", "relative")
    )
    assert 0.15 < relative < 0.38 and 0.7 < mean < 0.85


def test_a_seed_that_sets_the_level_of_the_costs_is_told_apart_from_the_calibration():
    def perform(run):
        return Result(distance(run.calibration) + random.Random(run.seed).gauss(0, 1))

    assert distance(drive(make_job("model", SPACE, 150, instances=1), perform).answer) < 0.05
