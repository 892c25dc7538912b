import random
from dataclasses import replace

import pytest

from cluster_tune.engine import Engine, MemoryLog
from cluster_tune.runs import Run
from cluster_tune.space import Random
from tests.engine.controls.machines import Runs, machine, timed_job, timing, tune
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
    assert len(done.said) == 2


def test_a_counter_is_not_scaled():
    def perform(run, at):
        return replace(timing(run, SLOWNESS[at.node] ** 0.2), cost=round(1000 * timing(run).cost))

    done = tune(make_job("random"), perform, dict.fromkeys(SLOWNESS, 3))
    assert "a node's speed" in {purpose for *_, purpose in done.log.controls}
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
    job, log, rng = timed_job(cutoff=3), MemoryLog(), Random(0)
    caps = [None, 1.5, 2.5]
    runs = [Run(job.space.sample(rng), "0", seed, caps[seed % 3]) for seed in range(300)]
    executor = machine(lambda run, at: timing(run, SLOWNESS[at.node], 3), {"quick": 2, "slow": 2})
    assert Engine(job, log, executor).complete([Runs(runs, log)])
    assert [log.results[run].status for run in runs] == [timing(r, 1, 3).status for r in runs]
    assert {result.status for result in log.results.values()} == {"ok", "capped", "timeout"}


def test_rivals_in_a_timed_test_share_a_node_and_keep_their_seconds():
    job, log, rng = timed_job(), MemoryLog(), Random(0)
    rivals = [job.space.sample(rng) for _ in range(3)]
    runs = [Run(rival, "0", seed, repeat=1) for seed in range(30) for rival in rivals]
    executor = machine(lambda run, at: timing(run, SLOWNESS[at.node]), dict.fromkeys(SLOWNESS, 2))
    assert Engine(job, log, executor).complete([Runs(runs, log)])
    nodes = {(run.seed, result.worker.partition("/")[0]) for run, result in log.results.items()}
    assert len(nodes) == 30
    assert {node for _, node in nodes} == set(SLOWNESS)
    assert {round(ratio, 6) for ratio in ratios(log)} == set(SLOWNESS.values())
