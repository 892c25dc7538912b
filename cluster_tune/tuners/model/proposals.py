"""New calibrations: proposals for the search, and nominees for the race."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.batch import Batch
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.goal import Goal
from cluster_tune.tuners.model.opening import random_calibrations
from cluster_tune.tuners.model.posterior import Posterior
from cluster_tune.tuners.model.race import LATE, SAMPLES, final_share, hoped_runs
from cluster_tune.tuners.model.screening import applied, screens
from cluster_tune.tuners.model.search import Search
from cluster_tune.tuners.model.table import MOST_ROWS
from cluster_tune.tuners.model.terms import Terms
from cluster_tune.tuners.protocol import STALE

# The most for a proposal's function, with many parameters and with few. Plain Thompson sampling
# has 1. Only the answer counts here, and runs that lie further apart place an optimum better.
BOLDNESS = (1.5, 2.4)
AGAIN = 0.2  # the share of proposals that give a lucky calibration a second look
LOCAL = 3.0  # the higher, the fewer proposals are held near the best calibration
SCREENED, MORE_PASSES = 0.7, 5  # the share of screens, and their further passes where runs go wrong
MOST_REPEATS = 16  # runs of a proposal, unless its batch is very large
SEED_USES = 6  # runs of a batch that share a seed on one instance
OPTIMA = 24  # sampled optima, whose centre is a nominee


class Proposer:
    """Spends the search's part of a batch. It has an offer and a share of that for each rung."""

    def __init__(self, posterior: Posterior, goal: Goal, terms: Terms, batch: Batch) -> None:
        self._posterior, self._goal, self._terms, self._batch = posterior, goal, terms, batch
        self._problem = posterior.table.problem
        self._rng = posterior.rng
        encoding = posterior.encoding
        self._strangers = random_calibrations(self._problem, batch.rng)
        finalists = batch.situation.state.decision.finalists
        self._starts = encoding.points([*goal.ranked, *finalists, *islice(self._strangers, 6)])
        self._search = Search(encoding, posterior.relevance, self._starts, self._rng)
        self.screened = batch.situation.state.decision.screened
        self._uses = Counter[int]()
        self._hoped = hoped_runs(self._problem, terms.race.typical)
        self.offers = [terms.for_search(rung) for rung in range(len(posterior.table.rungs))]
        self._shares = terms.shares(self.offers, self._starts[:OPTIMA])
        self._typicals = np.array([offer.typical for offer in self.offers])
        self.typical = 1 / float((self._shares / self._typicals).sum())  # the price of a run

    def nominees(self) -> list[Calibration]:
        """The model's optima, which need not have run, with only the changes that pay."""
        goal, search, problem = self._goal, self._search, self._problem
        count = OPTIMA if problem.objectives else 3 if problem.constraints else 1
        runs = self._hoped * 3.0 ** -(np.arange(count) % 3)  # margins, from bold to careful
        found = search.optima(goal.sampled(np.zeros(count), runs), effort=min(1, count / 2))
        if not problem.objectives and self._batch.ahead > 0.95 - final_share(problem):
            # Luck moves the centre of the plausible optima less than it moves any one of them.
            optima = search.optima(goal.sampled(np.full(OPTIMA, 0.5), runs[0]))
            found += filter(None, [self._posterior.encoding.centre(optima + goal.ranked[:OPTIMA])])
        if not goal.thrift:
            return found
        losses = goal.sampled(np.ones(SAMPLES // 2), runs[0])
        return [search.pared(calibration, losses) for calibration in found]

    def propose(self, nominee: Calibration, lucky: list[Calibration]) -> None:
        """Fill the batch. Most proposals are the best point of their own sample of the model."""
        batch, rng, problem = self._batch, self._rng, self._problem
        due = batch.due - batch.price
        # With more runs than the model has rows, each proposal has several.
        prices = np.clip(1 / MOST_ROWS, self._typicals, MOST_REPEATS * self._typicals).clip(
            due / SAMPLES
        )
        chances = self._shares / prices / (self._shares / prices).sum()
        count = math.ceil(due / (chances @ prices))
        wanted = lucky[: rng.binomial(count - 1, AGAIN * self._posterior.encoding.crowded)]
        wanted += (c for c in (*problem.starts, problem.space.default) if not batch.known[c])
        if problem.space.states_default and batch.ahead < LATE:
            passes = round(1 + MORE_PASSES * self._terms.trouble)
            every = screens(problem.space, passes, Random(batch.situation.state.key, "screens"))
            for screen in islice(every, self.screened, self.screened + math.ceil(SCREENED * count)):
                wanted.append(applied(problem.space, screen, nominee))
                self.screened += 1
        self._run(wanted, chances, prices)
        centre = batch.rng.choice([nominee, self._goal.ranked[0]])
        # A deterministic target may have too few instances for a proposal's runs.
        for _ in range(4):
            if not batch.full:
                count = math.ceil((batch.due - batch.price) / (chances @ prices))
                self._run(self._sampled(min(count, SAMPLES), centre), chances, prices)
        self._run(islice(self._strangers, math.ceil(due / self.typical) + STALE), chances, prices)

    def _sampled(self, count: int, centre: Calibration) -> list[Calibration]:
        """Thompson sampling. Each function pays a random charge for every change from `centre`."""
        rng, (point,) = self._rng, self._posterior.encoding.points([centre])
        runs = self._hoped * rng.uniform(0.01, 1, count) ** -2  # margins, from none to a finalist's
        crowded = self._posterior.encoding.crowded
        boldness = np.interp(1 - crowded, (0, 1), BOLDNESS) * rng.uniform(0.2, 1, count)
        losses = self._goal.sampled(boldness, runs, self._starts)
        charges = self._search.steepest(losses, point) * rng.random(count) ** LOCAL * crowded
        return self._search.optima(losses, point, 0 if self._problem.objectives else charges)

    def _seed(self, instance: int) -> int:
        """A few calibrations share each seed, so that its luck can be told apart from them."""
        self._uses[instance] += 1
        return Random(
            self._batch.situation.seed, instance, self._uses[instance] // SEED_USES
        ).seed()

    def _run(self, calibrations: Iterable[Calibration], chances: Array, prices: Array) -> None:
        """Give each a rung by `chances`, and runs of that rung's price on instances of worth."""
        batch, rng = self._batch, self._rng
        for calibration in calibrations:
            if batch.full:
                return
            rung = int(rng.choice(len(chances), p=chances))
            caps, each, worth = self.offers[rung]
            order = np.argsort(rng.exponential(size=len(worth)) / (worth / worth.max() + 1e-9))
            wanted = int(prices[rung] / self._typicals[rung] + rng.random())
            for i in np.resize(order[: np.count_nonzero(worth)], wanted + 8).tolist():
                if wanted and not batch.full:
                    run = self._terms.run(calibration, i, self._seed(i), caps[i], rung)
                    wanted -= batch.add(run, each[i])
