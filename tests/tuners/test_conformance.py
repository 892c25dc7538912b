"""What every tuner must do."""

import random
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import count

import pytest

from benchmarks.simulation import simulate
from cluster_tune.engine import Ledger
from cluster_tune.errors import InputError
from cluster_tune.job import Budget, Entry
from cluster_tune.space import Parameter, Space
from cluster_tune.tuners import TUNERS, make_tuner
from tests.simulated import MIXED, drive, make_job, noisy, quality, sequence, tallies, target

every_tuner = pytest.mark.parametrize("tuner", TUNERS)


@cache
def reference(tuner):
    return drive(make_job(tuner), target(noisy))


def outcome(driver):
    return sequence(driver), driver.answer, driver.log.events[driver.id], driver.stopped


@every_tuner
def test_it_spends_the_budget_on_allowed_calibrations(tuner):
    driver = reference(tuner)
    assert (len(driver.log.results), driver.account.spent, driver.stopped) == (
        200,
        200,
        "budget spent",
    )
    for calibration, instance, seed, *_ in sequence(driver):
        x, size, mode, y, part, level, flag, fixed = calibration
        assert 0 <= x <= 1 and 1 <= part <= size <= 200 and fixed == 7
        assert (y is None) if mode == "a" else (-2 <= y <= 2)
        assert level in ("low", "mid", "high") and not (mode == "c" and flag)
        assert (type(x), type(size), type(flag)) == (float, int, bool)
        assert instance in "01234" and 1 <= seed < 2**31
    assert driver.answer in tallies(driver)
    assert quality(driver.answer) < 0.6 < quality(MIXED.default)


@every_tuner
@pytest.mark.parametrize("budget", [1, 2, 7, 31])
def test_a_tiny_budget_gives_an_answer(tuner, budget):
    driver = drive(make_job(tuner, budget=budget), target(noisy), slots=4)
    assert driver.account.spent == budget
    assert driver.answer in tallies(driver)


@every_tuner
@pytest.mark.parametrize("look_ahead", [True, False])
@pytest.mark.parametrize(("slots", "seconds"), [(3, 0.5), (24, 0.5), (2, 0.001)])
def test_any_slots_and_order_of_completion_give_one_answer(tuner, slots, seconds, look_ahead):
    driver = drive(make_job(tuner, look_ahead=look_ahead), target(noisy, slots, seconds), slots)
    assert outcome(driver) == outcome(reference(tuner))
    assert look_ahead or len(driver.log.results) == 200


@every_tuner
def test_kills_change_nothing_and_repeat_no_run(tuner):
    log, rng, performed = Ledger(), random.Random(1), []

    def cost(run):
        assert run not in log.results
        performed.append(run)
        return noisy(run)

    for life in count():
        waits = iter(range(rng.randrange(60), -1, -1))
        perform, slots = target(cost, life), rng.choice([1, 3, 24])
        driver = drive(make_job(tuner), perform, slots, log, pause=lambda w=waits: not next(w))
        if driver.stopped:
            break
    assert life > 2
    assert outcome(driver) == outcome(reference(tuner))


@every_tuner
def test_a_larger_budget_continues(tuner):
    job, budgets = make_job(tuner), [Budget(200), Budget(207), Budget(320)]
    first = drive(job, target(noisy), 8)
    resumed = drive(job, target(noisy), 8, first.log, budgets)
    assert resumed.account.spent == 320
    assert sequence(resumed)[:200] == sequence(reference(tuner))
    assert outcome(resumed) == outcome(drive(job, target(noisy), budgets=budgets))


@every_tuner
def test_a_budget_in_target_time_overshoots_by_one_run_at_most(tuner):
    job = make_job(tuner, budget=Budget(seconds=100), reproducible=True)
    driver = drive(job, target(noisy), 24)
    last = driver.log.results[sequence(driver)[-1]].target_seconds
    assert driver.account.seconds - last < 100 <= driver.account.seconds
    assert outcome(driver) == outcome(drive(job, target(noisy)))


@every_tuner
def test_it_maximises_as_it_minimises(tuner):
    driver = drive(make_job(tuner, target={"maximise": True}), target(lambda run: -noisy(run)))
    assert outcome(driver) == outcome(reference(tuner))


@every_tuner
@pytest.mark.parametrize("values", [(1,), (1, 2, 3)])
@pytest.mark.parametrize("flat", [True, False])
def test_a_deterministic_target_exhausts_a_tiny_space(tuner, values, flat):
    space = Space([Parameter("p", "categorical", values)])
    job = make_job(tuner, space, instances=3, target={"deterministic": True})
    driver = drive(job, target(lambda run: 0 if flat else -run.calibration[0]), 4)
    assert driver.stopped == "space exhausted"
    assert len({run[:2] for run in sequence(driver)}) == driver.account.spent == 3 * len(values)
    assert flat or driver.answer == values[-1:]


@every_tuner
@pytest.mark.parametrize("space", [MIXED, Space([Parameter("p", "boolean")])])
def test_it_stops_on_a_flat_space(tuner, space):
    driver = drive(make_job(tuner, space, 100), target(lambda run: 1.0), 4)
    assert driver.stopped and driver.answer in tallies(driver)


@every_tuner
@pytest.mark.parametrize("seed", [1, 2])
def test_it_never_answers_with_a_calibration_that_crashes(tuner, seed):
    def cost(run):  # the best third of the space crashes
        return None if 0.15 <= run.calibration[0] <= 0.48 else noisy(run)

    driver = drive(make_job(tuner, seed=seed), target(cost), 3)
    assert driver.account.spent == 200
    assert any(result.status == "crashed" for result in driver.log.results.values())
    assert not 0.15 <= driver.answer[0] <= 0.48


@every_tuner
def test_it_starts_from_the_users_calibrations(tuner):
    start = MIXED.calibration({"x": 0.3123, "mode": "b", "y": 1.0123})

    def needle(run):
        return -100 if run.calibration == start else noisy(run)

    driver = drive(make_job(tuner, starts=(start,)), target(needle))
    assert start in [run.calibration for run in sequence(driver)[:30]]
    assert driver.answer == start


@every_tuner
def test_it_tries_every_start(tuner):
    space = Space([Parameter(name, "integer", low=0, high=999) for name in "ab"])
    starts = tuple((i, 500) for i in range(10))
    cost = target(lambda run: 0 if run.calibration == starts[-1] else 1 + run.calibration[0])
    driver = drive(make_job(tuner, space, 300, starts=starts), cost)
    assert set(starts) <= set(tallies(driver))
    assert driver.answer == starts[-1]


@every_tuner
@pytest.mark.parametrize("budget", [12, 30])
def test_guesses_at_the_end_of_the_budget_do_no_harm(tuner, budget):
    space = Space([Parameter(name, "real", low=0, high=1) for name in "ab"])  # with no default
    job, cost = make_job(tuner, space, budget), target(lambda run: sum(run.calibration))
    assert outcome(drive(job, cost, 8)) == outcome(drive(job, cost))


@every_tuner
def test_the_largest_float_is_only_a_bad_cost(tuner):
    def cost(run):
        return sys.float_info.max if run.calibration[0] > 0.6 else noisy(run)

    assert drive(make_job(tuner), target(cost), 8).answer[0] <= 0.6


@pytest.mark.parametrize("seed", range(3))
def test_clois_races_before_it_calls_a_space_exhausted(seed):
    def cost(run):  # 3 is the best on a few instances, and the worst on the whole
        (value,), instance = run.calibration, int(run.instance)
        return (0 if instance < 8 else 30) if value == 3 else 10 + value

    space = Space([Parameter("p", "categorical", (0, 1, 2, 3))])
    job = make_job("clois", space, 1000, instances=20, target={"deterministic": True}, seed=seed)
    driver = drive(job, target(cost))
    assert (driver.stopped, driver.answer) == ("space exhausted", (0,))


@pytest.mark.parametrize("tuner", ["evoca", "evoca-paramils"])
def test_a_converged_population_does_not_end_the_search(tuner):
    space = Space([Parameter(f"p{i}", "categorical", (0, 1, 2)) for i in range(8)])
    job = make_job(tuner, space, 1000, instances=1, target={"deterministic": True})
    assert drive(job, target(lambda run: sum(run.calibration))).account.spent > 500


def test_basic_ils_sizes_n_by_a_budget_in_seconds():
    driver = drive(make_job("basic-ils", MIXED, Budget(seconds=10), {"race": False}), target(noisy))
    assert len(tallies(driver)) == driver.account.spent


def test_a_tuner_answers_the_same_alone_and_in_a_campaign():
    job = replace(make_job("clois"), entries=tuple(Entry(t, t) for t in TUNERS), repetitions=2)
    drivers = simulate(job, target(noisy), 24).drivers
    for first, second in zip(drivers[::2], drivers[1::2], strict=True):
        assert outcome(first) == outcome(reference(first.id.tuner))
        assert sequence(first) != sequence(second)


@pytest.mark.parametrize(
    ("tuner", "settings", "message"),
    [
        ("irace", {}, "unknown tuner"),
        ("clois", {"tabu": 3}, "did you mean 'tabu_size'"),
        ("clois", {"r": 0}, "from 1 to"),
        ("clois", {"r": True}, "whole number"),
        ("evoca-paramils", {"share": 25}, "between 0 and 1"),
        ("evoca-paramils", {"r": -1}, "from 1 to"),
        ("evoca-paramils", {"bm": 0.5}, "be 0, or from 1"),
    ],
)
def test_bad_settings_are_named(tuner, settings, message):
    with pytest.raises(InputError, match=message):
        make_tuner(tuner, settings)


def test_tuners_load_neither_dask_nor_arrow():
    code = (
        "import sys; from cluster_tune.tuners import *; [make_tuner(t) for t in TUNERS];"
        "print([m for m in ('dask', 'distributed', 'pyarrow') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
