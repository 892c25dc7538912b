"""Compares each calibration with the answer so far, by the mean cost that the user minimises.

A model of log costs favours what is usually fast, but a mean is decided by the few slow runs. So
the model's guesses stand only where nothing surprising happened. An upset is an instance on which
one of the two calibrations took many times longer than the other, and there the runs' own costs
count in full. Upsets show only where both ran, so a rival must first meet the answer's instances.
"""

import math

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.effort.fit import Fit
from cluster_tune.tuners.model.encoding import Array

# An upset exceeds both this log of a ratio, and so many of the usual deviations between two runs.
LEAST_BAR, UPSET_DEVIATIONS = math.log(5), 2.8
CAUTION = 0.5  # standard deviations by which a new answer must lead, unless it is the default
MARGIN = 0.1  # and a further lead in log mean cost, where upsets decide the mean
# The share of the answer's instances that a rival must meet, without upsets and where they decide.
COVER, HEAVY_COVER = 0.7, 0.9
VETO, VETO_INSTANCES = 0.7, 8  # standard errors of the plain costs, and the instances that it needs
MEMORY = 0.97  # `heaviness` falls at most to this share of the last batch's


class Ranking:
    """Its arrays have a row for each calibration in the process, and a column for each instance
    that has been seen. Only those by instance alone, whose comments say so, have all instances."""

    def __init__(
        self,
        fit: Fit,
        answer: Calibration,
        default: Calibration | None,
        exact: bool,
        heaviness: float,
        last: bool,
        deep: float,
    ) -> None:
        """`exact` says that a run always gives the same cost, and `last` that none will follow.

        `deep` is the cap under which the answer's stragglers are made again.
        """
        table, rows = fit.table, fit.rows
        self._fit = fit
        self.calibrations: list[Calibration] = [table.calibrations[i] for i in rows]
        self.columns = columns = np.flatnonzero(table.seen)
        slowness, known = fit.slowness[rows], answer in table.numbers
        old = self.calibrations.index(answer) if known else int(np.argmin(slowness))
        met, finished, logs, costs = self._cells()
        exact = exact and met.mean() > 0.9  # otherwise single runs would be fitted, luck and all
        others = np.arange(len(rows)) != old
        both, ratios = met & met[old], logs - logs[old]
        plain = both & finished & finished[old] & others[:, None]
        gaps = np.abs(ratios - (slowness - slowness[old])[:, None])[plain]
        deviation = 1.5 * np.median(gaps) if len(gaps) > 10 else 1.0
        bar = max(LEAST_BAR, UPSET_DEVIATIONS * deviation)
        likely = (
            logs[old] + ~finished[old]
        )  # a capped run would probably have lasted e times longer
        losses = both & finished[old] & (ratios > np.where(finished, bar, max(bar - 1, LEAST_BAR)))
        wins = both & finished & (logs - likely < -bar)
        straggled = met[old] & (likely > np.log(table.fastest[columns]) + 1.3 * bar)

        guesses = fit.cost(fit.level[columns] + slowness[:, None])
        unsolved = ~table.solved[columns]
        pessimistic = np.where(met[old] & ~finished[old], costs[old], guesses[old])
        guesses[:, unsolved] = guesses[old, ~unsolved].mean() / 10  # they tell no two apart
        # The answer has the benefit of the doubt until its straggler has had a long cap.
        doubtful = met[old] & ~finished[old] & (logs[old] < math.log(deep / 2))
        costs[old] = np.where(doubtful, np.minimum(np.exp(likely), costs[old]), costs[old])
        own = np.where(straggled | wins.any(0), np.maximum(costs[old], guesses[old]), guesses[old])
        own = np.where(exact & finished[old], costs[old], own)
        # A rival is taken to share the answer's troubles, until its own runs show otherwise.
        trouble = (own - guesses[old]).clip(0)
        direct = losses | wins | (exact & finished)
        totals = np.where(direct, costs, guesses * np.minimum(own / guesses[old], 1) + trouble)
        self._scores = np.log(totals.sum(1) / totals[old].sum())
        body = guesses[old].sum()
        # A rival that finishes far more of the instances need not wait for those long caps.
        more = (both & finished & ~finished[old] & (ratios < -0.4)).sum(1) > 2 * losses.sum(1) + 1
        modelled = np.log(guesses.sum(1) / body)
        self._scores[more] = np.minimum(self._scores, modelled)[more]
        # Now and then a very quick run flatters a logarithm, so the plain costs have a veto.
        paired = (both & finished & finished[old]) | losses | wins
        extra, enough = paired * (costs - costs[old]), paired.sum(1) >= VETO_INSTANCES
        least = extra.sum(1) - VETO * np.sqrt((extra**2).sum(1))
        floor = np.log1p((least[enough] / (paired @ costs[old])[enough]).clip(-0.999))
        self._scores[enough] = np.maximum(self._scores[enough], floor)
        level = fit.level[table.solved] + slowness[old]
        slope = np.log(fit.cost(level + 0.1).sum() / fit.cost(level).sum()) / 0.1
        unsure = fit.variance[rows] * (1 - (exact & finished).sum(1) / table.instances)
        self._doubts = np.sqrt(unsure) * slope * np.minimum(guesses.sum(1) / totals.sum(1), 1)

        near = slowness < slowness[old] + 0.3
        meetings = both[near].sum(0) + 1
        danger = losses[near].sum(0) / meetings
        stake = ((losses * (costs - costs[old]))[near].sum(0) / meetings).sum() + trouble.sum()
        shown = min(1, (losses | wins)[near].sum() / 6)
        # The share of the mean cost that upsets decide.
        self.heaviness = max(MEMORY * heaviness, float(stake / (stake + body) * shown))
        # An instance that no run has finished grows less promising with each attempt.
        promise = np.where(unsolved, 1 / (1 + table.attempts[columns] / 4), 1)
        typical = body / len(columns)
        stopped = (table.by_instance(table.cost * ~table.finished) / table.attempts.clip(1))[
            columns
        ]
        mass = np.minimum(own, 20 * typical) + 10 * danger * typical + 3 * stopped
        self.mass: Array = mass * promise  # how much a rival's run on each instance would tell
        level = fit.level[columns]
        reference = np.where(finished[old], np.maximum(logs[old], level - 0.5), level)
        self.covered = both & (finished | losses | ~finished[old] | (logs > reference + 1.2))
        weights = np.sqrt(self.mass) * met[old]
        self.cover: Array = self.covered @ weights / max(weights.sum(), 1e-300)
        self.needed = HEAVY_COVER * self.heaviness + COVER * (1 - self.heaviness) * (not last)

        caution = CAUTION * self._doubts * [c != default for c in self.calibrations]
        # While the search goes on, two near equals must not take turns at being the answer.
        margin = MARGIN * self.heaviness + CAUTION * self._doubts[old] * (not last)
        self._cautious = self._scores + caution + margin * others
        qualified = ((self.cover >= self.needed * np.where(more, 0.6, 1)) | ~others) & finished.any(
            1
        )
        qualified = qualified if qualified.any() else finished.any(1)
        self.best = int(np.argmin(np.where(qualified, self._cautious, np.inf)))

        # By instance: what the answer costs beyond the model's guess, and where it straggled; its
        # cost where it was capped; the chance of a rival's upset, and a cap that would show one.
        self.trouble, self.straggled = (
            self._spread(trouble),
            self._spread(straggled | wins[near].any(0)) > 0,
        )
        self.burden = self._spread(np.maximum(pessimistic, own))
        self.danger = self._spread(danger)
        self.upset_caps = 1.5 * np.exp(fit.level + self._spread(reference - level) + bar)

    @property
    def answer(self) -> Calibration:
        return self.calibrations[self.best]

    @property
    def outclassed(self) -> bool:
        """Whether a rival seems far better than the answer, and has yet to be tested."""
        slowness = (self._fit.slowness + np.sqrt(self._fit.variance))[self._fit.rows]
        return bool(((slowness < slowness[self.best] - 0.7) & (self._scores < -0.3)).any())

    def rivals(self) -> list[int]:
        """Rows, by turns the one that leads in the model and the one that leads in mean cost.

        A lead counts for more the further it has been tested, so that duels get finished.
        """
        fit, tested = self._fit, 0.1 + self.cover
        lead = self._cautious[self.best] - self._scores + 0.3 * self._doubts
        by_cost = np.where(lead > 0, lead * tested, lead)
        modelled = (fit.slowness + 0.3 * np.sqrt(fit.variance))[fit.rows]
        by_model = (modelled[self.best] - modelled) * tested * (lead > 0)
        pairs = zip(np.argsort(-by_model).tolist(), np.argsort(-by_cost).tolist(), strict=True)
        order = (row for a, b in pairs for row in ((a, b) if by_model[a] > 0 else (b,)))
        return [row for row in dict.fromkeys(order) if row != self.best]

    def _cells(self) -> tuple[Array, Array, Array, Array]:
        """Whether there was a run, whether one finished, and their mean log cost and cost."""
        fit, table = self._fit, self._fit.table
        shape = len(fit.rows), len(self.columns)
        row = np.full(len(fit.runs), -1)
        row[fit.rows] = np.arange(shape[0])
        kept = table.seen[table.instance] & (row[table.owner] >= 0)
        cells = (row[table.owner] * shape[1] + (np.cumsum(table.seen) - 1)[table.instance])[kept]

        def summed(values: Array) -> Array:
            return np.bincount(cells, values[kept], shape[0] * shape[1]).reshape(shape)

        # An unfinished run counts as if the chance of lasting k times longer were 1/√k.
        share = np.minimum(table.cost / table.cutoff, 1)
        unfinished = table.cutoff * (np.sqrt(share) - share) + table.penalty * np.sqrt(share)
        counts = summed(np.ones(len(share)))
        logs = summed(table.log_cost + 3 * table.crashed) / counts.clip(1)
        costs = summed(np.where(table.finished, table.cost, unfinished)) / counts.clip(1)
        return counts > 0, summed(table.finished) > 0, logs, costs

    def _spread(self, values: Array) -> Array:
        """From the instances that have been seen to all of them."""
        result = np.zeros(self._fit.table.instances)
        result[self.columns] = values
        return result
