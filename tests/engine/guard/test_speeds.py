import random
from dataclasses import replace

import pytest

from cluster_tune.engine import Engine, Ledger
from cluster_tune.errors import TargetChanged
from cluster_tune.job.goals import Objective
from cluster_tune.runs import Result, Run
from cluster_tune.space import Random
from tests.engine.guard.machines import Runs, healthy, machine, timed_job, timing, tune
from tests.simulated import make_job

SLOWNESS = {"quick": 1.0, "slow": 1.8, "quicker": 0.6}


def ratios(log):
    """Of each stored time to that on a node of slowness 1."""
    return [r.cost / timing(run).cost for run, r in log.results.items() if r.cost]


@pytest.mark.parametrize(("job", "noise"), [(timed_job, 0), (timed_job, 0.05), (make_job, 0.05)])
def test_unequal_nodes_give_times_on_one_scale(job, noise):
    """Also if the job does not say that its cost is a time."""
    rng = random.Random(0)

    def perform(run, at):
        return timing(run, SLOWNESS[at.node] * rng.lognormvariate(0, noise))

    done = tune(job("random", budget=400), perform, dict.fromkeys(SLOWNESS, 3))
    means = []
    for node in SLOWNESS:
        own = [(run, r) for run, r in done.log.results.items() if r.worker.startswith(f"{node}/")]
        means.append(sum(r.cost / timing(run).cost for run, r in own) / len(own))
    assert max(means) / min(means) < 1.001 + 2.5 * noise
    assert len(done.said) == 1


def test_a_counter_is_not_scaled():
    def perform(run, at):
        return replace(timing(run, SLOWNESS[at.node] ** 0.2), cost=round(1000 * timing(run).cost))

    done = tune(make_job("random"), perform, dict.fromkeys(SLOWNESS, 3))
    assert all(r.cost == round(1000 * timing(run).cost) for run, r in done.log.results.items())


def test_like_nodes_are_left_as_measured():
    rng = random.Random(0)
    done = tune(
        timed_job(),
        lambda run, at: timing(run, rng.lognormvariate(0, 0.1)),
        dict.fromkeys("abc", 2),
    )
    assert not done.said
    assert not any(result.raw_cost for result in done.log.results.values())


@pytest.mark.parametrize("slowness", [0.5, 2])
def test_a_resume_on_another_machine_keeps_the_first_one_s_scale(slowness):
    log = tune(timed_job(budget=40), lambda run, at: timing(run)).log
    tune(timed_job(), lambda run, at: timing(run, slowness), log=log)
    assert ratios(log) == pytest.approx([1] * len(log.results))
    assert {round(r.raw_cost / r.cost, 6) for r in log.results.values() if r.raw_cost} == {slowness}


def test_caps_and_the_cutoff_mean_the_same_on_every_node():
    job, log, rng = timed_job(cutoff=3), Ledger(), Random(0)
    caps = [None, 1.5, 2.5]
    runs = [Run(job.space.sample(rng), "0", seed, caps[seed % 3]) for seed in range(300)]
    executor = machine(lambda run, at: timing(run, SLOWNESS[at.node], 3), {"quick": 2, "slow": 2})
    assert Engine(job, log, executor).complete([Runs(runs, log)])
    assert [log.results[run].status for run in runs] == [timing(r, 1, 3).status for r in runs]
    assert {result.status for result in log.results.values()} == {"ok", "capped", "timeout"}


def test_rivals_in_a_timed_test_share_a_node_and_keep_their_seconds():
    job, log, rng = timed_job(), Ledger(), Random(0)
    rivals = [job.space.sample(rng) for _ in range(3)]
    runs = [Run(rival, "0", seed, repeat=1) for seed in range(30) for rival in rivals]
    executor = machine(lambda run, at: timing(run, SLOWNESS[at.node]), dict.fromkeys(SLOWNESS, 2))
    assert Engine(job, log, executor).complete([Runs(runs, log)])
    nodes = {(run.seed, result.worker.partition("/")[0]) for run, result in log.results.items()}
    assert len(nodes) == 30
    assert {node for _, node in nodes} == set(SLOWNESS)
    assert {round(ratio, 6) for ratio in ratios(log)} == set(SLOWNESS.values())


@pytest.mark.parametrize("name", ["time", "cpu_time", "wall_time"])
def test_a_time_that_is_an_objective_is_scaled_too(name):
    job, log, rng = (
        make_job("random", objectives=(Objective("cost"), Objective(name))),
        Ledger(),
        Random(0),
    )
    runs = [Run(job.space.sample(rng), "0", seed) for seed in range(60)]

    def perform(run, at):
        return replace(timing(run, SLOWNESS[at.node]), cost=float(run.seed))

    assert Engine(job, log, machine(perform, {"quick": 2, "slow": 2})).complete([Runs(runs, log)])
    found = [log.results[run].measurement(name) / timing(run).cost for run in runs]
    assert max(found) == pytest.approx(min(found))
    assert [log.results[run].cost for run in runs] == list(range(60))


def time_limited(run, steps):
    return Result(healthy(run).cost + 5 / steps**0.5, "ok", 2, 2, 2)


def test_a_time_limited_heuristic_is_corrected_on_a_slower_machine_and_that_is_said_once():
    log = tune(make_job("random", budget=60), lambda run, at: time_limited(run, 150)).log
    done = tune(make_job("random"), lambda run, at: time_limited(run, 50), {"a": 2, "b": 2}, log)
    assert len(done.said) == 1 and not log.withdrawn and done.drivers[0].spent == 200
    for run, result in log.results.items():
        assert result.cost == pytest.approx(time_limited(run, 150).cost)


def test_another_optimum_is_a_change_though_a_clock_stops_the_runs():
    log = tune(make_job("random", budget=60), lambda run, at: time_limited(run, 150)).log
    with pytest.raises(TargetChanged):
        tune(make_job("random"), lambda run, at: Result(4 - healthy(run).cost, "ok", 2), log=log)


def test_partial_runs_are_repeated_as_they_were_and_their_curves_corrected():
    job, log, rng = make_job("random", target={"fidelity": (1, 9)}), Ledger(), Random(0)
    runs = [Run(job.space.sample(rng), "0", seed, fidelity=3) for seed in range(80)]

    def perform(run, at):
        cost = time_limited(run, 150 / SLOWNESS[at.node]).cost + 1 / run.fidelity
        return Result(None, "partial", 2, 2, raw_cost=cost, progress=((run.fidelity, cost),))

    assert Engine(job, log, machine(perform, {"quick": 4, "slow": 4})).complete([Runs(runs, log)])
    gaps = [log.results[run].progress[-1][1] - healthy(run).cost for run in runs]
    assert max(gaps) == pytest.approx(min(gaps)) and not log.withdrawn


@pytest.mark.parametrize("steps", [40, 4])
@pytest.mark.parametrize("seed", range(4))
def test_ties_at_the_optimum_of_a_machine_that_has_slowed_down_are_no_outage(seed, steps):
    job, log, rng = make_job("random", seed=seed), Ledger(), Random(seed)
    runs = [Run(job.space.sample(rng), "0", i) for i in range(200)]

    def perform(run, at):
        gap = 0 if run.seed > 90 and run.seed % 3 else run.seed
        return Result(float(gap + 10000 // (150 if at.time < 40 else steps) ** 0.5), "ok", 2, 2)

    engine = Engine(job, log, machine(perform, 4), say=(said := []).append)
    assert engine.complete([Runs(runs, log)]) and not (log.withdrawn or said)
