"""A Gaussian process for a calibration's slowness: how much it adds to the log cost of any run."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, lapack

from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.process import likeness

CONSTANT = 4.0  # the variance of the term that all calibrations share
CLOSENESS = 1.2  # the squared distance, in the joint term, that a change of every parameter makes
WAVES = 128  # random features that stand in for the joint term in a sampled function


class Variances(NamedTuple):
    """The sizes of the process's terms. The defaults are their priors."""

    additive: float = 0.3  # each parameter on its own, summed over the parameters
    joint: float = 0.033  # smooth in all parameters at once
    peculiar: float = 0.007  # to one calibration


def _updated(squares: Array | float, freedom: Array | float, prior: Array | float) -> Array:
    """MacKay's estimate of a variance, with a prior that counts as one observation."""
    return np.asarray((squares + prior) / (freedom + 1))


class SlownessProcess:
    """It is told of each calibration by a Gaussian message: a precision, and a mean times that.

    Each effect has a variance of its own, so that one value of one parameter may do far more than
    all the others. The process for other costs has no such room, and fits too slowly for this use.
    """

    def __init__(self, encoding: Encoding, points: Array, variances: Variances) -> None:
        self.encoding, self.variances = encoding, variances
        self._positions, self._effects = (x.astype(float) for x in encoding.features(points))
        self._free = max(1, int(encoding.free.sum()))
        self._next_heights = np.full(self._effects.shape[1], variances.additive / self._free)

    def learn(self, precision: Array, weighted: Array) -> None:
        """Condition on the messages, and adjust the variances for the next call."""
        encoding, effects = self.encoding, self._effects
        self._sizes, self._heights = sizes, heights = self.variances, self._next_heights
        owners, count = encoding.effect_owners, len(encoding.free)
        relevance = np.bincount(owners, heights, count) / np.bincount(owners, None, count).clip(1)
        self.relevance: Array = (relevance + 1e-12) / (relevance + 1e-12).sum()
        self._stretch = np.sqrt(CLOSENESS * self.relevance)[encoding.position_owners]
        self._leaning = math.sqrt(sizes.additive / self._free) * encoding.leaning
        self._places = self._positions * self._stretch
        joint = likeness(self._places, self._places)
        self._noise = sizes.peculiar + 1 / precision.clip(1e-4)
        self._seen = weighted / precision.clip(1e-4)
        covariance = (effects * heights) @ effects.T + sizes.joint * joint + CONSTANT
        covariance[np.diag_indices(len(joint))] += self._noise
        lower = lapack.dpotri(cho_factor(covariance, True, check_finite=False)[0], True)[0]
        self._inverse = inverse = np.tril(lower) + np.tril(lower, -1).T
        alpha = inverse @ (self._seen - effects @ self._leaning)
        # What all the other calibrations say of each one.
        self.prior_mean: Array = self._seen - alpha / inverse.diagonal()
        self.prior_variance: Array = (1 / inverse.diagonal() - self._noise).clip(0) + sizes.peculiar
        self._adjust(alpha, joint)

    def _adjust(self, alpha: Array, joint: Array) -> None:
        sizes, heights, effects, inverse = self._sizes, self._heights, self._effects, self._inverse
        owners, count = self.encoding.effect_owners, len(self.encoding.free)
        squares = (heights * (alpha @ effects)) ** 2
        freedom = heights * (effects * (inverse @ effects)).sum(0)
        usual = sizes.additive / self._free
        group = _updated(
            np.bincount(owners, squares, count), np.bincount(owners, freedom, count), usual
        )
        self._next_heights = _updated(squares, freedom, group[owners])
        # The largest effects have variances of their own, and must not widen the others' prior.
        tamed = 1.3 * np.minimum(squares, 4 * usual).sum() * self._free
        evidence = (
            (tamed, freedom.sum()),
            (sizes.joint**2 * alpha @ joint @ alpha, sizes.joint * np.vdot(inverse, joint)),
            (sizes.peculiar**2 * alpha @ alpha, sizes.peculiar * np.trace(inverse)),
        )
        self.variances = Variances(
            *(
                float(_updated(*own, prior))
                for own, prior in zip(evidence, Variances(), strict=True)
            )
        )

    def functions(self, boldness: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Maps points to a column for each boldness: 0 is the posterior mean, 1 a sample."""

        def normal(rows: int) -> Array:
            return np.asarray(rng.normal(size=(rows, len(boldness))) * boldness)

        joint = self._sizes.joint
        waves = rng.normal(size=(len(self._stretch), WAVES)) * np.sqrt(2 * rng.gamma(2, size=WAVES))
        phases = rng.uniform(0, 2 * math.pi, WAVES)
        amplitudes = math.sqrt(2 * joint / WAVES) * normal(WAVES)
        slopes = np.sqrt(self._heights)[:, None] * normal(len(self._heights))
        slopes += self._leaning[:, None]

        def wavy(places: Array) -> Array:
            result: Array = np.cos((places @ waves + phases).astype(np.float32)) @ amplitudes
            return result

        # Matheron's rule: a draw from the prior, corrected by what it gets wrong about the data.
        drawn = wavy(self._places) + self._effects @ slopes
        drawn += np.sqrt(self._noise)[:, None] * normal(len(drawn))
        weights = self._inverse @ (self._seen[:, None] - drawn)
        slopes += self._heights[:, None] * (self._effects.T @ weights)

        def values(points: Array) -> Array:
            positions, effects = self.encoding.features(points)
            places = positions * self._stretch
            smooth = joint * likeness(places, self._places) @ weights + wavy(places)
            result: Array = smooth + effects @ slopes
            return result

        return values
