"""A hidden number behind each reading, under any likelihood.

It is the sum of the setting's level, the row's effect, what that row does on that instance
especially, a multiple of the row's *tilt*, and the seed's luck. Expectation propagation stands a
normal reading in for each true one, and improves those stand-ins by turns.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from cluster_tune.tuners.model.blocks import Blocks, Evidence, Normal, Solution
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.process import SHARED, Functions, Process, Rows, prior
from cluster_tune.tuners.model.table import Table

DAMPING = 0.7
REFIT_GROWTH = 1.45  # hyperparameters are fitted again once the runs have grown by this factor
FIT_STEPS = 8

Fits = dict[str, Any]  # what a model has learnt, as JSON


class Layout(NamedTuple):
    """The readings, as all the models of one table see them."""

    table: Table
    blocks: Blocks
    rows: Rows


def log_density(z: Array) -> Array:
    """Of the standard normal distribution."""
    return np.asarray(-z * z / 2 - math.log(math.tau) / 2)


def fit(blocks: Blocks, evidence: Evidence, rows: Rows, start: Array) -> Array:
    """The most probable logarithms of the hyperparameters that a short search finds."""
    means, spreads = prior(rows)
    # The optimiser needs the fewest steps if a unit is about each value's posterior spread.
    leeway = np.ones(len(means))
    leeway[:SHARED] = 1 / np.sqrt(1 + spreads[:SHARED] ** 2)
    leeway[SHARED - 2 : SHARED] /= np.sqrt(1 + evidence.weights.sum() / np.array([50, 15]))

    def loss(x: Array) -> tuple[float, Array]:
        z = leeway * x  # in prior standard deviations
        solution = Solution(blocks, evidence, Process(rows, means + spreads * z))
        return solution.misfit() + float(z @ z) / 2, leeway * (spreads * solution.gradient() + z)

    found = minimize(
        loss,
        (start - means) / spreads / leeway,
        jac=True,
        method="L-BFGS-B",
        bounds=np.outer(3.5 / leeway, (-1, 1)),
        options={"maxfun": FIT_STEPS * (1 + (len(rows.sources) < 150)), "maxls": 6, "gtol": 0.1},
    )
    return np.asarray(means + spreads * leeway * found.x)


class Latent:
    """Until it has heard the readings, all calibrations are alike.

    `fits` has what was learnt in the last round of planning, and is updated in place. `level` is
    each setting's, `effect` each row's, and `predicted` each reading's by all the others.
    """

    def __init__(self, layout: Layout, levels: Array, fits: Fits, least: float = 0.2) -> None:
        """`levels` is a first guess for each setting. They have at `least` this variance."""
        (self._table, self._blocks, self._rows), self._fits, self._least = layout, fits, least
        self._met = self._table.by_setting(None) > 0
        self._set_levels(levels, np.full(len(levels), 0.5))
        self._usual = self._by_source(levels)
        self._centres = self._usual[self._table.setting]
        self.effect = Normal(*np.zeros((2, len(self._table.rows))))
        self.predicted = Normal(levels[self._table.setting], np.ones(len(self._table.row)))
        self._logs = np.array(fits.get("logs") or prior(self._rows)[0])
        self.due = self._table.runs >= fits.get("due", 1)  # to fit the hyperparameters again
        self.tilts: Array = np.zeros((0, len(self._table.row)))  # as in `Evidence`
        self._messages: Array = np.zeros(0)  # for each reading: a precision, and a mean times that

    @cached_property
    def process(self) -> Process:
        return Process(self._rows, self._logs)

    def functions(self, boldness: Array, rng: np.random.Generator) -> Functions:
        """`Process.functions` for the effects."""
        if not self._messages.size:
            return lambda positions, *_: np.zeros((len(positions), len(boldness)))
        return self.process.functions(boldness, self._anchor, rng)

    def hear(self, slope: Array, bend: Array, weights: Array) -> None:
        """Takes the log likelihood's first derivative at `predicted`, and minus its second."""
        (mean, variance), self._weights = self.predicted, weights
        bend = bend.clip(1e-6 / variance.clip(1))
        new = np.stack([bend, slope + mean * bend]) / (1 - variance * bend).clip(1e-3)
        old = self._messages if self._messages.size else new
        self._messages = old + DAMPING * (new - old)
        self._solve()

    def learn(self) -> float:
        """Fits the hyperparameters if that is due, and gives the factor by which errors change."""
        factor, runs = 1.0, self._table.runs
        if self.due:
            logs = fit(self._blocks, self._evidence, self._rows, self._logs).round(2)
            factor, logs[SHARED - 1] = math.exp(logs[SHARED - 1]), 0
            self._fits.update(logs=logs.tolist(), due=int(runs * REFIT_GROWTH) + 1)
            self.process, self._messages = Process(self._rows, logs), self._messages / factor
            self._solve()
        return factor

    def _solve(self) -> None:
        table, (precisions, pulls), process = self._table, self._messages, self.process
        values = pulls / precisions
        self._evidence = Evidence(
            values - self._centres, 1 / precisions, self._weights, self.tilts, self._spread
        )
        mean, variance = Solution(self._blocks, self._evidence, process).left_out()
        self.predicted = Normal(mean + self._centres, variance)
        # Effects are told apart from levels by taking the full runs' mean effect as known.
        full = np.bincount(table.row, precisions * (table.source == 0))
        self._anchor = full / full.sum()
        shared = process.covariance @ self._anchor
        doubts = (process.covariance.diagonal() - 2 * shared + shared @ self._anchor).clip(1e-9)
        self.effect = Normal(process.mean, doubts)
        telling = 1 / (1 / precisions + doubts[table.row])
        own, usual = values - process.mean[table.row], self._usual
        variances = 1 / (table.by_setting(telling) + 1 / self._spread)
        self._set_levels(
            variances * (table.by_setting(telling * own) + usual / self._spread), variances
        )

    def _set_levels(self, means: Array, variances: Array) -> None:
        """A setting without a reading is taken to be a typical one of its source."""
        usual, met = self._by_source(means), self._met
        self._spread = max(self._least, float(((means - usual) ** 2 + variances)[met].mean()))
        self.level = Normal(np.where(met, means, usual), np.where(met, variances, self._spread))

    def _by_source(self, levels: Array) -> Array:
        """For each setting, the mean level of its source."""
        sources, weights = self._table.setting_source, self._met + 1e-9
        totals = np.bincount(sources, weights).clip(1e-12)
        return np.asarray((np.bincount(sources, weights * levels) / totals)[sources])
