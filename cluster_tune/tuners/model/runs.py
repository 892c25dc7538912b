"""Trials as arrays. The model sees the mean of each trial's runs."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.history import Trial


class Design(NamedTuple):
    """What some trials have in common."""

    positions: Array
    effects: Array
    calibrations: Array  # a number for each trial's
    # The share of instances that two trials have in common, centred so that the model's other
    # terms stand for the weighted mean over the instances.
    contrast: Array
    # The same for pairs, calibrations and single runs, as places in a flat matrix and values.
    overlaps: list[tuple[Array, Array]]


def _numbered(keys: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


class Runs:
    def __init__(self, encoding: Encoding, trials: Sequence[Trial]) -> None:
        self.calibrations = [trial.calibration for trial in trials]
        self.sizes = np.array([len(trial.pairs) for trial in trials])
        self.owners = np.repeat(np.arange(len(trials)), self.sizes)  # each run's trial
        self.instances = _numbered(instance for trial in trials for instance, _ in trial.pairs)
        self.costs = np.array([cost for trial in trials for cost in trial.costs], float)
        self._pairs = _numbered(pair for trial in trials for pair in trial.pairs)
        self._same = _numbered(self.calibrations)
        self._features = encoding.features(encoding.points(self.calibrations))

    def means(self, values: Array) -> Array:
        """From a value for each run to one for each trial."""
        result: Array = np.bincount(self.owners, values) / self.sizes
        return result

    def design(self, weights: Array, rows: Array | slice = slice(None)) -> Design:
        """Of the trials in `rows`. `weights` says how much each instance counts in the mean."""
        shares = (1 / self.sizes[self.owners]).astype(np.float32)

        def members(groups: Array) -> sparse.csr_array:
            return sparse.csr_array((shares, (self.owners, groups)))[rows]

        def overlap(groups: Array) -> tuple[Array, Array]:
            matrix = members(groups)
            product = (matrix @ matrix.T).tocoo()
            return product.row * product.shape[0] + product.col, product.data

        centred = members(self.instances).toarray() - (weights / weights.sum()).astype(np.float32)
        groups = (self._pairs, self._same[self.owners], np.arange(len(self.owners)))
        positions, effects = (features[rows] for features in self._features)
        contrast = centred @ centred.T.copy()
        return Design(positions, effects, self._same[rows], contrast, list(map(overlap, groups)))
