"""Fits a surrogate to a state's observations, guided by its hints."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from cluster_tune.space import Space
from cluster_tune.tuners.model.design import RunArrays
from cluster_tune.tuners.model.encoding import Array, Encoding, Guide
from cluster_tune.tuners.model.quantity import Fitter
from cluster_tune.tuners.model.scales import scales
from cluster_tune.tuners.model.state import Observation, State, successes
from cluster_tune.tuners.model.surrogate import Surrogate

View = Callable[[Sequence[Observation]], Sequence[Observation]]
# Evidence counts for this share of its runs in deciding when to fit hyperparameters again, since
# the new runs may lie in a part of the space that it says nothing about.
INHERITED_SHARE = 0.1
# A guide is followed while its rank correlation with the tuner's own costs exceeds this. It starts
# with the credit of so many observations, so that a few noisy runs do not dismiss it.
LEAST_AGREEMENT, CREDIT = 0.2, 4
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
        # A default suits one trade-off only, and a front often runs to the ends of the ranges.
        neutral = bool(state.problem.objectives)
        encoding = Encoding(state.problem.space, calibrations, guides, neutral)
        runs = state.made + int(INHERITED_SHARE * state.inherited)
        return Fitter(encoding, self.fits.setdefault(name, {}), runs, self.rng)

    def surrogate(self, name: str, view: View = list) -> Surrogate:
        """`view` gives observations whose costs are the quantity to be modelled.

        Hints are no evidence, so they are left out once the finalists have been chosen.
        """
        state, observations = self._state, view(self._state.observations)
        if state.finalists or not state.hints:
            return Surrogate(self.fitter(name), observations)
        if name not in state.guides:
            groups = (view(group) for group in state.hints)
            state.guides[name] = [_guide(state.problem.space, g) for g in groups if successes(g)]
        guides = _borne_out(state.problem.space, state.guides[name], successes(observations))
        return Surrogate(self.fitter(f"guided {name}" if guides else name, guides), observations)


def _borne_out(space: Space, guides: list[Guide], own: Sequence[Observation]) -> list[Guide]:
    """The guides whose order of the calibrations agrees with the tuner's own runs.

    A guide that predicts nothing is not harmless: doubt about its slope draws runs to its optimum.
    """
    encoding = Encoding(space, calibrations := [seen.calibration for seen in own])
    runs, points = RunArrays(encoding, own), encoding.points(calibrations)
    costs = _standard_ranks(runs.means(next(scales(runs.costs, runs.instances)).values))

    def agreement(guide: Guide) -> float:
        """Spearman's correlation, after some imagined observations that agree perfectly."""
        return float(costs @ _standard_ranks(guide(points).ravel()) + CREDIT) / (len(own) + CREDIT)

    return [guide for guide in guides if agreement(guide) > LEAST_AGREEMENT]


def _standard_ranks(values: Array) -> Array:
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    result: Array = (ranks - ranks.mean()) / (ranks.std() or 1)
    return result


def _guide(space: Space, hints: Sequence[Observation]) -> Guide:
    """The mean of a model of one source's hints. It depends on nothing else, so it may be kept."""
    encoding = Encoding(space, [seen.calibration for seen in hints])
    return Surrogate(Fitter(encoding, {}, 0, np.random.default_rng(0)), hints).functions(
        np.zeros(1)
    )
