"""A first ranking of the changes, from runs that each have a random half of them.

Every run then bears on every change, so 50 changes need far fewer runs than 50 races would. Changes
that work only together show too, since a quarter of the runs have both.
"""

import numpy as np

from cluster_tune.analysis.ablation.changes import Changes, Subset
from cluster_tune.analysis.ablation.sample import Asking, Sample
from cluster_tune.space import Random

_RIDGE = 0.5  # for each change: the noise is taken to have half the variance of all their effects
_DIGITS = 9  # of an effect, so that processors agree on ties


def screened(changes: Changes, sample: Sample, count: int, rng: Random) -> Asking[list[int]]:
    """Run one half against the other on `count` pairs. Gives every change, the best first."""
    order = sorted(changes.all)
    halves = [_halves(changes, list(rng.shuffled(order)), rng) for _ in range(count)]
    wanted = [
        (calibration, int(j % sample.size))
        for j, both in enumerate(halves)
        for half in both
        if (calibration := changes.calibration(half))
    ]
    costs = yield from sample.costs(wanted, brief=True)
    # Effects on positive costs tend to multiply, and instances differ in scale.
    first, second = (np.log(costs) if costs.min() > 0 else costs).reshape(-1, 2).T
    design = np.array([[(i in a) - (i in b) for i in order] for a, b in halves], float)
    ridge = _RIDGE * len(order) * np.eye(len(order))
    effects = np.linalg.solve(design.T @ design + ridge, design.T @ (first - second))
    effects = np.round(effects / (abs(effects).max() or 1), _DIGITS)
    return [order[j] for j in np.argsort(effects, kind="stable")]


def _halves(changes: Changes, shuffled: list[int], rng: Random) -> tuple[Subset, Subset]:
    middle = sum(rng.below(2) for _ in shuffled)
    return changes.allowed_part(shuffled[:middle]), changes.allowed_part(shuffled[middle:])
