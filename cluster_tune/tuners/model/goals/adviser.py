"""What the models advise for a job with several objectives, or with constraints."""

import math
from collections import Counter
from itertools import islice

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.fitting import Fitting
from cluster_tune.tuners.model.goals import front
from cluster_tune.tuners.model.goals.blends import Blend, Ends, Gain
from cluster_tune.tuners.model.goals.models import Models
from cluster_tune.tuners.model.goals.residuals import CONFIRMED
from cluster_tune.tuners.model.goals.standings import ENOUGH_RUNS, MOST_POINTS, Standings
from cluster_tune.tuners.model.planner import Adviser, Conclusion
from cluster_tune.tuners.model.search import boldnesses, propose
from cluster_tune.tuners.model.state import State

# The race's share of the budget. It is large, because only a calibration's own runs can show that
# it belongs on the front, and larger if they must show that it meets a constraint.
RACE_SHARE, CONSTRAINED_RACE_SHARE = 0.22, 0.3
# A caution is a distance from the limits, in multiples of the margin that a finalist will need.
# Bold finalists are better if they pass, and careful ones are there if not.
BOLD, WARY, CAREFUL = 1.3, 3.0, 8.0
FRONT_CAUTIONS = (1.0, BOLD, BOLD, WARY)
SAFE = 1.7  # margins; a finalist so far within the limits will hardly fail after more runs
REPEATED = 1 / 8  # the share of proposals that may run a lucky calibration again
ENDS, EARLY = 1 / 4, 0.4  # the share that seeks the front's ends, in this first part of the budget
OPTIMA = 32  # directions in which the models' optimum is a possible finalist for the front
DOUBT = 0.2  # the boldness of the functions on which possible finalists are compared


def adviser_for(state: State, seed: int) -> Adviser:
    return (FrontAdviser if state.problem.objectives else LimitAdviser)(state, seed)


class _GoalAdviser:
    """What the advisers for a front and for constraints alone have in common."""

    def __init__(self, state: State, seed: int) -> None:
        fitting = Fitting(state, seed)
        self._state, self._models, self.fits = state, Models(state, fitting), fitting.fits
        self._standings = Standings(state, self._models)

    def verdict(self) -> Conclusion:
        return self._standings.verdict(self._favourite)

    def _favourite(self) -> Calibration:
        """The best that has been run, of those that the models think well within the limits."""
        return Blend(self._models, np.array([WARY]), 4 * ENOUGH_RUNS).ranked()[0]

    def race_runs(self, budget: float) -> float:
        return budget * (CONSTRAINED_RACE_SHARE if self._state.problem.constraints else RACE_SHARE)

    def _runs_each(self, race: float) -> int:
        """How often each finalist that stays in a race of so many runs is to be run."""
        problem = self._state.problem
        each = max(ENOUGH_RUNS, 0.8 * math.sqrt(race), race / MOST_POINTS)
        if problem.constraints:
            each = 2 * each if problem.objectives else race / 2.5
        return problem.most_pairs(max(1, int(min(each, race / 2))))

    def _proposed(
        self, kind: type[Blend], count: int, strangers: list[Calibration], budget: int
    ) -> list[Calibration]:
        """Their cautions range from the limits themselves to those of the bold finalists."""
        cautions = self._models.rng.uniform(0, BOLD, count)
        blend = kind(self._models, cautions, self._runs_each(self.race_runs(budget)))
        return propose(blend, boldnesses(blend, count, budget), strangers)

    def _hopeful(self, calibration: Calibration, more: int) -> bool:
        """Whether it would be shown feasible if `more` runs left its means where they are."""
        runs = self._standings.runs[calibration]
        share = math.sqrt(runs / (runs + more)) if runs >= ENOUGH_RUNS else 0
        return runs > 0 and self._standings.feasible(calibration, share)


class FrontAdviser(_GoalAdviser):
    """The planner's `Adviser` for several objectives, with or without constraints."""

    def _runs_each(self, race: float) -> int:
        """Few, so that the race has room for a dense front. Neighbours vouch for each other."""
        problem, most = self._state.problem, super()._runs_each(race)
        exact = problem.deterministic and len(problem.instances) <= most
        if problem.constraints or exact:  # a margin, or an exact mean, needs all the runs
            return most
        return round(min(most, max(CONFIRMED, race / MOST_POINTS)))

    def proposals(self, count: int, strangers: list[Calibration], budget: int) -> list[Calibration]:
        found = self._unconfirmed(int(REPEATED * count))
        if self._state.made < EARLY * budget and (ends := int(ENDS * count)):
            found += self._proposed(Ends, ends, strangers, budget)
        return found + self._proposed(Gain, count - len(found), strangers, budget)

    def _unconfirmed(self, most: int) -> list[Calibration]:
        """Calibrations that would add most to the front if their few runs were no luck."""
        models, runs = self._models, self._standings.runs
        enough = self._state.problem.most_pairs(CONFIRMED)
        waiting = {seen.calibration for seen in self._state.running}
        rows = [r for r, c in enumerate(models.known) if runs[c] < enough and c not in waiting]
        blend = Blend(models, np.zeros(front.DIRECTIONS), enough)
        # The first row is the front as the models see it, which costs no run.
        modelled = blend.known_losses(models.scores).min(0)
        losses = np.vstack([modelled, blend.known_losses(models.face_values)[rows]])
        prices = np.array([0, *[1] * len(rows)])
        chosen = front.widest(-losses, len(models.objectives), most, prices)
        return [models.known[rows[k - 1]] for k in chosen if k][:most]

    def nominees(self, left: int, repeats: int) -> list[Calibration]:
        """The finalists with the largest expected hypervolume that the runs left can establish.

        They are chosen anew for each batch. A calibration's price is the runs that it still
        lacks, so a finalist stays unless it disappoints, or the race shows a better one.
        """
        state, planned = self._state, Counter[Calibration]()
        for seen in (*state.finished, *state.running):
            planned[seen.calibration] += len(seen.pairs)
        each = self._runs_each(left + sum(planned[c] for c in state.finalists))
        repeated = [c for c, runs in planned.items() if runs > 1]
        pool = list(dict.fromkeys([*repeated, *state.finalists, *self._promising(each)]))
        pool = [c for c in pool if self._eligible(c, each)] or pool
        blend = Blend(self._models, np.resize(FRONT_CAUTIONS, front.DIRECTIONS), each)
        prices = np.array([max(0, each - planned[c]) for c in pool])
        rows = front.widest(
            -blend.losses_of(pool, DOUBT), len(self._models.objectives), left, prices
        )
        return [pool[row] for row in rows]

    survivors = nominees

    def _promising(self, runs: int) -> list[Calibration]:
        """In many directions, the best that were run and the models' optima."""
        blend = Blend(self._models, np.resize(FRONT_CAUTIONS, OPTIMA), runs)
        rough = propose(blend, np.zeros(OPTIMA), [])
        return blend.ranked()[:OPTIMA] + propose(blend, np.zeros(OPTIMA), rough)

    def _eligible(self, calibration: Calibration, each: int) -> bool:
        """Whether its runs so far leave it a chance to stand on the front after `each`."""
        runs = self._standings.runs[calibration]
        if calibration in self._standings.failing:
            return False
        judged = runs >= min(each, ENOUGH_RUNS)
        return not judged or self._hopeful(calibration, max(0, each - runs))


class LimitAdviser(_GoalAdviser):
    """The planner's `Adviser` for the best cost within constraints."""

    def proposals(self, count: int, strangers: list[Calibration], budget: int) -> list[Calibration]:
        return self._proposed(Blend, count, strangers, budget)

    def _optima(self, left: int, *cautions: float) -> list[Calibration]:
        blend = Blend(self._models, np.array(cautions), self._runs_each(left))
        return propose(blend, np.zeros(len(cautions)), [])

    def nominees(self, left: int, repeats: int) -> list[Calibration]:
        """Optima from bold to careful, and an earlier answer or the default if that may pass."""
        state, standings = self._state, self._standings
        holders = [c for c in (*state.proven, state.default) if c and standings.runs[c]]
        holders = standings.by_cost([c for c in holders if standings.feasible(c, 0)])
        return list(dict.fromkeys(self._optima(left, BOLD, WARY, CAREFUL) + holders[:1]))

    def survivors(self, left: int, repeats: int) -> list[Calibration]:
        """The runs go to newcomers, to the best finalists that may pass, and to the safest."""
        state, standings = self._state, self._standings
        enough = state.problem.most_pairs(ENOUGH_RUNS)
        finalists = [c for c in state.finalists if c not in standings.failing]
        fresh = [c for c in finalists if standings.runs[c] < enough]
        judged = standings.by_cost([c for c, runs in standings.runs.items() if runs >= enough])
        judged = [c for c in judged if c not in standings.failing]
        hopeful = list(islice((c for c in judged if self._hopeful(c, left // 2)), 2))
        kept = [*fresh, *hopeful]
        if not any(standings.feasible(c, SAFE) for c in judged):
            kept += sorted(judged, key=standings.shortfall)[:1]
        if not fresh and left >= 4 * enough:
            if not hopeful:
                kept += self._optima(left, WARY, CAREFUL)
            elif standings.feasible(hopeful[0], SAFE):  # so a bolder one may pass too
                kept += self._optima(left, BOLD)
        return list(dict.fromkeys(kept))
