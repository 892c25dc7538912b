"""Fits a surrogate to a state's observations, guided by its hints."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from cluster_tune.space import Space
from cluster_tune.tuners.model.encoding import Encoding, Guide
from cluster_tune.tuners.model.quantity import Fitter
from cluster_tune.tuners.model.state import Observation, State, successes
from cluster_tune.tuners.model.surrogate import Surrogate

View = Callable[[Sequence[Observation]], Sequence[Observation]]
# Evidence counts for this share of its runs in deciding when to fit hyperparameters again, since
# the new runs may lie in a part of the space that it says nothing about.
INHERITED_SHARE = 0.1
_THREAD_POOLS = ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """More threads would change the rounding, and take the workers' CPUs."""
    limit: AbstractContextManager[Any] = _THREAD_POOLS.limit(limits=1)
    return limit


class Fitting:
    """One round of fits. `fits` collects their hyperparameters, for the next round."""

    def __init__(self, state: State, seed: int) -> None:
        self._state, self.rng = state, np.random.default_rng(seed)
        self.fits = {name: dict(own) for name, own in (state.fits or {}).items()}

    def fitter(self, name: str, guides: Sequence[Guide] = ()) -> Fitter:
        state = self._state
        calibrations = [seen.calibration for seen in state.observations]
        encoding = Encoding(state.problem.space, calibrations, guides)
        runs = state.made + int(INHERITED_SHARE * state.inherited)
        return Fitter(encoding, self.fits.setdefault(name, {}), runs, self.rng)

    def surrogate(self, name: str, view: View = list) -> Surrogate:
        """`view` gives observations whose costs are the quantity to be modelled.

        Hints are no evidence, so they are left out once the finalists have been chosen.
        """
        state = self._state
        if state.finalists or not state.hints:
            return Surrogate(self.fitter(name), view(state.observations))
        if name not in state.guides:
            groups = (view(group) for group in state.hints)
            state.guides[name] = [_guide(state.problem.space, g) for g in groups if successes(g)]
        fitter = self.fitter(f"guided {name}", state.guides[name])
        return Surrogate(fitter, view(state.observations))


def _guide(space: Space, hints: Sequence[Observation]) -> Guide:
    """The mean of a model of one source's hints. It depends on nothing else, so it may be kept."""
    encoding = Encoding(space, [seen.calibration for seen in hints])
    return Surrogate(Fitter(encoding, {}, 0, np.random.default_rng(0)), hints).functions(
        np.zeros(1)
    )
