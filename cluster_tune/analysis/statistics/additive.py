"""An additive model of grouped values, boosted one parameter at a time.

Boosting stops when calibrations that it has not seen gain no more. So a parameter that does not
matter gets no curve, even with a hundred parameters and a few hundred calibrations.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from cluster_tune.analysis.statistics.arrays import Floats, Integers

LEVELS = 12
_FOLDS, _ROUNDS, _PATIENCE, _RATE = 5, 400, 25, 0.3
_SHRINKAGE = 2.0  # towards no effect, in calibrations
_STIFFNESS = 1.0  # of an ordered curve, times the root of their number


class _Booster:
    """One fit. Each step moves the curve that would lower the squared error most."""

    def __init__(
        self, design: sparse.csr_array, ordered: Sequence[bool], outcomes: Floats, weights: Floats
    ) -> None:
        self._design, self._weights = design, weights
        self._smoothers = _smoothers((design @ weights).reshape(-1, LEVELS), ordered)
        self.residuals = outcomes - np.average(outcomes, weights=weights)
        self.curves = np.zeros((len(ordered), LEVELS))

    def step(self, codes: Integers) -> None:
        pulls = (self._design @ (self._weights * self.residuals)).reshape(-1, LEVELS)
        steps = np.einsum("pij,pj->pi", self._smoothers, pulls)
        best = (steps * pulls).sum(axis=1).argmax()
        self.curves[best] += _RATE * steps[best]
        self.residuals -= _RATE * np.append(steps[best], 0)[codes[:, best]]


def fit(
    codes: Integers, ordered: Sequence[bool], outcomes: Floats, weights: Floats
) -> tuple[Floats, float]:
    """A curve for each parameter, and the cross-validated share of variance that they explain.

    `codes` has a row for each calibration, in random order: each parameter's level, or −1.
    """
    rows, parameters = np.nonzero(codes >= 0)
    cells = (np.ones(len(rows)), (parameters * LEVELS + codes[rows, parameters], rows))
    design = sparse.csr_array(cells, shape=(len(ordered) * LEVELS, len(codes)))
    unseen = [np.arange(len(codes)) % _FOLDS == fold for fold in range(_FOLDS)]
    folds = [_Booster(design, ordered, outcomes, weights * ~held) for held in unseen]

    def error() -> float:
        pairs = zip(folds, unseen, strict=True)
        return sum(float(weights[held] @ booster.residuals[held] ** 2) for booster, held in pairs)

    errors = [error()]
    while len(errors) <= min(_ROUNDS, int(np.argmin(errors)) + _PATIENCE):
        for booster in folds:
            booster.step(codes)
        errors.append(error())
    whole = _Booster(design, ordered, outcomes, weights)
    for _ in range(np.argmin(errors)):
        whole.step(codes)
    return whole.curves, 1 - min(errors) / errors[0] if errors[0] else 0.0


def _smoothers(counts: Floats, ordered: Sequence[bool]) -> Floats:
    """For each parameter, the matrix from its levels' summed residuals to a curve.

    Curves average zero where the parameter is active, so a parent keeps the credit for that.
    """
    eye, totals = np.eye(LEVELS), counts.sum(axis=1)[:, None, None]
    bends = np.diff(eye, 2, axis=0)
    # Bends count only up to the last level in use, and only where there is an order.
    used = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1] > 0
    stiff = used[:, 2:] * np.array(ordered)[:, None] * 1.0
    penalty = np.einsum("ki,pk,kj->pij", bends, stiff, bends) * _STIFFNESS * np.sqrt(totals)
    inverse = np.linalg.inv(eye * (counts[:, None, :] + _SHRINKAGE) + penalty)
    centring = eye - counts[:, None, :] / np.maximum(totals, 1e-9)
    return np.asarray(centring @ inverse @ centring.transpose(0, 2, 1))
