"""A lower bound on the shortest tour, for instances whose optimum is unknown."""

import numpy as np
from numpy.typing import NDArray

from ..compilation import kernel
from .distances import Matrix

_STEPS = 100
_SCALE = 128  # penalties are whole multiples of 1/_SCALE, so that the bound is exact
_CITY = 0xFFFF  # an edge's key is its cost, with a city in the lowest bits
_NEVER = 2**62


def lower_bound(distances: Matrix) -> int:
    """Held and Karp's bound, as far as a fixed number of subgradient steps raises it."""
    size = len(distances)
    penalties, direction, best = np.zeros(size), np.zeros(size), 0
    for step in range(_STEPS):
        whole = penalties.astype(np.int64)
        surplus = np.full(size, -2, np.int64)
        cost = _one_tree(distances, whole, surplus, np.full(size, _NEVER), np.zeros_like(whole))
        best = max(best, cost - 2 * int(whole.sum()))
        direction = 0.6 * surplus + 0.4 * direction
        left = 1 - step / _STEPS
        penalties += best / size * 0.5 * left * left * direction
    return -(-best // _SCALE)


@kernel
def _one_tree(
    distances: Matrix,
    penalties: NDArray[np.int64],
    degrees: NDArray[np.int64],
    links: NDArray[np.int64],
    joined: NDArray[np.int64],
) -> int:
    """The penalised cost of the cheapest 1-tree, whose degrees are added to `degrees`.

    Prim's algorithm spans all cities but 0. Minima over keys, unlike branches, vectorise.
    """
    size = len(distances)
    total, city = 0, 1
    joined[0] = _NEVER
    for _ in range(size - 2):
        joined[city] = _NEVER
        own, cheapest = penalties[city], _NEVER
        for other in range(size):
            cost = distances[city, other] * _SCALE + own + penalties[other]
            link = min(links[other], cost << 16 | city)
            links[other] = link
            cheapest = min(cheapest, _NEVER if joined[other] else link & ~_CITY | other)
        city = cheapest & _CITY
        total += cheapest >> 16
        degrees[city] += 1
        degrees[links[city] & _CITY] += 1
    city = 0
    for _ in range(2):
        cheapest = _NEVER
        for other in range(1, size):
            if other != city:
                cost = distances[0, other] * _SCALE + penalties[0] + penalties[other]
                cheapest = min(cheapest, cost << 16 | other)
        city = cheapest & _CITY
        total += cheapest >> 16
        degrees[city] += 1
        degrees[0] += 1
    return total
