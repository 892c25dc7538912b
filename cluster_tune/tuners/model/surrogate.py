"""What the runs so far say about any calibration's mean cost."""

from collections.abc import Callable, Sequence

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.design import Design, RunArrays
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.process import Process, Sizes
from cluster_tune.tuners.model.quantity import Fitter, Quantity
from cluster_tune.tuners.model.risk import Risk
from cluster_tune.tuners.model.scales import Scale, scales
from cluster_tune.tuners.model.state import Observation, successes

# The priors' medians, for values of variance 1. The tail is thought even until shown otherwise.
COST_MEDIANS = Sizes(0.7, 0.4, 0.4, 0.02, 0.05, 0.02, 0.01, 0.15)
TAIL_MEDIANS = Sizes(0.7, 0.02, 0.06, 0.02, 0.05, 0.02, 0.003, 0.8)
FAILURE_COST = 8.0  # in standard deviations of the scaled costs
# A tail is not modelled if it adds less than this share of the scatter, or with too few runs.
LIGHT_TAIL, TAIL_RUNS_PER_PARAMETER = 0.15, 8


class Surrogate:
    """Scores calibrations. A score is a scaled cost, plus charges for slow runs and failures."""

    def __init__(self, fitter: Fitter, observations: Sequence[Observation]) -> None:
        """At least one run must have succeeded."""
        self.encoding, self.rng, fits = fitter.encoding, fitter.rng, fitter.fits
        self.runs = runs = RunArrays(self.encoding, successes(observations))
        self._rows = {calibration: i for i, calibration in enumerate(runs.calibrations)}
        choices = list(scales(runs.costs, runs.instances))
        last = choices[min(fits.get("scale", len(choices)), len(choices) - 1)]
        design = runs.design(last.weights)
        process = fitter.process("cost", COST_MEDIANS, runs, design, last.values)
        fits["scale"] = int(np.argmin([_misfit(process, runs, scale) for scale in choices]))
        self.scale: Scale = choices[fits["scale"]]
        self._cost = Quantity(process, runs.means(self.scale.values))
        self.luckiest = runs.calibrations[self._cost.values.argmin()]
        self.scores: Array = self._cost.means.copy()  # of each observation with a success
        self._tail: Quantity | None = None
        self._risk: Risk | None = None
        if len(runs.costs) >= TAIL_RUNS_PER_PARAMETER * self.encoding.free.sum():
            self._add_tail(fitter, design)
        if any(None in observation.costs for observation in observations):
            self._risk = Risk(fitter, observations)
            dangers = np.array([self._risk.dangers[c] for c in runs.calibrations])
            self.scores += FAILURE_COST * self._cost.unit * dangers

    def _add_tail(self, fitter: Fitter, design: Design) -> None:
        """Model what the scale hides, since it flatters calibrations that have rare, slow runs.

        The model is of the square root, which a few runs cannot dominate.
        """
        runs, scale = self.runs, self.scale
        expected = self._cost.means[runs.owners]
        hidden = scale.hidden(expected)
        weights = (scale.weights / np.bincount(runs.instances))[runs.instances]
        usual = np.average(hidden, weights=weights)
        if np.log1p(usual) > LIGHT_TAIL * np.std(scale.values - expected):
            roots = np.sqrt(hidden)
            process = fitter.process("tail", TAIL_MEDIANS, runs, design, roots)
            self._tail = Quantity(process, runs.means(roots))
            self._tail_weight = usual / np.mean(self._tail.means**2)
            self.scores += self._tail_charge(self._tail.means)

    def _tail_charge(self, root: Array) -> Array:
        result: Array = np.log1p(self._tail_weight * np.maximum(root, 0) ** 2)
        return result

    @property
    def relevance(self) -> Array:
        return self._cost.process.relevance

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        """Maps points to a column of scores for each boldness: 0 is the mean, 1 a sample."""
        cost = self._cost.functions(boldness, self.rng)
        tail = self._tail.functions(boldness, self.rng) if self._tail else None
        danger = self._risk.function() if self._risk else None

        def scores(points: Array) -> Array:
            features = self.encoding.features(points)
            result = cost(*features)
            if tail:
                result += self._tail_charge(tail(*features))
            if danger:
                result += FAILURE_COST * self._cost.unit * danger(*features)
            return result

        return scores

    def score(self, calibration: Calibration) -> float:
        """Infinite for one that has never succeeded."""
        return float(self.scores[self._rows[calibration]]) if calibration in self._rows else np.inf

    def own_runs(self, calibration: Calibration) -> list[int]:
        """The numbers, in `runs`, of a calibration's successful runs."""
        return self.runs.of(self._rows[calibration]) if calibration in self._rows else []

    def ranked(self) -> list[Calibration]:
        """Those that have succeeded, best first."""
        return list(dict.fromkeys(self.runs.calibrations[i] for i in np.argsort(self.scores)))

    def lead(self, a: Calibration, b: Calibration) -> float:
        """By how many standard deviations `a` is better than `b`."""
        if a not in self._rows or b not in self._rows:
            return np.inf if a in self._rows else -np.inf
        doubt = self._cost.unit * self._cost.process.doubt(self._rows[a], self._rows[b])
        return float((self.score(b) - self.score(a)) / doubt)


def _misfit(process: Process, runs: RunArrays, scale: Scale) -> float:
    """The negative log likelihood of the costs on this scale, for each observation."""
    y = runs.means(scale.values)
    y -= y.mean()
    unit = y.std() or 1
    return float(np.log(unit**2 * max(process.surprise(y / unit), 1e-30)) / 2 - scale.log_slope)
