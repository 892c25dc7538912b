"""A first ranking of the changes, from runs that each have a random half of them.

Every run then bears on every change, so 50 changes need far fewer runs than 50 races would. Changes
that work only together show too, since a quarter of the runs have both.
"""

from collections.abc import Sequence

import numpy as np

from cluster_tune.analysis.ablation.changes import Changes, Subset
from cluster_tune.analysis.ablation.sample import Asking, Sample
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.space import Random

_ROUNDS = 8  # of the fit


class Screening:
    """Runs a random half of the changes against the other half, on one pair after another."""

    def __init__(self, changes: Changes, sample: Sample, rng: Random) -> None:
        self._changes, self._sample, self._rng = changes, sample, rng
        self._order = sorted(changes.all)
        self._halves: list[tuple[Subset, Subset]] = []
        self._costs = np.empty((0, 2))

    def rank(self, base: Subset, varied: Sequence[int], count: int) -> Asking[list[int]]:
        """Add `count` comparisons in which all have `base`. Gives every change, the best first."""
        start, halves = len(self._halves), [self._split(base, varied) for _ in range(count)]
        wanted = [
            (calibration, int((start + j) % self._sample.size))
            for j, both in enumerate(halves)
            for half in both
            if (calibration := self._changes.calibration(half))
        ]
        costs = yield from self._sample.costs(wanted, brief=True)
        self._halves += halves
        self._costs = np.concatenate([self._costs, costs.reshape(-1, 2)])
        design = np.array([[(i in a) - (i in b) for i in self._order] for a, b in self._halves])
        # Effects on positive costs tend to multiply, and instances differ in scale.
        outcomes = np.log(self._costs) if self._costs.min() > 0 else self._costs
        effects = sparse_effects(design.astype(float), outcomes[:, 0] - outcomes[:, 1])
        return [self._order[j] for j in np.argsort(effects, kind="stable")]

    def _split(self, base: Subset, varied: Sequence[int]) -> tuple[Subset, Subset]:
        shuffled, middle = list(self._rng.shuffled(varied)), sum(self._rng.below(2) for _ in varied)
        part = self._changes.allowed_part
        return part(base, shuffled[:middle]), part(base, shuffled[middle:])


def sparse_effects(design: Floats, outcomes: Floats) -> Floats:
    """Ridge regression that learns to shrink large effects less, so that few rows suffice.

    The effects are in units of the outcomes' size, and rounded so that processors agree on ties.
    """
    size = np.sqrt(np.mean(outcomes**2))
    if not size:
        return np.zeros(design.shape[1])
    outcomes, count = outcomes / size, design.shape[1]
    variances, noise = np.full(count, 1 / count), 0.5
    for _ in range(_ROUNDS):
        effects = np.linalg.solve(
            design.T @ design + np.diag(noise / variances), design.T @ outcomes
        )
        variances = effects**2 + noise / len(outcomes)
        noise = max(1e-4, float(np.mean((outcomes - design @ effects) ** 2)))
    return np.asarray(np.round(effects, 9), np.float64)
