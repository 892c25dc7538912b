"""The planner's one door to the numerical code."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import encoding_of
from cluster_tune.tuners.model.history import State
from cluster_tune.tuners.model.race import Race
from cluster_tune.tuners.model.search import propose
from cluster_tune.tuners.model.surrogate import Surrogate

BOLDNESS = 0.3, 1.0
_POOLS = ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """More threads would change the rounding, and take the workers' CPUs."""
    limit: AbstractContextManager[Any] = _POOLS.limit(limits=1)
    return limit


class Adviser:
    def __init__(self, state: State, spent: int, seed: int) -> None:
        encoding = encoding_of(state.problem.space)
        self._state = state
        self._surrogate = Surrogate(encoding, state.trials, state.fits, spent, seed)
        self.fits = self._surrogate.fits
        self.race = Race(state, self._surrogate)

    def proposals(self, count: int, strangers: list[Calibration], left: float) -> list[Calibration]:
        boldness = self._surrogate.rng.uniform(*BOLDNESS, count)
        return propose(self._surrogate, boldness, strangers)

    def finalists(self, count: int) -> list[Calibration]:
        """The model's optimum, the best that were run, some plausible optima, and the default."""
        optimum, *plausible = propose(self._surrogate, np.linspace(0, 0.5, 8), []) or [None]
        best = self._surrogate.ranked()
        found = [c for c in dict.fromkeys([optimum, best[0], *plausible, *best]) if c]
        default = self._state.default
        return list(dict.fromkeys(found[:count] + ([default] if default else [])))
