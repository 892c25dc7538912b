"""One ant builds one solution, taking object j with weight S_j^α (p_j / h_j)^β.

Weighing every object at every step is nearly all of the plain algorithm's time, yet the weights
change little from step to step. So the ant surveys all objects only now and then. In between, it
draws from the last survey and accepts the draw with the ratio of its weight now to an upper bound
on that weight. This is rejection sampling: the probabilities stay those of the plain algorithm.
"""

import numpy as np

from ..compilation import subroutine
from ..randomness import Stream, below, random_bits
from .lanes import (
    WIDTH,
    count_less,
    largest,
    last,
    load,
    maximum,
    minimum,
    running_totals,
    smallest,
    spread,
    store,
    to_single,
    total,
    where_less,
)
from .layout import CLOSED, Ant, Problem, Singles
from .powers import exp2, log2

_REJECTIONS = 5  # in a row, before a new survey
_LEAST_REMAINING = 1e-15  # keeps 1 / remaining finite


@subroutine
def construct(
    problem: Problem, ant: Ant, pheromone: Singles, alpha: float, beta: float, state: Stream
) -> int:
    """Fill `ant.chosen` until nothing more fits, and return its length. Some object must fit."""
    for d in range(0, len(ant.remaining), WIDTH):
        store(ant.remaining, d, load(problem.capacities, d))
    for j in range(0, len(ant.trail), WIDTH):
        store(ant.trail, j, 0.0)
        store(ant.log_profits, j, load(problem.log_profits, j))
    pick = below(state, len(problem.profits))
    while ant.log_profits[pick] < CLOSED / 2:
        pick = below(state, len(problem.profits))

    count, upcoming = 0, -1
    while True:
        ant.chosen[count] = pick
        count += 1
        _close(ant, pick)
        trail_growth = _add_trail(ant, pheromone, pick)
        share_growth = _use_capacity(problem, ant, pick)
        tries = _REJECTIONS if count > 1 else 0
        while True:
            fresh = tries == 0
            if fresh:
                if not _survey(problem, ant, alpha, beta):
                    return count
                upcoming = _draw(ant, state)
            else:
                tries -= 1
            # Drawing one ahead lets the CPU overlap the draw with the test of the one before.
            pick, upcoming = upcoming, _draw(ant, state)
            if ant.log_profits[pick] < CLOSED / 2:
                continue
            if not _fits(problem, ant, pick):
                _close(ant, pick)
            elif fresh or _accept(
                problem, ant, pick, alpha, beta, trail_growth, share_growth, state
            ):
                break


@subroutine
def _close(ant: Ant, j: int) -> None:
    ant.log_profits[j] = CLOSED
    ant.surveyed_inverse_trail[j] = 0


@subroutine
def _add_trail(ant: Ant, pheromone: Singles, pick: int) -> np.float32:
    """Update S, and return the largest factor by which any S has grown since the survey."""
    row = pick * len(ant.trail)
    growth = spread(1.0)
    for j in range(0, len(ant.trail), WIDTH):
        trail = load(ant.trail, j) + load(pheromone, row + j)
        store(ant.trail, j, trail)
        growth = maximum(growth, trail * load(ant.surveyed_inverse_trail, j))
    return np.float32(largest(growth))


@subroutine
def _use_capacity(problem: Problem, ant: Ant, pick: int) -> np.float32:
    """Update the capacities, and return a factor by which every h has grown since the survey."""
    row = pick * len(ant.remaining)
    growth = spread(np.inf)
    for d in range(0, len(ant.remaining), WIDTH):
        remaining = load(ant.remaining, d) - load(problem.weights, row + d)
        store(ant.remaining, d, remaining)
        scarcity = 1.0 / maximum(to_single(remaining), _LEAST_REMAINING)
        store(ant.scarcity, d, scarcity)
        growth = minimum(growth, scarcity * load(ant.surveyed_remaining, d))
    return np.float32(smallest(growth))


@subroutine
def _survey(problem: Problem, ant: Ant, alpha: float, beta: float) -> bool:
    """Weigh every object, closing those that no longer fit. False if none is left."""
    m = problem.dimensions
    top = spread(CLOSED)
    for j in range(0, len(ant.trail), WIDTH):
        share = tightest = spread(0.0)
        for d in range(m):
            part = load(problem.block_weights, j * m + d * WIDTH) * ant.scarcity[np.uint64(d)]
            share = share + part
            tightest = maximum(tightest, part)
        store(ant.surveyed_share, j, share)
        # With a margin for rounding: `_fits` has the last word.
        store(ant.log_profits, j, where_less(tightest, 1.000001, load(ant.log_profits, j), CLOSED))
    for j in range(0, len(ant.trail), WIDTH):
        trail, log_profit = load(ant.trail, j), load(ant.log_profits, j)
        store(ant.surveyed_inverse_trail, j, where_less(log_profit, CLOSED / 2, 0.0, 1.0 / trail))
        log_weight = alpha * log2(trail) + beta * (log_profit - log2(load(ant.surveyed_share, j)))
        log_weight = where_less(log_profit, CLOSED / 2, CLOSED, log_weight)
        store(ant.wheel, j, log_weight)
        top = maximum(top, log_weight)
    highest = largest(top)
    end = np.float32(0)
    for j in range(0, len(ant.trail), WIDTH):
        running = running_totals(exp2(load(ant.wheel, j) - highest))
        store(ant.wheel, j, running)
        end += last(running)
        ant.block_ends[np.uint64(j // WIDTH)] = end
    ant.block_ends[-1] = end
    for d in range(0, len(ant.remaining), WIDTH):
        store(ant.surveyed_remaining, d, 1.0 / load(ant.scarcity, d))
    return bool(highest > CLOSED / 2)


@subroutine
def _draw(ant: Ant, state: Stream) -> int:
    """An object by its surveyed weight: first its block, then its lane, without a branch."""
    bits = random_bits(state)
    mark = _fraction(bits) * ant.block_ends[-1]
    start = 0
    for block in range(0, len(ant.block_ends), WIDTH):
        start += WIDTH * count_less(load(ant.block_ends, block), mark)
    mark = _fraction(bits >> np.uint64(32)) * ant.wheel[np.uint64(start + WIDTH - 1)]
    return start + int(count_less(load(ant.wheel, start), mark))


@subroutine
def _fraction(bits: np.uint64) -> np.float32:
    """The low 24 bits as a number in (0, 1]."""
    return np.float32(np.int64(bits & np.uint64(2**24 - 1)) + 1) * np.float32(2**-24)


@subroutine
def _fits(problem: Problem, ant: Ant, j: int) -> bool:
    row = j * len(ant.remaining)
    exceeded = 0
    for d in range(0, len(ant.remaining), WIDTH):
        exceeded += count_less(load(ant.remaining, d), load(problem.weights, row + d))
    return exceeded == 0


@subroutine
def _accept(
    problem: Problem,
    ant: Ant,
    j: int,
    alpha: float,
    beta: float,
    trail_growth: np.float32,
    share_growth: np.float32,
    state: Stream,
) -> bool:
    """True with the ratio of the object's weight to the most that it could have become."""
    row = j * len(ant.scarcity)
    parts = spread(0.0)
    for d in range(0, len(ant.scarcity), WIDTH):
        parts = parts + load(problem.rough_weights, row + d) * load(ant.scarcity, d)
    trail_ratio = ant.trail[j] * ant.surveyed_inverse_trail[j] / trail_growth
    share_ratio = ant.surveyed_share[j] * share_growth / total(parts)
    log_chance = alpha * log2(spread(trail_ratio)) + beta * log2(spread(share_ratio))
    log_draw = log2(spread(_fraction(random_bits(state))))
    return bool(last(log_draw) <= last(log_chance))
