"""Runs a colony until its time or its tours are spent."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..progress import next_report
from ..randomness import Stream, stream
from .colony import BEST, advance, empty_colony
from .distances import Graph
from .local_search import empty_workspace
from .parameters import NO_SEARCH, TWO_OPT, Parameters, read_parameters
from .trails import empty_trails

_SLICE_SECONDS = 0.05  # between looks at the clock, and at signals
_GREEDY = read_parameters({"algorithm": "acs", "ants": 1, "q0": 1, "alpha": 0, "beta": 1}, 0)


class Solution(NamedTuple):
    """The best tour of a run, with cities counted from 0, and how many tours the run made."""

    tour: NDArray[np.uint16]
    length: int
    tours: int


def search(
    graph: Graph, parameters: Parameters, seed: int, seconds: float, tours: int
) -> Iterator[Solution]:
    """The best so far, now and then and at the end.

    It ends after `tours`, or `seconds` of this thread's CPU time, but makes at least one tour.
    """
    deadline = time.thread_time() + seconds
    random = stream("acotsp", seed)
    # The first trails depend on a nearest-neighbour tour, which is what one greedy ant builds.
    greedy = _GREEDY._replace(localsearch=TWO_OPT if parameters.localsearch else NO_SEARCH)
    greedy_length = next(_run_colony(graph, greedy, random, 1, math.inf, 1)).length
    return _run_colony(graph, parameters, random, greedy_length, deadline, tours)


def _run_colony(
    graph: Graph,
    parameters: Parameters,
    random: Stream,
    greedy_length: int,
    deadline: float,
    tours: int,
) -> Iterator[Solution]:
    size = len(graph.distances)
    colony = empty_colony(parameters.ants, size)
    state = colony, empty_trails(size), empty_workspace(size), graph, parameters, random
    started, done, batch, report = time.thread_time(), 0, 1, 1
    while True:
        advance(*state, greedy_length, done, done + batch)
        done += batch
        now = time.thread_time()
        if done == report or now >= deadline:
            yield Solution(colony.tours[BEST].copy(), int(colony.lengths[BEST]), done)
            if done == tours or now >= deadline:
                return
            report = next_report(done, tours)
        rate = done / max(now - started, 1e-6)
        batch = min(report - done, 1 + int(rate * min(_SLICE_SECONDS, (deadline - now) / 2)))
