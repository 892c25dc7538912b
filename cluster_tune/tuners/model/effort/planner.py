"""Decides the next batch and the answer so far. All of it runs inside `Evaluate.once`."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.effort import moves
from cluster_tune.tuners.model.effort.activities import Activities, Prices
from cluster_tune.tuners.model.effort.batch import Batch
from cluster_tune.tuners.model.effort.fit import Fit
from cluster_tune.tuners.model.effort.ranking import Ranking
from cluster_tune.tuners.model.effort.state import Situation
from cluster_tune.tuners.model.effort.table import RunTable
from cluster_tune.tuners.model.fitting import one_thread
from cluster_tune.tuners.model.search import propose

# All of these are shares of the budget.
BATCH, LARGEST_BATCH = 0.015, 0.1
OPENING, LONGEST_OPENING = 0.04, 0.1
ONE_PASS = 1 / 12  # over the neighbours at the first horizon, which this sets
FIRST_PASS_UNTIL, FIRST_PASS_DUELS = 0.25, 0.02  # its latest end, and the duels that follow it
# The next are given without upsets, and where upsets decide the mean.
RACE = (0.1, 0.15)
CONFIRM, DUEL, SWEEP = (0.03, 0.18), (0.08, 0.3), (0.05, 0.25)
SURVEY, FEW_SEEN = 0.05, 40  # three times as much while fewer instances than this have been seen
FOLLOW_UP = (0.3, 0.1)  # at most, during the first pass and after it
HORIZON_GROWTH = 3  # times its first length, by the end of the budget


def plan(situation: Situation) -> tuple[list[Any], Calibration, dict[str, Any]]:
    """The runs by calibration, the answer, and the notes for the next plan."""
    with one_thread():
        planner = Planner(situation)
        if planner.can_model:
            planner.advise()
        else:
            planner.open()
            if not (planner.batch.size or situation.under_way):
                planner.leave_the_opening()
    return list(planner.batch.runs.items()), planner.answer, planner.notes


class Planner:
    """Shares one batch's part of the budget among the activities, as the stage of the tuning asks.

    The stages are the opening, a first pass over the default's neighbours, the search and the race.
    """

    def __init__(self, situation: Situation) -> None:
        self._situation, self._problem = situation, situation.state.problem
        self._rng, self._random = np.random.default_rng(situation.seed), Random(situation.seed)
        self._table = RunTable(situation)
        self.batch = Batch(situation, self._table, self._random)
        self.answer, self.notes = situation.state.answer, dict(situation.state.notes)
        self._moves = moves.count(self._problem.space)
        first = ONE_PASS * self.batch.budget / min(max(self._moves, 40), 200)
        self._horizon = first * (1 + HORIZON_GROWTH * situation.progress)

    @property
    def can_model(self) -> bool:
        """Whether enough runs have finished that their caps are of the right size."""
        solved, seen = self._table.solved.sum(), self._table.seen.sum()
        return solved > 0 and (solved >= 0.15 * seen or self._situation.progress > LONGEST_OPENING)

    def open(self, enough: int = 4) -> None:
        """The first answer on some instances; while few runs finish, others too, for longer."""
        table, batch, situation = self._table, self.batch, self._situation
        capped = table.cost[table.capped]
        cap = max(self._horizon, 4 * capped.max() if len(capped) >= enough else 0)
        price = max(batch.least_price, cap / batch.budget if batch.budget < math.inf else 0)
        wanted = max(situation.width, min(max(8, int(OPENING / price)), 30))
        waiting = len(situation.under_way)
        if waiting and (self._problem.reproducible or waiting >= wanted):
            return
        most = LONGEST_OPENING * (2.5 if situation.width > 8 else 1) / price - waiting
        batch.room = min(batch.room, wanted, max(0 if waiting else 2, math.ceil(most)))
        order = self._rng.permutation(table.instances).tolist()
        starts = (start for start in self._problem.starts if start != self.answer)
        others = chain(starts, iter(lambda: self._problem.space.sample(self._random), None))
        for k in range(4 * wanted):
            i = order[k % len(order)]
            stranger = k % 2 and table.ended.any()
            if not batch.full and (stranger or not batch.add(self.answer, i, cap)):
                batch.add(next(others), i, cap)

    def leave_the_opening(self) -> None:
        """A small space has no new run left: judge those that finished, or lengthen the caps."""
        if self._table.solved.any():
            self.advise()
        else:
            self.open(enough=1)

    def advise(self) -> None:
        problem, situation, notes = self._problem, self._situation, self.notes
        default = problem.space.default if problem.space.states_default else None
        kept = [self.answer, problem.space.default, *map(tuple, notes.get("finalists", ()))]
        kept += map(tuple, notes.get("former", ()))
        if notes.get("limit") != list(situation.limit):  # a raised budget reopens the search
            notes |= {"limit": list(situation.limit), "finalists": []}
        self._fit = fit = Fit(problem, self._table, kept, notes, self._rng)
        last, heaviness = situation.progress >= 1, notes.get("heaviness", 0)
        self._ranking = Ranking(
            fit, self.answer, default, problem.deterministic, heaviness, last, self.batch.deep_cap
        )
        if self._ranking.answer != self.answer:
            notes["former"] = [self.answer, *notes.get("former", ())][:5]
        self.answer = self._ranking.answer
        notes |= fit.notes | {"heaviness": round(self._ranking.heaviness, 2)}
        if last:
            return
        activities = Activities(
            problem, fit, self._ranking, self.batch, self._horizon, self._random
        )
        typical = activities.terms.typical
        amount = max(situation.width, 2) * typical
        if problem.reproducible:  # the square root of the runs in all, as the slots are unknown
            amount = max(amount, math.sqrt(typical))
        amount = max(BATCH, min(amount, LARGEST_BATCH))
        ahead = situation.progress + len(situation.under_way) * typical
        race = self._by_heaviness(RACE)
        if ahead >= 1 - race or (notes.get("finalists") and ahead >= 0.5):
            self._race(activities, amount, min(1, (1 - situation.progress) / race))
        if not self.batch.size:
            notes["finalists"] = []
            self._search(activities, amount)

    def _by_heaviness(self, shares: tuple[float, float]) -> float:
        return shares[0] + (shares[1] - shares[0]) * self._ranking.heaviness

    def _race(self, activities: Activities, amount: float, left: float) -> None:
        """`left` is the share of the race that is still to come. The field shrinks with it."""
        ranking = self._ranking
        rivals = ranking.rivals()[: 1 + round(1.9 * left)]
        finalists = [self.answer, *(ranking.calibrations[row] for row in rivals)]
        if not self.notes.get("finalists"):
            finalists += propose(self._fit, np.zeros(1), [])
        self.notes["finalists"] = finalists = list(dict.fromkeys(finalists))
        _spend(activities.race(finalists), amount)

    def _search(self, activities: Activities, amount: float) -> None:
        batch, notes, progress = self.batch, self.notes, self._situation.progress
        # Under a budget in runs, a pass over many neighbours would take too much of it.
        affordable = self._moves * batch.least_price < 0.6 * FIRST_PASS_UNTIL
        early = progress < FIRST_PASS_UNTIL
        first_pass = early and affordable and notes.get("swept", 0) < self._moves
        judging = early and self._ranking.outclassed
        if first_pass or (
            judging and progress <= notes.get("sweeping at", -1) + 2 * FIRST_PASS_DUELS
        ):
            notes["sweeping at"] = progress
        # Until the neighbours have been judged the model waits: it would leave a good region for
        # one that is usually a little faster, and far more often very slow.
        shares: dict[str, float]
        if progress <= notes.get("sweeping at", -1) + FIRST_PASS_DUELS:
            shares = {"survey": SURVEY, "confirm": CONFIRM[0], "duel": 1.0 if judging else 0.15}
            shares |= {"follow up": FOLLOW_UP[0], "sweep": 0.7 if first_pass else 0.1}
        else:
            seen = self._table.seen
            shares = {"survey": SURVEY * (3 if seen.sum() < FEW_SEEN else 1) * (not seen.all())}
            named = {"confirm": CONFIRM, "duel": DUEL, "sweep": SWEEP}
            shares |= {name: self._by_heaviness(ends) for name, ends in named.items()}
            shares["explore"] = max(0.05, 1 - sum(shares.values()))
            shares["follow up"] = FOLLOW_UP[1]
        former = [*map(tuple, notes.get("former", ()))]
        if self._problem.history.hints:  # the first start is an earlier tuning's answer
            former += self._problem.starts[:1]
        sources: dict[str, Callable[[float], Prices]] = {
            "survey": lambda _: activities.survey(),
            "confirm": lambda _: activities.confirm(),
            "duel": lambda _: activities.duel(),
            "sweep": lambda due: activities.sweep(due, first_pass),
            "follow up": lambda _: activities.follow_up(former),
            "explore": activities.explore,
        }
        # An activity whose last run took it past its due owes that, and makes up for it later.
        debts = notes["debts"] = dict(notes.get("debts", {}))
        room, total = batch.room, sum(shares.values())
        for attempt in range(8):
            for name, share in shares.items():
                due = share / total * amount - debts.get(name, 0)
                batch.room = min(room, batch.size + math.ceil(share / total * room))
                over, items = _spend(sources[name](due), due)
                debts[name] = round(max(over, 0), 6)
                notes["swept"] = notes.get("swept", 0) + items * (name == "sweep")
            if batch.size >= min(room, max(1, self._situation.width / 2)):
                break
            if attempt == 3:  # a small space may have no neighbour left to run
                shares["explore"] = total
                debts.clear()


def _spend(prices: Prices, due: float) -> tuple[float, int]:
    """Take runs until their prices reach what is due. Gives the excess, and how many were taken."""
    taken = 0
    while due > 0 and (price := next(prices, None)) is not None:
        due, taken = due - price, taken + 1
    return -float(due), taken
