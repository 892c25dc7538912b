"""Observations as arrays. The model sees the mean of each observation's runs."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.state import Observation


class Design(NamedTuple):
    """What some observations have in common."""

    positions: Array
    effects: Array
    calibrations: Array  # a number that identifies each observation's calibration
    # The share of instances that two observations have in common, centred so that the model's other
    # terms stand for the weighted mean over the instances.
    contrast: Array
    # The same for pairs, calibrations and single runs, as places in a flat matrix and values.
    overlaps: list[tuple[Array, Array]]
    defaults: Array  # the numbers of the observations of the stated default
    weights: Array  # how much each instance counts in that mean


def _numbered(keys: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


class RunArrays:
    """The runs of some observations, with an array for each of their properties."""

    def __init__(self, encoding: Encoding, observations: Sequence[Observation]) -> None:
        self.calibrations = [observation.calibration for observation in observations]
        self.sizes = np.array([len(observation.pairs) for observation in observations])
        self.owners = np.repeat(np.arange(len(observations)), self.sizes)  # each run's observation
        pairs = [pair for observation in observations for pair in observation.pairs]
        self.instances = _numbered(instance for instance, _ in pairs)
        self.costs = np.array([cost for seen in observations for cost in seen.costs], float)
        self._pairs = _numbered(pairs)
        self._same = _numbered(self.calibrations)
        default = encoding.space.default if encoding.space.states_default else None
        self._default = np.array([calibration == default for calibration in self.calibrations])
        self._features = encoding.features(encoding.points(self.calibrations))

    def of(self, observation: int) -> list[int]:
        """The numbers of all the runs of an observation's calibration."""
        alike = self._same == self._same[observation]
        runs: list[int] = np.flatnonzero(alike[self.owners]).tolist()
        return runs

    def means(self, values: Array) -> Array:
        """From a value for each run to one for each observation."""
        result: Array = np.bincount(self.owners, values) / self.sizes
        return result

    def design(self, weights: Array, rows: Array | slice = slice(None)) -> Design:
        """Of the observations in `rows`. `weights` says how much each instance counts."""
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
        overlaps, defaults = list(map(overlap, groups)), np.flatnonzero(self._default[rows])
        return Design(positions, effects, self._same[rows], contrast, overlaps, defaults, weights)
