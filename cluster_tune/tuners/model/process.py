"""A Gaussian process for what a calibration adds to every run, on whichever instance."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from cluster_tune.tuners.model.encoding import Array, Encoding


class Sizes(NamedTuple):
    """The hyperparameters that all parameters share."""

    closeness: float  # the inverse square of a typical length scale
    joint: float  # the variance of a term that is smooth in all parameters at once
    additive: float  # of the terms for each parameter on its own, in all
    peculiar: float  # of whatever is peculiar to one calibration
    tilt: float  # how its effect differs between cheap and dear instances, over that effect
    luck: float  # of what a seed adds to all runs that have it
    special: float  # what a calibration does on one instance, over what it does on all
    noise: float  # a factor on the variance of what is observed


# Log-normal priors: the shared sizes, and then the weights. Those are each parameter's relevance,
# and for each axis of the sources how fast agreement falls along it.
SHARED = len(Sizes._fields)
MEDIANS = Sizes(1, 0.6, 0.4, 0.01, 1, 0.02, 0.2, 1)
SPREADS = Sizes(1, 1.2, 1.2, 1.2, 1, 1.2, 0.5, 1)
WEIGHT = -0.5, 1.5  # a mean and a spread
# The variance of what is peculiar to a stated default or a start. Its author may have found a
# narrow optimum that a smooth model would flatten, so it is judged mostly by its own runs.
PECULIAR_STATED = 0.09
CONSTANT = 4  # the variance of what all calibrations share
WAVES = 80  # random features that stand in for the joint term in a sampled function

Functions = Callable[[Array, Array, Array | None], Array]


class Rows(NamedTuple):
    """The calibrations that have been run, once for each source."""

    encoding: Encoding
    positions: Array
    effects: Array
    sources: Array
    places: Array  # the coordinates of each source; the first is the origin
    stated: Array  # whether each is the stated default or a start
    size: float = 1  # a factor on the variances that are expected
    special: bool = False  # whether a calibration may have its own effect on each instance


def likeness(a: Array, b: Array) -> Array:
    """The rational quadratic kernel (1 + |a − b|²)⁻²: smooth, and a mix of many length scales."""
    result: Array = np.column_stack([-2 * a, 1 + (a * a).sum(1), np.ones(len(a), a.dtype)]) @ b
    result *= result
    return np.reciprocal(result, out=result)


def anchors(b: Array) -> Array:
    """Points in the form that `likeness` takes second."""
    return np.vstack([b.T, np.ones(len(b), b.dtype), (b * b).sum(1)])


def _single(*arrays: Array) -> list[Array]:
    """In single precision, which halves the time of a search."""
    return [array.astype(np.float32) for array in arrays]


def prior(rows: Rows) -> tuple[Array, Array]:
    """The means and the spreads of the hyperparameters' logarithms."""
    weights = len(rows.encoding.free) + rows.places.shape[1]
    spreads = SPREADS._replace(noise=SPREADS.noise if rows.size == 1 else 1e-3)  # of a chance
    medians = np.array(MEDIANS) * rows.size ** np.array([0, 1, 1, 1, 0, 0, 0, 0])
    shared = zip(np.log(medians), spreads, strict=True)
    means, deviations = np.array([*shared, *[WEIGHT] * weights]).T
    return means, deviations


def _inverted(matrix: Array) -> tuple[Array, Array, float]:
    """The inverse of a covariance, its Cholesky factor, and half its log determinant."""
    factor = lapack.dpotrf(matrix.T, lower=True)[0]
    lower = lapack.dpotri(factor, lower=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse, factor, float(np.log(factor.diagonal()).sum())


class Process:
    """The covariance of some rows, under the logarithms of the hyperparameters."""

    def __init__(self, rows: Rows, logs: Array) -> None:
        self._rows, encoding, n = rows, rows.encoding, len(rows.encoding.free)
        sizes = Sizes(*np.exp(logs[:SHARED]).tolist())
        self.sizes = sizes._replace(special=sizes.special * rows.special)
        relevance, self._discord = np.split(np.exp(logs[SHARED:]), [n])
        self.relevance: Array = relevance / max(1, int(encoding.free.sum()))
        self._stretch = np.sqrt(0.4 * sizes.closeness * self.relevance)[encoding.position_owners]
        self._heights = np.sqrt(sizes.additive * self.relevance)[encoding.effect_owners]
        self._positions = rows.positions * self._stretch
        self._effects = rows.effects * self._heights
        self.expected: Array = self._effects @ encoding.leaning  # the prior mean
        self._distances = np.abs(rows.places[:, None] - rows.places)
        self.agreement = np.exp(-self._distances @ self._discord)  # between each two sources
        self._joint = likeness(self._positions, anchors(self._positions))
        self._whole = sizes.joint * self._joint + self._effects @ self._effects.T.copy()
        self._mixed = bool(rows.sources.any())
        self.smooth = self._agreeing(self._whole, self.agreement)  # without what is peculiar
        self._peculiar = variances = sizes.peculiar + PECULIAR_STATED * rows.stated
        self._precision, _, self._volume = _inverted(self.smooth + np.diag(variances) + CONSTANT)

    def _agreeing(self, matrix: Array, agreement: Array) -> Array:
        sources = self._rows.sources
        return matrix * agreement[sources][:, sources] if self._mixed else matrix

    def observe(self, precision: Array, pulls: Array) -> None:
        """Takes the likelihood's curvature, which it overwrites, and its slope at the prior mean.

        `pulls` has the slopes by the rows' tilts, if they have any, and last by their effects.
        """
        parts, n = pulls.shape
        precision.reshape(parts, n, parts, n)[range(parts), :, range(parts)] += self._precision
        inverse, factor, volume = _inverted(precision)
        self.covariances, self._factor = inverse.reshape(parts, n, parts, n), factor[-n:, -n:]
        self.covariance, self.volume = inverse[-n:, -n:], parts * self._volume + volume
        self.shifts = (inverse @ pulls.ravel()).reshape(parts, n)  # from the prior means
        self.mean, self._alpha = self.expected + self.shifts[-1], self._precision @ self.shifts[-1]

    def gradient(self, special: Array, noise: Any, luck: Any) -> Array:
        """Of the misfit, by the logarithms of the hyperparameters.

        The arguments are twice its derivatives within the instances: by each entry of `smooth`,
        and by two of the logarithms.
        """
        sizes, encoding, alpha = self.sizes, self._rows.encoding, self._alpha
        moments = [
            self._precision @ (self.covariances[k, :, k] + np.outer(shift, shift))
            for k, shift in enumerate(self.shifts)
        ]
        # Twice the derivative by each prior covariance.
        shared = len(moments) * self._precision - sum(moments) @ self._precision
        tilt = sum(len(alpha) - own.trace() for own in moments[:-1])
        slope = self._agreeing(shared + special, self.agreement)
        x, e, pull = self._positions, self._effects, sizes.joint * slope * self._joint
        by_joint = pull.sum()
        pull *= np.sqrt(self._joint)
        by_position = (x * (pull @ x - x * pull.sum(1)[:, None])).sum(0) * 4
        by_effect = (e * (slope @ e)).sum(0) - alpha @ e * encoding.leaning
        joint = np.bincount(encoding.position_owners, by_position, len(self.relevance))
        own = np.bincount(encoding.effect_owners, by_effect, len(self.relevance))
        members = np.eye(len(self.agreement))[self._rows.sources]
        by_sources = members.T @ (slope * self._whole) @ members
        discord = -np.tensordot(by_sources, self._distances) * self._discord
        peculiar = sizes.peculiar * shared.trace()
        scatter = [peculiar, tilt, luck, np.vdot(special, self.smooth), noise]
        slopes: list[Any] = [[joint.sum(), by_joint, own.sum()], scatter, joint + own, discord]
        return np.asarray(np.concatenate(slopes) / 2)

    def functions(self, boldness: Array, anchor: Array, rng: np.random.Generator) -> Functions:
        """Functions for full runs, one for each boldness: 0 is the posterior mean, 1 a sample.

        They take features, and perhaps each point's row (−1 for none) to heed what is peculiar.
        All have the same mean over the rows, with the weights `anchor`.
        """

        def normal(rows: int) -> Array:
            return np.asarray(rng.standard_normal((rows, len(boldness)), np.float32) * boldness)

        sources, count = self._rows.sources, WAVES if boldness.any() else 0
        waves = rng.normal(size=(len(self._stretch), count)) * np.sqrt(2 * rng.gamma(2, size=count))
        phases = math.tau * rng.random(count)
        heights = math.sqrt(2 * self.sizes.joint / WAVES) * normal(count)
        slopes, trust = normal(len(self._heights)), self.agreement[0]

        waves, phases, heights, stretch, known = _single(
            waves, phases, heights, self._stretch, self._positions
        )

        def wavy(positions: Array) -> Array:
            return np.asarray(np.cos(positions @ waves + phases) @ heights)

        # Matheron's rule: a draw from the prior, corrected by what it gets wrong about the data.
        peculiar = np.sqrt(self._peculiar)[:, None] * normal(len(sources))
        drawn = trust[sources, None] * (wavy(known) + self._effects @ slopes)
        drawn += peculiar
        if self._mixed and count:  # what the other sources do not share with full runs
            rest = self._agreeing(self._whole, self.agreement - np.outer(trust, trust))
            drawn += np.linalg.cholesky(rest + 1e-6 * np.eye(len(rest))) @ normal(len(rest))
        doubts = solve_triangular(self._factor, normal(len(sources)), "T", True, check_finite=False)
        weights = self._alpha[:, None] + self._precision @ (doubts - anchor @ doubts - drawn)
        peculiar += self._peculiar[:, None] * weights
        level = CONSTANT * weights.sum(0)
        weights *= trust[sources, None]
        slopes += self._effects.T @ weights + self._rows.encoding.leaning[:, None]
        slopes, weights = _single(self._heights[:, None] * slopes, self.sizes.joint * weights)
        others = anchors(known)

        def values(positions: Array, effects: Array, rows: Array | None = None) -> Array:
            positions = positions * stretch
            joint = likeness(positions, others) @ weights + wavy(positions)
            result: Array = joint + effects @ slopes + level
            if rows is not None:
                unknown = math.sqrt(self.sizes.peculiar) * normal(len(rows))
                result += np.where(rows[:, None] < 0, unknown, peculiar[rows])
            return result

        return values
