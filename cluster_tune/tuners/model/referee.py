"""Choosing the answer. The model ranks, and plain paired comparisons may overrule it."""

import math
from collections import defaultdict

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.state import State
from cluster_tune.tuners.model.surrogate import Surrogate
from cluster_tune.tuners.protocol import Cost, Pair, Score

# Leads, in standard deviations.
TO_UNSEAT = 0.4  # that a rival needs over a holder
TO_OVERRULE = 2.0  # that plain paired costs need to overrule the model
TO_ELIMINATE = 3.0  # that takes a holder out of the race
TESTED_RUNS = 6  # a rival with fewer, and fewer than the holder, owes its lead to the model alone


def _standard_lead(gains: list[float]) -> float:
    """Their mean in standard errors, taken about zero so that a few lucky pairs are not certain."""
    if len(gains) < 3 or not (largest := max(map(abs, gains))):
        return 0
    gains = [gain / largest for gain in gains]
    return sum(gains) / math.hypot(*gains)


class Referee:
    """Judges the race.

    A holder stays the answer until a rival unseats it by a clear lead. The holders are the answer
    of earlier work, if there is evidence for it, and the stated default.
    """

    def __init__(self, state: State, surrogate: Surrogate) -> None:
        self._state, self._surrogate = state, surrogate
        holders = dict.fromkeys((*state.proven[:1], state.default))
        self.holders = [c for c in holders if c and c not in state.rejected]
        self._costs: defaultdict[Calibration, dict[Pair, Cost]] = defaultdict(dict)
        for observation in state.observations:
            self._costs[observation.calibration].update(
                zip(observation.pairs, observation.costs, strict=True)
            )

    def _plain_lead(self, a: Calibration, b: Calibration) -> float:
        """How clearly `a` beats `b` on their common pairs: by failures, then by the mean cost."""
        theirs = self._costs[b]
        both = [(cost, theirs[pair]) for pair, cost in self._costs[a].items() if pair in theirs]
        fewer = [(y is None) - (x is None) for x, y in both if (x is None) != (y is None)]
        if fewer and abs(lead := sum(fewer) / math.sqrt(len(fewer))) > TO_OVERRULE:
            return lead
        return _standard_lead([y / 2 - x / 2 for x, y in both if x is not None and y is not None])

    def _exact(self, calibration: Calibration) -> Score | None:
        """Its true score, if the target is deterministic and it has run on every instance."""
        problem, costs = self._state.problem, self._costs[calibration]
        complete = problem.deterministic and len(costs) >= len(problem.instances)
        return Score.of(list(costs.values())) if complete else None

    def answer(self) -> Calibration:
        model = self._surrogate
        entrants = [c for c in self._state.finalists if self._costs[c]] or model.ranked()[:1]
        best = min(entrants, key=model.score)
        if model.score(best) == math.inf:
            best = model.ranked()[0]
        rival = max(entrants, key=lambda entrant: self._plain_lead(entrant, best))
        if self._plain_lead(rival, best) > TO_OVERRULE:
            best = rival
        if self._exact(best):
            known = {c: score for c in model.ranked() if (score := self._exact(c))}
            return min(known, key=known.__getitem__)
        for holder in self.holders:
            if self._costs[holder] and not self._unseats(best, holder):
                best = holder
        return best

    def _unseats(self, rival: Calibration, holder: Calibration) -> bool:
        if abs(plain := self._plain_lead(rival, holder)) > TO_OVERRULE:
            return plain > 0
        tested = len(self._costs[rival]) >= min(len(self._costs[holder]), TESTED_RUNS)
        return self._surrogate.lead(rival, holder) > (TO_UNSEAT if tested else TO_OVERRULE)

    def lead_over_default(self) -> float:
        """That of the model's favourite rival. It is infinite if there is no default to beat."""
        model, default = self._surrogate, self._state.default
        if default is None:
            return math.inf
        return model.lead(next((c for c in model.ranked() if c != default), default), default)

    def survivors(self, most: int) -> list[Calibration]:
        """The best `most` finalists, and the holders unless they are clearly beaten."""
        model, finalists = self._surrogate, self._state.finalists
        if not all(self._costs[c] for c in finalists):
            return list(finalists)
        answer = self.answer()
        rivals = sorted((c for c in finalists if c not in self.holders), key=model.score)
        leads = {c: model.lead(answer, c) for c in self.holders}
        holding = [c for c, lead in leads.items() if c in finalists and lead < TO_ELIMINATE]
        return list(dict.fromkeys([answer, *rivals[:most], *holding]))
