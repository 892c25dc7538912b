"""Fronts of two or three objectives. A point is a row of objectives, each to be minimised.

The hypervolume of some points is the volume that they dominate, up to a reference point. It is
also the mean, over all directions from the reference, of a power of how far the points reach in
that direction. So one direction makes several objectives into one, and many measure a whole front.
"""

from functools import reduce

import numpy as np

from cluster_tune.tuners.model.encoding import Array

REFERENCE = 1.4  # in each objective, where the front spans 0 to 1
# A front of one point, or nearly so, still needs room to grow into. So it is taken to span at
# least this share of what all the points span.
LEAST_SPAN = 0.4
BLEND = 0.02  # the weight of the objectives' sum, which settles ties between equal reaches
DIRECTIONS = 256  # by which a hypervolume is measured
MOST_POINTS = 32  # on a front: the tests run every one


def undominated(points: Array) -> Array:
    """The numbers of the rows that no other beats, by the first objective. Twins count once."""
    kept: list[int] = []
    for row in np.lexsort(points.T[::-1]).tolist():
        if not (points[kept] <= points[row]).all(1).any():
            kept.append(row)
    return np.array(kept)


class Frame:
    """Puts objectives on scales on which the front of some points spans 0 to 1.

    A positive objective is taken by its logarithm, so that halving it is always worth the same.
    """

    def __init__(self, points: Array) -> None:
        self._floors = np.where(points.min(0) > 0, points.min(0) / 1000, np.nan)
        bent = self._bent(points)
        front = bent[undominated(bent)]
        self._origin = front.min(0)
        self._spans = np.maximum(np.ptp(front, axis=0), LEAST_SPAN * np.ptp(bent, axis=0))
        self._spans[self._spans == 0] = 1

    def _bent(self, points: Array) -> Array:
        """What has no logarithm is halved, so that no span overflows."""
        logs = np.log(np.maximum(points, self._floors))
        return np.where(np.isnan(self._floors), points / 2, logs)

    def __call__(self, points: Array) -> Array:
        return np.asarray((self._bent(points) - self._origin) / self._spans)


def directions(count: int, objectives: int, rng: np.random.Generator) -> Array:
    """Rows of unit length, spread over all that lead towards lower objectives."""
    if objectives == 2:
        angles = (rng.permutation(count) + rng.uniform(0.01, 0.99, count)) * np.pi / 2 / count
        return np.column_stack([np.cos(angles), np.sin(angles)])
    drawn = np.abs(rng.normal(size=(count, objectives))) + 1e-3
    return np.asarray(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))


def reach(framed: Array, towards: Array) -> Array:
    """How far points dominate in some directions. The last axis of both is the objective."""
    room = REFERENCE - framed
    along = (room[..., k] / towards[..., k] for k in range(room.shape[-1]))
    return np.asarray(reduce(np.minimum, along) + BLEND * room.sum(-1))


def widest(reaches: Array, objectives: int, room: int) -> list[int]:
    """At most `room` rows that together have a large hypervolume, the largest gain first.

    If no row has any volume, the one that reaches furthest is taken.
    """
    volumes, covered = np.maximum(reaches, 0) ** objectives, np.zeros(reaches.shape[1])
    chosen: list[int] = []
    while len(chosen) < room and (gains := np.maximum(volumes - covered, 0).sum(1)).any():
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, volumes[chosen[-1]])
    return chosen or [int(reaches.sum(1).argmax())]
