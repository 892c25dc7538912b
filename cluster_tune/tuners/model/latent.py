"""A hidden number behind each reading: its setting's level, its seed's luck and its row's effect.

Expectation propagation fits it under any likelihood. Each reading sends a Gaussian message to each
of its terms. A message is a precision, and a mean times that precision.
"""

from functools import cached_property
from typing import Any

import numpy as np

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.process import Functions, Process, Rows, fit, prior
from cluster_tune.tuners.model.table import Table

DAMPING = 0.7
REFIT_GROWTH = 1.45  # hyperparameters are fitted again once the runs have grown by this factor

Fits = dict[str, Any]  # what a model has learnt, as JSON


class Term:
    """A number for each group of readings, with a Gaussian prior."""

    def __init__(self, groups: Array, mean: Array, variance: float) -> None:
        self.groups, self.prior = groups, (mean, np.full(len(mean), variance))
        self._messages = np.zeros((2, len(groups)))
        self.gather()

    def gather(self) -> None:
        """Add the prior and the messages up, to a mean and a variance for each group."""
        mean, variance = self.prior
        self.seen = np.array([np.bincount(self.groups, m, len(mean)) for m in self._messages])
        self.variance: Array = 1 / (1 / variance + self.seen[0])
        self.mean: Array = self.variance * (mean / variance + self.seen[1])

    def likeliest_variance(self) -> float:
        """MacKay's update of a prior around 0."""
        freedom = (1 - self.variance / self.prior[1]).sum()
        return max(float((self.mean @ self.mean + 1e-9) / (freedom + 1e-7)), 1e-4)

    def without_own(self) -> tuple[Array, Array]:
        """For each reading, the mean and the variance that the other readings give."""
        precision = 1 / self.variance[self.groups]
        variance = 1 / np.maximum(precision - self._messages[0], 1e-3)
        return variance * (self.mean[self.groups] * precision - self._messages[1]), variance

    def hear(self, others: tuple[Array, Array], slope: Array, bend: Array, weights: Any) -> None:
        """`slope` and `bend` are the log likelihood's first derivative, and minus its second."""
        mean, variance = others
        new = np.stack([bend, slope + mean * bend]) * (weights / (1 - variance * bend).clip(1e-3))
        self._messages += DAMPING * (new - self._messages)
        self.gather()


class Latent:
    """`fits` has what was learnt in the last round of planning, and is updated in place."""

    def __init__(self, table: Table, rows: Rows, levels: Array, luck: float, fits: Fits) -> None:
        """`levels` is a first guess for each setting, and `luck` is the variance of that term."""
        self._table, self._rows, self._fits, self._flat = table, rows, fits, True
        self.level = Term(table.setting, levels, 1)
        self.effect = Term(table.row, np.zeros(len(table.rows)), 0.3)
        self.luck = Term(table.pair, np.zeros(table.pair.max() + 1), luck)
        self._terms = (self.level, self.effect, self.luck)
        self._logs = np.array(fits.get("logs") or prior(rows)[0])

    @cached_property
    def _plain(self) -> Process:
        return Process(self._rows, self._logs)

    def functions(self, boldness: Array, rng: np.random.Generator) -> Functions:
        """`Process.functions` for the effects."""
        if self._flat:
            return lambda positions, *_: np.zeros((len(positions), len(boldness)))
        return self.process.functions(boldness, rng)

    def predicted(self) -> tuple[Array, Array]:
        """Each reading's mean and variance, by all the other readings."""
        self._others = [term.without_own() for term in self._terms]
        means, variances = np.sum(self._others, 0)
        return means, variances

    def hear(self, slope: Array, bend: Array, weights: Any = 1) -> None:
        """Learn from the likelihood at `predicted`. `weights` is how far each tells of its row."""
        for term, others in zip(self._terms, self._others, strict=True):
            term.hear(others, slope, bend, weights if term is self.effect else 1)

    def pool(self, rounds: int, flat: bool = False, widen: bool = True) -> None:
        """Let similar calibrations speak for each other, and so the settings of each source.

        `rounds` counts the earlier calls. With `flat`, all calibrations are taken to be alike.
        """
        self._flat, count, runs = flat, len(self._table.rows), self._table.runs
        if flat:
            self.effect.prior = np.zeros(count), np.full(count, 1e-6)
        else:
            if rounds == 1 and runs >= self._fits.get("due", 1):
                logs = fit(self._rows, self.effect.seen, self._logs).round(2)
                self._fits.update(logs=logs.tolist(), due=int(runs * REFIT_GROWTH) + 1)
                self._plain = Process(self._rows, logs)
            self.process = self._plain
            self.process.observe(self.effect.seen)
            if rounds and widen:
                self.process = self._plain.widened()
                self.process.observe(self.effect.seen)
            self.effect.prior = self.process.left_out()
        level, sources = self.level, self._table.setting_source
        known = 1e-9 + (level.seen[0] > 0)
        means = np.bincount(sources, known * level.mean) / np.bincount(sources, known).clip(1e-12)
        variance = np.average((level.mean - means[sources]) ** 2 + level.variance, weights=known)
        level.prior = means[sources], np.full(len(sources), max(variance, 1))
        for term in self._terms:
            term.gather()
