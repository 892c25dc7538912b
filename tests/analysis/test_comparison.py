import re
from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from benchmarks.intervals import coverage, truth
from cluster_tune.analysis.evidence.wording import finding
from cluster_tune.analysis.statistics.comparison import compare
from cluster_tune.analysis.statistics.intervals import paired_interval
from tests.analysis.folders import job

NAN = np.nan


def floats(*values):
    return np.array(values, float)


def test_the_interval_covers_the_quantiles_of_the_subsets_ratios():
    x, y = floats(5, 70, 2, 900, 31, 8, 44, 1), floats(9, 80, 5, 1500, 30, 20, 50, 4)
    subsets = [list(s) for k in range(1, 9) for s in combinations(range(8), k)]
    ratios = sorted(x[s].sum() / y[s].sum() - 1 for s in subsets)
    found = paired_interval(x, y, np.arange(8), 0.025, relative=True)
    assert found.estimate == pytest.approx(1061 / 1698 - 1)
    assert found.low <= ratios[5] < ratios[-6] <= found.high  # 6 of 256


def test_no_claim_goes_beyond_scipys_permutation_test():
    rng, claims = np.random.default_rng(1), 0
    for x, y in rng.normal(size=(20, 2, 9)):
        if compare(x - 0.9, y, np.arange(9)).outcome != "not shown":
            test = stats.permutation_test((x - y - 0.9,), np.mean, permutation_type="samples")
            assert test.pvalue <= 0.05
            claims += 1
    assert 0 < claims < 20


def test_few_even_instances_get_students_interval():
    means = floats(-3, -5, -10)
    noise = np.tile(floats(-0.1, 0.1), 15) + np.repeat(means, 10)
    found = paired_interval(100 + noise, np.full(30, 100), np.arange(30) // 10, 0.025)
    assert found[1:] == pytest.approx(tuple(stats.ttest_1samp(means, 0).confidence_interval()))


@pytest.mark.parametrize("gain", ["growing with difficulty", "shrinking with difficulty"])
def test_the_interval_holds_where_the_gain_depends_on_the_instance(gain):
    rng = np.random.default_rng(6)
    assert coverage(rng, gain, 1.5, 10, truth(rng, gain, 1.5), 150)[0] >= 0.78


def test_the_typical_instance_has_the_sign_tests_interval():
    others = floats(1000, *[10] * 9)
    found = compare(others * (1 + np.arange(10) / 100), others, np.arange(10))
    assert found.deciding == 1
    assert found.typical == pytest.approx((4.5, 1, 8))  # the second from each end
    assert compare(others[1:] / 2, others[1:], np.arange(9)).typical is None


@pytest.mark.parametrize("sign", [1, -1])
def test_each_instance_can_count_alike(sign):
    others = sign * floats(1e6, *[1] * 19)
    costs = others + abs(others) * floats(0.2, *[-0.2] * 19)
    assert compare(costs, others, np.arange(20)).change.estimate > 0
    found = compare(costs, others, np.arange(20), alike=True)
    assert (found.outcome, found.relative) == ("better", True)
    assert found.change.estimate == pytest.approx(-18, abs=2)


@pytest.mark.parametrize(("instances", "seeds"), [(1, 8), (2, 4), (4, 2), (8, 1)])
@pytest.mark.parametrize("kind", ["heavy", "binary", "failing"])
def test_level_is_exact_over_every_swap_of_equal_calibrations(instances, seeds, kind):
    rng, unit = np.random.default_rng(2), np.repeat(np.arange(instances), seeds)
    costs = np.sort(10.0**unit * np.exp(2 * rng.normal(size=(2, 8))), axis=0)
    if kind == "binary":
        costs = np.array([np.zeros(8), np.ones(8)])
    if kind == "failing":
        costs[1, 0] = NAN
    outcomes = [
        compare(np.where(swap, *costs), np.where(swap, *costs[::-1]), unit).outcome
        for swap in product([True, False], repeat=8)
    ]
    assert max(map(outcomes.count, ("better", "worse"))) <= 0.025 * 256


def test_seeds_do_not_pass_as_instances():
    rng, unit = np.random.default_rng(3), np.repeat(np.arange(8), 200)
    others = 10 + rng.normal(0, 0.1, len(unit))
    costs = others + floats(-3, -2, -1, -1, 1, 1, 1, 2)[unit]
    assert stats.ttest_rel(costs, others).pvalue < 1e-6
    assert compare(costs, others, unit).outcome == "not shown"
    assert compare(costs[:600], others[:600], unit[:600]).outcome == "not shown"


def test_choosing_the_best_of_many_equals_is_allowed_for():
    rng, unit, claims = np.random.default_rng(4), np.arange(11), np.zeros(2)
    for _ in range(200):
        default, *answers = rng.lognormal(size=(21, 11))
        best = min(answers, key=np.mean)
        claims += [compare(best, default, unit, choices=n).outcome == "better" for n in (1, 20)]
    assert claims[0] > 20
    assert claims[1] <= 5


@pytest.mark.parametrize("instances", [1, 3, 6, 40, 500])
def test_a_real_gain_shows_on_unequal_instances(instances):
    rng, unit = np.random.default_rng(5), np.repeat(np.arange(instances), -(-30 // instances))
    costs, others = 10.0 ** (unit % 4) * rng.lognormal(0, 0.1, (2, len(unit)))
    found = compare(costs / 2, others, unit)
    assert (found.outcome, found.relative) == ("better", True)
    assert -75 < found.change.low < -50 < found.change.high < -20
    assert compare(costs / 2, others, unit, maximise=True).outcome == "worse"


@pytest.mark.parametrize("others", [np.arange(8.0) - 3, np.arange(8.0) - 20, np.zeros(8)])
def test_no_percentages_of_zero_or_negative_costs(others):
    found = compare(others - 2, others, np.arange(8))
    assert (found.outcome, found.relative) == ("better", False)
    assert found.change == pytest.approx((-2, -2, -2))


@pytest.mark.parametrize("cost", [0.0, 7.0, NAN])
def test_equal_samples_show_nothing(cost):
    assert compare(np.full(20, cost), np.full(20, cost), np.arange(20)).outcome == "not shown"


@pytest.mark.parametrize("maximise", [False, True])
def test_failures_never_look_good(maximise):
    unit, others = np.arange(30), np.full(30, 10.0)
    good = others + (5 if maximise else -5)
    once, often = np.where(unit < 1, NAN, good), np.where(unit < 15, NAN, good)
    assert compare(once, others, unit, maximise).outcome == "not shown"
    assert compare(often, others, unit, maximise).outcome == "worse"
    assert compare(others, often, unit, maximise).outcome == "better"
    assert compare(once, np.where(unit > 27, NAN, others), unit, maximise).outcome == "better"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_any_costs_give_an_ordered_interval_and_a_sentence(seed):
    rng = np.random.default_rng(seed)
    kinds = [[0, 1], [0, 0, 0, 5], [1e-12, 1, 1e200], [-3, 0, 2], [7], [1, 2, NAN], [0.1, 0.3]]
    for _ in range(100):
        unit = np.repeat(np.arange(rng.choice([1, 2, 3, 7, 80])), rng.choice([1, 4]))
        pair = [rng.choice(floats(*kinds[rng.integers(len(kinds))]), len(unit)) for _ in "ab"]
        maximise, alike = (rng.random(2) < 0.3).tolist()
        found = compare(*pair, unit, maximise, int(rng.choice([1, 5])), alike=alike)
        assert not re.search("nan|inf", finding(found, job()))
        if found.change:
            estimate, low, high = found.change
            assert low - 1e-9 * abs(low) <= estimate <= high + 1e-9 * abs(high)
        assert not (found.grave and found.outcome == "better")
