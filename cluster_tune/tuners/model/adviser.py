"""The planner's one door to the numerical code."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Encoding
from cluster_tune.tuners.model.referee import Referee
from cluster_tune.tuners.model.search import propose
from cluster_tune.tuners.model.state import State
from cluster_tune.tuners.model.surrogate import Surrogate

# Plain Thompson sampling has a boldness of 1. Only the answer counts here, and runs that lie
# further apart place an optimum better, provided that there are enough for each parameter.
BOLDNESS_PER_ROOT_RUN, LEAST_BOLD, MOST_BOLD = 0.33, 1.0, 2.2
_THREAD_POOLS = ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """More threads would change the rounding, and take the workers' CPUs."""
    limit: AbstractContextManager[Any] = _THREAD_POOLS.limit(limits=1)
    return limit


class Adviser:
    def __init__(self, state: State, spent: int, seed: int) -> None:
        self._default = state.default
        encoding = Encoding(
            state.problem.space, [observation.calibration for observation in state.observations]
        )
        self._model = Surrogate(encoding, state.observations, state.fits, spent, seed)
        self.fits = self._model.fits
        self.referee = Referee(state, self._model)

    def proposals(self, count: int, strangers: list[Calibration], budget: int) -> list[Calibration]:
        each = budget / max(1, self._model.encoding.free.sum())
        most = np.clip(BOLDNESS_PER_ROOT_RUN * each**0.5, LEAST_BOLD, MOST_BOLD)
        boldness = most * self._model.rng.uniform(0.25, 1, count)
        return propose(self._model, boldness, strangers)

    def finalists(self, count: int) -> list[Calibration]:
        """The model's optimum, the best that were run, some plausible optima, and the default."""
        optima = propose(self._model, np.array([0, 0.5, 0.7, 0.9]), [])
        ranked = self._model.ranked()
        found = dict.fromkeys([*optima[:1], ranked[0], self._model.luckiest, *optima[1:], *ranked])
        rivals = [c for c in found if c != self._default][:count]
        return [*rivals, self._default] if self._default else rivals
