"""The five ACO algorithms, which differ in who deposits pheromone, and how much."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compilation import kernel, subroutine
from ..randomness import Stream
from .construction import build_tours
from .distances import Graph
from .local_search import Workspace, improve
from .parameters import ACS, EAS, MMAS, NO_SEARCH, RAS, Parameters
from .trails import Trails, branching_factor, deposit, evaporate, reset, weigh

RESTART_BEST, BEST = -2, -1  # the rows of `tours` and `lengths` after the ants'
_RESTARTED, _IMPROVED = range(2)
_NO_TOUR = 2**62


class Colony(NamedTuple):
    """The ants' tours, and the best ones since the last restart and since the start."""

    tours: NDArray[np.uint16]
    lengths: NDArray[np.int64]
    unvisited: NDArray[np.uint8]
    iterations: NDArray[np.int64]  # of the last restart, and of the last new restart-best


def empty_colony(ants: int, size: int) -> Colony:
    """A colony that has built no tour yet."""
    tours, unvisited = np.empty((ants + 2, size), np.uint16), np.empty((ants, size), np.uint8)
    return Colony(tours, np.full(ants + 2, _NO_TOUR), unvisited, np.zeros(2, np.int64))


@kernel
def advance(
    colony: Colony,
    trails: Trails,
    work: Workspace,
    graph: Graph,
    parameters: Parameters,
    random: Stream,
    greedy_length: int,
    start: int,
    stop: int,
) -> None:
    """Make the tours numbered `start` up to `stop`. How a run is cut into calls changes nothing."""
    size = len(graph.distances)
    for number in range(start, stop):
        finished, ant = divmod(number, parameters.ants)
        if ant == 0:
            _update_trails(colony, trails, graph, parameters, greedy_length, finished)
            build_tours(colony.tours, colony.unvisited, trails, graph, parameters, random)
        tour = colony.tours[ant]
        if parameters.localsearch != NO_SEARCH:
            improve(tour, graph, parameters, work, random)
        length = graph.distances[tour[size - 1], tour[0]] + 0
        for place in range(1, size):
            length += graph.distances[tour[place - 1], tour[place]]
        colony.lengths[ant] = length
        for row in range(RESTART_BEST, BEST + 1):
            if length < colony.lengths[row]:
                colony.lengths[row] = length
                colony.iterations[_IMPROVED] = finished + 1
                for place in range(size):
                    colony.tours[row, place] = tour[place]


@subroutine
def _update_trails(
    colony: Colony,
    trails: Trails,
    graph: Graph,
    parameters: Parameters,
    greedy_length: int,
    iteration: int,
) -> None:
    """Set the trails after `iteration`, counted from 1; 0 gives the first trails."""
    size, algorithm, rho = len(graph.distances), parameters.algorithm, parameters.rho
    length = max(1, colony.lengths[BEST] if iteration else greedy_length)
    level = 1 / ((size if algorithm == ACS else rho) * length)
    if iteration == 0 or (algorithm == MMAS and _has_stagnated(colony, trails, iteration)):
        reset(trails, graph, parameters.beta, level)
        colony.lengths[RESTART_BEST] = _NO_TOUR
        colony.iterations[_RESTARTED] = iteration
    else:
        if algorithm != ACS:
            evaporate(trails, 1 - rho, parameters.localsearch == NO_SEARCH)
        for row in range(RESTART_BEST, parameters.ants):
            share = _share(colony, parameters, iteration, row)
            if share > 0:
                kept = 1 - rho if algorithm == ACS else 1.0
                added = share / max(1, colony.lengths[row])
                deposit(trails, graph, parameters.beta, colony.tours[row], kept, added)

    # The floor keeps weights positive and normal, however long an edge goes unused.
    lowest, highest = 1e-150 ** (1 / max(1.0, parameters.alpha)), np.inf
    if algorithm == MMAS:
        p = 0.05 ** (1 / size)
        ratio = (1 - p) / (10 * p) if parameters.localsearch == NO_SEARCH else 1 / (2 * size)
        lowest, highest = level * ratio, level
    weigh(trails, parameters.alpha, lowest, highest)


@subroutine
def _share(colony: Colony, parameters: Parameters, iteration: int, row: int) -> float:
    """How many times 1/length the tour in `row` deposits."""
    if parameters.algorithm == MMAS:
        return 1.0 if row == _mmas_depositor(colony, parameters, iteration) else 0.0
    if row == RESTART_BEST:
        return 0.0
    if parameters.algorithm == ACS:
        return parameters.rho if row == BEST else 0.0
    if parameters.algorithm == RAS:
        rank = 0
        if row != BEST:
            own = colony.lengths[row]
            for ant in range(parameters.ants):
                rank += colony.lengths[ant] <= own if ant <= row else colony.lengths[ant] < own
        return float(parameters.rasranks - rank)
    if row == BEST:
        return float(parameters.elitistants) if parameters.algorithm == EAS else 0.0
    return 1.0


@subroutine
def _mmas_depositor(colony: Colony, parameters: Parameters, iteration: int) -> int:
    """The row of the iteration's best ant or, more often as the trails age, of an earlier best."""
    age = iteration - colony.iterations[_RESTARTED]
    period = 25
    if parameters.localsearch != NO_SEARCH and age >= 25:
        period = 5 if age < 75 else 3 if age < 125 else 2 if age < 250 else 1
    if iteration % period == 0:
        is_stuck = period == 1 and iteration - colony.iterations[_IMPROVED] > 50
        return BEST if is_stuck else RESTART_BEST
    best = 0
    for ant in range(parameters.ants):
        if colony.lengths[ant] < colony.lengths[best]:
            best = ant
    return best


@subroutine
def _has_stagnated(colony: Colony, trails: Trails, iteration: int) -> bool:
    if iteration % 100 or iteration - colony.iterations[_IMPROVED] <= 250:
        return False
    return branching_factor(trails) < 1.00001
