"""Picks the answer and its rivals, and says on which instances they should meet next.

Upsets show only where both ran, so a rival must meet the answer's instances before it takes over.
"""

from collections.abc import Container

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.effort.estimates import Estimates
from cluster_tune.tuners.model.effort.fit import Fit
from cluster_tune.tuners.model.effort.upsets import Meetings
from cluster_tune.tuners.model.encoding import Array

CAUTION = 0.5  # standard deviations by which a new answer must lead, unless it is the default
MARGIN = 0.1  # and a further lead in log mean cost, where upsets decide the mean
# The share of the answer's instances that a rival must meet, without upsets and where they decide.
COVER, HEAVY_COVER = 0.4, 0.9
FINISHER_COVER = 0.6  # of that share, for a rival that finishes far more instances
# A rival is followed up while it would have finished this share of its tries on the instances that
# stop the answer, even if the next one failed. After so many tries the model can rule out luck.
RESCUE_RATE, ENOUGH_TRIES = 0.5, 8
NEAR = 0.3  # in slowness: the upsets of calibrations this near the answer say what is at stake
ENOUGH_UPSETS = 6  # fewer count only in part towards `heaviness`
MEMORY = 0.97  # `heaviness` falls at most to this share of the last batch's
AFTER_RESCUE = 0.7  # the least `heaviness` when a rival wins by finishing far more instances
TELLING_CAP = 1.2  # above the answer's log cost; a run that was capped sooner has not met it
# A rival seems far better if it surely has this much less slowness, and such a score.
FAR_FASTER, FAR_CHEAPER = 0.7, -0.3


class Ranking:
    """Rows are the calibrations in the process, and columns the instances that have been seen."""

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
        """`exact` and `deep` are as in `Estimates`, and `last` says that no run will follow."""
        self._fit = fit
        self.calibrations: list[Calibration] = [fit.table.calibrations[i] for i in fit.rows]
        ran = answer in fit.table.numbers
        old = self.calibrations.index(answer) if ran else int(np.argmin(fit.slowness[fit.rows]))
        self._meetings = meetings = Meetings(fit, old)
        self._estimates = Estimates(fit, meetings, exact, deep)
        self.columns = meetings.columns
        self._weigh_upsets(heaviness)
        self._measure_cover()
        self._choose(default, last)

    def _weigh_upsets(self, earlier: float) -> None:
        meetings, estimates, old = self._meetings, self._estimates, self._meetings.old
        slowness = self._fit.slowness[self._fit.rows]
        near = slowness < slowness[old] + NEAR
        losses, wins, met = meetings.losses[near], meetings.wins[near], meetings.both[near].sum(0)
        lost = (losses * (estimates.costs[near] - estimates.costs[old])).sum(0)
        stake = (lost / (met + 1)).sum() + estimates.trouble.sum()
        shown = min(1, (losses | wins).sum() / ENOUGH_UPSETS)
        # The share of the mean cost that upsets decide.
        self.heaviness = max(MEMORY * earlier, float(stake / (stake + estimates.body) * shown))
        # For all instances: the chance that a rival is upset, where the answer straggled, what it
        # costs beyond the model's guess, and what it costs if its capped runs were slow ones.
        self.danger = self._widened(losses.sum(0) / (met + 1))
        self.straggled = self._widened(meetings.straggled | wins.any(0)) > 0
        self.trouble = self._widened(estimates.trouble)
        self.burden = self._widened(np.maximum(estimates.pessimistic, estimates.own))

    def _measure_cover(self) -> None:
        """How much of the answer's instances each rival has met, weighted by what they tell."""
        meetings, table, columns = self._meetings, self._fit.table, self.columns
        old, finished, logs = meetings.old, meetings.finished, meetings.logs
        # An instance tells much if it costs much, or if rivals are upset or stopped on it.
        typical = self._estimates.body / len(columns)
        stopped = table.by_instance(table.cost * ~table.finished) / table.attempts.clip(1)
        mass = np.minimum(self._estimates.own, 20 * typical)
        mass = mass + 10 * self.danger[columns] * typical + 3 * stopped[columns]
        # One that no run has finished grows less promising with each attempt.
        self.mass: Array = mass * np.where(table.solved, 1, 1 / (1 + table.attempts / 4))[columns]
        level = self._fit.level[columns]
        reference = np.where(finished[old], np.maximum(logs[old], level - 0.5), level)
        told = finished | meetings.losses | ~finished[old] | (logs > reference + TELLING_CAP)
        self.covered: Array = meetings.both & told
        # Where a rival was stopped too soon to tell, an upset is likeliest.
        self.undecided: Array = meetings.both & ~told
        weights = np.sqrt(self.mass) * meetings.met[old]
        self.cover: Array = self.covered @ weights / max(weights.sum(), 1e-300)
        # For all instances: a cap that is long enough to show an upset.
        above = self._widened(reference - level) + meetings.bar
        self.upset_caps: Array = 1.5 * np.exp(self._fit.level + above)

    def _choose(self, default: Calibration | None, last: bool) -> None:
        meetings, estimates = self._meetings, self._estimates
        self.needed = HEAVY_COVER * self.heaviness + COVER * (1 - self.heaviness)
        caution = CAUTION * estimates.doubts * [c != default for c in self.calibrations]
        # While the search goes on, two near equals must not take turns at being the answer.
        margin = MARGIN * self.heaviness + CAUTION * estimates.doubts[meetings.old] * (not last)
        self._cautious = estimates.scores + caution + margin * meetings.others
        needed = self.needed * np.where(estimates.finishes_more, FINISHER_COVER, 1)
        proven = meetings.finished.any(1)
        qualified = ((self.cover >= needed) | ~meetings.others) & proven
        allowed = qualified if qualified.any() else proven
        self.best = int(np.argmin(np.where(allowed, self._cautious, np.inf)))
        if estimates.finishes_more[self.best]:  # short caps hid how much the old answer lost
            self.heaviness = max(self.heaviness, AFTER_RESCUE)

    @property
    def answer(self) -> Calibration:
        return self.calibrations[self.best]

    @property
    def outclassed(self) -> bool:
        """Whether a rival seems far better than the answer, and has yet to be tested."""
        slowness = (self._fit.slowness + np.sqrt(self._fit.variance))[self._fit.rows]
        faster = slowness < slowness[self.best] - FAR_FASTER
        return bool((faster & (self._estimates.scores < FAR_CHEAPER)).any())

    def rivals(self) -> list[int]:
        """Rows, by turns the one that leads in the model and the one that leads in mean cost.

        A lead counts for more the further it has been tested, so that duels get finished.
        """
        fit, tested = self._fit, 0.1 + self.cover
        lead = self._cautious[self.best] - self._estimates.scores + 0.3 * self._estimates.doubts
        by_cost = np.where(lead > 0, lead * tested, lead)
        modelled = (fit.slowness + 0.3 * np.sqrt(fit.variance))[fit.rows]
        by_model = (modelled[self.best] - modelled) * tested * (lead > 0)
        pairs = zip(np.argsort(-by_model).tolist(), np.argsort(-by_cost).tolist(), strict=True)
        order = (row for a, b in pairs for row in ((a, b) if by_model[a] > 0 else (b,)))
        return [row for row in dict.fromkeys(order) if row != self.best]

    def rescuers(self, former: Container[Calibration]) -> list[tuple[int, Array]]:
        """The rows that mostly finished where the answer was stopped, but on too few instances to
        rule luck out. The likeliest come first, each with such instances that it has not met.

        A `former` answer is followed up for as long as it finishes, however often it has.
        """
        meetings = self._meetings
        stalls = meetings.met[self.best] & ~meetings.finished[self.best]
        stalls &= self._fit.table.solved[self.columns]
        tries, rescues = (meetings.met & stalls).sum(1), (meetings.finished & stalls).sum(1)
        proven = np.array([c in former for c in self.calibrations])
        rates = np.where(proven, rescues + 1, rescues * (tries < ENOUGH_TRIES)) / (tries + 1)
        rows = np.argsort(-rates, kind="stable")[: (rates >= RESCUE_RATE).sum()].tolist()
        return [(row, self.columns[stalls & ~meetings.met[row]]) for row in rows]

    def _widened(self, values: Array) -> Array:
        """From the instances that have been seen to all of them."""
        result = np.zeros(self._fit.table.instances)
        result[self.columns] = values
        return result
