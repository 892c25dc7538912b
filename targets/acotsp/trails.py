"""Pheromone trails, kept only for the edges that ants use.

A city's row holds its candidates (its nearest cities), then farther cities whose edges got a
deposit. All other edges share one background trail. So an iteration's update takes time linear in
the number of cities, where a full matrix takes quadratic time.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compilation import subroutine
from .distances import Graph

CANDIDATES = 20
_FAR_EDGES = 20


class Trails(NamedTuple):
    """Each array but the last two has a row for each city and a slot for each kept edge."""

    ends: NDArray[np.uint16]
    pheromone: NDArray[np.float64]
    closeness: NDArray[np.float64]  # (distance + 0.1)^-β
    weights: NDArray[np.float64]  # pheromone^α × closeness
    used: NDArray[np.int64]  # slots, for each city
    background: NDArray[np.float64]  # one number


def empty_trails(size: int) -> Trails:
    """Room for the trails of `size` cities, to be filled by `reset`."""
    shape = size, CANDIDATES + _FAR_EDGES
    tables = np.empty(shape, np.uint16), np.empty(shape), np.empty(shape), np.empty(shape)
    return Trails(*tables, np.empty(size, np.int64), np.empty(1))


@subroutine
def candidates(trails: Trails) -> int:
    """How many slots of each row are candidates."""
    return min(CANDIDATES, len(trails.ends) - 1)


@subroutine
def closeness(distance: int, beta: float) -> float:
    """The heuristic part of an edge's weight."""
    value: float = (distance + 0.1) ** -beta
    return value


@subroutine
def reset(trails: Trails, graph: Graph, beta: float, level: float) -> None:
    """Put every trail at `level`."""
    trails.background[0] = level
    for city in range(len(trails.ends)):
        trails.used[city] = candidates(trails)
        for slot in range(candidates(trails)):
            trails.ends[city, slot] = graph.neighbours[city, slot]
            trails.pheromone[city, slot] = level
            trails.closeness[city, slot] = closeness(graph.neighbour_distances[city, slot], beta)


@subroutine
def evaporate(trails: Trails, kept: float, everywhere: bool) -> None:
    """Multiply the candidates' trails, or all trails, by `kept`."""
    if everywhere:
        trails.background[0] *= kept
    for city in range(len(trails.ends)):
        for slot in range(trails.used[city] if everywhere else candidates(trails)):
            trails.pheromone[city, slot] *= kept


@subroutine
def deposit(
    trails: Trails, graph: Graph, beta: float, tour: NDArray[np.uint16], kept: float, added: float
) -> None:
    """τ ← kept·τ + added on each edge of `tour`, both ways."""
    previous = tour[len(tour) - 1]
    for place in range(len(tour)):
        for way in range(2):
            city, other = (previous, tour[place]) if way else (tour[place], previous)
            slot = _find(trails, city, other)
            if slot < 0:
                slot = _free_slot(trails, city)
                trails.ends[city, slot] = other
                trails.pheromone[city, slot] = trails.background[0]
                trails.closeness[city, slot] = closeness(graph.distances[city, other], beta)
            trails.pheromone[city, slot] = kept * trails.pheromone[city, slot] + added
        previous = tour[place]


@subroutine
def wear(trails: Trails, alpha: float, city: int, other: int) -> None:
    """ACS's local update, τ ← 0.9τ + 0.1τ0, both ways. In ACS the background is τ0."""
    level = power = trails.background[0]
    for _ in range(2):
        slot = _find(trails, city, other)
        if slot >= 0 and trails.pheromone[city, slot] != trails.background[0]:
            excess = trails.pheromone[city, slot] - trails.background[0]
            worn = trails.background[0] + 0.9 * excess
            if worn != level:
                level, power = worn, worn**alpha
            trails.pheromone[city, slot] = worn
            trails.weights[city, slot] = power * trails.closeness[city, slot]
        city, other = other, city


@subroutine
def weigh(trails: Trails, alpha: float, lowest: float, highest: float) -> None:
    """Bring the trails within limits, and the weights up to date."""
    plain = trails.background[0] = min(max(trails.background[0], lowest), highest)
    plain_power = plain**alpha
    level, power = plain, plain_power
    for city in range(len(trails.ends)):
        for slot in range(trails.used[city]):
            trail = min(max(trails.pheromone[city, slot], lowest), highest)
            if trail != level:  # unused edges share one level, and powers are dear
                level, power = trail, plain_power if trail == plain else trail**alpha
            trails.pheromone[city, slot] = trail
            trails.weights[city, slot] = power * trails.closeness[city, slot]


@subroutine
def branching_factor(trails: Trails) -> float:
    """Half the mean number of a city's strong trails (λ = 0.05): 1 when one tour is left."""
    strong = 0
    for city in range(len(trails.ends)):
        low = high = trails.pheromone[city, 0]
        for slot in range(candidates(trails)):
            low = min(low, trails.pheromone[city, slot])
            high = max(high, trails.pheromone[city, slot])
        for slot in range(candidates(trails)):
            strong += trails.pheromone[city, slot] > low + 0.05 * (high - low)
    return strong / (2 * len(trails.ends))


@subroutine
def _find(trails: Trails, city: int, other: int) -> int:
    for slot in range(trails.used[city]):
        if trails.ends[city, slot] == other:
            return slot
    return -1


@subroutine
def _free_slot(trails: Trails, city: int) -> int:
    """An unused slot or, in a full row, that of the far edge with the weakest trail."""
    slot: int = trails.used[city]
    if slot < CANDIDATES + _FAR_EDGES:
        trails.used[city] += 1
        return slot
    slot = CANDIDATES
    for far in range(CANDIDATES, CANDIDATES + _FAR_EDGES):
        if trails.pheromone[city, far] < trails.pheromone[city, slot]:
            slot = far
    return slot
