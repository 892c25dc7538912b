"""The model tuner after earlier work, and where results may come in any order."""

import random
from dataclasses import replace
from statistics import median

import pytest

from benchmarks.simulation import simulate
from benchmarks.simulation.earlier import source_of
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Driver, Engine, Ledger
from cluster_tune.engine.past import Source, recall
from cluster_tune.job import Budget
from cluster_tune.runs import Result, Run
from cluster_tune.space import Random, Space
from cluster_tune.tuners.model import table
from tests.simulated import drive, make_job, sequence, tallies, target
from tests.tuners.test_model import bowl, luck, reals

SPACE = Space(reals(6))


def cost(run, centre=0.25):
    return bowl(run.calibration, centre) + luck(run).gauss(0, 0.05)


def source(space, runs, centre=0.25, evidence=True, answers=()):
    """The runs of a random search, and 20 more of each answer."""
    rng, job = Random(1), make_job("model", space)
    calibrations = [*(space.sample(rng) for _ in range(runs)), *answers * 20]
    made = [Run(c, str(rng.below(5)), rng.seed()) for c in calibrations]
    results = {run: Result(cost(run, centre)) for run in made}
    return source_of(job, results, answers, same=job.instances if evidence else ())


def warm(earlier, budget, seed=1):
    job, log = make_job("model", SPACE, budget, seed=seed), Ledger()
    driver = Driver(job, job.entries[0], 0, [job.budget], log, recall(job, *job.entries, [earlier]))
    Engine(job, log, SimulatedExecutor(target(cost), 1), controls=False).complete([driver])
    assert driver.account.spent == budget
    return driver


@pytest.mark.parametrize("runs", [60, 600])
def test_a_few_more_runs_do_not_lose_the_earlier_answer(runs, monkeypatch):
    monkeypatch.setattr(table, "MOST_ROWS", 120)
    optimum = (0.25,) * 6
    driver = warm(source(SPACE, runs, answers=(optimum,)), 10)
    assert bowl(driver.answer) < 0.025


def test_a_widened_space_is_searched_beyond_its_old_ends():
    narrow = Space([replace(SPACE.parameters[0], low=0.6), *SPACE.parameters[1:]])
    answer = warm(source(narrow, 150), 40).answer
    assert answer[0] < 0.45 and bowl(answer) < 0.08


def test_hints_save_runs():
    hints = source(SPACE, 200, 0.3, evidence=False)
    hinted = sum(bowl(warm(hints, 30, seed).answer) for seed in (1, 2, 3))
    cold = sum(bowl(warm(Source([]), 30, seed).answer) for seed in (1, 2, 3))
    assert hinted < cold / 2


def test_misleading_hints_are_overcome_and_never_counted():
    earlier = source(SPACE, 200, 0.9, evidence=False, answers=((0.9,) * 6,))
    drivers = [warm(earlier, 120, seed) for seed in (1, 2, 3)]
    assert median(bowl(driver.answer) for driver in drivers) < 0.08
    assert all(len(driver.position.state.past) == 120 for driver in drivers)


def test_a_rejected_calibration_is_not_the_answer_whatever_it_cost_elsewhere():
    space = Space([replace(reals(1)[0], step=0.25, default=0.25)])

    def perform(run):
        rejected = run.calibration == (0.25,) and run.instance == "3"
        return Result(None, "rejected") if rejected else Result(bowl(run.calibration))

    assert drive(make_job("model", space, 100), perform).answer in [(0.0,), (0.5,)]


def uneven(run):
    seconds = random.Random(run.seed + hash(run.calibration)).lognormvariate(0, 1)
    return Result(cost(run), wall_seconds=seconds, target_seconds=seconds)


def test_without_one_answer_a_slow_run_idles_no_other_slot():
    job = make_job("model", SPACE, 600, reproducible=False)
    waiting = []  # the idle slots, each time that the engine waits

    class Watched(SimulatedExecutor):
        def wait(self, timeout):
            if 0 < len(log.results) < 600 - 64:
                waiting.append(self.slots - len(self._chunks))
            return super().wait(timeout)

    log = Ledger()
    driver = Driver(job, job.entries[0], 0, [job.budget], log)
    Engine(job, log, Watched(uneven, 64, 0), controls=False).complete([driver])
    assert waiting.count(0) > 0.95 * len(waiting) and bowl(driver.answer) < 0.03
    again = drive(job, None, log=log)
    assert (sequence(again), again.answer) == (sequence(driver), driver.answer)


def test_a_budget_in_seconds_keeps_enough_for_the_race():
    jobs = [make_job("model", SPACE, Budget(seconds=400), seed=seed) for seed in range(1, 10)]
    drivers = [simulate(job, uneven, slots=8, controls=False).drivers[0] for job in jobs]
    assert all(driver.stopped == "budget spent" for driver in drivers)
    assert median(tallies(driver)[driver.answer].runs for driver in drivers) >= 4
    assert all(bowl(driver.answer) < 0.05 for driver in drivers)
