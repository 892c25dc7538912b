"""On which instances runs are made, how soon they are stopped, and what that will cost."""

import math
from typing import NamedTuple

import numpy as np

from cluster_tune.runs import Run, Stop
from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.opening import DEEPER, HORIZON, POOL_GROWTH
from cluster_tune.tuners.model.posterior import Posterior
from cluster_tune.tuners.model.state import Situation

SLACK = 1.5  # standard deviations by which a proposal's cap lies above a good run
WIDE = 2  # the horizon is so many times the good cost of a somewhat slow instance
TEST_SHARE = 0.03  # of the budget, for a test where runs may fail; a third of it elsewhere
HEAVIEST = 20  # times the usual stake, on an instance where the answer always goes wrong
PATIENCE = 10  # tries that halve the stake of an instance which no run has finished
FULL_SHARE = 0.18  # of the search, at least, where there are short runs
PASSING = 0.03  # about this share of the runs with a `Stop` are to go on to their end
CHEAP = 0.2  # every run is priced higher by this share of the mean, or the cheapest would get all


class Offer(NamedTuple):
    """For each instance: a run's cap, its price, and its worth for that price."""

    caps: Array
    prices: Array
    worth: Array
    rung: int = 0

    @property
    def typical(self) -> float:
        """The price of a run on an instance that is drawn by its worth."""
        return float(self.worth @ self.prices / self.worth.sum()) if self.worth.any() else 1


class Terms:
    """An instance's *stake* is what a calibration better than the leaders could save on it.

    `trouble` is the share of the stakes that lies where runs go wrong.
    """

    def __init__(self, situation: Situation, posterior: Posterior, leaders: Array) -> None:
        """`leaders` are rows of the table."""
        self._situation, self._posterior = situation, posterior
        self._table, self._measure = table, measure = posterior.table, posterior.first.measure
        answer = table.full_rows.get(situation.state.decision.answer or (), leaders[0])
        scores, dangers = measure.usual.effect.mean, posterior.first.risk.dangers
        self._score, self._danger = scores[leaders].max(), dangers[leaders].max()
        self._slowest = max(self._score, scores[answer])  # caps must let the answer's like finish
        self._tries, self._every = table.by_setting(None), np.arange(table.instances)
        self._tried = self._tries[self._every] > 0
        self._met = np.isin(self._every, table.family[table.setting])  # on any rung
        self.solved: Array = measure.solved[self._every]
        numbers, names = {key: k for k, key in enumerate(table.settings)}, table.problem.instances
        # For each rung, each instance's setting, or −1 while it has no reading there.
        rungs = range(len(table.rungs))
        self._settings = np.array([[numbers.get((k, name), -1) for name in names] for k in rungs])
        good = self._cost(self._every, self._score)
        self._usual = float(good[self.solved].mean())
        seconds = (table.problem.timed and situation.limit.seconds) or math.inf
        # To show how it ends, one run of the race may take as long as a whole test.
        least, self.deepest = HORIZON * seconds, TEST_SHARE * seconds
        wide = min(WIDE * np.quantile(good[self._tried], 0.6), 5 * least)
        # The longest cap on an unsolved instance. Other caps grow beyond it with the progress.
        self._horizon = max(least, wide, np.quantile(good[self.solved], 0.3))
        self._longest = self._horizon * (1 + DEEPER * situation.progress)
        # The instances on which the leaders usually finish within a proposal's cap.
        self._easy = self.solved & ((good < self._longest) | (not measure.effort))
        self._light, self._heavy = self._find_stakes(leaders, answer)
        self.race = self._for_race()

    def _find_stakes(self, leaders: Array, answer: int) -> tuple[Array, Array]:
        """Those from usual runs, and those from runs that go wrong."""
        table, measure, solved = self._table, self._measure, self.solved
        usual = np.ones(table.instances)
        if not table.problem.relative:
            models = [self._posterior.means[name] for name in table.names]
            scores = [model.measure.usual.effect.mean[leaders].mean() for model in models]
            steps = np.array([m.steps(s, self._every) for m, s in zip(models, scores, strict=True)])
            known = solved if measure.effort else self._met
            usual[known] = (steps[:, known].T / steps[:, known].mean(1)).mean(1)
        # The answer's own runs show where it goes wrong. Elsewhere the others' speak for it.
        late = self._posterior.first.risk.straggled * ~measure.finished
        wrong = np.where(measure.solved[table.setting], late, 1)
        weights = np.where(table.row == answer, 1, 0.2)
        share = table.by_setting(weights * wrong) / (table.by_setting(weights) + 0.3)
        # A hard instance may hold a large gain, but less probably with every try.
        hope = np.where(self._easy, 1, 1 / (1 + self._tries[self._every] / PATIENCE))
        # Where most instances are hard, the budget is short, and no single change will mend that.
        rare = min(1, 1.5 * self._easy[self._tried].mean()) ** 3
        heavy = HEAVIEST * share[self._every] ** 2 * hope * rare * measure.effort
        self.trouble = float(heavy.sum() / (heavy + usual)[self._tried].sum())
        return usual * np.where(solved, 1, hope), heavy

    def _cost(self, settings: Array, score: float, slack: float = 0) -> Array:
        """The cost that lies `slack` standard deviations above a score's usual one."""
        measure, level = self._measure, self._measure.usual.level
        values = level.mean + score + slack * np.sqrt(measure.noises + level.variance)
        costs = measure.scale.mean(values[settings], 1e-6, settings)
        # A model of the first few runs may promise far less than any run has needed.
        return np.asarray(measure.size * costs.clip(measure.costs[measure.finished].min()))

    def _prices(self, rung: int, caps: Array, score: float) -> Array:
        """For each instance, the price of a run with this score."""
        table, problem, settings = self._table, self._table.problem, self._settings[rung]
        known, portion = np.where(settings < 0, self._every, settings), table.rungs[rung]
        alike = table.seconds[table.source == rung]
        usual = alike.mean() if len(alike) else portion * table.seconds[table.source == 0].mean()
        own = (table.by_setting(table.seconds) / self._tries.clip(1))[known]
        seconds = np.where((settings >= 0) & (self._tries[known] > 0), own, usual)
        if self._measure.effort and problem.timed:
            limits = np.minimum(caps if problem.capping else np.inf, problem.cutoff or 1e30)
            plain, odd = self._posterior.first.outcomes(score, known, np.asarray(limits))
            chances = self._posterior.first.risk.chances(self._danger, known)[:, None]
            costs, stopped = (plain + chances * (odd - plain)).T
            seconds = costs + stopped * limits * (limits < 1e30)
            seconds *= np.where(settings < 0, portion, 1)
        passing = 1 if problem.fidelity else 1 + (1 / portion - 1) * table.passing
        return np.asarray(passing * self._situation.price(portion, seconds).clip(1e-12))

    def for_search(self, rung: int) -> Offer:
        """Short runs, on a pool of instances that grows so slowly that each is met often."""
        table, settings = self._table, self._settings[rung]
        caps = self._cost(np.where(settings < 0, self._every, settings), self._slowest, SLACK)
        # A cap below the mean good cost saves little, and of a budget in runs it saves nothing.
        caps = (caps + self._usual) * (1 if self._horizon < math.inf else DEEPER)
        caps = np.minimum(caps, np.where(self.solved, self._longest, self._horizon))
        prices = self._prices(rung, caps, self._score + 0.5)
        pool = self._met.copy()
        missing = math.ceil((len(table.rows) * len(table.row)) ** (POOL_GROWTH / 2)) - pool.sum()
        pool[self._posterior.rng.permutation(np.flatnonzero(~pool))[: max(0, missing)]] = True
        # A dear instance is not wanted in proportion, where a run's price follows its stake.
        stakes = self._light ** (0.4 if self._measure.effort else 1) + self._heavy
        worth = pool * stakes / (prices + CHEAP * prices[pool].mean())
        # A `Stop` needs runs to compare with, and so do the few full runs beside short ones.
        if bool(rung) != bool(table.problem.fidelity):
            worth *= settings >= 0 if rung else self._tried
        return Offer(caps, prices, worth, rung)

    def for_probes(self) -> Offer:
        """Runs on the instances that tell most for each second, whatever is at stake on them."""
        measure, every = self._measure, self._every
        caps = 1.3 * self._cost(every, self._score, SLACK) + 0.1 * self._usual
        prices = self._prices(0, caps, self._score + 0.5)
        weights = self._table.by_setting(measure.weights)[every] / self._tries[every].clip(1)
        worth = weights**3 / prices
        return Offer(caps, prices, self._easy * (worth / worth.max()) ** 1.5)

    def _for_race(self) -> Offer:
        """Full runs under long caps. Where none has finished, that is all the time lost so far."""
        measure = self._measure
        sunk = measure.size * self._table.by_setting(measure.costs * measure.cut)[self._every]
        caps = self._cost(self._every, self._slowest, 2 * SLACK)
        caps = np.where(self.solved, caps, sunk.clip(max=self.deepest)).clip(self._longest)
        prices = self._prices(0, caps, self._score)
        stakes = self._light + self._heavy
        worth = stakes / np.sqrt(prices + CHEAP * prices[self.solved].mean())
        return Offer(caps, prices, worth)

    def shares(self, offers: list[Offer]) -> Array:
        """The share of the search for each rung: by what its runs reveal for their price.

        What they reveal of full runs falls quickly with the agreement that the model has learnt.
        """
        agreements = self._measure.usual.process.agreement[0, : len(offers)]
        worth = agreements**4 * [offer.worth.any() / offer.typical for offer in offers] + 1e-300
        # Only full runs can show that short ones mislead, so they keep a share in any case.
        worth[0] = max(worth[0], worth[1:].sum() * FULL_SHARE / (1 - FULL_SHARE))
        return np.asarray(worth / worth.sum())

    def run(self, calibration: Calibration, instance: int, seed: int, cap: float, rung: int) -> Run:
        """A run on a rung. One that shows its progress goes on only while it is the best by far."""
        table, problem = self._table, self._table.problem
        limit = cap if self._measure.effort else None
        run = Run(calibration, problem.instances[instance], seed, limit)
        if not rung:
            return run
        if problem.fidelity:
            fidelity = float(f"{problem.fidelity[1] * table.rungs[rung]:.6g}")
            whole = isinstance(sum(problem.fidelity), int)
            return run._replace(fidelity=round(fidelity) if whole else fidelity)
        full, curve = table.efforts[run.instance], []
        for k in range(rung, 0, -1):
            if len(costs := table.values[table.setting == self._settings[k][instance], 0]):
                lead = (np.median(costs) - costs.min()) * table.passing / PASSING
                bar = float(costs.min() - lead)
                curve.append((table.rungs[k] * full, bar * table.signs["cost"]))
        return run._replace(stop=Stop(tuple(curve), full))
