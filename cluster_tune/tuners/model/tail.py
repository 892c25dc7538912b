"""What a bent scale hides: of two calibrations with one mean value, the less steady costs more."""

import numpy as np

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.latent import Fits, Latent
from cluster_tune.tuners.model.process import Rows
from cluster_tune.tuners.model.scales import Scale
from cluster_tune.tuners.model.table import Table

LIGHT = 0.15  # a tail is not modelled if it adds less than this share of a run's deviation


def hidden(scale: Scale, values: Array, expected: Array) -> Array:
    """By how much more each run's cost exceeds the expected one than its value shows."""
    values, expected = values * scale.width, expected * scale.width
    turn = 0 if scale.bent else -np.inf
    start = np.maximum(expected, turn)
    own, usual = (
        np.exp(np.minimum(np.maximum(x, turn) - start, 6)) * (1 + np.minimum(x - turn, 0))
        for x in (values, expected)
    )
    return np.asarray(own - usual - values + expected).clip(0)


class Tail:
    """A model of the root of what is `hidden`, which a few runs cannot dominate."""

    def __init__(
        self, table: Table, rows: Rows, excess: Array, weights: Array, counted: float, fits: Fits
    ) -> None:
        """`counted` is the part of the mean `excess` that the noise of usual runs accounts for."""
        roots = np.sqrt(excess)
        self._mean = np.average(roots, weights=weights)
        self._unit = np.average((roots - self._mean) ** 2, weights=weights) ** 0.5 + 1e-9
        levels = np.zeros(len(table.settings))
        self.latent = latent = Latent(table, rows._replace(size=0.03), levels, 1e-9, fits)
        for rounds in range(2):
            for _ in range(2):
                mean, variance = latent.predicted()
                bend = (weights > 0) / (variance + 0.8)
                latent.hear(((roots - self._mean) / self._unit - mean) * bend, bend, weights)
            latent.pool(rounds, widen=False)
        effects = latent.effect.mean[table.row]
        self._mean -= self._unit * np.average(effects, weights=weights)
        squares = np.average(self._squares(effects), weights=weights)
        self._factor, self._counted = np.average(excess, weights=weights) / squares, counted

    def _squares(self, effects: Array) -> Array:
        return np.asarray((self._mean + self._unit * effects).clip(1e-9) ** 2)

    def charge(self, effects: Array) -> Array:
        """What calibrations with these effects add to the logarithm of their mean cost."""
        return np.asarray(np.log1p(self._factor * self._squares(effects)) - np.log1p(self._counted))
