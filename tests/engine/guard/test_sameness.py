import random
import time
from dataclasses import replace

import pytest

from benchmarks.simulation import simulate, simulate_on
from cluster_tune.engine import Driver, Engine, Ledger
from cluster_tune.errors import Disturbed, TargetChanged
from cluster_tune.runs import Result
from tests.engine.guard.machines import (
    NO_LICENCE,
    evaluations,
    healthy,
    machine,
    timed_job,
    tune,
)
from tests.simulated import make_job

CHANGES = {
    "all runs": lambda run: True,
    "one instance": lambda run: run.instance == "2",
    "one mode": lambda run: run.calibration[2] != "a",
}


def rebuilt(run, affects=CHANGES["all runs"]):
    old = healthy(run)
    return replace(old, cost=old.cost + 0.5 * run.calibration[0] - 0.1) if affects(run) else old


def is_old(log):
    return all(result.cost == healthy(run).cost for run, result in log.results.items())


@pytest.mark.parametrize(("slots", "change"), [(1, "all runs"), *((6, name) for name in CHANGES)])
def test_a_change_in_mid_tuning_stops_it_and_leaves_only_the_old_results(slots, change):
    job, log = make_job("random", budget=1200), Ledger()

    def perform(run, at):
        return rebuilt(run, CHANGES[change]) if at.time > 500 / slots else healthy(run)

    with pytest.raises(TargetChanged, match=r"gave the cost [\d.]+, and now it gives the cost"):
        tune(job, perform, slots, log)
    assert is_old(log)
    assert len(log.results) > 20
    restored = tune(job, lambda run, at: healthy(run), slots, log)
    assert evaluations(restored) == evaluations(simulate(job, healthy, controls=False))


def test_a_change_just_before_the_end_is_found():
    job, log = make_job("random", budget=100), Ledger()
    with pytest.raises(TargetChanged):
        tune(job, lambda run, at: rebuilt(run) if at.time > 200 else healthy(run), 1, log)
    assert is_old(log)


@pytest.mark.parametrize("noise", [0, 0.002])
@pytest.mark.parametrize("before", [12, 60])
def test_a_change_before_carrying_on_keeps_nothing_new(noise, before):
    rng = random.Random(0)

    def noisy(result):
        return replace(result, cost=result.cost + rng.gauss(0, noise))

    log = simulate(make_job("random", budget=before), lambda run: noisy(healthy(run))).log
    kept = dict(log.results)
    with pytest.raises(TargetChanged):
        tune(make_job("random"), lambda run, at: noisy(rebuilt(run)), log=log)
    assert log.results.items() <= kept.items()
    assert len(log.results) >= len(kept) - bool(noise)


def test_a_change_just_before_a_pause_is_found_on_carrying_on():
    job, log = make_job("random"), Ledger()
    executor = machine(lambda run, at: rebuilt(run) if at.time > 100 else healthy(run), 1)
    simulate_on(job, executor, log, controls=False, pause=lambda: len(log.results) == 70)
    assert not is_old(log)
    with pytest.raises(TargetChanged):
        tune(job, lambda run, at: rebuilt(run), log=log)
    assert is_old(log)
    assert log.results


def test_a_changed_file_stops_the_tuning_before_another_result_is_kept():
    job, log = make_job("random"), Ledger()
    executor = machine(lambda run, at: rebuilt(run) if at.time > 30 else healthy(run), 4)
    engine = Engine(job, log, executor, changed=lambda names: executor.now > 30 and "x is new")
    with pytest.raises(TargetChanged, match="x is new"):
        engine.complete([Driver(job, job.entries[0], 0, [job.budget], log)])
    assert is_old(log)


def test_a_pause_keeps_the_results_that_wait_for_a_slow_look_at_the_files():
    job, log, made = make_job("random", look_ahead=False), Ledger(), []
    executor = machine(lambda run, at: made.append(run) or healthy(run), 4)
    engine = Engine(job, log, executor, changed=lambda names: time.sleep(0.01))
    engine.complete([Driver(job, job.entries[0], 0, [job.budget], log)], lambda: len(made) > 30)
    assert len(set(made)) - len(log.results) <= 4


@pytest.mark.parametrize("odd", ["a", "c"])
def test_a_node_with_another_build_is_dropped(odd):
    job = make_job("random", budget=1500)
    executor = machine(
        lambda run, at: rebuilt(run) if at.node == odd else healthy(run), dict.fromkeys("abc", 2)
    )
    done = simulate_on(job, executor)
    assert any(line.startswith(f"{odd} is dropped") for line in done.said)
    assert evaluations(done) == evaluations(simulate(job, healthy, controls=False))


NOISES = {
    "smooth": lambda rng: rng.gauss(0, 0.1),
    "coin": lambda rng: rng.random() < 0.5,
    "rare": lambda rng: rng.random() < 0.05,
    "wild": lambda rng: rng.paretovariate(1),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("slots", [1, 8])
def test_noise_at_a_fixed_seed_raises_no_alarm(noise, slots):
    rng = random.Random(slots)

    def perform(run, at):
        return replace(healthy(run), cost=round(healthy(run).cost, 1) + NOISES[noise](rng))

    log = Ledger()
    for _ in range(2):
        job = make_job("random", budget=len(log.results) + 300)
        log.charged.clear()
        done = tune(job, perform, slots, log)
        assert (done.said, done.drivers[0].account.spent) == ([], job.budget.runs)


@pytest.mark.parametrize("miss", [lambda rng: 1.0, lambda rng: rng.random()])
@pytest.mark.parametrize("seed", range(4))
def test_a_target_that_mostly_finds_the_optimum_is_in_no_outage(miss, seed):
    rng = random.Random(seed)

    def perform(run, at):
        return replace(healthy(run), cost=miss(rng) * (rng.random() < 0.15))

    done = tune(make_job("random", budget=150, seed=seed), perform)
    assert not (done.paused or done.log.withdrawn or any("utage" in line for line in done.said))


def test_a_target_that_prints_its_own_time_may_carry_on_on_a_slower_machine():
    rng = random.Random(0)

    def seconds(slowness):
        def perform(run, at):
            wall = healthy(run).cost * slowness * rng.uniform(1, 1.01)
            return Result(1000 * wall, "ok", wall, wall)

        return perform

    log = tune(make_job("random", budget=60), seconds(1)).log
    assert tune(make_job("random"), seconds(1.7), log=log).drivers[0].account.spent == 200


class SharedFile:
    """A machine whose runs each read the cost of the run that started last before they end."""

    def __init__(self, slots, effect, noise=0.0):
        self.executor, self.effect = machine(self.perform, slots), effect
        self.noise, self.rng = noise, random.Random(0)
        self.wait, self.executor.wait = self.executor.wait, self.finish
        self.starts = []

    def perform(self, run, at):
        result = healthy(run)
        result = replace(result, cost=result.cost + self.rng.gauss(0, self.noise))
        self.starts.append((run, result))
        return replace(result, started=len(self.starts))

    def finish(self, timeout):
        def read(result):
            run, _ = self.starts[result.started - 1]
            alone = result.started == len(self.starts)
            return result if alone else self.effect(run, result, *self.starts[-1])

        return [done._replace(results=[*map(read, done.results)]) for done in self.wait(timeout)]


EFFECTS = {
    "another's cost": lambda run, own, other, its: replace(own, cost=its.cost),
    "another's parameters": lambda run, own, other, its: replace(
        own, cost=healthy(run._replace(calibration=other.calibration)).cost
    ),
    "the file is gone": lambda run, own, other, its: replace(NO_LICENCE, worker=own.worker),
}


@pytest.mark.parametrize("slots", [2, 8])
@pytest.mark.parametrize("effect", EFFECTS)
def test_runs_that_disturb_each_other_stop_the_tuning_and_none_is_kept(slots, effect):
    log = Ledger()
    with pytest.raises(Disturbed, match="--workers 1"):
        simulate_on(
            make_job("random", budget=400), SharedFile(slots, EFFECTS[effect]).executor, log
        )
    assert not log.results


def test_noisy_runs_that_read_each_other_s_costs_are_found_too():
    executor = SharedFile(8, EFFECTS["another's cost"], noise=0.01).executor
    with pytest.raises(Disturbed):
        simulate_on(make_job("random", budget=500), executor)


def test_so_are_runs_that_read_each_other_s_times():
    target = timed_job().target
    target = replace(target, program=replace(target.program, cost="runtime"))
    executor = SharedFile(8, EFFECTS["another's cost"], noise=0.05).executor
    with pytest.raises(Disturbed):
        simulate_on(replace(make_job("random"), target=target), executor)
