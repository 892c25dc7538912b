"""How hard an instance is expected to be, before its own runs are looked at."""

import numpy as np
from scipy.spatial.distance import cdist

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.protocol import Problem

NEIGHBOURS = 3
FEWEST_KNOWN = 12  # instances with runs, below which features predict nothing


class Hardness:
    """Predicts an instance's level from those with the most similar features, if that works."""

    def __init__(self, problem: Problem, seen: Array) -> None:
        self._seen = seen
        self._nearest: Array | None = None
        if problem.features and seen.sum() >= FEWEST_KNOWN:
            features = np.array([problem.features[name] for name in problem.instances])
            # Ranks make features of any scale and skew comparable.
            ranks = np.array([np.searchsorted(np.sort(x), x) for x in features.T]).T
            distances = cdist(ranks, ranks[seen], "cityblock")
            distances[seen, np.arange(seen.sum())] = np.inf
            self._nearest = np.argpartition(distances, NEIGHBOURS)[:, :NEIGHBOURS]

    def prior(self, levels: Array) -> tuple[Array, Array]:
        """A mean and a variance for each instance's level, from the levels of those seen."""
        known = levels[self._seen] - (centre := levels[self._seen].mean())
        predicted = np.zeros(len(levels))
        if self._nearest is not None:
            predicted = known[self._nearest].mean(1)
            own = predicted[self._seen]  # made without each instance's own level
            predicted *= np.clip(own @ known / (own @ own + 1e-9), 0, 1)
        variance = np.mean((known - predicted[self._seen]) ** 2) + 4 / len(known) + 0.3
        return centre + predicted, np.full(len(levels), variance)
