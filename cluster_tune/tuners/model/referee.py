"""Choosing the answer. The model ranks, and plain paired comparisons may overrule it."""

import math
from collections import defaultdict

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.state import State
from cluster_tune.tuners.model.surrogate import Surrogate
from cluster_tune.tuners.protocol import Cost, Pair, Score

# Leads, in standard deviations.
TO_BEAT_DEFAULT = 0.6
TO_OVERRULE = 2.0
TO_ELIMINATE = 4.0


class Referee:
    def __init__(self, state: State, surrogate: Surrogate) -> None:
        self._state, self._surrogate = state, surrogate
        self._costs: defaultdict[Calibration, dict[Pair, Cost]] = defaultdict(dict)
        for observation in state.observations:
            self._costs[observation.calibration].update(
                zip(observation.pairs, observation.costs, strict=True)
            )

    def _lead(self, a: Calibration, b: Calibration) -> float:
        """How clearly `a` beats `b` on their common pairs: by failures, then by the mean cost."""
        theirs = self._costs[b]
        both = [(cost, theirs[pair]) for pair, cost in self._costs[a].items() if pair in theirs]
        fewer = [(y is None) - (x is None) for x, y in both if (x is None) != (y is None)]
        if fewer and abs(lead := sum(fewer) / math.sqrt(len(fewer))) > TO_OVERRULE:
            return lead
        gains = [y / 2 - x / 2 for x, y in both if x is not None and y is not None]
        if len(gains) < 3 or not (largest := max(map(abs, gains))):
            return 0
        gains = [gain / largest for gain in gains]
        # The spread is taken about zero, which keeps a few lucky pairs from looking certain.
        return sum(gains) / math.hypot(*gains)

    def _exact(self, calibration: Calibration) -> Score | None:
        problem, costs = self._state.problem, self._costs[calibration]
        complete = problem.deterministic and len(costs) >= len(problem.instances)
        return Score.of(list(costs.values())) if complete else None

    def answer(self) -> Calibration:
        model, default = self._surrogate, self._state.default
        entrants = [c for c in self._state.finalists if self._costs[c]] or model.ranked()[:1]
        best = min(entrants, key=model.score)
        if model.score(best) == math.inf:
            best = model.ranked()[0]
        rival = max(entrants, key=lambda entrant: self._lead(entrant, best))
        if self._lead(rival, best) > TO_OVERRULE:
            best = rival
        if self._exact(best):
            known = {c: score for c in list(self._costs) if (score := self._exact(c))}
            return min(known, key=known.__getitem__)
        if default is None or not self._costs[default]:
            return best
        lead = self._lead(best, default)
        sure = model.lead(best, default) + min(lead, 0) > TO_BEAT_DEFAULT and lead > -TO_OVERRULE
        return best if sure or lead > TO_OVERRULE else default

    def is_close(self) -> bool:
        """Whether there is a default that the model does not think clearly beaten."""
        model, default = self._surrogate, self._state.default
        return default is not None and model.lead(model.ranked()[0], default) < TO_ELIMINATE

    def survivors(self, most: int) -> list[Calibration]:
        """The best `most` finalists, and the default unless it is clearly beaten."""
        default, finalists = self._state.default, self._state.finalists
        if not all(self._costs[c] for c in finalists):
            return list(finalists)
        answer = self.answer()
        rivals = sorted((c for c in finalists if c != default), key=self._surrogate.score)
        kept = [answer, *rivals[:most]]
        if default is not None and default in finalists:
            beaten = not self.is_close() and self._lead(answer, default) > TO_OVERRULE
            kept += [] if beaten else [default]
        return list(dict.fromkeys(kept))
