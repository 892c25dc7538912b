import sys
import threading
from dataclasses import replace
from itertools import count

import pytest

from benchmarks.simulation import simulate
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Driver, Engine, Ledger
from cluster_tune.execution.executor import Done
from cluster_tune.job import Entry
from cluster_tune.runs import Result
from cluster_tune.tuners.random_search import RandomSearch
from tests.simulated import drive, make_job, noisy, sequence, target

HANG = 1e9


def steady(run):
    return Result(noisy(run), wall_seconds=0.5)


def complete(job, executor, waits=10**5):
    log, left = Ledger(), count(waits, -1)
    driver = Driver(job, job.entries[0], 0, [job.budget], log)
    assert Engine(job, log, executor).complete([driver], lambda: not next(left))
    return driver


@pytest.mark.parametrize(("tuner", "alone"), [("clois", 5), ("focused-ils", 3)])
def test_look_ahead_uses_the_idle_slots(tuner, alone):
    job = make_job(tuner, budget=400)
    assert simulate(replace(job, look_ahead=False), steady, 24).speed_up < alone
    assert simulate(job, steady, 24).speed_up > 2 * alone


def test_one_slot_makes_no_guess():
    assert len(simulate(make_job("evoca"), steady).log.results) == 200


@pytest.mark.parametrize("tuner", ["clois", "evoca", "focused-ils"])
@pytest.mark.parametrize(("slots", "seconds"), [(2, 0.5), (24, 0.5), (3, 0.0005)])
@pytest.mark.parametrize("fate", ["hang", "crash"])
def test_runs_that_are_never_asked_for_have_no_effect(tuner, slots, seconds, fate):
    job = make_job(tuner, budget=300)
    expected = sequence(drive(job, steady))
    asked = set(expected)

    def perform(run):
        if run in asked:
            return Result(noisy(run), wall_seconds=seconds)
        return Result(None, "crashed", HANG if fate == "hang" else seconds)

    assert sequence(complete(job, SimulatedExecutor(perform, slots))) == expected


class Recording(SimulatedExecutor):
    """Checks the engine's side of the contract, and loses some chunks as a dying worker would."""

    def __init__(self, perform, slots, lose_every=0):
        super().__init__(perform, slots)
        self.sizes, self.busy, self.lose_every = [], set(), lose_every

    def submit(self, ticket, runs, node=None, others=()):
        assert len(self.busy) < self.slots
        self.busy.add(ticket)
        self.sizes.append(len(runs))
        super().submit(ticket, runs, node)

    def wait(self, timeout):
        done = super().wait(timeout)
        self.busy -= {ticket for ticket, *_ in done}
        every = self.lose_every
        return [Done(t, [] if every and t % every == 0 else results) for t, results, _ in done]


def test_lost_runs_are_repeated_with_no_penalty():
    job = make_job("clois")
    assert sequence(complete(job, Recording(steady, 5, 3))) == sequence(drive(job, steady))


def test_only_short_runs_travel_in_chunks():
    job = make_job("basic-ils", budget=2000)
    long, short = Recording(steady, 2), Recording(target(noisy, seconds=0.001), 2)
    complete(job, long)
    complete(job, short)
    assert set(long.sizes) == {1}
    assert len(short.sizes) < 200


def test_drivers_share_results_and_each_is_charged():
    entries = (Entry("with", "clois"), Entry("without", "clois", {"tabu_size": 0}))
    done = simulate(replace(make_job("clois", look_ahead=False), entries=entries), steady, 4)
    assert [driver.account.spent for driver in done.drivers] == [200, 200]
    assert (
        len(done.log.results) == len({r for driver in done.drivers for r in sequence(driver)}) < 400
    )


def test_a_failure_cost_makes_failures_comparable():
    def cost(run):  # the good calibrations fail on one instance
        good = run.calibration[0] < 0.5
        return None if good and run.instance == "0" else 1 if good else 10

    assert drive(make_job("random"), target(cost)).answer[0] >= 0.5
    assert drive(make_job("random", target={"failure_cost": 20}), target(cost)).answer[0] < 0.5


def uneven(run):
    return Result(noisy(run), wall_seconds=40.0 if run.instance == "3" else 2.0)


def test_runs_that_are_taken_as_they_end_keep_their_order():
    """Otherwise each new batch would overtake the runs on quick instances, for ever."""
    job = make_job("model", budget=120, instances=10, reproducible=False)
    executor, log = SimulatedExecutor(uneven, 3), Ledger()
    driver, orders = Driver(job, job.entries[0], 0, [job.budget], log), []

    def look():
        asked = [run for run in driver.position.state.backlog.runs if run in driver.missing]
        orders.append(asked == list(driver.missing))

    Engine(job, log, executor, controls=False).complete([driver], look)
    assert len(orders) > 50 and all(orders)


def test_late_imports_are_loaded_once_runs_are_under_way(monkeypatch, tmp_path):
    (tmp_path / "slow_to_load.py").write_text("import threading\nby = threading.current_thread()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(RandomSearch, "late_imports", ("slow_to_load",))
    job, log = make_job("random"), Ledger()
    driver = Driver(job, job.entries[0], 0, [job.budget], log)
    assert Engine(job, log, SimulatedExecutor(steady, 2), background=True).complete([driver])
    assert sys.modules.pop("slow_to_load").by is not threading.main_thread()
