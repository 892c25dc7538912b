"""The MAX-MIN Ant System's cycles, with pheromone on pairs of objects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compilation import kernel, subroutine
from ..progress import next_report
from ..randomness import Stream
from .ant import construct
from .lanes import WIDTH, aligned_zeros, load, maximum, minimum, store
from .layout import CLOSED, TINY, Ant, Problem, Singles, new_ant


class Colony(NamedTuple):
    alpha: float
    beta: float
    rho: float
    tau_min: float
    tau_max: float
    ants: int


def search(
    problem: Problem, colony: Colony, evaluations: int, enough: float, state: Stream, reports: bool
) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """The evaluations spent and the best solution's objects: at the end, or often if it `reports`.

    It ends after the cycle that reaches either limit.
    """
    n, row = len(problem.profits), len(problem.log_profits)
    best = aligned_zeros(row)
    if problem.log_profits.max() <= CLOSED / 2:  # no object fits
        yield evaluations, np.flatnonzero(best)
        return
    tau_max = max(colony.tau_max, TINY)
    colony = colony._replace(tau_min=min(max(colony.tau_min, TINY), tau_max), tau_max=tau_max)
    pheromone = aligned_zeros(n * row)
    pheromone.fill(tau_max)
    ceilings = np.full(n, tau_max, np.float32)
    memory = new_ant(problem), pheromone, ceilings, aligned_zeros(row), best
    done, profit = 0, -1.0
    while done < evaluations and profit < enough:
        wanted = next_report(done, evaluations) - done if reports else evaluations
        spent, profit = run_cycles(problem, colony, wanted, profit, enough, state, *memory)
        done += spent
        yield min(done, evaluations), np.flatnonzero(best)


@kernel
def run_cycles(
    problem: Problem,
    colony: Colony,
    evaluations: int,
    best_profit: float,
    enough: float,
    state: Stream,
    ant: Ant,
    pheromone: Singles,
    ceilings: Singles,
    cycle_best: Singles,
    best: Singles,
) -> tuple[int, float]:
    """The evaluations spent, and the profit of `best`, which is -1 before the first cycle.

    `cycle_best` and `best` hold 1 for each object of a solution, and 0 for the rest.
    """
    spent = 0
    while spent < evaluations and best_profit < enough:
        cycle_profit = -1.0
        for _ in range(colony.ants):
            count = construct(problem, ant, pheromone, colony.alpha, colony.beta, state)
            profit = 0.0
            for i in range(count):
                profit += problem.profits[ant.chosen[i]]
            if profit > cycle_profit:
                cycle_profit = profit
                for j in range(0, len(best), WIDTH):
                    store(cycle_best, j, 0.0)
                for i in range(count):
                    cycle_best[ant.chosen[i]] = 1
        spent += colony.ants
        if cycle_profit > best_profit:
            best_profit = cycle_profit
            for j in range(0, len(best), WIDTH):
                store(best, j, load(cycle_best, j))
        deposit = 1 / (1 + best_profit - cycle_profit)
        _update_pheromone(pheromone, ceilings, cycle_best, deposit, colony)
    return spent, best_profit


@subroutine
def _update_pheromone(
    pheromone: Singles, ceilings: Singles, solution: Singles, deposit: float, colony: Colony
) -> None:
    """Evaporate, then reward the solution's pairs. No entry of a row exceeds its ceiling."""
    kept, floor = np.float32(1 - colony.rho), np.float32(colony.tau_min)
    for i in range(len(ceilings)):
        gain = np.float32(deposit * solution[i])
        if gain == 0 and ceilings[i] == floor:  # most rows, once the start has evaporated
            continue
        ceilings[i] = min(max(ceilings[i] * kept, floor) + gain, np.float32(colony.tau_max))
        row = i * len(solution)
        for j in range(0, len(solution), WIDTH):
            tau = maximum(load(pheromone, row + j) * kept, floor) + load(solution, j) * gain
            store(pheromone, row + j, minimum(tau, colony.tau_max))
