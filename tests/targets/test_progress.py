"""A built-in target that shows its progress makes the same run as one that does not."""

from pathlib import Path

import pytest
from cluster_tune_targets import acotsp, ant_knapsack, ga_nk

from cluster_tune.formats import read_job
from cluster_tune.tuning.trial import try_run

COLONY = {"alpha": 1.0, "beta": 4.0, "rho": 0.1, "tau_min": 0.01, "tau_max": 6.0, "ants": 7}


@pytest.mark.parametrize(
    ("target", "calibration", "instance", "limit"),
    [
        (acotsp, {"localsearch": 0, "ants": 7}, "rue_60:1", "tours"),
        (ant_knapsack, COLONY, "mkp_5_100_25:1", "evaluations"),
    ],
)
def test_each_point_is_the_cost_of_a_shorter_run(target, calibration, instance, limit):
    curve = list(target.run(calibration, instance, 3, progress=True, **{limit: 300}))
    assert curve[-1] == (300, target.run(calibration, instance, 3, **{limit: 300}))
    assert 20 < len(curve) < 100 and curve[0][1] > curve[-1][1]
    for effort, cost in curve[::5]:
        assert target.run(calibration, instance, 3, fidelity=effort) == cost


def test_acotsp_counts_seconds_where_they_limit_it():
    *_, (seconds, _) = acotsp.run({}, "rue_60:1", 1, progress=True, seconds=0.05)
    assert 0.05 <= seconds < 5


@pytest.mark.parametrize("seed", range(5))
def test_ga_nk_closes_its_gap_when_it_finds_the_optimum(seed):
    arguments = ({"cr": 0.5, "mr": 0.3, "ps": 5}, "nk_4_30:1", seed)
    curve = list(ga_nk.run(*arguments, progress=True))
    assert curve[-1] == (ga_nk.run(*arguments), 0) and all(gap > 0 for _, gap in curve[:-1])


@pytest.mark.parametrize("name", ["acotsp", "ant-knapsack", "ga-nk"])
def test_each_has_a_job_that_shows_progress(name):
    job = read_job(Path(__file__).parents[2] / f"jobs/{name}-progress.toml")
    result = try_run(job).result
    assert job.one_answer and len(result.progress) > 3 and result.progress[-1][1] == result.cost
