import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from cluster_tune_targets import ant_knapsack
from cluster_tune_targets.ant_knapsack.colony import Colony, search
from cluster_tune_targets.ant_knapsack.instances import Instance, generate, lp_bound
from cluster_tune_targets.ant_knapsack.layout import lay_out
from cluster_tune_targets.ant_knapsack.loading import locate, read
from cluster_tune_targets.randomness import stream
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp

from cluster_tune.errors import InputError

PUBLIC = Path(__file__).parents[4] / "shared/data/mkp"
PAPER = {"alpha": 2.3, "beta": 6.1, "rho": 0.2, "tau_min": 0.01, "tau_max": 8.5, "ants": 41}
BROAD = {"alpha": 1, "beta": 1, "rho": 0.02, "tau_min": 0.1, "tau_max": 6, "ants": 30}

public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public instances are absent")


def assert_feasible_and_full(instance, objects):
    remaining = instance.capacities - instance.weights[:, objects].sum(axis=1)
    assert (remaining >= 0).all()
    others = np.delete(instance.weights, objects, axis=1)
    assert (remaining[:, None] < others).any(axis=0).all()


@pytest.mark.parametrize("name", ["mkp_1_1_100:1", "mkp_5_100_25:1", "mkp_33_270_75:2"])
def test_a_solution_is_feasible_and_has_the_value_claimed(name):
    instance, solution = generate(name), ant_knapsack.solve(PAPER, name, 1)
    assert_feasible_and_full(instance, solution.objects)
    assert solution.profit == instance.profits[solution.objects].sum()
    assert solution.gap == pytest.approx(100 * (1 - solution.profit / lp_bound(instance)))
    assert ant_knapsack.run(PAPER, name, 1) == solution.gap >= 0


def test_every_corner_of_the_parameter_space_gives_a_solution():
    name = "mkp_5_40_50:1"
    extremes = [(0, 10, 100), (0, 10, 100), (0, 1), (0, 10**6), (0, 0.1, 10**6), (1, 50)]
    for values in itertools.product(*extremes):
        solution = ant_knapsack.solve(
            dict(zip(PAPER, values, strict=True)), name, 1, evaluations=60
        )
        assert_feasible_and_full(generate(name), solution.objects)
        assert 0 <= solution.gap < 100


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data())
def test_awkward_numbers_give_a_feasible_full_solution(data):
    """Zeros, exact fits, and whole numbers that single precision cannot tell apart."""
    m, n = data.draw(st.integers(1, 3)), data.draw(st.integers(1, 20))
    numbers = st.sampled_from([0, 0.25, 1, 2, 3, 2**25, 2**25 + 1, 10**12 - 1, 10**12])

    def array(size):
        return np.array(data.draw(st.lists(numbers, min_size=size, max_size=size)), float)

    instance = Instance(array(n), array(m * n).reshape(m, n), array(m), 0.0)
    alpha, beta = (data.draw(st.sampled_from([0.0, 1.0, 100.0])) for _ in range(2))
    colony = Colony(alpha, beta, 1.0, 0.0, 5.0, 2)
    _, objects = next(search(lay_out(instance), colony, 10, math.inf, stream(1), False))
    assert_feasible_and_full(instance, objects)
    assert instance.profits[objects].sum() <= lp_bound(instance) * (1 + 1e-8)


def test_a_small_generated_instance_reaches_its_optimum_below_the_lp_bound():
    name = "mkp_5_25_50:1"
    instance = generate(name)
    fits = LinearConstraint(instance.weights, ub=instance.capacities)
    exact = milp(-instance.profits, constraints=fits, integrality=1, bounds=Bounds(0, 1))
    best = round(-exact.fun)
    assert best < lp_bound(instance) < 1.05 * best
    assert ant_knapsack.run(BROAD, name, 1, evaluations=10**5, best_known={name: best}) == 0


@public
@pytest.mark.parametrize("name", [*(f"mknap1.txt#{i}" for i in range(1, 8)), "sento1.dat"])
def test_small_public_instances_reach_their_proven_optima(name):
    name = str(PUBLIC / name)
    runs = (ant_knapsack.solve(BROAD, name, seed, evaluations=20_000) for seed in range(30))
    solution = next(run for run in runs if run.gap <= 0)
    instance = read(locate(name))
    assert_feasible_and_full(instance, solution.objects)
    assert solution.gap == 0
    assert instance.profits[solution.objects].sum() == pytest.approx(instance.best_known)


@public
@pytest.mark.parametrize(("name", "paper"), [("OR5x500-0.75_1", 0.139), ("gk02", 1.222)])
def test_gaps_are_near_the_papers(name, paper):
    gaps = [ant_knapsack.run(PAPER, str(PUBLIC / f"{name}.dat"), seed) for seed in range(1, 21)]
    assert np.mean(gaps) == pytest.approx(paper, abs=0.15)


def test_results_are_pinned():
    """If these change, raise REVISION."""
    names = "mkp_5_100_25:1", "mkp_30_300_50:2"
    profits = [ant_knapsack.solve(PAPER, name, 7).profit for name in names]
    assert (ant_knapsack.REVISION, profits) == (1, [24000, 127001])


def test_generated_instances_follow_chu_and_beasley():
    profits, weights, capacities, _ = generate("mkp_10_500_25:4")
    assert (weights.shape, weights.min(), weights.max()) == ((10, 500), 1, 1000)
    assert capacities == pytest.approx(weights.sum(axis=1) / 4, abs=1)
    bonus = profits - weights.mean(axis=0)
    assert -1 < bonus.min() < 10 and 490 < bonus.max() < 500


@pytest.mark.parametrize("name", ["mkp_5_100:1", "mkp_5_5001_25:1", "mkp_0_9_25:1", "OR5x100"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(InputError, match=name):
        ant_knapsack.prepare(name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cycles": 5}, "there are: evaluations, best_known"),
        ({"evaluations": 0}, "'evaluations' must be a whole number from 1"),
        ({"best_known": "best.csv"}, "must be a table"),
        ({"best_known": {"other": 5}}, "no profit for 'mkp_2_5_50:1'"),
        ({"best_known": {"mkp_2_5_50:1": 0}}, "best-known profit 'mkp_2_5_50:1' must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        ant_knapsack.prepare("mkp_2_5_50:1", **options)
