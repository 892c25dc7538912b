from collections import Counter
from dataclasses import replace

import pytest

from cluster_tune.space import Parameter, Random, Space
from cluster_tune.tuners.evoca import Evoca, Individual, wheel
from cluster_tune.tuners.protocol import Score
from tests.simulated import MIXED, noisy
from tests.tuners.scripted import Script, changed

SPACE = Space([Parameter(name, "integer", low=0, high=90) for name in "ab"])


def shares(weights):
    return [weight / sum(weights) for weight in weights]


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1, -100), (1e-12, 0), (0.001, 0.5), (4e307, -8e307), (1, 1e9)]
)
def test_the_wheel_is_the_same_at_any_sign_and_scale(scale, shift):
    scores = [Score(0, cost * scale + shift) for cost in (0, 1, 2, 4)]
    assert shares(wheel(scores)) == pytest.approx([5 / 13, 4 / 13, 3 / 13, 1 / 13])


def test_the_wheel_with_ties_and_failures():
    assert shares(wheel([Score(0, 3)] * 4)) == [0.25] * 4
    assert shares(wheel([Score(1, 0)] * 2)) == [0.5] * 2
    assert shares(wheel([Score(0, 5), Score(0.5, 5), Score(1, 0)])) == [2 / 3, 1 / 3, 0]


def test_each_parameter_comes_from_a_fresh_spin():
    script = Script(Evoca(), SPACE, [])
    members = [Individual(Score(0, cost), (cost, cost), (cost, cost)) for cost in (0, 1, 2, 4)]
    rng = Random(1)
    children = [Evoca()._cross(script.problem, members, rng).genes for _ in range(4000)]
    counts = Counter(a for a, _ in children)
    assert [counts[v] / 4000 for v in (0, 1, 2, 4)] == pytest.approx(
        shares([5, 4, 3, 1]), abs=0.025
    )
    assert sum(a == b for a, b in children) / 4000 == pytest.approx(51 / 169, abs=0.025)


@pytest.mark.parametrize(("largest", "most", "size"), [(3, 20, 10), (14, 20, 14), (91, 20, 20)])
def test_the_population_is_as_large_as_the_largest_domain(largest, most, size):
    space = Space([Parameter("a", "integer", low=1, high=largest), Parameter("b", "boolean")])
    assert len(Script(Evoca(max_population=most), space, []).state.founders) == size


def test_the_first_population_spreads_each_domain():
    space = Space([*SPACE.parameters, Parameter("c", "categorical", ("x", "y", "z"))])
    founders = Script(Evoca(max_population=10), space, []).state.founders
    a, b, c = zip(*(founder.genes for founder in founders), strict=True)
    assert sorted(a) == sorted(b) == list(range(0, 91, 10))
    assert a != b
    assert Counter(c) == {"x": 4, "y": 3, "z": 3}


def generation(costs):
    script = Script(Evoca(r=2, max_population=10), SPACE, [*range(1, 11), *costs])
    script.step(10 + len(costs))
    return script, [member.score.mean for member in script.state.ranked]


def test_the_child_replaces_the_worst_and_a_better_mutant_the_second_worst():
    script, costs = generation([4.5, 7, 4.5, 0.5])  # a child; worse, tied and better mutants
    assert costs == [0.5, 1, 2, 3, 4, 4.5, 5, 6, 7, 8]
    child, *mutants = script.asked[10:]
    assert len({tuple(changed(child, mutant)) for mutant in mutants}) == 1
    assert len(changed(child, mutants[0])) == 1
    assert script.answer == mutants[-1]
    assert not script.state.mutants


def test_mutation_gives_up_after_as_many_tries_as_members():
    script, costs = generation([50, *[60] * 10])
    assert costs == [*range(1, 10), 50]
    assert not script.state.mutants
    assert len(set(script.asked[10:])) == 11


def test_only_active_parameters_mutate_and_finer_leaves_the_grid():
    script = Script(Evoca(r=1, finer=True), MIXED, noisy)
    script.step(20)
    off_grid = False
    for _ in range(100):
        script.state = replace(script.state, mutants=())
        state = script.step()
        child = state.population[-1]
        for mutant in state.mutants:
            (i,) = changed(child.genes, mutant.genes)
            assert child.calibration[i] is not None
            off_grid |= mutant.genes[0] not in MIXED.parameters[0].grid
    assert off_grid
