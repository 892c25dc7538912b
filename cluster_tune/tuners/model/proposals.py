"""New calibrations: proposals for the search, and nominees for the race."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.batch import Batch
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.goal import SAMPLES, Goal
from cluster_tune.tuners.model.opening import random_calibrations
from cluster_tune.tuners.model.posterior import Posterior
from cluster_tune.tuners.model.race import LATE, hoped_runs
from cluster_tune.tuners.model.screening import applied, screens
from cluster_tune.tuners.model.search import Search
from cluster_tune.tuners.model.table import MOST_ROWS
from cluster_tune.tuners.model.terms import Terms
from cluster_tune.tuners.protocol import STALE

# The most for a proposal's function, with many parameters and with few. Plain Thompson sampling
# has 1. Only the answer counts here, and runs that lie further apart place an optimum better.
BOLDNESS = (1.8, 2.8)
VOTERS, TEMPERED = 24, 0.5  # the functions that choose a nominee, and their boldness
AGAIN = 0.2  # the share of proposals that are second looks at a lucky calibration
SCREENED = 0.85  # the largest share of screens: in their first pass, and later where runs go wrong
PROBES = 2000  # in all, where no runs go wrong, unless they would take most of the search
MOST_REPEATS = 16  # runs of a proposal, unless its batch is very large
SEED_USES = 6  # runs of a batch that share a seed on one instance


class Proposer:
    """Spends the search's part of a batch. It has `offers`, and a share of that part for each."""

    def __init__(self, posterior: Posterior, goal: Goal, terms: Terms, batch: Batch) -> None:
        self._posterior, self._goal, self._terms, self._batch = posterior, goal, terms, batch
        self._problem, self._rng = posterior.table.problem, posterior.rng
        self._strangers = random_calibrations(self._problem, batch.rng)
        encoding, finalists = posterior.encoding, batch.situation.state.decision.finalists
        self._starts = encoding.points([*goal.ranked, *finalists, *islice(self._strangers, 6)])
        self._search = Search(encoding, posterior.relevance, self._starts, self._rng)
        self.screened = batch.situation.state.decision.screened
        self._uses = Counter[int]()
        self._hoped = hoped_runs(self._problem, terms.race.typical)
        self.offers = [terms.for_search(rung) for rung in range(len(posterior.table.rungs))]
        self._shares = terms.shares(self.offers)
        timed = self._problem.timed and batch.situation.limit.seconds
        if timed and (probes := terms.for_probes()).worth.any():
            share = min(0.75, PROBES * (1 - terms.trouble) * probes.typical)
            self.offers.append(probes)
            self._shares = np.append(self._shares * (1 - share), share)
        self._probing = np.arange(len(self.offers)) >= len(posterior.table.rungs)
        self._typicals = np.array([offer.typical for offer in self.offers])
        self.typical = 1 / float((self._shares / self._typicals).sum())  # the price of a run

    def nominees(self) -> list[Calibration]:
        """The model's optima, which need not have run: along a front, or for each margin."""
        goal, search, problem = self._goal, self._search, self._problem
        margins = self._hoped * np.array([3, 1, 1 / 3, 1 / 9])  # as runs, from bold to careful
        if problem.objectives:
            return search.optima(goal.sampled(np.zeros(VOTERS), np.resize(margins, VOTERS)))
        wanted = margins if problem.constraints else margins[:1]
        voters = (goal.sampled(np.full(VOTERS, TEMPERED), runs) for runs in wanted)
        return [nominee for losses in voters for nominee in search.consensus(losses)]

    def propose(self, nominee: Calibration, lucky: list[Calibration]) -> None:
        """Fill the batch. Most proposals are the best point of their own sample of the model."""
        batch, typicals = self._batch, self._typicals
        start, due = batch.price, batch.due - batch.price
        # With more runs than the model has rows, each proposal has several.
        slices = np.where(self._probing, 0.4, 1) / MOST_ROWS
        prices = slices.clip(typicals, MOST_REPEATS * typicals).clip(due / SAMPLES)
        counts = due * self._shares / prices  # of proposals, for each offer
        staked = counts * ~self._probing
        brief, end = np.maximum(prices / 3, typicals), start + staked @ prices
        self._run(self._follow_ups(lucky, math.ceil(staked.sum())), staked, prices, end)
        self._run(self._screens(nominee, math.ceil(staked @ (prices / brief))), staked, brief, end)
        counts -= staked * min(0.99, (batch.price - start) / (end - start))
        # A deterministic target may have too few instances for a proposal's runs.
        for _ in range(4):
            if not batch.full:
                count = 1.2 * (batch.due - batch.price) / np.average(prices, weights=counts)
                self._run(self._sampled(min(math.ceil(count), SAMPLES)), counts, prices)
        self._run(islice(self._strangers, math.ceil(due / self.typical) + STALE), counts, prices)

    def _follow_ups(self, lucky: list[Calibration], room: int) -> list[Calibration]:
        """Starts that have not run, and second looks."""
        starts = (*self._problem.starts, self._problem.space.default)
        again = self._rng.binomial(room - 1, AGAIN * self._posterior.encoding.crowded)
        return [c for c in starts if not self._batch.known[c]] + lucky[:again]

    def _screens(self, nominee: Calibration, room: int) -> Iterator[Calibration]:
        """The first pass changes the nominee. Later ones also change the default."""
        batch, space = self._batch, self._problem.space
        if space.states_default and batch.ahead < LATE:
            every = screens(space, Random(batch.situation.state.key, "screens"))
            later = self._rng.binomial(room, min(SCREENED, 1.7 * self._terms.trouble))
            for k, (first, screen) in enumerate(islice(every, self.screened, None)):
                if k >= (max(later, 0.7 * room) if first else later):
                    return
                yield applied(space, screen, nominee if first or k % 2 else space.default)
                self.screened += 1

    def _sampled(self, count: int) -> list[Calibration]:
        """Thompson sampling."""
        rng, encoding = self._rng, self._posterior.encoding
        runs = self._hoped * rng.uniform(0.01, 1, count) ** -2  # margins, from none to a finalist's
        boldness = np.interp(1 - encoding.crowded, (0, 1), BOLDNESS) * rng.uniform(0.2, 1, count)
        return self._search.optima(self._goal.sampled(boldness, runs, self._starts))

    def _seed(self, instance: int) -> int:
        """A few calibrations share each seed, so that its luck can be told apart from them."""
        self._uses[instance] += 1
        turn = self._uses[instance] // SEED_USES
        return Random(self._batch.situation.seed, instance, turn).seed()

    def _run(
        self,
        calibrations: Iterable[Calibration],
        counts: Array,
        prices: Array,
        end: float = math.inf,
    ) -> None:
        """Give each an offer by `counts`, and runs for that offer's price on instances of worth.

        It stops when the batch's price has reached `end`.
        """
        batch, rng = self._batch, self._rng
        for calibration in calibrations:
            if batch.full or batch.price >= end:
                return
            k = int(rng.choice(len(counts), p=counts / counts.sum()))
            caps, each, worth, rung = self.offers[k]
            wanted = int(prices[k] / self._typicals[k] + rng.random())
            # Each instance comes up at random intervals, which are shorter the more it is worth.
            useful = np.flatnonzero(worth)
            times = (rng.exponential(size=len(useful)) + np.arange(4)[:, None]) / worth[useful]
            for i in np.resize(useful[times.argsort(None) % len(useful)], wanted + 8).tolist():
                if wanted and not batch.full:
                    run = self._terms.run(calibration, i, self._seed(i), caps[i], rung)
                    wanted -= batch.add(run, each[i])
