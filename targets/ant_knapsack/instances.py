"""Multidimensional knapsack instances: generated ones, and the bound that scores them."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cluster_tune.errors import InputError

MOST_OBJECTS = 5000  # the pheromone then takes 100 MB
MOST_DIMENSIONS = 200
LARGEST_NUMBER = 1e12  # sums of whole numbers stay exact, and single precision cannot overflow

_NAME = re.compile(r"mkp_(\d{1,9})_(\d{1,9})_(\d{1,9}):(\d{1,18})", re.IGNORECASE)


class Instance(NamedTuple):
    profits: NDArray[np.float64]
    weights: NDArray[np.float64]  # [dimension, object]
    capacities: NDArray[np.float64]
    best_known: float  # 0 if there is none


def generate(name: str) -> Instance:
    """The instance `mkp_M_N_T:SEED` in Chu and Beasley's manner; T is the tightness in per cent."""
    match = _NAME.fullmatch(name)
    if not match:
        raise InputError(
            f"'{name}' is not a knapsack instance; write mkp_DIMENSIONS_OBJECTS_TIGHTNESS:SEED, "
            "such as mkp_5_100_25:7"
        )
    m, n, tightness, seed = map(int, match.groups())
    if not (0 < m <= MOST_DIMENSIONS and 0 < n <= MOST_OBJECTS and 0 < tightness <= 100):
        raise InputError(
            f"knapsack instance '{name}' must have 1 to {MOST_DIMENSIONS} dimensions, "
            f"1 to {MOST_OBJECTS} objects and a tightness of 1 to 100 per cent"
        )
    # Only the raw stream is the same in every NumPy version.
    bits = np.random.PCG64([m, n, tightness, seed]).random_raw((m + 1, n))
    draws = (bits >> np.uint64(11)) * 2.0**-53
    weights = np.floor(draws[:m] * 1000) + 1
    profits = np.floor(weights.sum(axis=0) / m + 500 * draws[m])
    return Instance(profits, weights, weights.sum(axis=1) * tightness // 100, 0.0)


def lp_bound(instance: Instance) -> float:
    """The highest profit if objects could be cut. No solution exceeds it."""
    from scipy.optimize import linprog

    # The solver's tolerances suit numbers near 1.
    unit = instance.profits.max() or 1.0
    scales = np.maximum(instance.weights.max(axis=1), 1e-9)
    weights, capacities = instance.weights / scales[:, None], instance.capacities / scales
    result = linprog(-instance.profits / unit, weights, capacities, bounds=(0, 1))
    # Any prices for the capacities give a true bound, however loosely the solver converged.
    prices = np.maximum(-result.ineqlin.marginals, 0) * unit / scales
    surpluses = np.maximum(instance.profits - prices @ instance.weights, 0)
    bound = prices @ instance.capacities + surpluses.sum()
    return float(f"{bound:.9g}")  # the last digits differ between solver versions and CPUs
