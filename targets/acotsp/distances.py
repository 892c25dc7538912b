"""TSPLIB's distance functions, and each city's nearest neighbours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FEWEST_CITIES = 3
MOST_CITIES = 20_000  # the matrix then takes 1.6 GB
LONGEST_DISTANCE = 2**31 - 1
MOST_NEIGHBOURS = 50
_BLOCK = 2**15  # matrix entries handled at once, so that temporaries stay small

Points = NDArray[np.float64]
Matrix = NDArray[np.int32]


class Graph(NamedTuple):
    """An instance as the kernels see it. Cities are unsigned, which spares indexing a sign test."""

    distances: Matrix
    neighbours: NDArray[np.uint16]  # nearest first
    neighbour_distances: Matrix


def _squares(some: Points, every: Points) -> Any:
    return (some[:, :1] - every[:, 0]) ** 2 + (some[:, 1:] - every[:, 1]) ** 2


def _radians(points: Points) -> Any:
    """From degrees.minutes, with TSPLIB's π: the published optima depend on it."""
    degrees = np.trunc(points)
    return 3.141592 * (degrees + 5 * (points - degrees) / 3) / 180


def _geographical(some: Points, every: Points) -> Any:
    some, every = _radians(some), _radians(every)
    across = np.cos(some[:, 1:] - every[:, 1])
    apart, summed = np.cos(some[:, :1] - every[:, 0]), np.cos(some[:, :1] + every[:, 0])
    cosine = 0.5 * ((1 + across) * apart - (1 - across) * summed)
    return 6378.388 * np.arccos(cosine.clip(-1, 1)) + 1


# The results are truncated to integers.
METRICS: dict[str, Callable[[Points, Points], Any]] = {
    "EUC_2D": lambda some, every: np.sqrt(_squares(some, every)) + 0.5,
    "CEIL_2D": lambda some, every: np.ceil(np.sqrt(_squares(some, every))),
    "ATT": lambda some, every: np.ceil(np.sqrt(_squares(some, every) / 10)),
    "GEO": _geographical,
}


def distance_matrix(points: Points, metric: str) -> Matrix:
    """The distances between all `points`, which has a row (x, y) for each city."""
    points = np.asfortranarray(points)
    distances = np.empty((len(points), len(points)), np.int32)
    for rows in _blocks(len(points)):
        distances[rows] = METRICS[metric](points[rows], points)
    np.fill_diagonal(distances, 0)
    return distances


def with_neighbours(distances: Matrix) -> Graph:
    """Add the neighbour lists. Ties go to the lower city, whatever sort the CPU gets."""
    size = len(distances)
    count = min(MOST_NEIGHBOURS, size - 1)
    nearest = np.empty((size, count), np.int64)
    for rows in _blocks(size):
        keys = distances[rows].astype(np.int64) << 16 | np.arange(size)
        np.fill_diagonal(keys[:, rows], -1)
        keys.partition(count)
        nearest[rows] = np.sort(keys[:, : count + 1])[:, 1:]
    return Graph(distances, (nearest & 0xFFFF).astype(np.uint16), (nearest >> 16).astype(np.int32))


def _blocks(size: int) -> list[slice]:
    step = 1 + _BLOCK // size
    return [slice(start, start + step) for start in range(0, size, step)]
