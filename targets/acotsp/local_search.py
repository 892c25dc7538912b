"""2-opt, 2.5-opt and 3-opt: first improvement, over neighbour lists within a fixed radius.

Cities are named as by Lin and Kernighan: a move removes the edges (t1, t2), (t3, t4) and (t5, t6),
and adds (t2, t3), (t4, t5) and (t6, t1). It is carried out as one to three flips.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compilation import subroutine
from ..randomness import Stream, below
from .distances import Graph
from .parameters import THREE_OPT, TWO_AND_A_HALF_OPT, Parameters

Cities = NDArray[np.uint16]


class Workspace(NamedTuple):
    """What a search needs beside the tour."""

    places: Cities  # of each city in the tour
    queue: Cities  # a ring of the cities to look at
    queued: NDArray[np.uint8]  # the inverse of the don't-look bits
    flips: Cities  # rows (a, b, c, d): replace the edges a→b and c→d by (a, c) and (b, d)


def empty_workspace(size: int) -> Workspace:
    """A workspace for tours of `size` cities."""
    places, queue = np.empty((2, size), np.uint16)
    return Workspace(places, queue, np.empty(size, np.uint8), np.empty((3, 4), np.uint16))


@subroutine
def improve(
    tour: Cities, graph: Graph, parameters: Parameters, work: Workspace, random: Stream
) -> None:
    """Apply moves until no city that is still looked at has one."""
    size = len(tour)
    places, queue, queued, flips = work
    for place in range(size):
        places[tour[place]] = place
        queued[place] = 1
        other = below(random, place + 1)
        queue[place] = queue[other]
        queue[other] = place
    head, waiting = 0, size
    while waiting:
        count = _find_move(tour, places, graph, parameters, queue[head], flips)
        for flip in range(count):
            _flip(tour, places, flips[flip, 0], flips[flip, 1], flips[flip, 2])
            if not parameters.dlb:
                waiting = size  # the ring still holds every city once
                continue
            for end in range(4):
                if not queued[flips[flip, end]]:
                    queued[flips[flip, end]] = 1
                    queue[_wrap(head + waiting, size)] = flips[flip, end]
                    waiting += 1
        if not count:
            queued[queue[head]] = 0
            head, waiting = _wrap(head + 1, size), waiting - 1


@subroutine
def _find_move(
    tour: Cities, places: Cities, graph: Graph, parameters: Parameters, t2: int, flips: Cities
) -> int:
    """Write the first improving move at city `t2` to `flips`, and return their number, or 0."""
    size = len(tour)
    distances, neighbours, neighbour_distances = graph
    reach = min(parameters.nnls, neighbours.shape[1])
    for way in range(2):
        ahead = 1 if way else size - 1  # the step that leads from t1 to t2
        behind = size - ahead
        t1 = _beside(tour, places, t2, behind)
        radius = distances[t2, t1]
        for rank in range(reach):
            gain = radius - neighbour_distances[t2, rank]
            if gain <= 0:
                break
            t3 = neighbours[t2, rank]
            before, after = _beside(tour, places, t3, behind), _beside(tour, places, t3, ahead)
            if before == t2:
                continue
            gain_before, gain_after = gain + distances[t3, before], gain + distances[t3, after]
            if gain_before > distances[t1, before]:
                _plan(flips, 0, t1, t2, before, t3)
                return 1
            if parameters.localsearch == TWO_AND_A_HALF_OPT:  # put t3 between t1 and t2
                added = distances[t1, t3] + distances[before, after]
                if gain_before + gain_after - gain > added:
                    _plan(flips, 0, t1, t2, t3, after)
                    _plan(flips, 1, t3, before, t2, after)
                    return 2
            if parameters.localsearch != THREE_OPT:
                continue
            span = _steps(places, t2, t3, way)

            # With t4 before t3, the move is two 2-opt moves in a row.
            t4 = before
            for second in range(reach):
                gain = gain_before - neighbour_distances[t4, second]
                if gain <= 0:
                    break
                t5 = neighbours[t4, second]
                inside = _steps(places, t2, t5, way) < span
                t6 = _beside(tour, places, t5, ahead if inside else behind)
                if gain + distances[t5, t6] > distances[t1, t6] and t5 != t3:
                    _plan(flips, 0, t1, t2, t4, t3)
                    _plan(flips, 1, t1, t4, t6, t5)
                    return 2

            # With t4 after t3, the path from t2 to t3 has become a cycle, which t5 must open.
            t4 = after
            for second in range(reach):
                gain = gain_after - neighbour_distances[t4, second]
                if gain <= 0:
                    break
                t5 = neighbours[t4, second]
                if _steps(places, t2, t5, way) >= span:
                    continue
                t6 = _beside(tour, places, t5, ahead)
                if gain + distances[t5, t6] > distances[t1, t6]:
                    _plan(flips, 0, t1, t2, t5, t6)
                    _plan(flips, 1, t2, t6, t3, t4)
                    _plan(flips, 2, t1, t5, t6, t4)
                    return 3
                t6 = _beside(tour, places, t5, behind)
                if gain + distances[t5, t6] > distances[t1, t6] and t5 != t2:
                    _plan(flips, 0, t1, t2, t6, t5)
                    _plan(flips, 1, t2, t5, t3, t4)
                    return 2
    return 0


@subroutine
def _plan(flips: Cities, row: int, a: int, b: int, c: int, d: int) -> None:
    flips[row, 0], flips[row, 1], flips[row, 2], flips[row, 3] = a, b, c, d


@subroutine
def _flip(tour: Cities, places: Cities, a: int, b: int, c: int) -> None:
    """Reverse the path from `b` to `c` that leads away from `a`, or the rest if that is shorter."""
    size = len(tour)
    if _beside(tour, places, a, 1) != b:
        b, c = c, b
    left, right = np.int64(places[b]), np.int64(places[c])
    length = _steps(places, b, c, 1) + 1
    if 2 * length > size:
        left, right, length = right + 1, left - 1, size - length
    swaps = length // 2
    while swaps:  # in stretches that don't cross the array's ends
        left, right = left if left < size else left - size, right if right >= 0 else right + size
        stretch = min(swaps, int(size - left), int(right + 1))
        for step in range(stretch):
            low, high = np.uint64(left + step), np.uint64(right - step)
            first, last = tour[low], tour[high]
            tour[low], tour[high] = last, first
            places[last], places[first] = low, high
        left, right, swaps = left + stretch, right - stretch, swaps - stretch


@subroutine
def _wrap(place: int, size: int) -> int:
    return place - size if place >= size else place


@subroutine
def _beside(tour: Cities, places: Cities, city: int, step: int) -> int:
    """The city `step` places on."""
    found: int = tour[np.uint64(_wrap(places[city] + step, len(tour)))]
    return found


@subroutine
def _steps(places: Cities, start: int, end: int, forwards: int) -> int:
    """How many edges lead from `start` to `end`, forwards or backwards."""
    steps = int(np.int64(places[end]) - np.int64(places[start]))
    steps = steps if forwards else -steps
    return steps + len(places) if steps < 0 else steps
