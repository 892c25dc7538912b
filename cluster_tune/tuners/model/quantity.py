"""Fits a Gaussian process to one number for each run, and remembers its hyperparameters."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cluster_tune.tuners.model.design import Design, RunArrays
from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.process import Process, Sizes, fit, prior

REFIT_GROWTH = 1.45  # hyperparameters are fitted again once the runs have grown by this factor
FITTED_OBSERVATIONS = 600  # at most, for the hyperparameters
FIT_STEPS = 14


class Fitter:
    """Makes processes. Their hyperparameters are costly, so they are only fitted now and then."""

    def __init__(
        self, encoding: Encoding, fits: dict[str, Any], runs: int, rng: np.random.Generator
    ) -> None:
        """`fits` is updated in place. `runs` counts the runs so far, to tell when a fit is due."""
        self.encoding, self.fits, self.rng, self._runs = encoding, fits, rng, runs

    def process(
        self, name: str, medians: Sizes, runs: RunArrays, design: Design, values: Array
    ) -> Process:
        means = prior(self.encoding, medians)
        start, due = self.fits.get(name) or (means, 0)
        if self._runs >= due:
            y = runs.means(values)
            rows = np.sort(self.rng.permutation(len(y))[:FITTED_OBSERVATIONS])
            y = (y[rows] - y.mean()) / (y.std() or 1)
            steps = FIT_STEPS * (2 if len(y) < 150 or not due else 1)
            some = runs.design(design.weights, rows)
            logs = fit(self.encoding, some, y, means, np.array(start), steps)
            self.fits[name] = logs.round(2).tolist(), int(self._runs * REFIT_GROWTH) + 1
        return Process(self.encoding, design, np.array(self.fits[name][0]))


class Quantity:
    """A process, and one value for each of its observations."""

    def __init__(self, process: Process, values: Array) -> None:
        self.process, self.values = process, values
        self.centre, self.unit = values.mean(), values.std() or 1
        self._y = (values - self.centre) / self.unit
        self.means: Array = self.centre + self.unit * process.means(self._y)

    def functions(self, boldness: Array, rng: np.random.Generator) -> Callable[..., Array]:
        standard = self.process.functions(self._y, boldness, rng)
        return lambda *features: self.centre + self.unit * standard(*features)
