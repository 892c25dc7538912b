"""What the runs so far say about any calibration: its cost, and its risk of failing."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.history import Trial
from cluster_tune.tuners.model.process import Design, Process
from cluster_tune.tuners.model.scales import scales

REFIT_GROWTH = 1.3  # hyperparameters are fitted again once the runs have grown by this factor
FITTED_TRIALS = 600  # at most, for the hyperparameters
FIT_STEPS = 14
FAILURE_COST = 8.0  # in standard deviations of the scaled costs
TOLERATED_RISK = 0.03  # above the safest calibration's


def _numbered(keys: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


class Runs:
    """Some trials as arrays. The model sees the mean of each trial's runs."""

    def __init__(self, encoding: Encoding, trials: Sequence[Trial]) -> None:
        self.encoding = encoding
        self.calibrations = [trial.calibration for trial in trials]
        self.points = encoding.points(self.calibrations)
        self.sizes = np.array([len(trial.pairs) for trial in trials])
        self.owners = np.repeat(np.arange(len(trials)), self.sizes)
        self.pairs = _numbered(pair for trial in trials for pair in trial.pairs)
        self.instances = _numbered(instance for trial in trials for instance, _ in trial.pairs)
        self.costs = np.array([cost for trial in trials for cost in trial.costs], float)

    def means(self, values: Array) -> Array:
        result: Array = np.bincount(self.owners, values) / self.sizes
        return result

    def _overlap(self, groups: Array) -> Array:
        shares = sparse.csr_array((1 / self.sizes[self.owners], (self.owners, groups)))
        result: Array = (shares @ shares.T).toarray()
        return result

    def design(self, weights: Array) -> Design:
        """`weights` says how much each instance counts in the mean."""
        weights = weights / weights.sum()
        instance, shared = self._overlap(self.instances), self.means(weights[self.instances])
        contrast = instance - shared - (shared - weights @ weights)[:, None]
        same = _numbered(self.calibrations)
        return Design(
            *self.encoding.features(self.points),
            contrast,
            instance,
            self._overlap(self.pairs),
            np.equal.outer(same, same).astype(float),
            np.diag(1 / self.sizes),
        )


def _standard(y: Array) -> Array:
    result: Array = (y - y.mean()) / (y.std() or 1)
    return result


class Surrogate:
    """Scores are in standard deviations of the scaled costs; lower is better."""

    def __init__(
        self, encoding: Encoding, trials: Sequence[Trial], fits: Any, spent: int, seed: int
    ) -> None:
        self.encoding, self.rng = encoding, np.random.default_rng(seed)
        self.fits: dict[str, Any] = dict(fits or {})
        self._spent = spent
        good = [kept for trial in trials if (kept := _successes(trial)).pairs]
        self.runs = Runs(encoding, good)
        self._rows = {calibration: i for i, calibration in enumerate(self.runs.calibrations)}
        self._fit_costs()
        self._risk: Process | None = None
        self.scores = self._cost.means(self._y)  # of each trial with a success
        if any(None in trial.costs for trial in trials):
            self._fit_risk(Runs(encoding, trials))

    def _process(self, name: str, design: Design, y: Array) -> Process:
        start, due = self.fits.get(name) or (Process.prior(self.encoding)[0], 0)
        if self._spent >= due:
            rows = np.sort(self.rng.permutation(len(y))[:FITTED_TRIALS])
            steps = FIT_STEPS * (2 if len(y) < 150 else 1)
            logs = Process.fit(self.encoding, design.subset(rows), y[rows], np.array(start), steps)
            self.fits[name] = logs.round(2).tolist(), int(self._spent * REFIT_GROWTH)
        return Process(self.encoding, design, np.array(self.fits[name][0]))

    def _fit_costs(self) -> None:
        runs = self.runs
        choices = list(scales(runs.costs, runs.instances))
        scale = choices[min(self.fits.get("scale", len(choices)), len(choices) - 1)]
        design = runs.design(scale.weights)
        self._cost = self._process("cost", design, _standard(runs.means(scale.values)))

        def misfit(k: int) -> float:
            y = runs.means(choices[k].values)
            y -= y.mean()
            return float(np.log(y @ self._cost.solve(y) + 1e-300) / 2 - choices[k].log_slope)

        self.fits["scale"] = best = min(range(len(choices)), key=misfit)
        self._y = _standard(runs.means(choices[best].values))

    def _fit_risk(self, runs: Runs) -> None:
        failed = runs.means(np.isnan(runs.costs))
        self._failed, self._risk_unit = _standard(failed), failed.std()
        self._risk = self._process(
            "risk", runs.design(np.ones(runs.instances.max() + 1)), self._failed
        )
        risks = dict(zip(runs.calibrations, self._risk.means(self._failed), strict=True))
        self._safe = max(min(risks.values()), -failed.mean() / (failed.std() or 1))
        self.scores += self._penalty(np.array([risks[c] for c in self.runs.calibrations]))

    def _penalty(self, risks: Array) -> Array:
        excess = (risks - self._safe) * self._risk_unit - TOLERATED_RISK
        return FAILURE_COST * np.maximum(excess, 0)

    @property
    def relevance(self) -> Array:
        return self._cost.relevance

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        """Maps points to a column of scores for each boldness: 0 is the mean, 1 a sample."""
        cost = self._cost.functions(self._y, boldness, self.rng)
        risk = self._risk and self._risk.functions(self._failed, np.zeros(1), self.rng)

        def scores(points: Array) -> Array:
            features = self.encoding.features(points)
            return cost(*features) + (self._penalty(risk(*features)) if risk else 0)

        return scores

    def score(self, calibration: Calibration) -> float:
        """Infinite for one that has never succeeded."""
        return float(self.scores[self._rows[calibration]]) if calibration in self._rows else np.inf

    def ranked(self) -> list[Calibration]:
        """Those that have succeeded, best first."""
        return list(dict.fromkeys(self.runs.calibrations[i] for i in np.argsort(self.scores)))

    def lead(self, a: Calibration, b: Calibration) -> float:
        """By how many standard deviations `a` is better than `b`."""
        if a not in self._rows or b not in self._rows:
            return np.inf if a in self._rows else -np.inf
        return (self.score(b) - self.score(a)) / self._cost.doubt(self._rows[a], self._rows[b])


def _successes(trial: Trial) -> Trial:
    if None not in trial.costs:
        return trial
    kept = [k for k, cost in enumerate(trial.costs) if cost is not None]
    return Trial(
        trial.calibration, tuple(trial.pairs[k] for k in kept), tuple(trial.costs[k] for k in kept)
    )
