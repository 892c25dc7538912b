"""An instance and an ant's working memory, as flat arrays padded to whole vectors."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .instances import Instance
from .lanes import WIDTH, aligned_zeros, padded

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Float = TypeVar("Float", np.float32, np.float64)

CLOSED = -1e30  # the log profit of an object that an ant can no longer take
TINY = 1e-20  # stands for a zero profit, weight or pheromone, whose logarithm is needed


class Problem(NamedTuple):
    """Feasibility and profit are in double precision; only the ant's preferences are in single."""

    profits: Doubles
    capacities: Doubles
    weights: Doubles  # [object, dimension]
    rough_weights: Singles  # [object, dimension]
    block_weights: Singles  # [block of objects, dimension, object in block]
    log_profits: Singles
    dimensions: int


class Ant(NamedTuple):
    """S and h are the paper's pheromone sum and share of the remaining capacity."""

    chosen: NDArray[np.int64]
    remaining: Doubles
    scarcity: Singles  # 1 / remaining
    trail: Singles  # S
    log_profits: Singles
    # The last survey of all objects.
    surveyed_remaining: Singles
    surveyed_inverse_trail: Singles  # 0 for a closed object
    surveyed_share: Singles  # h
    wheel: Singles  # the running total of the objects' weights, within each block
    block_ends: Singles  # the running total of the blocks, then infinity, and last the total


def lay_out(instance: Instance) -> Problem:
    m, n = instance.weights.shape
    # Spare dimensions repeat real ones, so they never bind first, but add nothing to h.
    repeated = np.arange(padded(m)) % m
    rough = np.zeros((padded(n), padded(m)), np.float32)
    rough[:, :m] = TINY
    rough[:n, :m] = np.maximum(instance.weights.T, TINY)
    log_profits = np.full(padded(n), CLOSED, np.float32)
    log_profits[:n] = np.log2(np.maximum(instance.profits, TINY))
    log_profits[:n][(instance.capacities < instance.weights.T).any(axis=1)] = CLOSED
    return Problem(
        profits=_aligned(instance.profits),
        capacities=_aligned(instance.capacities[repeated]),
        weights=_aligned(instance.weights[repeated].T),
        rough_weights=_aligned(rough),
        block_weights=_aligned(rough[:, :m].reshape(-1, WIDTH, m).transpose(0, 2, 1)),
        log_profits=_aligned(log_profits),
        dimensions=m,
    )


def new_ant(problem: Problem) -> Ant:
    objects, dimensions = len(problem.log_profits), len(problem.capacities)
    return Ant(
        chosen=np.zeros(objects, np.int64),
        remaining=aligned_zeros(dimensions, np.float64),
        scarcity=aligned_zeros(dimensions),
        trail=aligned_zeros(objects),
        log_profits=aligned_zeros(objects),
        surveyed_remaining=aligned_zeros(dimensions),
        surveyed_inverse_trail=aligned_zeros(objects),
        surveyed_share=aligned_zeros(objects),
        wheel=aligned_zeros(objects),
        block_ends=_aligned(np.full(padded(objects // WIDTH), np.inf, np.float32)),
    )


def _aligned(array: NDArray[Float]) -> NDArray[Float]:
    flat = aligned_zeros(array.size, array.dtype)
    flat[:] = array.ravel()
    return flat
