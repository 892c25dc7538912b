"""Which calibrations have been shown to meet the constraints, and which of those are best."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache
from statistics import median_low
from typing import Any

import numpy as np

from cluster_tune.job import Constraint
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.goals import front
from cluster_tune.tuners.model.goals.limits import excess
from cluster_tune.tuners.model.goals.means import FEWEST_RUNS, Estimate
from cluster_tune.tuners.model.goals.models import Models
from cluster_tune.tuners.model.planner import Conclusion
from cluster_tune.tuners.model.referee import TO_UNSEAT
from cluster_tune.tuners.model.state import State, successes

ENOUGH_RUNS = 6  # for a place on the front, unless most finalists were given fewer
MOST_POINTS = 32  # on the front: the tests run every one


class Standings:
    """Judges the contenders: the calibrations that have been run enough, and do not fail."""

    def __init__(self, state: State, models: Models) -> None:
        self._state, self._models, problem = state, models, state.problem
        self._constrained = {name for c in problem.constraints for name in c.names}
        self._estimate = cache(self._estimated)
        self.runs: Counter[Calibration] = Counter()
        for seen in successes(state.observations):
            self.runs[seen.calibration] += len(seen.pairs)
        raced = median_low(self.runs[c] for c in state.finalists) if state.finalists else 1
        needed = min(problem.most_pairs(ENOUGH_RUNS), max(1, raced))
        self._raced = bool(state.finalists) and needed >= problem.most_pairs(FEWEST_RUNS)
        safe = [
            c for c, danger in zip(models.known, models.dangers.flat, strict=True) if not danger
        ]
        self.failing = {seen.calibration for seen in state.observations}.difference(safe)
        self._contenders = [c for c in safe if self.runs[c] >= needed] or safe or models.known

    def _estimated(self, calibration: Calibration, name: str) -> Estimate:
        """Negated if it is maximised. An objective alone needs no margin, so the model may help."""
        means, problem = self._models.means[name], self._state.problem
        enough = max(len(problem.instances), problem.most_pairs(ENOUGH_RUNS))
        if name in self._constrained or self.runs[calibration] >= enough:
            estimate = means.estimate(calibration)
            if name in self._constrained or estimate.complete:
                return estimate
        return Estimate(float(means.of(np.array(means.scores[calibration]))), math.inf, False)

    def means(self, calibration: Calibration) -> dict[str, float]:
        signs = self._models.signs
        return {name: sign * self._estimate(calibration, name).mean for name, sign in signs.items()}

    def _excess(self, calibration: Calibration, constraint: Constraint, share: float) -> float:
        margins = {name: self._estimate(calibration, name).margin for name in constraint.names}
        if share and math.inf in margins.values():
            return math.inf
        scaled = {name: share * margin for name, margin in margins.items()} if share else {}
        return float(excess(constraint, self.means(calibration), scaled))

    def _meets(self, calibration: Calibration, constraint: Constraint, share: float = 1) -> bool:
        if share and self.runs[calibration] < self._state.problem.most_pairs(FEWEST_RUNS):
            return False
        holds = constraint.holds(self.means(calibration))
        return holds and self._excess(calibration, constraint, share) <= 0

    def feasible(self, calibration: Calibration, share: float = 1) -> bool:
        """Whether it meets every constraint with a share of its present margin."""
        return all(self._meets(calibration, c, share) for c in self._state.problem.constraints)

    def shortfall(self, calibration: Calibration) -> float:
        """Its largest excess over a limit, margin included, in typical excesses."""
        constraints = zip(self._state.problem.constraints, self._models.typical_excess, strict=True)
        return max(self._excess(calibration, c, 1) / unit for c, unit in constraints)

    def by_cost(self, calibrations: list[Calibration]) -> list[Calibration]:
        """Best first, for a job with one objective: by exact means if all have one."""
        estimates = [self._estimate(c, "cost") for c in calibrations]
        if self._state.problem.deterministic and all(estimate.complete for estimate in estimates):
            return sorted(calibrations, key=lambda c: self._estimate(c, "cost").mean)
        return sorted(calibrations, key=self._models.means["cost"].model.score)

    def _cheapest(self, feasible: list[Calibration]) -> Calibration:
        best, default = self.by_cost(feasible)[0], self._state.default
        exact = self._state.problem.deterministic and self._estimate(best, "cost").complete
        if default and default in feasible and not exact:
            lead = self._models.means["cost"].model.lead(best, default)
            return best if lead > TO_UNSEAT else default
        return best

    def _point(self, calibration: Calibration) -> list[float]:
        return [self._estimate(calibration, name).mean for name in self._models.objectives]

    def _front(self, feasible: list[Calibration]) -> tuple[list[Calibration], Calibration]:
        """The front, and its knee: the point that has the largest hypervolume on its own.

        The knee is one of the points that dominate the default, if there are any.
        """
        names, default = self._models.objectives, self._state.default
        points = np.array([self._point(c) for c in feasible])
        rows = front.undominated(points)
        towards = front.directions(front.DIRECTIONS, len(names), np.random.default_rng(0))
        reaches = front.reach(front.Frame(points[rows])(points[rows])[:, None], towards)
        chosen = rows[front.widest(reaches, len(names), MOST_POINTS)].tolist()
        kept = [row for row in rows.tolist() if row in chosen or len(rows) <= MOST_POINTS]
        bar = self._point(default) if default and self.runs[default] else -np.inf
        knees = [row for row in kept if (points[row] <= bar).all()] or kept
        knee = knees[front.widest(reaches[np.isin(rows, knees)], len(names), 1)[0]]
        return [feasible[row] for row in kept], feasible[knee]

    def verdict(self, favourite: Callable[[], Calibration]) -> Conclusion:
        """If nothing is shown to be feasible, the answer is the contender that comes nearest.

        Before the race, single runs would decide that, so it is the models' `favourite`.
        """
        problem, points = self._state.problem, list[Calibration]()
        feasible = [c for c in self._contenders if self.feasible(c)]
        if not feasible:
            answer = min(self._contenders, key=self.shortfall) if self._raced else favourite()
        elif problem.objectives:
            points, answer = self._front(feasible)
        else:
            answer = self._cheapest(feasible)
        outputs: dict[str, Any] = {"means": self.means(answer)}
        if problem.objectives:
            outputs["front"] = [self._described(point) for point in points]
        if problem.constraints:
            met = [{"text": c.text, "met": self._meets(answer, c)} for c in problem.constraints]
            outputs |= {"feasible": bool(feasible), "constraints": met}
        return Conclusion(answer, outputs)

    def _described(self, calibration: Calibration) -> dict[str, Any]:
        means = self.means(calibration)
        return {
            "calibration": self._state.problem.space.named(calibration),
            "objectives": {name: means[name] for name in self._models.objectives},
            "means": means,
            "runs": self.runs[calibration],
        }
