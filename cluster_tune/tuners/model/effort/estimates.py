"""Estimates each calibration's mean cost against the answer's, which is what the user minimises.

A model of log costs favours what is usually fast, but a mean is decided by the few slow runs. So
the model's guesses stand only where nothing surprising happened. Where there was an upset, the
runs' own costs count in full.
"""

import math

import numpy as np

from cluster_tune.tuners.model.effort.fit import Fit
from cluster_tune.tuners.model.effort.upsets import Meetings
from cluster_tune.tuners.model.encoding import Array

VETO, VETO_INSTANCES = 0.7, 8  # standard errors of the plain costs, and the instances that it needs
FULL = 0.9  # of the cells must have a run before exact costs replace the model's guesses
UNSOLVED = 0.1  # of a typical instance's cost, for one that no run has finished
CLEARLY_SOONER = 0.4  # in log cost, than the cap at which the answer was stopped
STEP = 0.1  # in slowness, to measure how steeply the mean cost follows it


class Estimates:
    """`scores` are logs of mean cost over the answer's, and `doubts` their standard deviations.

    `exact` says that a run always gives the same cost. `deep` is the cap under which the answer's
    stragglers are made again.
    """

    def __init__(self, fit: Fit, meetings: Meetings, exact: bool, deep: float) -> None:
        self._meetings = meetings
        old, finished = meetings.old, meetings.finished
        slowness, unsolved = fit.slowness[fit.rows], ~fit.table.solved[meetings.columns]
        # With many cells empty, single runs would be fitted, luck and all.
        known = finished & (exact and meetings.met.mean() > FULL)
        guesses = fit.cost(fit.level[meetings.columns] + slowness[:, None])
        stopped, costs = meetings.met[old] & ~finished[old], meetings.costs.copy()
        self.pessimistic: Array = np.where(stopped, costs[old], guesses[old])
        guesses[:, unsolved] = UNSOLVED * guesses[old, ~unsolved].mean()  # they tell no two apart
        # The answer has the benefit of the doubt until its straggler has had a long cap.
        doubtful = stopped & (meetings.logs[old] < math.log(deep / 2))
        costs[old] = np.where(doubtful, np.minimum(np.exp(meetings.likely), costs[old]), costs[old])
        self.costs: Array = costs
        upset = meetings.straggled | meetings.wins.any(0)
        own = np.where(upset, np.maximum(costs[old], guesses[old]), guesses[old])
        # The answer's cost on each instance, the part that the model misses, and the rest's sum.
        self.own: Array = np.where(known[old], costs[old], own)
        self.trouble: Array = (self.own - guesses[old]).clip(0)
        self.body = float(guesses[old].sum())
        # A rival is taken to share the answer's troubles, until its own runs show otherwise.
        shared = guesses * np.minimum(self.own / guesses[old], 1) + self.trouble
        totals = np.where(meetings.losses | meetings.wins | known, costs, shared).sum(1)
        self.scores: Array = np.log(totals / totals[old])
        self._credit_finishers(np.log(guesses.sum(1) / self.body))
        self._veto()
        level = fit.level[fit.table.solved] + slowness[old]
        slope = np.log(fit.cost(level + STEP).sum() / fit.cost(level).sum()) / STEP
        unsure = fit.variance[fit.rows] * (1 - known.sum(1) / fit.table.instances)
        self.doubts: Array = np.sqrt(unsure) * slope * np.minimum(guesses.sum(1) / totals, 1)

    def _credit_finishers(self, modelled: Array) -> None:
        """A rival that finishes far more of the instances need not wait for long caps."""
        meetings = self._meetings
        rescued = meetings.both & meetings.finished & ~meetings.finished[meetings.old]
        rescued &= meetings.ratios < -CLEARLY_SOONER
        self.finishes_more: Array = rescued.sum(1) > 2 * meetings.losses.sum(1) + 1
        self.scores = np.where(self.finishes_more, np.minimum(self.scores, modelled), self.scores)

    def _veto(self) -> None:
        """Now and then a very quick run flatters a logarithm, so the plain costs set a floor."""
        meetings, answer = self._meetings, self.costs[self._meetings.old]
        paired = meetings.both_finished | meetings.losses | meetings.wins
        extra, enough = paired * (self.costs - answer), paired.sum(1) >= VETO_INSTANCES
        least = extra.sum(1) - VETO * np.sqrt((extra**2).sum(1))
        floor = np.log1p((least[enough] / (paired @ answer)[enough]).clip(-0.999))
        self.scores[enough] = np.maximum(self.scores[enough], floor)
