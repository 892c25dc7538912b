"""Tests of running time, through the real store and on a simulated machine."""

import random
import re
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import pytest

from cluster_tune.job import Command, Instance, Target
from cluster_tune.runs import Result
from cluster_tune.tuning import api
from cluster_tune.tuning.workspace import Observer
from tests.engine.guard.machines import machine
from tests.simulated import make_job

UNSEEN = tuple(Instance(f"t{i}", f"t{i}") for i in range(12))


def job_of(cost, budget):
    target = Target(Command(("true", "{params}"), cost=cost), "/")
    job = make_job("random", budget=budget, settings={"r": 2}, test=UNSEEN, test_seeds=1)
    return replace(job, target=target)


def seconds(calibration):
    return 1 + 4 * (calibration[0] - 0.3) ** 2


def run(job, folder, slowness, stop_after=None):
    """Gives the summary, and the test runs that were made, each with its node."""
    made, rng = [], random.Random(0)
    observer = Observer(
        interruption=lambda: "stop" if stop_after and len(made) >= stop_after else None
    )

    def perform(run, at):
        made.extend([(run, at.node)] if run.instance.startswith("t") else [])
        time = seconds(run.calibration) * slowness[at.node] * rng.uniform(1, 1.0001)
        return Result(time, "ok", time, time, time)

    executor = machine(perform, dict.fromkeys(slowness, 3))
    with patch("cluster_tune.tuning.workspace.start_cluster", lambda *_: nullcontext(executor)):
        return api.run(job, folder, observer=observer).summary, made


def assert_right(summary, job):
    """The verdict gives the true change in time."""
    truth = seconds([summary.best.calibration["x"]]) / seconds(job.space.default)
    stated = re.search(r"−([\d.]+)%", summary.verdict)[1]
    assert float(stated) == pytest.approx(100 * (1 - truth), abs=0.5)


@pytest.mark.parametrize("cost", ["cpu-time", "output"])
def test_a_new_answer_on_a_faster_machine_is_timed_with_the_default_again(tmp_path, cost):
    first, _ = run(job_of(cost, 12), tmp_path, {"old": 1})
    job = job_of(cost, 200)
    summary, made = run(job, tmp_path, {"new": 0.5})
    assert summary.best.calibration != first.best.calibration
    assert sum(run.calibration == job.space.default and run.repeat == 2 for run, _ in made) >= 12
    assert_right(summary, job)
    assert not run(job, tmp_path, {"third": 0.1})[1]


def test_a_counter_that_goes_with_the_time_is_not_tested_again(tmp_path):
    def perform(run, at):
        return Result(seconds(run.calibration), "ok", seconds(run.calibration) / 10)

    with patch(
        "cluster_tune.tuning.workspace.start_cluster", lambda *_: nullcontext(machine(perform, 2))
    ):
        tests = api.run(job_of("output", 40), tmp_path).tests
    assert not any(tests["repeat"].to_pylist())


def test_unequal_nodes_do_not_tilt_the_verdict(tmp_path):
    job = job_of("cpu-time", 100)
    summary, made = run(job, tmp_path, {"quick": 1, "slow": 3})
    assert len({(run.instance, node) for run, node in made}) == len(UNSEEN)
    assert_right(summary, job)


def test_a_pair_that_a_pause_has_split_is_timed_afresh(tmp_path):
    job = job_of("cpu-time", 20)
    summary, _ = run(job, tmp_path, {"old": 1}, stop_after=4)
    assert 0 < summary.tested < summary.tests
    summary, made = run(job, tmp_path, {"new": 0.2})
    assert {run.repeat for run, _ in made} == {1, 2}
    assert_right(summary, job)
