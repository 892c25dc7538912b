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


def fit(
    codes: Integers, ordered: Sequence[bool], outcomes: Floats, weights: Floats
) -> tuple[Floats, float]:
    """A curve for each parameter, and the cross-validated share of variance that they explain.

    `codes` has a row for each calibration, in random order: each parameter's level, or −1.
    """
    rows, parameters = np.nonzero(codes >= 0)
    cells = (np.ones(len(rows)), (parameters * LEVELS + codes[rows, parameters], rows))
    design = sparse.csr_array(cells, shape=(len(ordered) * LEVELS, len(codes)))
    # There is a fit without each fold, and a last one with every calibration.
    unseen = np.arange(len(codes)) % _FOLDS == np.arange(_FOLDS + 1)[:, None]
    seen = weights * ~unseen
    smoothers = [_smoothers((design @ own).reshape(-1, LEVELS), ordered) for own in seen]
    residuals = outcomes - (seen @ outcomes / seen.sum(axis=1))[:, None]
    errors, moves = [np.sum(weights * unseen * residuals**2)], []
    while len(errors) <= min(_ROUNDS, int(np.argmin(errors)) + _PATIENCE):
        for smoother, own, rest in zip(smoothers, seen, residuals, strict=True):
            pulls = (design @ (own * rest)).reshape(-1, LEVELS)
            steps = _RATE * np.einsum("pij,pj->pi", smoother, pulls)
            best = (steps * pulls).sum(axis=1).argmax()  # the curve that lowers the error most
            rest -= np.append(steps[best], 0)[codes[:, best]]
        moves.append((best, steps[best].copy()))  # of the last fit
        errors.append(np.sum(weights * unseen * residuals**2))
    curves = np.zeros((len(ordered), LEVELS))
    for parameter, step in moves[: np.argmin(errors)]:
        curves[parameter] += step
    return curves, float(1 - min(errors) / errors[0]) if errors[0] else 0.0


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
