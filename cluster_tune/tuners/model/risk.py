"""Which calibrations fail more often than they need to."""

from collections.abc import Callable, Sequence

import numpy as np

from cluster_tune.tuners.model.design import RunArrays
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.process import Sizes
from cluster_tune.tuners.model.quantity import Fitter, Quantity
from cluster_tune.tuners.model.state import Observation, successes

MEDIANS = Sizes(1.5, 0.1, 0.05, 0.02, 0.05, 0.02, 0.01, 0.3)  # of the prior
TOLERATED = 0.03  # a share of failures, above that of the safer calibrations


class Risk:
    """A model of the share of failed runs. A danger is the part of it beyond what is tolerated."""

    def __init__(self, fitter: Fitter, observations: Sequence[Observation]) -> None:
        runs, self._rng = RunArrays(fitter.encoding, observations), fitter.rng
        failed, design = np.isnan(runs.costs), runs.design(np.ones(runs.instances.max() + 1))
        process = fitter.process("risk", MEDIANS, runs, design, failed)
        self._share = Quantity(process, runs.means(failed))
        shares = dict(zip(runs.calibrations, self._share.means.tolist(), strict=True))
        # Where even safe calibrations fail now and then, small differences are luck.
        working = [shares[seen.calibration] for seen in successes(observations)]
        safe = max(float(np.quantile(working, 0.2)), 0)
        self._tolerated = safe + TOLERATED + 0.15 * safe**0.5
        self.dangers = {c: max(share - self._tolerated, 0) for c, share in shares.items()}

    def function(self) -> Callable[[Array, Array], Array]:
        """Maps features to one column of dangers. Doubt about them is not worth exploring."""
        share = self._share.functions(np.zeros(1), self._rng)
        return lambda *features: np.maximum(share(*features) - self._tolerated, 0)
