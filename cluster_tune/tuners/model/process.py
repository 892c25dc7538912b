"""A Gaussian process over observations, which tells calibrations apart from instances and luck.

Matrices are in single precision and updated in place: their traffic is most of the tuner's time.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from cluster_tune.tuners.model.design import Design
from cluster_tune.tuners.model.encoding import Array, Encoding


class Sizes(NamedTuple):
    """The hyperparameters that all parameters share. All but the first are variances."""

    closeness: float  # the inverse square of a typical length scale
    joint: float  # smooth in all parameters at once
    additive: float  # each parameter on its own
    joint_by_instance: float
    additive_by_instance: float  # a multiple of the additive term
    pair: float
    calibration: float  # whatever is peculiar to one calibration
    noise: float


SHARED = len(Sizes._fields)
# Log-normal priors. After the shared ones come two weights for each parameter: its relevance,
# and a further factor on its additive term.
SPREADS = Sizes(1.0, 1.2, 1.2, 1.5, 1.5, 1.5, 1.2, 2.0)
RELEVANCE_SPREAD, ADDITIVE_SPREAD = 1.5, 0.7
# The variance of an instance's own level. It is wide, as the scales have already moved each level
# by an amount that depends on which calibrations ran there.
INSTANCE = 1.0
# The variance of what is peculiar to a stated default. Its author may have found a narrow optimum
# that a smooth model would flatten, so it is judged mostly by its own runs.
PECULIAR_DEFAULT = 0.09
FURTHEST = 6  # prior standard deviations by which a hyperparameter may move
JITTER = 2e-5
WAVES = 256  # random features that stand in for the joint term in a sampled function


def likeness(a: Array, b: Array) -> Array:
    """The rational quadratic kernel (1 + |a − b|²)⁻²: smooth, and a mix of many length scales."""
    left = np.column_stack([-2 * a, 1 + (a * a).sum(1), np.ones(len(a), a.dtype)])
    right = np.column_stack([b, np.ones(len(b), b.dtype), (b * b).sum(1)])
    result: Array = left @ right.T
    result *= result
    return np.reciprocal(result, out=result)


def _factor(covariance: Array) -> Array:
    """The lower Cholesky factor, with as much jitter as rounding makes necessary."""
    diagonal, jitter = covariance.diagonal().copy(), JITTER
    while True:
        np.fill_diagonal(covariance, diagonal + jitter * diagonal.mean())
        factor, failed = lapack.spotrf(covariance.T, lower=True)
        if not failed or jitter > 1:
            return np.asarray(factor)
        jitter *= 10


def prior(encoding: Encoding, medians: Sizes) -> Array:
    """The means of the hyperparameters' logarithms."""
    n = len(encoding.free)
    return np.concatenate([np.log(medians), np.full(n, -0.5), np.zeros(n)])


def fit(
    encoding: Encoding, design: Design, y: Array, means: Array, start: Array, steps: int
) -> Array:
    """The most probable logarithms of the hyperparameters that `steps` evaluations find."""
    n = len(encoding.free)
    spreads = np.array([*SPREADS, *[RELEVANCE_SPREAD] * n, *[ADDITIVE_SPREAD] * n])

    # The optimiser needs the fewest steps if a unit is about each value's posterior spread.
    leeway = np.ones(len(means))
    leeway[:SHARED] = 1 / np.sqrt(1 + spreads[:SHARED] ** 2)
    leeway[SHARED - 1] = 1 / math.sqrt(1 + len(y) / 4)  # the noise is known best

    def loss(x: Array) -> tuple[float, Array]:
        z = leeway * x  # in prior standard deviations
        process = Process(encoding, design, means + spreads * z)
        return process.misfit(y) + float(z @ z) / 2, leeway * (spreads * process.gradient(y) + z)

    found = minimize(
        loss,
        (start - means) / spreads / leeway,
        jac=True,
        method="L-BFGS-B",
        bounds=np.outer(FURTHEST / leeway, (-1, 1)),
        options={"maxfun": steps, "maxls": 6, "gtol": 0.1},
    )
    result: Array = means + spreads * leeway * found.x
    return result


class Process:
    """The covariance of some observations, under the logarithms of the hyperparameters."""

    def __init__(self, encoding: Encoding, design: Design, logs: Array) -> None:
        self._encoding, self._design = encoding, design
        self.sizes = sizes = Sizes(*np.exp(logs[:SHARED]).tolist())
        relevance, own = np.exp(logs[SHARED:].astype(np.float32)).reshape(2, -1)
        self.relevance: Array = relevance / max(1, int(encoding.free.sum()))
        self._stretch = np.sqrt(0.4 * sizes.closeness * self.relevance)[encoding.position_owners]
        heights = np.sqrt(sizes.additive * self.relevance * own)[encoding.effect_owners]
        self._heights = np.ones_like(encoding.leaning)  # those of the guides stay 1
        self._heights[: len(heights)] = heights
        self._positions = design.positions * self._stretch
        self._effects = design.effects * self._heights
        self._expected = self._effects @ encoding.leaning  # the prior mean
        self._joint = likeness(self._positions, self._positions)
        covariance = self._effects @ self._effects.T.copy()
        # What an observation shows beyond the mean of its calibration over all instances.
        self._scatter = np.empty_like(covariance)
        for first in range(0, len(covariance), 32):
            rows = slice(first, first + 32)
            joint, additive = self._joint[rows], covariance[rows]
            varying = sizes.joint_by_instance * joint + sizes.additive_by_instance * additive
            self._scatter[rows] = design.contrast[rows] * (varying + INSTANCE)
            additive += sizes.joint * joint + self._scatter[rows] + 1
        for size, (places, shares) in zip(sizes[-3:], design.overlaps, strict=True):
            self._scatter.ravel()[places] += size * shares
            covariance.ravel()[places] += size * shares
        for matrix in (self._scatter, covariance):
            matrix[np.ix_(design.defaults, design.defaults)] += PECULIAR_DEFAULT
        self._factor = _factor(covariance)

    def _solve(self, y: Array) -> Array:
        result: Array = lapack.spotrs(self._factor, y, lower=True)[0]
        return result

    def surprise(self, y: Array) -> float:
        """The squared Mahalanobis distance from the prior mean."""
        return float((y - self._expected) @ self._solve(y - self._expected))

    def misfit(self, y: Array) -> float:
        """The negative log marginal likelihood, up to a constant."""
        return self.surprise(y) / 2 + float(np.log(self._factor.diagonal()).sum(dtype=float))

    def gradient(self, y: Array) -> Array:
        """Of the misfit, by the logarithms of the hyperparameters."""
        sizes, design, alpha = self.sizes, self._design, self._solve(y - self._expected)
        lower = lapack.spotri(self._factor, lower=True)[0]
        slope = lower + lower.T  # twice the derivative by each covariance
        np.fill_diagonal(slope, lower.diagonal())
        slope -= np.outer(alpha, alpha)
        crossed = slope * design.contrast
        x, e = self._positions, self._effects
        pull = sizes.joint * slope + sizes.joint_by_instance * crossed
        pull *= self._joint
        pull *= np.sqrt(self._joint)
        by_position = (x * (pull @ x - x * pull.sum(1)[:, None])).sum(0) * 4
        by_instance = sizes.additive_by_instance * (e * (crossed @ e)).sum(0)
        by_effect = (e * (slope @ e)).sum(0) + by_instance - alpha @ e * self._encoding.leaning
        n = len(self.relevance)
        joint = np.bincount(self._encoding.position_owners, by_position, n)
        owners = self._encoding.effect_owners
        own = np.bincount(owners, by_effect[: len(owners)], n)
        overlaps = [slope.ravel()[places] @ shares for places, shares in design.overlaps]
        shared = [
            joint.sum(),
            sizes.joint * np.vdot(slope, self._joint),
            own.sum(),
            sizes.joint_by_instance * np.vdot(crossed, self._joint),
            by_instance.sum(),
            *np.multiply(sizes[-3:], overlaps),
        ]
        result: Array = np.concatenate([shared, joint + own, own]) / 2
        return result

    def functions(
        self, y: Array, boldness: Array, rng: np.random.Generator
    ) -> Callable[[Array, Array], Array]:
        """Maps features to a column for each boldness: 0 is the posterior mean, 1 a sample."""

        def normal(rows: int) -> Array:
            return np.asarray(rng.normal(size=(rows, len(boldness))) * boldness, np.float32)

        count = WAVES if boldness.any() else 0
        waves = rng.normal(size=(len(self._stretch), count)) * np.sqrt(2 * rng.gamma(2, size=count))
        waves, phases = waves.astype(np.float32), 2 * math.pi * rng.random(count, np.float32)
        heights = math.sqrt(2 * self.sizes.joint / WAVES) * normal(count)
        slopes = normal(len(self._heights)) + self._encoding.leaning[:, None]

        def wavy(positions: Array) -> Array:
            result: Array = np.cos(positions @ waves + phases) @ heights
            return result

        # Matheron's rule: a draw from the prior, corrected by what it gets wrong about the data.
        drawn = wavy(self._positions) + self._effects @ slopes
        if count:
            drawn += _factor(self._scatter) @ normal(len(y))
        weights = self._solve(y[:, None] - drawn)
        slopes += self._effects.T @ weights
        level, weights = weights.sum(0), self.sizes.joint * weights

        def values(positions: Array, effects: Array) -> Array:
            positions = positions * self._stretch
            joint = likeness(positions, self._positions) @ weights + wavy(positions)
            result: Array = joint + (effects * self._heights) @ slopes + level
            return result

        return values

    def means(self, y: Array) -> Array:
        """The posterior mean of each observation's calibration, its peculiarity included."""
        result: Array = self._expected + self._shared_times(self._solve(y - self._expected))
        return result

    def doubt(self, a: int, b: int) -> float:
        """The posterior standard deviation of the gap between two observations' calibrations."""
        difference = np.zeros(len(self._joint), np.float32)
        difference[[a, b]] = 1, -1
        gap = self._shared_times(difference)
        return math.sqrt(max(gap[a] - gap[b] - gap @ self._solve(gap), 1e-8))

    def _shared_times(self, weights: Array) -> Array:
        """The product with the part of the covariance that holds on any instance and seed."""
        same, defaults = self._design.calibrations, self._design.defaults
        peculiar = self.sizes.calibration * np.bincount(same, weights)[same]
        peculiar[defaults] += PECULIAR_DEFAULT * weights[defaults].sum()
        additive = self._effects @ (weights @ self._effects) + weights.sum()
        result: Array = self.sizes.joint * (self._joint @ weights) + additive + peculiar
        return result
