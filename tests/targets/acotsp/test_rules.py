"""The kernels against plain statements of the algorithms."""

import itertools

import numpy as np
import pytest
from cluster_tune_targets import acotsp
from cluster_tune_targets.acotsp.colony import advance, empty_colony
from cluster_tune_targets.acotsp.instances import load
from cluster_tune_targets.acotsp.local_search import empty_workspace
from cluster_tune_targets.acotsp.parameters import ALGORITHMS, read_parameters
from cluster_tune_targets.acotsp.trails import empty_trails
from cluster_tune_targets.randomness import stream

GREEDY_LENGTH = 7_000_000


def iterations(instance, **calibration):
    """Each iteration's tours and lengths, and the trails as its ants left them."""
    acotsp.prepare(instance)
    graph = load(instance)
    size = len(graph.distances)
    parameters = read_parameters(calibration, size)
    colony, trails = empty_colony(parameters.ants, size), empty_trails(size)
    state = colony, trails, empty_workspace(size), graph, parameters, stream(1), GREEDY_LENGTH
    for start in itertools.count(0, parameters.ants):
        advance(*state, start, start + parameters.ants)
        full = np.full((size, size), trails.background[0])
        cities, slots = np.nonzero(np.arange(trails.ends.shape[1]) < trails.used[:, None])
        ends = trails.ends[cities, slots]
        full[cities, ends] = trails.pheromone[cities, slots]
        closeness = (graph.distances[cities, ends] + 0.1) ** -parameters.beta
        weights = full[cities, ends] ** parameters.alpha * closeness
        assert np.allclose(trails.weights[cities, slots], weights, rtol=1e-9, atol=0)
        yield colony.tours[:-2].copy(), colony.lengths[:-2].tolist(), full


def edges(tour):
    matrix = np.zeros((len(tour), len(tour)))
    matrix[tour, np.roll(tour, 1)] = 1
    return matrix + matrix.T


# Local search would hide which edges the ants of ACS walked, and so wore.
@pytest.mark.parametrize(
    ("algorithm", "localsearch"), [*itertools.product(ALGORITHMS[:4], [0, 1]), ("acs", 0)]
)
def test_trails_follow_the_rules_on_a_full_matrix(algorithm, localsearch):
    size, rho, ants, ranks, elitists = 40, 0.2, 3, 5, 7
    listed = np.zeros((size, size), bool)
    np.put_along_axis(listed, load("rue_40:1").neighbours[:, :20].astype(int), True, axis=1)
    first = 1 / ((size if algorithm == "acs" else rho) * GREEDY_LENGTH)
    tau = np.full((size, size), first)
    best = restart_best = (np.inf, None)
    restarted = improved = 0
    calibration = {"algorithm": algorithm, "localsearch": localsearch, "rho": rho, "ants": ants}
    calibration |= {"alpha": 1.5, "q0": 0.5, "rasranks": ranks, "elitistants": elitists}
    count = 800 if algorithm == "mmas" else 40
    run = itertools.islice(iterations("rue_40:1", **calibration), count)

    for number, (tours, lengths, actual) in enumerate(run, 1):
        if algorithm == "acs":
            tau = first + (tau - first) * 0.9 ** sum(map(edges, tours))
        assert np.allclose(actual, tau, rtol=1e-9, atol=0), number
        ranked = sorted(zip(lengths, map(edges, tours), strict=True), key=lambda ant: ant[0])
        if ranked[0][0] < restart_best[0]:
            restart_best, improved = ranked[0], number
        best = ranked[0] if ranked[0][0] < best[0] else best
        if algorithm == "acs":
            tau += best[1] * rho * (1 / best[0] - tau)
            continue
        tau *= np.where(listed | (not localsearch), 1 - rho, 1)
        if algorithm == "ras":
            tau += sum((ranks - r) * on / length for r, (length, on) in enumerate(ranked, 1))
            tau += ranks * best[1] / best[0]
        elif algorithm != "mmas":
            tau += sum(on / length for length, on in ranked)
            tau += (algorithm == "eas") * elitists * best[1] / best[0]
        else:
            stage = sum(number - restarted >= age for age in (25, 75, 125, 250))
            period = [25, 5, 3, 2, 1][stage if localsearch else 0]
            earlier = best if period == 1 and number - improved > 50 else restart_best
            length, on = ranked[0] if number % period else earlier
            top, p = 1 / (rho * best[0]), 0.05 ** (1 / size)
            bottom = top / (2 * size) if localsearch else top * (1 - p) / (10 * p)
            near = actual[listed].reshape(size, 20)
            cut = 0.95 * near.min(1, keepdims=True) + 0.05 * near.max(1, keepdims=True)
            tau = (tau + on / length).clip(bottom, top)
            if number % 100 == 0 and number - improved > 250 and (near > cut).sum() <= 2 * size:
                tau[:], restart_best, restarted = top, (np.inf, None), number
    assert restarted or (algorithm, localsearch) != ("mmas", 1)


def test_ants_draw_cities_in_proportion_to_their_weights():
    tours, _, _ = next(iterations("rue_5:1", algorithm="as", localsearch=0, ants=20_000, beta=1.5))
    counts = np.zeros((5, 5))
    np.add.at(counts, (tours[:, 0], tours[:, 1]), 1)
    weights = (load("rue_5:1").distances + 0.1) ** -1.5 * (1 - np.eye(5))
    assert counts / 4000 == pytest.approx(weights / weights.sum(1, keepdims=True), abs=0.04)


def test_an_ant_out_of_candidates_takes_the_heaviest_city():
    graph, not_nearest = load("rue_300:1"), 0
    run = iterations("rue_300:1", algorithm="as", localsearch=0, ants=100, beta=1)
    for tours, _, tau in itertools.islice(run, 4):
        weights = tau / (graph.distances + 0.1)
        for tour in tours[:5]:
            for place in range(1, 300):
                city, rest = tour[place - 1], tour[place:]
                near = set(graph.neighbours[city, :20].tolist())
                if rest[0] not in near:
                    assert near.isdisjoint(rest.tolist())
                    assert weights[city, rest[0]] / weights[city, rest].max() == pytest.approx(1)
                    not_nearest += graph.distances[city, rest].argmin() > 0
    assert not_nearest


def reconnections(tour, localsearch, distances):
    """Every tour that one move reaches."""
    for i, j in itertools.combinations(range(len(tour) + 1), 2):
        yield tour[:i] + tour[i:j][::-1] + tour[j:]
    if localsearch == 2:  # within the radius only: nearer to one end than they are to each other
        for city in tour:
            rest = [other for other in tour if other != city]
            for i in range(len(rest)):
                if distances[city, [rest[i - 1], rest[i]]].min() < distances[rest[i - 1], rest[i]]:
                    yield [*rest[:i], city, *rest[i:]]
    if localsearch == 3:
        for i, j, k in itertools.combinations(range(len(tour) + 1), 3):
            for one_way, other_way in itertools.product([1, -1], repeat=2):
                b, c = tour[i:j][::one_way], tour[j:k][::other_way]
                yield tour[:i] + b + c + tour[k:]
                yield tour[:i] + c + b + tour[k:]


@pytest.mark.parametrize("localsearch", [1, 2, 3])
def test_local_search_leaves_no_improving_move(localsearch):
    for seed in range(25):
        instance = f"rue_20:{seed}"
        distances = load(instance).distances
        calibration = {"localsearch": localsearch, "dlb": 0, "nnls": 50, "beta": 0}
        tour, length, _ = acotsp.solve(calibration, instance, seed, tours=1)
        others = np.array(list(reconnections(tour.tolist(), localsearch, distances)))
        assert distances[others, np.roll(others, 1, axis=1)].sum(1).min() == length
