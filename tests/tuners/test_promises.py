"""What every tuner must do with caps, with earlier work, and with results as they come."""

import random
from dataclasses import replace
from itertools import count

import pytest

from benchmarks.simulation.earlier import source_of
from cluster_tune.engine import Ledger
from cluster_tune.engine.past import recall
from cluster_tune.job import Budget
from cluster_tune.runs import Result
from cluster_tune.tuners import TUNERS
from tests.simulated import MIXED, drive, make_job, noisy, quality, sequence, tallies, target
from tests.tuners.scripted import counter, tune

every_tuner = pytest.mark.parametrize("tuner", TUNERS)


def uneven(perform, timing):
    clock = random.Random(timing)
    return lambda run: replace(perform(run), wall_seconds=clock.lognormvariate(0, 1))


def killed_often(job, perform):
    """Gives the driver of each life, all on one log."""
    log, rng = Ledger(), random.Random(1)
    for life in count():
        waits = iter(range(rng.randrange(60), -1, -1))
        slots = rng.choice([1, 3, 12])
        driver = drive(job, uneven(perform, life), slots, log, pause=lambda w=waits: not next(w))
        yield driver
        if driver.stopped:
            return


@every_tuner
def test_caps_on_a_counter_keep_one_answer(tuner):
    job = make_job(tuner, budget=150, target={"capping": True})
    alone, (*_, resumed) = tune(job, counter()), killed_often(job, counter())
    assert (sequence(resumed), resumed.answer) == (sequence(alone), alone.answer)
    assert quality(alone.answer) < quality(MIXED.default) and tallies(alone)[alone.answer].runs


@every_tuner
def test_a_capped_run_never_passes_for_a_cheap_one(tuner):
    def perform(run):  # most of the space takes for ever
        effort = 10**6 if run.calibration[0] < 0.7 else 100 + run.seed % 50
        if run.cap is not None and effort >= run.cap:
            return Result(None, "capped", target_seconds=run.cap)
        return Result(effort, target_seconds=effort)

    driver = tune(make_job(tuner, budget=400, target={"capping": True}), perform)
    statuses = {driver.log.results[run].status for run in sequence(driver)}
    assert "capped" in statuses
    assert all(run.cap is None or run.cap > 0 for run in sequence(driver))
    assert driver.answer[0] >= 0.7


@every_tuner
def test_it_asks_for_no_cap_without_capping(tuner):
    assert not any(run.cap for run in sequence(tune(make_job(tuner, budget=80), counter())))


@every_tuner
def test_without_one_answer_a_resume_keeps_every_charged_run(tuner):
    job, before = make_job(tuner, budget=120, reproducible=False), []
    for driver in killed_often(job, target(noisy)):
        assert sequence(driver)[: len(before)] == before
        before = sequence(driver)
    assert driver.account.spent == 120 and driver.answer in tallies(driver)


def warm(job, results, answer, same):
    past = recall(job, job.entries[0], [source_of(job, results, [answer], same)])
    return tune(job, target(noisy), past)


@every_tuner
@pytest.mark.parametrize("same", ["01234", ""], ids=["evidence", "hints"])
def test_a_short_tuning_gains_from_a_long_one_before_it(tuner, same):
    long = tune(make_job("random", budget=1500), target(noisy))
    job = make_job(tuner, budget=Budget(60), seed=2)
    driver = warm(job, long.log.results, long.answer, same)
    assert quality(driver.answer) < quality(long.answer) + 0.1
    assert driver.account.spent == 60
    assert not same or not set(sequence(driver)) & set(long.log.results)


@every_tuner
def test_misleading_hints_do_little_harm(tuner):
    wrong = tune(make_job("random"), target(lambda run: -noisy(run)))
    driver = warm(make_job(tuner, seed=2), wrong.log.results, wrong.answer, "")
    assert quality(driver.answer) < 0.7 < quality(wrong.answer)
