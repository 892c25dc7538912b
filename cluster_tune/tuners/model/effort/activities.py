"""The kinds of run on which the budget is spent.

Each activity adds runs to the batch one after another, and yields their price: the share of the
budget that they are expected to take. The planner stops it when it has had its due.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.effort import moves
from cluster_tune.tuners.model.effort.batch import Batch
from cluster_tune.tuners.model.effort.fit import Fit
from cluster_tune.tuners.model.effort.ranking import Ranking
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.search import propose
from cluster_tune.tuners.protocol import Problem

SLACK = 1.0  # a proposal's cap lies this many standard deviations above a good run
SECOND_LOOK = 20  # a duel favours by this factor the instances on which the rival was stopped early
LONG = 4  # times the horizon, for the caps of duels and of the race
PROPOSALS = 20  # in a batch; a larger one runs each on more instances
BOLDNESS = (0.4, 1.2)  # plain Thompson sampling has 1

Prices = Iterator[float]


class Terms(NamedTuple):
    """For each instance: a run's cap, the chance of picking it, and its price."""

    caps: Array
    chances: Array
    prices: Array

    @property
    def typical(self) -> float:
        return float(self.chances @ self.prices)


class Activities:
    """`horizon` is the longest cap that a first look at a calibration can afford."""

    def __init__(
        self,
        problem: Problem,
        fit: Fit,
        ranking: Ranking,
        batch: Batch,
        horizon: float,
        random: Random,
    ) -> None:
        self._problem, self._fit, self._ranking, self._batch = problem, fit, ranking, batch
        self._table, self._rng, self._random = fit.table, fit.rng, random
        self._horizon = max(horizon, 2 * math.exp(np.quantile(fit.level[fit.table.solved], 0.4)))
        self._spread = np.sqrt(fit.noises**2 + fit.level_variance)
        # What a good step forward from the answer would save on each instance.
        level = fit.level + fit.slowness[fit.rows[ranking.best]]
        now, better = fit.cost(level), fit.cost(level - max(fit.noise, 0.5))
        self._usual_stakes = np.maximum(now - better, 1e-4 * now)
        self._stakes = self._usual_stakes + ranking.trouble
        # With a budget in runs, a short cap saves nothing of it, and only hides the cost.
        slack = SLACK if batch.budget < math.inf else 2.5 * SLACK
        self.terms = self._terms(slack, 1.0, unsolved_share=0.15)

    def survey(self) -> Prices:
        """The answer on instances that no run has met. Those expected to be slow come first."""
        fit, table, answer = self._fit, self._table, self._ranking.answer
        cap = 1.5 * self._horizon
        price = float(self._prices(fit.level[table.seen], cap).mean())
        for i in np.argsort(-fit.level - 2 * self._rng.gumbel(size=table.instances)).tolist():
            if not (table.seen[i] or self._batch.met[answer][i]) and self._batch.add(
                answer, i, cap
            ):
                yield price

    def confirm(self) -> Prices:
        """More runs of the answer."""
        return chain(self._deepen(), self._together([self._ranking.answer]))

    def sweep(self, due: float, first_pass: bool) -> Prices:
        """The user's starts, then the answer's neighbours, on instances where the answer is slow.

        The cap may lie far below the answer's time there: a large gain then shows at a low price.
        """
        space, batch, ranking = self._problem.space, self._batch, self._ranking
        behind = max(self._fit.slowness[self._fit.rows[ranking.best]], 0)
        terms = self._terms(SLACK / 2, self._stakes, unsolved_share=0.5, slowness=behind)
        if first_pass:
            terms = terms._replace(chances=ranking.burden / ranking.burden.sum())
        starts = [start for start in self._problem.starts if not batch.met[start]]
        if first_pass and self._problem.history.hints:
            starts = []  # they may mislead, and would end the pass over the default's neighbours
        around = moves.neighbours(space, ranking.answer, list(batch.met), self._random)
        wanted = min(due / terms.typical, batch.room - batch.size)
        repeats = max(1, math.ceil(wanted / max(moves.count(space), 30)))
        return chain(self._each(starts, 3, self.terms), self._each(around, repeats, terms))

    def follow_up(self, former: list[Calibration]) -> Prices:
        """One more short run for each rival that finished where the answer was stopped."""
        batch, ranking = self._batch, self._ranking
        prices = self._prices(self._fit.level + 1, self._horizon)
        for row, instances in ranking.rescuers(former):
            calibration = ranking.calibrations[row]
            if len(instances) and not batch.pending[calibration]:
                i = int(self._rng.choice(instances))
                if batch.add(calibration, i, self._horizon):
                    yield prices[i]

    def explore(self, due: float) -> Prices:
        """Calibrations that the model proposes, on the instances that tell most for their price."""
        wanted = min(math.ceil(1.1 * due / self.terms.typical), self._batch.room - self._batch.size)
        if wanted > 0:
            repeats = math.ceil(wanted / PROPOSALS)
            strangers = [self._problem.space.sample(self._random) for _ in range(6)]
            boldness = self._rng.uniform(*BOLDNESS, math.ceil(wanted / repeats))
            boldness[0] *= self._rng.uniform() < 0.7  # now and then, the model's own optimum
            proposals = propose(self._fit, boldness, strangers)
            yield from self._each([*proposals, *strangers], repeats, self.terms)

    def duel(self) -> Prices:
        """The rivals that seem better than the answer, each with about twice its runs so far."""
        fit, ranking = self._fit, self._ranking
        for row in ranking.rivals():
            runs = int(fit.runs[fit.rows[row]])
            if self._batch.pending[ranking.calibrations[row]] <= runs:
                behind = ranking.cover[row] < ranking.needed + 0.1
                yield from self._challenge(row, 2 * runs + 2 if behind else runs // 4 + 1)

    def race(self, finalists: list[Calibration]) -> Prices:
        """The finalists catch up with the answer, and then all run on common pairs."""
        fit, ranking = self._fit, self._ranking
        yield from self._deepen()
        for row, calibration in enumerate(ranking.calibrations):
            behind = ranking.cover[row] < max(0.8, ranking.needed)
            if behind and calibration in finalists and not self._batch.pending[calibration]:
                yield from self._challenge(row, 2 * int(fit.runs[fit.rows[row]]) + 3)
        yield from self._together(finalists)

    def _limit(self, caps: Array | float) -> Array:
        """Where runs really stop: at their caps if the target is capped, and at the cutoff."""
        return np.asarray(np.minimum(caps if self._problem.capping else np.inf, self._table.cutoff))

    def _prices(self, level: Array, caps: Array | float, danger: Array | float = 0.0) -> Array:
        """`danger` is the chance that a run lasts until its cap, whatever its level."""
        limit = self._limit(caps)
        effort = self._fit.spent(level, limit) + danger * limit
        result: Array = np.maximum(effort / self._batch.budget, self._batch.least_price)
        return result

    def _terms(
        self, slack: float, stakes: Array | float, unsolved_share: float, slowness: float = 0
    ) -> Terms:
        """Short runs. At most `unsolved_share` go where no run has finished within such a cap."""
        fit, table = self._fit, self._table
        level = fit.level + slowness
        caps = np.minimum(1.3 * np.exp(level + slack * self._spread), self._horizon)
        limit = self._limit(caps)
        prices = self._prices(level, caps)
        telling = 0.1 + np.minimum(0.9, 2 * ndtr((np.log(limit) - level) / self._spread))
        worth = table.seen * stakes * fit.weights * telling / (prices * fit.noises**2)
        within = table.fastest < 1.5 * limit
        chances, rest = worth * within, worth * ~within
        if rest.any():
            most = chances.sum() * unsolved_share / (1 - unsolved_share)
            chances += rest * (min(1, most / rest.sum()) or 1)
        return Terms(caps, chances / chances.sum(), prices)

    def _each(self, calibrations: Iterable[Calibration], runs: int, terms: Terms) -> Prices:
        batch, again = self._batch, 1000 if self._problem.deterministic else 0.3
        for calibration in calibrations:
            if batch.full:
                return
            chances = terms.chances.copy()
            for i, made in batch.met[calibration].items():
                chances[i] /= 1 + again * made
            picked = self._rng.choice(len(chances), runs, p=chances / chances.sum()).tolist()
            if made_on := [i for i in picked if batch.add(calibration, i, terms.caps[i])]:
                yield float(terms.prices[made_on].sum())

    def _challenge(self, row: int, runs: int) -> Prices:
        """A rival on the answer's instances, under caps long enough to show an upset."""
        ranking, batch, columns = self._ranking, self._batch, self._ranking.columns
        calibration = ranking.calibrations[row]
        if batch.full:
            return
        caps = np.minimum(ranking.upset_caps, LONG * self._horizon)
        prices = self._prices(self._fit.level, caps, ranking.danger)
        met = np.array([batch.met[calibration][i] for i in columns.tolist()])
        done = (met > 0) & (ranking.covered[row] | (batch.pending[calibration] > 0))
        worth = ranking.mass / (prices[columns] + 0.3 * prices[columns].mean()) ** 0.7
        worth *= np.where(ranking.covered[ranking.best], 1, 0.2) / (1 + 30 * done + met)
        worth *= np.where(ranking.undecided[row], SECOND_LOOK, 1)
        order = np.argsort(self._rng.exponential(size=len(worth)) / worth)
        for i in columns[order[:runs]].tolist():
            if batch.add(calibration, i, caps[i]):
                yield prices[i]

    def _deepen(self) -> Prices:
        """The answer's stragglers again, under a cap long enough to tell them from time-outs."""
        table, batch, answer = self._table, self._batch, self._ranking.answer
        cap = batch.deep_cap
        own = (table.owner == table.numbers[answer]) & self._ranking.straggled[table.instance]
        for row in np.flatnonzero(own & table.capped).tolist():
            if batch.add(answer, table.instance[row], cap, table.past[row].run.seed):
                yield max(0.6 * cap / batch.budget, batch.least_price)

    def _together(self, entrants: list[Calibration]) -> Prices:
        """Common pairs under long caps, from the whole training set."""
        fit, table, batch = self._fit, self._table, self._batch
        cap, unsolved = LONG * self._horizon, table.seen & ~table.solved
        level = np.where(table.seen, fit.level, fit.level + fit.level_variance / 2)
        level = np.where(unsolved, math.log(table.cutoff), level)
        prices = self._prices(level, cap, self._ranking.danger)
        usual = self._usual_stakes[table.solved].mean()
        stakes = np.where(table.solved, np.minimum(self._stakes, 3 * usual) + 0.3 * usual, usual)
        worth = stakes / np.sqrt(prices + 0.3 * prices[table.solved].mean())
        worth *= self._rng.uniform(0.5, 1, len(worth)) / (1 + unsolved * table.attempts / 2)
        met = np.zeros(table.instances)
        for entrant in entrants:
            for i, made in batch.met[entrant].items():
                met[i] += made / len(entrants)
        while not batch.full and met.min() < np.inf:
            i, seed = int(np.argmax(worth / (0.5 + met))), self._random.seed()
            made = sum(batch.add(entrant, i, cap, seed) for entrant in entrants)
            met[i] += 1 if made and not self._problem.deterministic else np.inf
            if made:
                yield made * prices[i]
