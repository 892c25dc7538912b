"""What the models advise for a job with several objectives, or with constraints."""

import math
from itertools import islice

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.fitting import Fitting
from cluster_tune.tuners.model.goals import front
from cluster_tune.tuners.model.goals.models import Blend, Models
from cluster_tune.tuners.model.goals.standings import ENOUGH_RUNS, MOST_POINTS, Standings
from cluster_tune.tuners.model.planner import Conclusion
from cluster_tune.tuners.model.search import boldnesses, propose
from cluster_tune.tuners.model.state import State

# The race is long, because only a calibration's own runs can show that it meets a constraint,
# or belongs on the front.
RACE_SHARE = 0.3
# Under constraints the finalists keep away from the limits by these multiples of the margin that
# they will need. The bold ones are better if they pass, and the careful ones are there if not.
CAUTIONS = (1.3, 3.0, 16.0)
FRONT_CAUTIONS = (1.0, 1.5)
SAFE = 1.7  # margins; a finalist so far within the limits will hardly fail after more runs
ENDS = 0.25  # the share of proposals that pursue one objective alone
CONFIRMED = 3  # runs, after which a good result is no longer taken for luck
OPTIMA = 48  # directions in which the models' optimum is a possible finalist for the front
DOUBT = 0.7  # the boldness of the functions on which possible finalists are compared


class GoalAdviser:
    """The planner's `Adviser` for a job with goals."""

    def __init__(self, state: State, seed: int) -> None:
        fitting = Fitting(state, seed)
        self._state, self._models, self.fits = state, Models(state, fitting), fitting.fits
        self._standings = Standings(state, self._models)

    def verdict(self) -> Conclusion:
        return self._standings.verdict(self._favourite)

    def _favourite(self) -> Calibration:
        """The best that has been run, of those that the models think well within the limits."""
        blend = Blend(self._models, np.array(CAUTIONS[1:2]), 4 * ENOUGH_RUNS)
        return blend.ranked()[0]

    def race_runs(self, budget: float) -> float:
        return RACE_SHARE * budget

    def proposals(self, count: int, strangers: list[Calibration], budget: int) -> list[Calibration]:
        """They lie about as far within the limits as the finalists will."""
        runs, again = self._runs_each(int(RACE_SHARE * budget)), self._unconfirmed(count // 8)
        count -= len(again)
        blend = Blend(self._models, self._models.rng.uniform(0, 1.5, count), runs, ENDS)
        return again + propose(blend, boldnesses(blend, count, budget), strangers)

    def _unconfirmed(self, most: int) -> list[Calibration]:
        """Calibrations whose few runs put them on the front, to be run again.

        A smooth model takes a narrow optimum for luck until it has been seen several times.
        """
        problem, runs = self._state.problem, self._standings.runs
        waiting = {seen.calibration for seen in self._state.running}
        found = self._models.luckiest() if problem.objectives else []
        found = [c for c in found if runs[c] < problem.most_pairs(CONFIRMED) and c not in waiting]
        return [found[i] for i in self._models.rng.permutation(len(found))[:most]]

    def _runs_each(self, left: int) -> int:
        """How often each finalist that stays in the race can be run."""
        problem = self._state.problem
        each = max(ENOUGH_RUNS, 0.8 * math.sqrt(left), left / MOST_POINTS)
        if problem.constraints:
            each = 1.5 * each if problem.objectives else left / 2.5
        return problem.most_pairs(max(1, min(int(each), left // 2)))

    def nominees(self, left: int, repeats: int) -> list[Calibration]:
        runs, state = self._runs_each(left), self._state
        found = self._spread(left // runs, runs) if state.problem.objectives else []
        if state.problem.constraints:
            cautions = np.array(CAUTIONS[-1:] if found else CAUTIONS)
            found += propose(Blend(self._models, cautions, runs), np.zeros(len(cautions)), [])
        if not state.problem.objectives:  # an earlier answer, or the default, may be hard to beat
            holders = [c for c in (*state.proven, state.default) if c and self._hopeful(c, 0)]
            found += self._standings.by_cost(holders)[:1]
        return list(dict.fromkeys(found))

    def _spread(self, count: int, runs: int) -> list[Calibration]:
        """Finalists whose hypervolume is expected to be large."""
        models, count = self._models, max(1, min(count, MOST_POINTS))
        blend = Blend(models, np.resize(FRONT_CAUTIONS, OPTIMA), runs, ENDS)
        pool = list(dict.fromkeys(propose(blend, np.zeros(OPTIMA), []) + blend.ranked()[:OPTIMA]))
        blend = Blend(models, np.resize(FRONT_CAUTIONS, front.DIRECTIONS), runs)
        losses = blend.functions(np.full(front.DIRECTIONS, DOUBT))(models.encoding.points(pool))
        runs_of = self._standings.runs
        confirmed = [row for row, c in enumerate(models.known) if runs_of[c] >= CONFIRMED]
        pool += [models.known[row] for row in confirmed]
        losses = np.vstack([losses, blend.known_losses()[confirmed]])
        return [pool[row] for row in front.widest(-losses, count, len(models.objectives))]

    def _hopeful(self, calibration: Calibration, more: int) -> bool:
        """Whether it would be shown feasible if `more` runs left its means where they are."""
        runs = self._standings.runs[calibration]
        share = math.sqrt(runs / (runs + more)) if more and runs >= ENOUGH_RUNS else 0
        return runs > 0 and self._standings.feasible(calibration, share)

    def survivors(self, left: int, repeats: int) -> list[Calibration]:
        """Without a front, the runs go to the best finalists that may pass, and a safe one."""
        state, standings = self._state, self._standings
        tried = {seen.calibration for seen in state.observations}
        finalists = [c for c in state.finalists if standings.runs[c] or c not in tried]
        if state.problem.objectives:
            return finalists
        enough = state.problem.most_pairs(ENOUGH_RUNS)
        fresh = [c for c in finalists if standings.runs[c] < enough]
        judged = standings.by_cost([c for c, runs in standings.runs.items() if runs >= enough])
        hopeful = list(islice((c for c in judged if self._hopeful(c, left // 2)), 2))
        kept = [*fresh, *hopeful]
        if not any(standings.feasible(c, SAFE) for c in judged):
            kept += sorted(judged, key=standings.shortfall)[:1]
        if not fresh and left >= 4 * enough:
            if not hopeful:
                kept += self.nominees(left, repeats)[1:]
            elif standings.feasible(hopeful[0], SAFE):  # so a bolder one may pass too
                kept += self.nominees(left, repeats)[:1]
        return list(dict.fromkeys(kept))
