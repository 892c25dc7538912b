"""Where a calibration's own runs disagree with a surrogate."""

import numpy as np
from scipy.special import stdtrit

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.surrogate import Surrogate

CONFIRMED = 3  # runs, after which a calibration's own results may overrule the model
OVERRULING = 0.975  # the one-sided confidence with which they must differ from it
Scores = dict[Calibration, float]


def residuals(model: Surrogate) -> Array:
    """What each run shows beyond its calibration's score and its instance's level."""
    runs = model.runs
    errors = model.scale.values - model.scores[runs.owners]
    errors -= errors.mean()
    # An instance's level is shrunk as if it had one more run, without error.
    levels = np.bincount(runs.instances, errors) / (np.bincount(runs.instances) + 1)
    result: Array = errors - levels[runs.instances]
    return result


def checked_scores(model: Surrogate, errors: Array) -> tuple[Scores, Scores]:
    """Each calibration's score, and its face value: the score by its own runs alone.

    A smooth model takes a narrow optimum for luck, even if several runs agree on it. So a score
    moves towards its face value, the more so the clearer the difference is.
    """
    runs = model.runs
    rows = {c: row for row, c in enumerate(dict.fromkeys(runs.calibrations))}
    owners = np.array([rows[c] for c in runs.calibrations])[runs.owners]
    counts = np.bincount(owners)
    gaps, freedom = np.bincount(owners, errors) / counts, np.maximum(counts - 1, 1)
    variances = np.bincount(owners, (errors - gaps[owners]) ** 2) / freedom / counts
    doubts = stdtrit(freedom, OVERRULING) ** 2 * variances
    trust = (counts >= CONFIRMED) * np.maximum(1 - doubts / np.maximum(gaps**2, 1e-30), 0)
    modelled = np.array([model.score(c) for c in rows])
    checked, face = (modelled + trust * gaps).tolist(), (modelled + gaps).tolist()
    return dict(zip(rows, checked, strict=True)), dict(zip(rows, face, strict=True))
