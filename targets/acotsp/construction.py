"""Ants build their tours."""

import numpy as np
from numpy.typing import NDArray

from ..compilation import subroutine
from ..randomness import Stream, below, uniform
from .distances import Graph
from .parameters import ACS, Parameters
from .trails import Trails, candidates, closeness, wear

Flags = NDArray[np.uint8]


@subroutine
def build_tours(
    tours: NDArray[np.uint16],
    unvisited: Flags,
    trails: Trails,
    graph: Graph,
    parameters: Parameters,
    random: Stream,
) -> None:
    """Fill each ant's row of `tours`. They go in lockstep, since in ACS each wears the trails."""
    ants, size = unvisited.shape
    is_acs = parameters.algorithm == ACS
    for ant in range(ants):
        for city in range(size):
            unvisited[ant, city] = 1
        tours[ant, 0] = below(random, size)
        unvisited[ant, tours[ant, 0]] = 0
    for place in range(1, size + 1):
        for ant in range(ants):
            city, chosen = tours[ant, place - 1], tours[ant, 0]
            if place < size:
                if is_acs and uniform(random) < parameters.q0:
                    slot = _heaviest(trails, unvisited[ant], city, 0, candidates(trails))
                else:
                    slot = _draw(trails, unvisited[ant], city, uniform(random))
                if slot >= 0:
                    tours[ant, place] = trails.ends[city, slot]
                else:
                    tours[ant, place] = _heaviest_far(
                        trails, graph, parameters, unvisited[ant], city
                    )
                chosen = tours[ant, place]
                unvisited[ant, chosen] = 0
            if is_acs:
                wear(trails, parameters.alpha, city, chosen)


@subroutine
def _draw(trails: Trails, unvisited: Flags, city: int, fraction: float) -> int:
    """The slot of an unvisited candidate, drawn by weight, or -1."""
    total = 0.0
    for slot in range(candidates(trails)):
        total += trails.weights[city, slot] * unvisited[trails.ends[city, slot]]
    mark, total = fraction * total, 0.0
    for slot in range(candidates(trails)):
        total += trails.weights[city, slot] * unvisited[trails.ends[city, slot]]
        if total > mark:
            return slot
    return -1


@subroutine
def _heaviest(trails: Trails, unvisited: Flags, city: int, start: int, stop: int) -> int:
    """The slot of the heaviest unvisited city from `start` to `stop`, or -1."""
    best, most = -1, 0.0
    for slot in range(start, stop):
        weight = trails.weights[city, slot] * unvisited[trails.ends[city, slot]]
        if weight > most:
            best, most = slot, weight
    return best


@subroutine
def _heaviest_far(
    trails: Trails, graph: Graph, parameters: Parameters, unvisited: Flags, city: int
) -> int:
    """The heaviest city when no candidate is left: the nearest, unless a deposit outweighs it."""
    key = 1 << 62  # a minimum over keys, unlike a branch, vectorises
    for other in range(len(unvisited)):
        penalty = (1 - unvisited[other]) << 32
        key = min(key, (graph.distances[city, other] + penalty) << 16 | other)
    chosen = key & 0xFFFF
    slot = _heaviest(trails, unvisited, city, candidates(trails), trails.used[city])
    if slot >= 0:
        weight = trails.background[0] ** parameters.alpha * closeness(key >> 16, parameters.beta)
        if trails.weights[city, slot] > weight:
            chosen = trails.ends[city, slot]
    return chosen
