import statistics

import numpy as np
import pytest
from cluster_tune_targets import ga_nk
from cluster_tune_targets.ga_nk import optimum
from cluster_tune_targets.ga_nk.genetic import evolve, unborn
from cluster_tune_targets.ga_nk.landscape import LARGEST_N, SCALE, generate
from cluster_tune_targets.randomness import stream

from cluster_tune.errors import InputError

PAPER = {"cr": 0.2, "mr": 0.6, "ps": 2}


def fitness(landscape, genomes):
    genomes, total = np.asarray(genomes), 0
    for scope, table in zip(*landscape, strict=True):
        bits = [bit for bit in range(63) if scope >> bit & 1]
        index = sum((genomes >> bit & 1) << place for place, bit in enumerate(bits))
        total = total + table[index].astype(np.int64)
    return total


@pytest.mark.parametrize(("k", "n"), LARGEST_N.items())
def test_each_bit_has_k_other_neighbours_and_a_uniform_table(k, n):
    scopes, tables = generate(f"nk_{k}_{n}:3")
    for bit, scope in enumerate(scopes.tolist()):
        assert scope >> bit & 1 and scope.bit_count() == k + 1 and scope < 1 << n
    assert tables.shape == (n, 2 ** (k + 1))
    assert tables.min() >= 0 and tables.max() < SCALE
    assert tables.mean() / SCALE == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("group_bits", [3, 8, 16])  # small groups leave more to the search
@pytest.mark.parametrize("k", LARGEST_N)
def test_optima_match_brute_force(k, group_bits, monkeypatch):
    monkeypatch.setattr(optimum, "_GROUP_BITS", group_bits)
    for seed, n in enumerate([k + 1, 10, 12, 13, 14, 14]):
        landscape = generate(f"nk_{k}_{n}:{seed}")
        assert optimum.find_optimum(landscape) == fitness(landscape, np.arange(2**n)).max()


@pytest.mark.parametrize(("k", "n"), LARGEST_N.items())
def test_the_algorithm_reaches_the_optimum_of_the_largest_categories_exactly(k, n):
    landscape = generate(f"nk_{k}_{n}:1")
    best = optimum.find_optimum(landscape)
    spent, genome, _ = evolve(*landscape, best, 0.8, 0.3, unborn(5), 10**6, stream(1))
    assert fitness(landscape, genome) == best
    assert spent % 5 == 0
    _, genome, _ = evolve(*landscape, best + 1, 0.8, 0.3, unborn(5), 5000, stream(2))
    assert fitness(landscape, genome) <= best


def test_every_candidate_is_climbed_to_a_local_optimum():
    landscape = generate("nk_4_40:2")
    for seed in range(20):
        _, genome, _ = evolve(*landscape, 2**40, 0.5, 0.5, unborn(1), 1, stream(seed))
        assert fitness(landscape, genome ^ 1 << np.arange(40)).max() <= fitness(landscape, genome)


def test_results_are_pinned():
    """If these change, raise REVISION."""
    costs = [ga_nk.run(PAPER, name, 7) for name in ("nk_2_52:1", "nk_4_30:2", "nk_6_32:3")]
    assert (ga_nk.REVISION, costs) == (1, [72, 16, 214])


def test_a_small_population_wins_as_in_the_paper():
    def mean_cost(ps):
        runs = (ga_nk.run({**PAPER, "ps": ps}, f"nk_2_20:{seed}", seed) for seed in range(100))
        return statistics.mean(runs)

    assert mean_cost(2) < 0.6 * mean_cost(30)


@pytest.mark.parametrize("cr", [0, 1])
@pytest.mark.parametrize("mr", [0, 1])
@pytest.mark.parametrize("ps", [1, 2, 3, 30])
def test_corners_stop_at_the_limit(cr, mr, ps):
    cost = ga_nk.run({"cr": cr, "mr": mr, "ps": ps}, "nk_5_38:1", 1, evaluations=1000)
    assert ps <= cost <= 1000


def test_a_stuck_population_costs_the_papers_limit():
    assert ga_nk.run({"cr": 0.0, "mr": 0.0, "ps": 3}, "nk_5_38:1", 1) == 10**6


@pytest.mark.parametrize("name", ["nk_2_20", "/a/file", "nk_7_20:1", "nk_6_33:1", "nk_3_3:1", ""])
def test_a_bad_instance_is_named(name):
    with pytest.raises(InputError, match=f"'{name}'"):
        ga_nk.prepare(name)


@pytest.mark.parametrize(
    ("calibration", "options", "message"),
    [
        ({"cr": 0.2, "mr": 0.6}, {}, "'ps' is missing"),
        ({**PAPER, "pop": 3}, {}, "unknown GA-NK parameter 'pop'; there are: cr, mr, ps"),
        ({**PAPER, "ps": 0}, {}, "'ps' must be a whole number from 1"),
        ({**PAPER, "ps": 2.5}, {}, "'ps' must be a whole number"),
        ({**PAPER, "mr": float("nan")}, {}, "'mr' must be a number from 0 to 1"),
        ({**PAPER, "cr": "high"}, {}, "not 'high'"),
        (PAPER, {"limit": 5}, "unknown GA-NK option 'limit'"),
    ],
)
def test_bad_settings_are_named(calibration, options, message):
    with pytest.raises(InputError, match=message):
        ga_nk.run(calibration, "nk_2_20:1", 1, **options)
