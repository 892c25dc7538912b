"""The fast kernel against the plain algorithm, written out in NumPy."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from cluster_tune_targets.ant_knapsack.colony import Colony, run_cycles
from cluster_tune_targets.ant_knapsack.instances import Instance, generate
from cluster_tune_targets.ant_knapsack.layout import lay_out, new_ant
from cluster_tune_targets.randomness import stream
from scipy.stats import chisquare


def solution_probabilities(instance, tau, alpha, beta):
    profits, weights, capacities, _ = instance
    growing, complete = {frozenset(): 1.0}, {}
    while growing:
        grown = defaultdict(float)
        for chosen, probability in growing.items():
            remaining = capacities - weights[:, list(chosen)].sum(axis=1)
            fitting = np.flatnonzero((remaining >= weights.T).all(axis=1))
            free = [j for j in fitting.tolist() if j not in chosen]
            if not free:
                complete[chosen] = probability
                continue
            trail = tau[list(chosen)][:, free].sum(axis=0)
            share = (weights[:, free].T / remaining).sum(axis=1)
            odds = trail**alpha * (profits[free] / share) ** beta if chosen else np.ones(len(free))
            for j, chance in zip(free, odds / odds.sum(), strict=True):
                grown[chosen | {j}] += probability * chance
        growing = grown
    return complete


@pytest.mark.parametrize(("n", "m", "alpha", "beta"), [(11, 2, 1.0, 5.0), (270, 18, 4.0, 2.0)])
def test_an_ant_draws_solutions_with_the_plain_algorithms_probabilities(n, m, alpha, beta):
    rng, draws = np.random.default_rng(1), 10_000
    weights = np.full((m, n), 1e6)  # only eleven objects fit, spread over all blocks
    weights[:, np.linspace(0, n - 1, 11).astype(int)] = rng.integers(1, 100, (m, 11))
    instance = Instance(rng.uniform(50, 100, n), weights, np.full(m, 330.5), 0.0)
    problem = lay_out(instance)
    row = len(problem.log_profits)
    tau = rng.choice([0.2, 1.0], (n, row)).astype(np.float32)

    ant, state, colony = new_ant(problem), stream(1), Colony(alpha, beta, 0.0, 0.01, 1.0, 1)
    ceilings, cycle_best, best = np.zeros((3, row), np.float32)
    seen = Counter()
    for _ in range(draws):
        memory = tau.flatten(), ceilings[:0], cycle_best, best
        run_cycles(problem, colony, 1, -1.0, math.inf, state, ant, *memory)
        seen[frozenset(np.flatnonzero(best).tolist())] += 1

    exact = solution_probabilities(instance, tau.astype(float), alpha, beta)
    assert seen.keys() <= exact.keys()
    common = [solution for solution in exact if exact[solution] * draws >= 5]
    assert len(common) > 20
    observed = [seen[solution] for solution in common]
    expected = [exact[solution] * draws for solution in common]
    rest = draws - sum(observed), draws - sum(expected)
    assert chisquare([*observed, rest[0]], [*expected, rest[1]]).pvalue > 0.001


def test_pheromone_evaporates_and_rewards_the_cycles_best_within_its_bounds():
    instance = generate("mkp_3_32_25:1")
    instance = instance._replace(profits=instance.profits / 512)  # so that every deposit counts
    problem, colony = lay_out(instance), Colony(1.0, 2.0, 0.5, 0.05, 1.2, 3)
    expected, best_profit, deposits = np.full((32, 32), 1.2), 0, set()
    for cycles in range(1, 25):
        tau, ceilings = np.full(32 * 32, 1.2, np.float32), np.full(32, 1.2, np.float32)
        cycle_best, best = np.zeros((2, 32), np.float32)
        memory = new_ant(problem), tau, ceilings, cycle_best, best
        run_cycles(problem, colony, 3 * cycles - 2, -1.0, math.inf, stream(1), *memory)

        profit = instance.profits @ cycle_best
        best_profit = max(best_profit, profit)
        deposits.add(deposit := 1 / (1 + best_profit - profit))
        expected = np.maximum(0.05, 0.5 * expected) + deposit * np.outer(cycle_best, cycle_best)
        expected = np.minimum(expected, 1.2)
        np.testing.assert_allclose(tau.reshape(32, 32), expected, rtol=1e-5)
        assert instance.profits @ best == best_profit
    assert len(deposits) > 3
