"""A Gaussian process over trials, which tells calibrations apart from instances and luck."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from cluster_tune.tuners.model.descent import minimise
from cluster_tune.tuners.model.encoding import Array, Encoding

# The variances, in order, with the median and the log standard deviation of each one's prior.
PRIORS = {
    "joint": (0.4, 1.2),  # smooth in all parameters at once
    "additive": (0.4, 1.2),  # each parameter on its own
    "joint by instance": (0.02, 1.5),
    "additive by instance": (0.05, 1.5),  # a multiple of the additive term
    "instance": (0.1, 1.5),
    "pair": (0.02, 1.5),
    "calibration": (0.01, 1.2),  # whatever is peculiar to one calibration
    "noise": (0.15, 2.0),
    "closeness": (0.7, 1.0),  # the inverse square of a typical length scale
}
RELEVANCE_SPREAD, ADDITIVE_SPREAD = 1.8, 1.0  # of a parameter's log weight, and of its own effect's
JITTER = 1e-6
WAVES = 256  # random features that stand in for the joint term in a sampled function


class Design(NamedTuple):
    """What was run. All but the first two compare every trial with every other."""

    positions: Array
    effects: Array
    contrast: Array  # shared instances, centred so that the shared terms are the mean over them
    instance: Array
    pair: Array
    calibration: Array
    noise: Array

    def subset(self, rows: Array) -> "Design":
        return Design(*(a[rows] for a in self[:2]), *(a[rows][:, rows] for a in self[2:]))


def _distances(a: Array, b: Array) -> Array:
    squares = a @ (-2 * b.T)
    squares += (a * a).sum(1)[:, None]
    squares += (b * b).sum(1)
    result: Array = np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    return result


def _matern(distances: Array) -> Array:
    """Matérn 5/2, with the factor √5 left in the distances."""
    result: Array = (1 + distances * (1 + distances / 3)) * np.exp(-distances)
    return result


def _factor(covariance: Array) -> Array:
    """The lower Cholesky factor. Overwrites its argument."""
    covariance.flat[:: len(covariance) + 1] += JITTER * covariance.diagonal().mean()
    factor: Array = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
    return factor


class Process:
    """The covariance of some trials, under the logarithms of the hyperparameters."""

    def __init__(self, encoding: Encoding, design: Design, logs: Array) -> None:
        self.encoding, self.design, self.logs = encoding, design, logs
        self.variances = v = np.exp(logs[: len(PRIORS)])
        relevance, own = logs[len(PRIORS) :].reshape(2, -1)
        share = 1 / max(1, encoding.free.sum())
        self.relevance: Array = np.exp(relevance)
        self._stretch = np.sqrt(5 * v[8] * share * self.relevance)[encoding.position_owners]
        self._sizes = np.sqrt(v[1] * share * np.exp(relevance + own))[encoding.effect_owners]
        self._positions = design.positions * self._stretch
        self._effects = design.effects * self._sizes
        self._apart = _distances(self._positions, self._positions)
        self._joint = _matern(self._apart)
        self._additive = self._effects @ self._effects.T
        # What a trial shows beyond the mean of its calibration over all instances.
        self._scatter = design.contrast * (v[2] * self._joint + v[3] * self._additive)
        for variance, term in zip(v[4:8], design[3:], strict=True):
            self._scatter += variance * term
        self._factor = _factor(v[0] * self._joint + self._additive + self._scatter + 1)

    @staticmethod
    def prior(encoding: Encoding) -> tuple[Array, Array]:
        """The means and standard deviations of the hyperparameters' logarithms."""
        medians, spreads = zip(*PRIORS.values(), strict=True)
        n = len(encoding.free)
        means = np.concatenate([np.log(medians), np.full(n, -0.5), np.zeros(n)])
        return means, np.array([*spreads, *[RELEVANCE_SPREAD] * n, *[ADDITIVE_SPREAD] * n])

    @classmethod
    def fit(cls, encoding: Encoding, design: Design, y: Array, start: Array, steps: int) -> Array:
        """The most probable hyperparameters that `steps` evaluations find."""
        means, spreads = cls.prior(encoding)

        def loss(z: Array) -> tuple[float, Array]:
            process = cls(encoding, design, means + spreads * z.clip(-6, 6))
            return process.misfit(y) + z @ z / 2, spreads * process._gradient(y) + z

        scale = np.ones(len(means))
        scale[: len(PRIORS)] = 1 / np.sqrt(1 + spreads[: len(PRIORS)] ** 2)
        scale[7] = 1 / math.sqrt(1 + len(y) / 4)  # the noise is known best
        best = minimise(loss, (start - means) / spreads, scale, steps)
        result: Array = means + spreads * best.clip(-6, 6)
        return result

    def solve(self, y: Array) -> Array:
        result: Array = lapack.dpotrs(self._factor, y, lower=True)[0]
        return result

    def misfit(self, y: Array) -> float:
        """The negative log marginal likelihood, up to a constant."""
        return float(y @ self.solve(y) / 2 + np.log(self._factor.diagonal()).sum())

    @cached_property
    def _precision(self) -> Array:
        lower = lapack.dpotri(self._factor, lower=True)[0]
        both: Array = lower + lower.T
        both.flat[:: len(both) + 1] /= 2
        return both

    def _gradient(self, y: Array) -> Array:
        v, design, alpha = self.variances, self.design, self.solve(y)
        slope = (self._precision - np.outer(alpha, alpha)) / 2  # by each covariance
        crossed = slope * design.contrast
        pull = (v[0] * slope + v[2] * crossed) * (1 + self._apart) * np.exp(-self._apart)
        x, e = self._positions, self._effects
        by_position = (x * (pull @ x - x * pull.sum(1)[:, None])).sum(0) / 3
        by_effect = (e * ((slope + v[3] * crossed) @ e)).sum(0)
        n = len(self.encoding.free)
        joint = np.bincount(self.encoding.position_owners, by_position, n)
        own = np.bincount(self.encoding.effect_owners, by_effect, n)
        variances = [
            v[0] * np.vdot(slope, self._joint),
            own.sum(),
            v[2] * np.vdot(crossed, self._joint),
            v[3] * np.vdot(crossed, self._additive),
            *(size * np.vdot(slope, term) for size, term in zip(v[4:8], design[3:], strict=True)),
            joint.sum(),
        ]
        return np.concatenate([variances, joint + own, own])

    def surprises(self, y: Array) -> tuple[Array, Array]:
        """How far each trial lies from what the others predict, and that prediction's spread."""
        precision = self._precision.diagonal()
        return self.solve(y) / precision, precision**-0.5

    def functions(
        self, y: Array, boldness: Array, rng: np.random.Generator
    ) -> Callable[[Array, Array], Array]:
        """Maps features to a column for each boldness: 0 is the posterior mean, 1 a sample."""
        n, width = self._positions.shape
        waves = rng.normal(size=(width, WAVES)) / np.sqrt(rng.chisquare(5, WAVES))
        phases = rng.uniform(0, 2 * math.pi, WAVES)
        size = math.sqrt(2 * self.variances[0] / WAVES)
        heights = size * rng.normal(size=(WAVES, len(boldness))) * boldness
        slopes = rng.normal(size=(self._effects.shape[1], len(boldness))) * boldness

        def wavy(positions: Array) -> Array:
            result: Array = np.cos((positions @ waves + phases).astype(np.float32)) @ heights
            return result

        # Matheron's rule: a draw from the prior, corrected by what it gets wrong about the data.
        drawn = wavy(self._positions) + self._effects @ slopes
        if boldness.any():
            drawn += _factor(self._scatter.copy()) @ rng.normal(size=drawn.shape) * boldness
        weights = self.solve(y[:, None] - drawn)
        slopes += self._effects.T @ weights

        def values(positions: Array, effects: Array) -> Array:
            positions = positions * self._stretch
            joint = _matern(_distances(positions, self._positions)) @ weights
            smooth = self.variances[0] * joint + wavy(positions) + weights.sum(0)
            result: Array = smooth + (effects * self._sizes) @ slopes
            return result

        return values

    def means(self, y: Array) -> Array:
        """The posterior mean of each trial's calibration, its peculiarity included."""
        result: Array = self._shared(slice(None)) @ self.solve(y)
        return result

    def doubt(self, a: int, b: int) -> float:
        """The posterior standard deviation of the difference between two trials' calibrations."""
        first, second = self._shared([a, b])
        gap = first - second
        return math.sqrt(max(gap[a] - gap[b] - gap @ self.solve(gap), 1e-12))

    def _shared(self, rows: slice | Sequence[int]) -> Any:
        v = self.variances
        peculiar = v[6] * self.design.calibration[rows]
        return v[0] * self._joint[rows] + self._additive[rows] + peculiar + 1
