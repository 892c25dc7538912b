"""What the model advises where the cost is the only objective."""

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.fitting import Fitting
from cluster_tune.tuners.model.planner import Conclusion
from cluster_tune.tuners.model.referee import TO_ELIMINATE, TO_OVERRULE, Referee
from cluster_tune.tuners.model.search import ROUNDS, boldnesses, propose
from cluster_tune.tuners.model.state import State, count_runs

# The race's share of the budget, and its share while the default is not clearly beaten.
RACE_SHARE, CLOSE_RACE_SHARE = 0.08, 0.12
# Late in the search, half of each batch goes to the default while it is unclear whether a rival
# beats it, up to a share of the budget. Rivals need fewer runs, as their neighbours speak for them.
LATE, DEFAULT_SHARE = 2 / 3, 0.15
MAX_FINALISTS, OBSERVATIONS_PER_FINALIST = 4, 8
# The first finalist is the centre of the optima of so many sampled functions, of this boldness,
# and of as many of the best that were run. Luck moves it less than the optimum of the model's mean.
OPTIMA, OPTIMA_BOLDNESS = 24, 0.55
ROUNDS_PER_PARAMETER, MOST_ROUNDS = 1.5, 20  # of the search for a function's optimum


class CostAdviser:
    """The planner's `Adviser` for a job with one objective and no constraints."""

    def __init__(self, state: State, seed: int) -> None:
        fitting = Fitting(state, seed)
        self._state, self._model, self.fits = state, fitting.surrogate("cost"), fitting.fits
        self._referee = Referee(state, self._model)

    def verdict(self) -> Conclusion:
        return Conclusion(self._referee.answer(), {})

    def proposals(self, count: int, strangers: list[Calibration], budget: int) -> list[Calibration]:
        optima = self._optima(boldnesses(self._model, count, budget), strangers)
        default = self._state.default
        return [default] * (count // 2) + optima if default and self._in_doubt(budget) else optima

    def _in_doubt(self, budget: int) -> bool:
        """Whether the default should have more runs now."""
        state = self._state
        if state.inherited + state.made + count_runs(state.running) < LATE * budget:
            return False
        own = (o for o in (*state.finished, *state.running) if o.calibration == state.default)
        close = abs(self._referee.lead_over_default()) < TO_OVERRULE
        return close and count_runs(own) < DEFAULT_SHARE * budget

    def _optima(self, boldness: Array, strangers: list[Calibration]) -> list[Calibration]:
        rounds = int(ROUNDS_PER_PARAMETER * self._model.encoding.free.sum())
        return propose(self._model, boldness, strangers, min(max(rounds, ROUNDS), MOST_ROUNDS))

    def race_runs(self, budget: float) -> float:
        """A race that has begun is not called off because the default has fallen behind."""
        lead = 0 if self._state.finalists else self._referee.lead_over_default()
        return budget * (CLOSE_RACE_SHARE if lead < TO_ELIMINATE else RACE_SHARE)

    def nominees(self, left: int, repeats: int) -> list[Calibration]:
        """The centre of plausible optima, the best that were run, the optimum, and the holders."""
        model, holders = self._model, self._referee.holders
        optimum, ranked = self._optima(np.zeros(1), []), model.ranked()
        plausible = self._optima(np.full(OPTIMA, OPTIMA_BOLDNESS), [])
        centre = model.encoding.centre(plausible + ranked[:OPTIMA])
        found = dict.fromkeys([centre, ranked[0], *optimum, model.luckiest, *plausible, *ranked])
        return [*[c for c in found if c and c not in holders][: _field(left, repeats)], *holders]

    def survivors(self, left: int, repeats: int) -> list[Calibration]:
        """While the default is not even probably beaten, it meets one rival alone."""
        duel = self._referee.lead_over_default() < TO_OVERRULE
        return self._referee.survivors(1 if duel else _field(left, repeats))


def _field(left: int, repeats: int) -> int:
    """How many finalists can be told apart with the runs that are left."""
    return min(MAX_FINALISTS, max(2, left // (OBSERVATIONS_PER_FINALIST * repeats)))
