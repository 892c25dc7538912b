"""What a calibration's worst runs add to its mean, on a scale that compresses bad costs.

On such a scale a gamble that is usually good looks better than a steady calibration, even where
its mean is far worse. So each run's *surplus*, the part of its cost that the scale hides, has a
regression of its own on the parameters.
"""

from collections.abc import Callable

import numpy as np

from cluster_tune.tuners.model.encoding import Array

CERTAIN = 3.5  # standard errors that a slope must have, or the luck of a few runs would set it


def regress(errors: Array, effects: Array, weights: Array, ridge: int) -> Callable[[Array], Array]:
    """From calibrations' effects, to the logarithm of the factor by which their means are higher.

    `errors` are the logarithms of the factors by which the runs exceed what was predicted.
    """
    excess, centre = errors.clip(1e-6, 30), effects.mean(0)
    surplus, x = np.expm1(excess) - excess, effects - centre
    slopes = np.zeros(len(centre))
    for _ in range(6):  # Newton's steps, for a gamma distribution with a logarithmic link
        ratios = surplus / np.exp(x @ slopes)
        ratios /= np.average(ratios, weights=weights)
        doubts = np.linalg.inv(x.T * weights * (1 + ratios) / 2 @ x + ridge * np.eye(len(centre)))
        slopes += doubts @ (x.T @ (weights * (ratios - 1)) - ridge * slopes)
    variances = doubts.diagonal() * max(1, np.average((ratios - 1) ** 2, weights=weights))
    slopes *= slopes**2 > CERTAIN**2 * variances
    level = np.log(weights @ surplus / (weights @ np.exp(x @ slopes))) - centre @ slopes
    most = (effects @ slopes).max()
    return lambda own: np.logaddexp(0, (own @ slopes).clip(max=most) + level)
