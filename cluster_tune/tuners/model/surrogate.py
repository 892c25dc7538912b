"""What the runs so far say about any calibration's mean cost, and its risk of failing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.design import Design, RunArrays
from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.process import Process, Sizes, fit, prior
from cluster_tune.tuners.model.scales import Scale, scales
from cluster_tune.tuners.model.state import Observation

# The priors' medians, for values of variance 1. The tail is thought even until shown otherwise.
MEDIANS = {
    "cost": Sizes(0.7, 0.4, 0.4, 0.02, 0.05, 0.02, 0.01, 0.15),
    "tail": Sizes(0.7, 0.02, 0.06, 0.02, 0.05, 0.02, 0.003, 0.8),
    "risk": Sizes(1.5, 0.1, 0.05, 0.02, 0.05, 0.02, 0.01, 0.3),
}
REFIT_GROWTH = 1.45  # hyperparameters are fitted again once the runs have grown by this factor
FITTED_OBSERVATIONS = 600  # at most, for the hyperparameters
FIT_STEPS = 14
FAILURE_COST = 8.0  # in standard deviations of the scaled costs
TOLERATED_RISK = 0.03  # above that of the safer calibrations
# A tail is not modelled if it adds less than this share of the scatter, or with too few runs.
LIGHT_TAIL, TAIL_RUNS_PER_PARAMETER = 0.15, 8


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


class Surcharge(NamedTuple):
    quantity: Quantity
    charge: Callable[[Array], Array]  # from the quantity to the scale of the costs
    sampled: bool  # whether doubt about it is worth exploring


class Surrogate:
    """A score is a scaled cost, plus surcharges for a heavy tail and for failures."""

    def __init__(
        self,
        encoding: Encoding,
        observations: Sequence[Observation],
        fits: Any,
        spent: int,
        seed: int,
    ) -> None:
        self.encoding, self.rng = encoding, np.random.default_rng(seed)
        self.fits: dict[str, Any] = dict(fits or {})
        self._spent = spent
        self._surcharges: list[Surcharge] = []
        runs = RunArrays(
            encoding,
            [kept for observation in observations if (kept := _successes(observation)).pairs],
        )
        self._calibrations = runs.calibrations
        self._rows = {calibration: i for i, calibration in enumerate(runs.calibrations)}
        choices = list(scales(runs.costs, runs.instances))
        scale = choices[min(self.fits.get("scale", len(choices)), len(choices) - 1)]
        design = runs.design(scale.weights)
        process = self._process("cost", runs, scale.weights, design, scale.values)
        self.fits["scale"] = best = int(np.argmin([_misfit(process, runs, s) for s in choices]))
        self._cost = Quantity(process, runs.means(choices[best].values))
        self.luckiest = runs.calibrations[self._cost.values.argmin()]
        self._scores = self._cost.means.copy()  # of each observation with a success
        if spent >= TAIL_RUNS_PER_PARAMETER * encoding.free.sum():
            self._add_tail(runs, choices[best], design)
        if any(None in observation.costs for observation in observations):
            self._add_risk(RunArrays(encoding, observations))

    def _process(
        self, name: str, runs: RunArrays, weights: Array, design: Design, values: Array
    ) -> Process:
        means = prior(self.encoding, MEDIANS[name])
        start, due = self.fits.get(name) or (means, 0)
        if self._spent >= due:
            y = runs.means(values)
            rows = np.sort(self.rng.permutation(len(y))[:FITTED_OBSERVATIONS])
            y = (y[rows] - y.mean()) / (y.std() or 1)
            steps = FIT_STEPS * (2 if len(y) < 150 else 1)
            logs = fit(self.encoding, runs.design(weights, rows), y, means, np.array(start), steps)
            self.fits[name] = logs.round(2).tolist(), int(self._spent * REFIT_GROWTH)
        return Process(self.encoding, design, np.array(self.fits[name][0]))

    def _add_tail(self, runs: RunArrays, scale: Scale, design: Design) -> None:
        """A scale that tames slow runs flatters the calibrations that have them.

        What it hides is modelled too, by its square root, which a few runs cannot dominate.
        """
        expected = self._cost.means[runs.owners]
        hidden = scale.hidden(expected)
        weights = (scale.weights / np.bincount(runs.instances))[runs.instances]
        usual = np.average(hidden, weights=weights)
        if np.log1p(usual) <= LIGHT_TAIL * np.std(scale.values - expected):
            return
        roots = np.sqrt(hidden)
        tail = Quantity(
            self._process("tail", runs, scale.weights, design, roots), runs.means(roots)
        )
        factor = usual / np.mean(tail.means**2)

        def surcharge(root: Array) -> Array:
            result: Array = np.log1p(factor * np.maximum(root, 0) ** 2)
            return result

        self._surcharges.append(Surcharge(tail, surcharge, sampled=True))
        self._scores += surcharge(tail.means)

    def _add_risk(self, runs: RunArrays) -> None:
        failed, weights = np.isnan(runs.costs), np.ones(runs.instances.max() + 1)
        process = self._process("risk", runs, weights, runs.design(weights), failed)
        risk = Quantity(process, runs.means(failed))
        shares = dict(zip(runs.calibrations, risk.means, strict=True))
        known = np.array([shares[calibration] for calibration in self._calibrations])
        # Where even safe calibrations fail now and then, small differences are luck.
        safe = max(np.quantile(known, 0.2), 0)
        tolerated = safe + TOLERATED_RISK + 0.15 * safe**0.5

        def surcharge(share: Array) -> Array:
            result: Array = FAILURE_COST * self._cost.unit * np.maximum(share - tolerated, 0)
            return result

        self._surcharges.append(Surcharge(risk, surcharge, sampled=False))
        self._scores += surcharge(known)

    @property
    def relevance(self) -> Array:
        return self._cost.process.relevance

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        """Maps points to a column of scores for each boldness: 0 is the mean, 1 a sample."""
        cost = self._cost.functions(boldness, self.rng)
        others = [
            (part.functions(boldness if sampled else np.zeros(1), self.rng), charge)
            for part, charge, sampled in self._surcharges
        ]

        def scores(points: Array) -> Array:
            features = self.encoding.features(points)
            return cost(*features) + sum(charge(part(*features)) for part, charge in others)

        return scores

    def score(self, calibration: Calibration) -> float:
        """Infinite for one that has never succeeded."""
        return float(self._scores[self._rows[calibration]]) if calibration in self._rows else np.inf

    def ranked(self) -> list[Calibration]:
        """Those that have succeeded, best first."""
        return list(dict.fromkeys(self._calibrations[i] for i in np.argsort(self._scores)))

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


def _successes(observation: Observation) -> Observation:
    if None not in observation.costs:
        return observation
    kept = [k for k, cost in enumerate(observation.costs) if cost is not None]
    return Observation(
        observation.calibration,
        tuple(observation.pairs[k] for k in kept),
        tuple(observation.costs[k] for k in kept),
    )
