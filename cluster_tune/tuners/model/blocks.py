"""Exact inference on readings with normal errors, in time that grows only as their number does.

Given the effects of the calibrations, readings on different instances are independent. So their
covariance falls into small blocks, which are inverted all at once.
"""

from typing import NamedTuple

import numpy as np

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.process import Process
from cluster_tune.tuners.model.table import Table

BLOCK = 32  # readings; an instance that has more counts as several instances
JITTER = 1e-4  # is added to each variance, so that no block is nearly singular


class Normal(NamedTuple):
    """Independent normal distributions."""

    mean: Array
    variance: Array


class Blocks:
    """The readings, in blocks that keep those of one instance, and then of one seed, together."""

    def __init__(self, table: Table) -> None:
        family, count = table.family[table.setting], len(table.row)
        mixed = np.random.default_rng(0).permutation(count)  # so each block has early and late runs
        self._order = np.lexsort((mixed[table.row], mixed[table.pair], family))
        size = min(BLOCK, count)
        self.readings = np.resize(self._order, (-(-count // size), size))
        self.real = np.arange(self.readings.size).reshape(-1, size) < count  # the rest is padding
        self.rows = rows = table.row[self.readings]
        self.cells = rows[:, :, None] * len(table.rows) + rows[:, None]  # of a matrix of rows
        self.same_instance = self._same(family)
        self.same_seed = self._same(table.pair) & (not table.problem.deterministic)
        # Half of an instance's level is common to all its rungs.
        self.same_level = np.mean([self.same_instance, self._same(table.setting)], 0)

    def _same(self, groups: Array) -> Array:
        own = np.where(self.real, groups[self.readings], -1)
        return np.asarray(own[:, :, None] == own[:, None])

    def unpacked(self, values: Array) -> Array:
        """An entry for each reading, in the table's order."""
        result = np.empty(len(self._order))
        result[self._order] = values.ravel()[: len(result)]
        return result


class Evidence(NamedTuple):
    """Arrays have an entry for each reading."""

    values: Array  # less the level that is expected for their source
    errors: Array  # their variances
    weights: Array  # how far each tells of its calibration's effect; the same on one instance
    tilts: Array  # how many times each has its calibration's tilt; no rows if there is none
    spread: float  # the variance of the levels


def _times(matrices: Array, vectors: Array) -> Array:
    return np.asarray(matrices @ vectors[..., None])[..., 0]


def _diagonals(matrices: Array) -> Array:
    """A view of them."""
    return np.asarray(np.einsum("bii->bi", matrices))


class Solution:
    """Lets the `process` observe the evidence."""

    def __init__(self, blocks: Blocks, evidence: Evidence, process: Process) -> None:
        self._blocks, self._process, sizes = blocks, process, process.sizes
        self._values, count = evidence.values[blocks.readings], len(process.expected)
        self._errors = sizes.noise * evidence.errors[blocks.readings]
        self._weights = evidence.weights[blocks.readings] * blocks.real
        self._special = sizes.special * blocks.same_instance
        self._luck = sizes.luck * blocks.same_seed
        self._covariance = self._special * process.smooth.take(blocks.cells) + self._luck
        self._covariance += evidence.spread * blocks.same_level
        _diagonals(self._covariance)[:] += self._errors + JITTER
        self._inverse = np.linalg.inv(self._covariance)
        weighted = self._inverse * self._weights[:, :, None]
        self._gaps = self._values - process.expected[blocks.rows]
        # How many times each reading has its row's tilt, if there is one, and its row's effect.
        loads = [*np.sqrt(sizes.tilt) * evidence.tilts[:, blocks.readings], np.ones((1, 1))]
        pairs = [[a[:, :, None] * b[:, None] for b in loads] for a in loads]
        pull = _times(weighted, self._gaps)
        process.observe(
            np.block([[self._by_rows(weighted * pair) for pair in own] for own in pairs]),
            np.array([np.bincount(blocks.rows.ravel(), (pull * a).ravel(), count) for a in loads]),
        )
        found = sum(a * own[blocks.rows] for a, own in zip(loads, process.shifts, strict=True))
        self._residuals = _times(self._inverse, self._gaps - found)
        self._doubts = self._inverse @ sum(
            pairs[i][j] * process.covariances[i, :, j].take(blocks.cells)
            for i, j in np.ndindex(len(loads), len(loads))
        )

    def _by_rows(self, matrices: Array) -> Array:
        """The sum of the blocks' entries for each two rows."""
        count = len(self._process.expected)
        sums = np.bincount(self._blocks.cells.ravel(), matrices.ravel(), count * count)
        return sums.reshape(count, count)

    def misfit(self) -> float:
        """Minus the log likelihood of the evidence, but for a constant."""
        volumes = np.log(_diagonals(np.linalg.cholesky(self._covariance)))
        own = np.vdot(self._weights, volumes + self._gaps * self._residuals / 2)
        return float(own + self._process.volume)

    def gradient(self) -> Array:
        """Of the misfit, by the logarithms of the hyperparameters."""
        squares = self._residuals[:, :, None] * self._residuals[:, None]
        slope = self._weights[:, :, None] * (self._inverse - self._doubts @ self._inverse - squares)
        noise, luck = np.vdot(_diagonals(slope), self._errors), np.vdot(slope, self._luck)
        return self._process.gradient(self._by_rows(slope * self._special), noise, luck)

    def left_out(self) -> Normal:
        """What all the other readings predict for each, without its error."""
        own, doubt = _diagonals(self._inverse), (self._doubts * self._inverse).sum(2)
        whole = 1 / np.maximum(own - self._weights * doubt, 1e-6 * own)
        variance = whole + (1 - self._weights) * doubt / own**2 - self._errors
        found = self._values - self._residuals * whole, variance.clip(1e-9)
        return Normal(*map(self._blocks.unpacked, found))
