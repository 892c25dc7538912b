"""The race: which calibrations are tested with full runs, and on which instances and seeds.

A calibration is *tested* once it has met a fair share of the instances, those first that decide
the mean. A run under a short cap does not count for that.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np

from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.batch import Batch
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.front import MOST_POINTS
from cluster_tune.tuners.model.goal import SAMPLES, Goal
from cluster_tune.tuners.model.means import FEWEST_RUNS
from cluster_tune.tuners.model.opening import DEEPER
from cluster_tune.tuners.model.posterior import Posterior
from cluster_tune.tuners.model.table import UNDER_WAY
from cluster_tune.tuners.model.terms import TEST_SHARE, Terms
from cluster_tune.tuners.protocol import Problem

HOPE = 0.4  # how far a rival is chosen for what is unknown of its cost
# Shares of the budget.
FINAL_SHARE = 0.12  # at the end, which the race has to itself
LATE = 0.6  # after which the search is late
DOUBT_SHARE = 0.6  # of a batch that the race adds where runs go wrong, or a holder is close


def final_share(problem: Problem) -> float:
    """It is larger where a calibration's own runs must show a constraint or a place on a front."""
    return FINAL_SHARE * (2 if problem.objectives or problem.constraints else 1)


def hoped_runs(problem: Problem, price: float) -> float:
    """The runs that a finalist can count on. They decide its margin from a constraint's limit."""
    return final_share(problem) / price / (12 if problem.objectives else 6)


class Race:
    """Its arrays have an entry for each calibration of the `pool`, and lists hold places in it."""

    def __init__(
        self,
        posterior: Posterior,
        goal: Goal,
        terms: Terms,
        pool: Sequence[Calibration],
        nominated: Sequence[Calibration],
        batch: Batch,
    ) -> None:
        self._goal, self._terms, self._batch, self.pool = goal, terms, batch, pool
        self._posterior, self._table = posterior, posterior.table
        self._problem = posterior.table.problem
        state = batch.situation.state
        self._measure, self.rows = posterior.first.measure, posterior.rows(pool)
        self.closed = bool(state.entrants)  # whether a search has chosen the pool
        self.over = batch.situation.progress >= 1
        self.holders = [pool.index(c) for c in state.holders if c in pool]
        boldness = np.full(SAMPLES, 0.3 if self._problem.objectives else 1.0)
        self.means = posterior.judged(pool, boldness)
        # Any other leads as the luckiest of many, and holds values that only its sample liked.
        named = {*nominated, *state.holders, *self._problem.starts}
        vouched = np.array([calibration in named for calibration in pool])
        self.charges = goal.charge(posterior.encoding.points(pool))[:, 0] + goal.doubt * ~vouched
        self._test_share = TEST_SHARE / (1 if self._measure.may_fail else 3)
        self._count_tests()
        waiting = Counter(r.calibration for r in state.backlog.runs if not (r.fidelity or r.stop))
        self._waiting = np.array([waiting[calibration] for calibration in pool])
        self._unplanned = (self._lacks - self._waiting * terms.race.typical).clip(0)
        # The share of its test that each lacks. Holders need none, nor an unconstrained answer.
        excused = {*state.holders, None if self._problem.constraints else state.decision.answer}
        self.lacking: Array = self._lacks / self._due * [c not in excused for c in pool]

    def _count_tests(self) -> None:
        """Find what a test is worth, and what each calibration lacks of it, by price."""
        table, measure, problem, offer = self._table, self._measure, self._problem, self._terms.race
        full, count = table.source == 0, len(table.rows) + 1  # the last is for those without a row
        short = 1.5 * measure.size * measure.costs < offer.caps[table.setting * full]
        told = full & ~(measure.open & short) & (table.ending != UNDER_WAY)
        rows, instances = np.unique([table.row[told], table.setting[told]], axis=1)
        # A few dear instances are no test, as a run may hang on any of the others.
        usual = offer.prices[self._terms.solved].mean()
        prices = np.minimum(offer.prices, 0.7 * usual + 0.3 * offer.prices)
        self._cheap = (offer.prices <= usual) | (table.by_setting(None)[: table.instances] == 0)
        cover = np.bincount(rows, prices[instances], count)[self.rows]
        weights = table.by_setting(measure.weights) / table.by_setting(None).clip(1)
        self.met: Array = np.bincount(rows, weights[instances], count)[self.rows]  # instances
        self.runs: Array = np.bincount(table.row[told], None, count)[self.rows]
        fewest = FEWEST_RUNS + 3 if problem.constraints else 3
        fewest = problem.most_pairs(min(fewest, max(1, int(final_share(problem) / offer.typical))))
        share, whole = self._test_share, prices.sum()
        if problem.objectives:  # a front has many points to test
            share /= math.sqrt(MOST_POINTS)
        elif table.instances <= 2 * FEWEST_RUNS and whole < final_share(problem):
            share = whole
        due = min(share, whole)
        self._due = max(due, fewest * offer.typical)
        # Prices are guesses, so the budget often ends a little before the last test does.
        due -= self._due / 3 * self.over
        self._lacks = np.maximum(due - cover - 1e-9, (fewest - self.runs) * offer.typical).clip(0)

    def lucky(self, answer: int) -> list[Calibration]:
        """Untested calibrations whose own runs went better than the answer's would, best first."""
        savings = self._posterior.first.savings(self.rows[answer], self._posterior.penalty or 0)
        savings = savings[self.rows] * (self._lacks > 0)
        return [self.pool[k] for k in np.argsort(-savings)[: min(SAMPLES, (savings > 0).sum())]]

    def field(self, leaders: list[int], final: bool) -> tuple[list[int], float]:
        """The `leaders` and their rivals, and the race's share of a batch during the search."""
        problem, ahead, typical = self._problem, self._batch.ahead, self._terms.race.typical
        left, several, finalists = max(0, 1 - ahead), bool(problem.objectives), [*leaders]
        more = min(hoped_runs(problem, typical), left / typical / 3)
        runs = 0.6 * (self.runs + self._waiting)[:, None] + more + 1e-9
        losses = self._goal.losses(self.means, runs, self._goal.directions(SAMPLES))
        losses += self.charges[:, None]
        costs = self._goal.objective(self.means)
        hopes = losses if several else losses + (HOPE - 1) * (costs - costs.mean(1)[:, None])
        room = round(min(left, final_share(problem)) / self._due) if several else 2
        for _ in range(max(1, room * final)):
            finalists += (rival := self._rival(hopes, finalists, left))
            left -= 1.3 * self._unplanned[rival].sum() * (not several)  # as tests overrun
        # Capped runs can make a poor leader look like a good one, which a long shot then exposes.
        if finalists == leaders and not (final or several):
            finalists += self._rival(losses - self.charges[:, None] / 2, leaders, left)
        chances = self._chances(losses, finalists)
        close = [k for k, chance in chances.items() if abs(chance - 0.5) < 0.47 and ahead >= LATE]
        if close and not (several or problem.constraints):  # the duel with it decides
            finalists = [k for k in finalists if k not in self.holders][:1]
        # A holder that is clearly beaten needs no more runs. Its rival does, to take its place.
        finalists = [k for k in finalists if chances.get(k, 0) < 0.97]
        share = 4 * min(self._due, self._test_share)
        if len(finalists) == 1 and not (self._unplanned[finalists] or finalists[0] in self.holders):
            share /= 3  # more runs of a tested leader without a rival decide nothing
        share += DOUBT_SHARE * (bool(close) + self._terms.trouble * min(1, ahead / LATE))
        return list(dict.fromkeys(finalists + close)), share

    def _rival(self, losses: Array, finalists: list[int], left: float) -> list[int]:
        """The one, if any, that promises to improve most on the finalists for what it lacks."""
        gains = (losses[finalists].min(0) - losses).clip(0).mean(1) * (self._unplanned <= left)
        return [int((gains / (0.5 + self._unplanned / self._due)).argmax())] if gains.any() else []

    def _chances(self, losses: Array, finalists: list[int]) -> dict[int, float]:
        """For each holder, the chance that the best other finalist beats it."""
        others = [k for k in finalists if k not in self.holders]
        if not others or self._problem.objectives:
            return {}
        rival = losses[min(others, key=lambda k: losses[k].mean())]
        return {k: float((losses[k] > rival).mean()) for k in self.holders}

    def run(self, finalists: list[int], price: float) -> None:
        """Add runs of about this price to the batch.

        They complete one finalist's test after another, and then go to whichever is least certain.
        """
        batch, measure, end = self._batch, self._measure, self._batch.price + price
        if price <= 0 or batch.full:
            return
        doubts = np.append(measure.usual.effect.variance, 1)[self.rows]
        own = self._problem.constraints or measure.may_fail  # which only its own runs can show
        known = self.runs if own else np.median(measure.noises) / doubts
        certainty = self._waiting + known  # in runs
        # The price of the runs that each needs first. A holder needs only part of a test.
        needs = self._unplanned.copy()
        needs[self.holders] -= 0.6 * self._due
        queues = {k: self._runs(k) for k in finalists}
        while queues and batch.price < end - 1e-9 and not batch.full:
            k = min(queues, key=lambda k: (needs[k] if needs[k] > 0 else math.inf, certainty[k]))
            if (paid := next(queues[k], None)) is None:
                del queues[k]
            else:
                needs[k], certainty[k] = needs[k] - paid, certainty[k] + 1

    def _again(self, k: int) -> Iterator[tuple[Run, float]]:
        """A finalist's runs that were cut short, under longer caps, with their prices."""
        batch, problem, (caps, prices, *_) = self._batch, self._problem, self._terms.race
        tested = k not in self.holders and self._unplanned[k] < self._due / 3
        deepest = self._terms.deepest * batch.situation.progress if tested else 0
        for (name, seed), bound in list(batch.known[self.pool[k]].items()):
            i = self._table.instance_numbers[name]
            hopeful = self._terms.solved[i] or bound <= caps[i]
            cap = max(caps[i], min(DEEPER * bound, deepest) if hopeful else 0)
            if 0 < 2 * bound < cap:
                longer = batch.situation.price(0, min(cap / 2, DEEPER * bound) * problem.timed)
                yield Run(self.pool[k], name, seed, cap), prices[i] + longer

    def _new(self, k: int, worth: Array, met: Array) -> Iterator[tuple[Run, float]]:
        """A finalist's runs on the instances of most worth that it has `met` least.

        Their seeds are common to all finalists.
        """
        problem, (caps, prices, *_) = self._problem, self._terms.race
        while (useful := worth * (met < (1 if problem.deterministic else math.inf))).any():
            i = int(np.argmax(useful / (0.05 + met)))
            met[i] += 1
            seed = Random(self._batch.situation.state.key, problem.instances[i], int(met[i])).seed()
            yield self._terms.run(self.pool[k], i, seed, caps[i], 0), prices[i]

    def _runs(self, k: int) -> Iterator[float]:
        """Adds a finalist's runs one after another, and yields the price of each.

        Two in three are on cheap instances, so that a few long runs cannot hold a test up.
        Runs that were cut short come first.
        """
        batch, worth = self._batch, self._terms.race.worth
        met = np.zeros(len(worth))
        for (name, _), bound in batch.known[self.pool[k]].items():
            met[self._table.instance_numbers[name]] += bound > 0
        dear = chain(self._again(k), self._new(k, worth, met))
        light = self._new(k, worth * self._cheap * self._measure.effort, met)
        turns = chain.from_iterable(zip_longest(dear, light, light))
        yield from (price for run, price in filter(None, turns) if batch.add(run, price))
