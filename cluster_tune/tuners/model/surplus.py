"""What a calibration's worst runs add to its mean, on a scale that compresses bad costs.

On such a scale a gamble that is usually good looks better than a steady calibration, even where
its mean is far worse. So each run's *surplus*, the part of its cost that the scale hides, has a
regression of its own on the parameters.
"""

from collections.abc import Callable

import numpy as np

from cluster_tune.tuners.model.encoding import Array

# The chi-square that a parameter's slopes need, beyond 2 for each. Luck has it once in about 1000.
CERTAIN = 10
MOST_COLUMNS = 128  # the likeliest are taken, as the time is cubic in them


def regress(errors: Array, weights: Array, effects: Array, owners: Array) -> Callable[..., Array]:
    """From calibrations' effects, to the logarithm of the factor by which their means are higher.

    `errors` are the logarithms of the factors by which the runs exceed what was predicted.
    `owners` has the parameter behind each column of the runs' `effects`.
    """
    excess, ridge = errors.clip(1e-6, 30), len(set(owners))
    surplus = np.expm1(excess) - excess
    kept = np.sort(np.argsort(np.abs((surplus - surplus.mean()) @ effects))[-MOST_COLUMNS:])
    effects, owners, centre = effects[:, kept], owners[kept], effects.mean(0)[kept]
    slopes, x = np.zeros(len(kept)), effects - centre
    for _ in range(6):  # Newton's steps, for a gamma distribution with a logarithmic link
        ratios = surplus / np.exp(x @ slopes)
        ratios /= np.average(ratios, weights=weights)
        doubts = np.linalg.inv(x.T * weights * (1 + ratios) / 2 @ x + ridge * np.eye(len(centre)))
        slopes += doubts @ (x.T @ (weights * (ratios - 1)) - ridge * slopes)
    doubts *= max(1, np.average((ratios - 1) ** 2, weights=weights))
    for own in (owners == parameter for parameter in set(owners)):
        evidence = slopes[own] @ np.linalg.solve(doubts[own][:, own], slopes[own])
        slopes[own] *= evidence > CERTAIN + 2 * own.sum()
    level = np.log(weights @ surplus / (weights @ np.exp(x @ slopes))) - centre @ slopes
    most = (effects @ slopes).max()
    return lambda own: np.logaddexp(0, (own[:, kept] @ slopes).clip(max=most) + level)
