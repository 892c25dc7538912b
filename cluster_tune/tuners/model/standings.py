"""The one rule for the answer: the best of the calibrations that have been tested."""

import math
from functools import cache
from typing import Any

import numpy as np

from cluster_tune.job import Constraint
from cluster_tune.tuners.model import front
from cluster_tune.tuners.model.goal import SAMPLES, Goal
from cluster_tune.tuners.model.limits import excess
from cluster_tune.tuners.model.means import Estimate
from cluster_tune.tuners.model.posterior import FAILURES, TOLERATED, Posterior
from cluster_tune.tuners.model.race import Race

TO_UNSEAT = 0.9  # the chance with which another tuner's entrant must be better than a holder
# Standard deviations that are added to each calibration's loss, and more where it is not tested.
CAUTION, CLEAR = 0.3, 2.0


class Standings:
    """Judges a race's pool. A constraint is met only if a calibration's own runs show it."""

    def __init__(self, posterior: Posterior, goal: Goal, race: Race) -> None:
        self._posterior, self._goal, self._race = posterior, goal, race
        self._table, self._problem = posterior.table, posterior.table.problem
        self._means = {name: samples.mean(1) for name, samples in race.means.items()}
        measure, count = posterior.first.measure, len(self._table.rows) + 1
        self._runs = np.bincount(self._table.row, measure.finished, count)[race.rows].astype(int)
        # One that is not tested must lead even if it fails about as often as its runs allow.
        failure = goal.failure / (race.met + 1) / 3 * measure.may_fail
        self._charges = (race.charges + race.lacking * failure)[:, None]
        self._estimate = cache(self._estimated)

    def _estimated(self, k: int, name: str) -> Estimate:
        """An objective alone needs no margin, so the model may help, unless own runs are exact."""
        mean, scatters = float(self._means[name][k]), self._goal.scatters.get(name)
        scatter = float(np.interp(mean, *scatters)) if scatters else 0
        own = self._posterior.means[name].estimate(
            self._race.rows[k], scatter, self._posterior.penalty or 0
        )
        values = self._table.values[:, self._table.names.index(name)]
        if np.nanmin(values) == np.nanmax(values):  # a model of a constant has no scale
            mean = float(np.nanmin(values))
        return own if scatters or not own.margin else Estimate(mean, math.inf)

    def _signed(self, k: int) -> dict[str, float]:
        return {
            name: sign * self._estimate(k, name).mean for name, sign in self._table.signs.items()
        }

    def _excess(self, k: int, constraint: Constraint) -> float:
        margins = {name: self._estimate(k, name).margin for name in constraint.names}
        if math.inf in margins.values():
            return math.inf
        return float(excess(constraint, self._signed(k), margins))

    def _meets(self, k: int, constraint: Constraint) -> bool:
        return self._excess(k, constraint) <= 0 and constraint.holds(self._signed(k))

    def verdict(self) -> tuple[list[int], dict[str, Any]]:
        """The answer, then the rest of its front, as places in the pool; and the outputs."""
        problem, race, worked = self._problem, self._race, self._runs > 0
        holders = [k for k in race.holders if race.rows[k] >= 0]
        if not worked.any():  # as when the entrants' runs are still under way
            return race.holders[:1] or [0], {}
        plain = not (problem.objectives or problem.constraints)
        worked[holders] |= plain
        # One that is not tested may lead for a while, as the race will then test it.
        if (race.over or not plain) and (worked & (race.lacking <= 0)).any():
            worked &= race.lacking <= 0
        entrants = np.flatnonzero(worked).tolist()
        feasible = [k for k in entrants if all(self._meets(k, c) for c in problem.constraints)]
        points: list[int] = []
        if not feasible:
            answer = self._nearest(entrants)
        elif problem.objectives:
            points, answer = self._front(feasible, holders)
        else:
            answer = self._cheapest(feasible, holders)
        outputs: dict[str, Any] = {}
        if not plain:
            outputs["means"] = self._signed(answer)
        if problem.objectives:
            outputs["front"] = [self._described(k) for k in points]
        if problem.constraints:
            met = [{"text": c.text, "met": self._meets(answer, c)} for c in problem.constraints]
            outputs |= {"feasible": bool(feasible), "constraints": met}
        return list(dict.fromkeys([answer, *points])), outputs

    def _nearest(self, entrants: list[int]) -> int:
        """Where none is shown to be feasible: the best by the model, with each one's margins."""
        runs, towards = self._runs.clip(1)[:, None], self._goal.directions(SAMPLES)
        losses = (self._goal.losses(self._race.means, runs, towards) + self._charges).mean(1)
        return min(entrants, key=losses.__getitem__)

    def _cheapest(self, feasible: list[int], holders: list[int]) -> int:
        """The lowest cautious loss, unless a holder is nearly as good."""
        losses = self._goal.objective(self._race.means) + self._charges
        means = losses.mean(1)
        doubts = (losses - np.median(losses[sorted(feasible, key=means.__getitem__)[:5]], 0)).std(1)
        lacking = self._race.lacking  # one that is not tested must lead clearly
        cautious = means + (CAUTION + CLEAR * lacking) * doubts.clip(self._goal.doubt * lacking)
        best = min(feasible, key=cautious.__getitem__)
        # Entrants that a search has chosen have no other runs to vouch for them.
        needed = TO_UNSEAT if self._race.closed else 0.5
        for holder in reversed(holders):
            leads = losses[holder] - losses[best]
            if holder in feasible and not (leads.mean() > 0 and (leads > 0).mean() > needed):
                best = holder
        return best

    def _front(self, feasible: list[int], holders: list[int]) -> tuple[list[int], int]:
        """The front, and its knee: the point that has the largest hypervolume on its own.

        The knee is one of the points that dominate the default, if there are any.
        """
        names, failures = self._goal.objectives, self._means[FAILURES]
        feasible = [k for k in feasible if failures[k] <= failures[feasible].min() + 3 * TOLERATED]
        points = np.array([[self._estimate(k, name).mean for name in names] for k in feasible])
        rows = front.undominated(points)
        towards = front.directions(front.DIRECTIONS, len(names), np.random.default_rng(0))
        reaches = front.reach(front.Frame(points[rows])(points[rows])[:, None], towards)
        chosen = rows[front.widest(reaches, len(names), front.MOST_POINTS)].tolist()
        kept = [row for row in rows.tolist() if row in chosen or len(rows) <= front.MOST_POINTS]
        bar = [self._means[name][holders[-1]] for name in names] if holders else -np.inf
        knees = [row for row in kept if (points[row] <= bar).all()] or kept
        knee = knees[front.widest(reaches[np.isin(rows, knees)], len(names), 1)[0]]
        return [feasible[row] for row in kept], feasible[knee]

    def _described(self, k: int) -> dict[str, Any]:
        means = self._signed(k)
        return {
            "calibration": self._problem.space.named(self._race.pool[k]),
            "objectives": {name: means[name] for name in self._goal.objectives},
            "means": means,
            "runs": int(self._runs[k]),
        }
