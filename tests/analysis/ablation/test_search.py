"""The pure search, on made-up targets of which it is known which changes matter."""

import random
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.ablation import made_up
from cluster_tune.analysis.ablation.changes import Changes
from cluster_tune.analysis.ablation.sample import AblationProblem, Sample
from cluster_tune.analysis.calibrations import changes
from cluster_tune.space import Expression, Parameter, Space
from cluster_tune.tuners.protocol import Capped


def name(parameter):
    return Expression("name", (parameter,))


def changed(space, calibration):
    return changes(space, space.named(calibration))


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("kind", made_up.TARGETS)
def test_the_minimal_calibration(kind, noise):
    target = made_up.TARGETS[kind]
    assert made_up.minimal(target, 1, noise)[0] == {f"p{i}": 1 for i in target.matter}


def searched(target, budget=2000, cost=None, **setting):
    space = made_up.space_of(target)
    setting = AblationProblem(made_up.INSTANCES, budget, **setting)
    cost = cost or (lambda run: target.cost([value == 1 for value in run.calibration]))
    return space, *made_up.search(space, (1,) * target.size, setting, cost)


def test_steps_come_in_the_order_of_their_worth():
    space, path, runs = searched(made_up.TARGETS["50 changes of which 3 matter"])
    assert [len(changed(space, c)) for c in path.calibrations] == [0, 1, 2, 3, 50]
    assert [set(changed(space, c)) for c in path.calibrations[1:3]] == [{"p8"}, {"p8", "p21"}]
    assert len(runs) < 50 * 51 / 2  # what one run of every change at every step would take


def test_many_small_changes_keep_their_gain():
    target = made_up.Planted(40, lambda x: 1 - sum(x) / 80, set())
    space, path, _ = searched(target, 3000)
    assert len(changed(space, path.calibrations[path.minimal])) >= 36


def test_no_gain_needs_no_change():
    _, path, _ = searched(made_up.Planted(8, lambda x: 1 + x[0], set()))
    assert (len(path.calibrations), path.minimal) == (2, 0)


def test_a_change_that_ends_the_failures():
    space, path, _ = searched(made_up.Planted(12, lambda x: -3.0 if x[5] else None, {5}))
    assert changed(space, path.calibrations[path.minimal]) == {"p5": 1}


def test_a_gain_on_few_instances_is_found():
    def cost(run):
        return 100 if int(run.instance) % 70 == 0 and not run.calibration[3] else 1

    space = made_up.space_of(made_up.Planted(10, None, {3}))
    for seed in range(5):
        setting = AblationProblem(list(map(str, range(200))), 1800, seed)
        path, _ = made_up.search(space, (1,) * 10, setting, cost)
        assert changed(space, path.calibrations[path.minimal]) == {"p3": 1}


def test_hopeless_steps_are_capped():
    def cost(run):
        true = 1e9 if run.calibration[0] and not run.calibration[1] else 10 - 8 * run.calibration[2]
        return Capped(run.cap) if run.cap and true > run.cap else true

    space, path, runs = searched(made_up.Planted(8, None, {2}), cost=cost, capping=True)
    assert changed(space, path.calibrations[path.minimal]) == {"p2": 1}
    assert max(map(cost, runs)) <= 50


@pytest.mark.parametrize("seed", range(40))
def test_any_budget_gives_an_allowed_path_to_the_answer(seed):
    rng = random.Random(seed)
    size = rng.randint(2, 12)
    parents = {i: rng.randrange(i) for i in range(1, size) if rng.random() < 0.3}
    forbidden = tuple(tuple(rng.sample(range(size), 2)) for _ in range(rng.randrange(4)))
    effects = [rng.choice([1, 1, 0.5, 1.3]) for _ in range(size)]

    def cost(x):
        return None if rng.random() < 0.05 else np.prod(effects, where=x) * rng.uniform(1, 1.2)

    budget = rng.choice([1, 5, 40, 150, 600])
    target = made_up.Planted(size, cost, set(), parents, forbidden)
    space, path, runs = searched(target, budget, deterministic=seed % 2 == 0)
    assert len(runs) <= budget
    assert (path.calibrations[0], path.calibrations[-1]) == (space.default, (1,) * size)
    assert all(space.complete(c) == c for c in [*path.calibrations, *(r.calibration for r in runs)])
    for before, after in pairwise(path.calibrations):
        assert changed(space, before).keys() < changed(space, after).keys()


def test_children_and_dependent_bounds():
    on = Expression("==", (name("on"), Expression("value", (True,))))
    space = Space(
        [
            Parameter("on", "boolean", default=False),
            Parameter("unstated", "integer", low=0, high=9, condition=on),
            Parameter("stated", "integer", low=0, high=9, default=1, condition=on),
            Parameter("most", "integer", low=0, high=9, default=3),
            Parameter("some", "integer", low=0, high=9, default=2, high_bound=name("most")),
        ]
    )
    found = Changes(space, (True, 8, 7, 9, 6))
    assert found.calibration(frozenset({0})) == (True, 8, 1, 3, 2)
    assert found.with_needs(frozenset(), 2, sorted(found.all)) == {0, 2}
    assert found.with_needs(frozenset(), 4, sorted(found.all)) == {3, 4}


@pytest.mark.parametrize("deterministic", [False, True])
def test_the_uneven_sample_estimates_the_even_mean(deterministic):
    costs = {str(i): float(i**3) for i in range(40)}
    known = {(0,): {i: [cost] for i, cost in costs.items()}, (1,): {i: [0] for i in costs}}

    def estimate(seed):
        sample = Sample(
            AblationProblem(list(costs), 99, seed, deterministic, known=known), (0,), (1,)
        )
        scouting = sample.scout(40)
        assert next(scouting) == []  # the tuning knows enough
        with pytest.raises(StopIteration):
            scouting.send([])
        return sample.estimate(
            np.array([int(r.instance) for r in next(sample.table([(0,)], 12, False))])
        )

    assert np.mean([estimate(seed).mean for seed in range(200)]) == pytest.approx(19.5, rel=0.04)
