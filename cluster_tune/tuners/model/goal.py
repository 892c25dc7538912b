"""The job's objectives and constraints, as one loss for each sampled function."""

from collections.abc import Iterator

import numpy as np

from cluster_tune.job import Constraint
from cluster_tune.tuners.model import front
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.limits import excess
from cluster_tune.tuners.model.means import quantile
from cluster_tune.tuners.model.posterior import FAILURES, TOLERATED, Posterior, Sampled
from cluster_tune.tuners.model.scales import GOOD
from cluster_tune.tuners.model.search import Losses

# Charges for a typical excess over a limit, and for always failing where that has no cost.
EXCESS_COST, FAILURE_COST = 20.0, 8.0
THRIFT = 0.12  # times the `doubt`: the charge for e times as many changes from the default
UNSEEN = 250  # that charge doubles where one in so many good runs is cut and seems to straggle
SAMPLES = 64  # of the posterior, on which calibrations are compared; as many are ranked


class Goal:
    """A unit of loss is a good step forward in a single objective, or the span of a front.

    `ranked` has the best calibrations that were run. `doubt` is the typical standard deviation of
    their losses, and `thrift` is the size of the charge for changes from the default.
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, table, first = posterior, posterior.table, posterior.first
        self._constraints, self._signs = table.problem.constraints, table.signs
        self.objectives = [objective.name for objective in table.objectives]
        self._several = len(self.objectives) > 1
        limited = dict.fromkeys(name for c in self._constraints for name in c.names)
        self.scatters = {name: posterior.means[name].scatters() for name in limited}
        known = posterior.judged(table.calibrations, np.zeros(1))
        self._leeways = self._find_leeways(known)
        self._typical_excess = [_typical(over) for over in self._excesses(known, np.inf)]
        if self._several:
            charges = self._charges(known, np.inf)[:, 0]
            allowed = charges <= max(np.quantile(charges, GOOD), 0.1)
            self._frame = front.Frame(self.points(known)[allowed, 0])
        penalty = abs(posterior.penalty or 0)
        risk = float(np.quantile(known[FAILURES], 0.1)) * penalty
        self.unit = first.step + risk
        self.failure = max(FAILURE_COST, penalty / self.unit)  # the loss if every run fails
        self._known = self.losses(known, np.inf, self.directions(SAMPLES if self._several else 1))
        ranks = self._known.argsort(0).argsort(0).min(1)
        self.ranked = [table.calibrations[k] for k in ranks.argsort(kind="stable")[:SAMPLES]]
        self.doubt = self.thrift = 0.0
        if not self._several:
            losses = self.objective(posterior.judged(self.ranked[:16], np.ones(16)))
            self.doubt = float(np.median((losses - np.median(losses, 0)).std(1)))
            if first.measure.effort:  # the doubt of a heavy tail can exceed the best cost
                self.doubt = min(self.doubt, 0.25 * float(np.median(losses, 1).min()))
            # While long runs stay common, each change may also bring one that no run has shown.
            unseen = UNSEEN * first.unseen(posterior.rows(self.ranked[:16]))
            thrift = THRIFT * posterior.encoding.crowded * (1 + unseen)
            self.thrift = thrift * self.doubt * table.problem.space.states_default

    def charge(self, points: Array) -> Array:
        """A column, for their changes from the default. Each further one is charged less."""
        changed = np.abs(points - self._posterior.encoding.default) > 1e-9  # and active in both
        return np.asarray(self.thrift * np.log1p(changed.sum(1, keepdims=True)))

    def leaders(self) -> Array:
        """The row of the best calibration with full runs, for each direction of a front."""
        rows = self._posterior.rows(self._posterior.table.calibrations)
        return np.asarray(rows[rows >= 0][self._known[rows >= 0].argmin(0)])

    def points(self, means: Sampled) -> Array:
        """The objectives, along a new last axis."""
        return np.stack([means[name] for name in self.objectives], -1)

    def _find_leeways(self, known: Sampled) -> list[float | None]:
        """For each limit that runs reach but never fall below, as in `errors <= 0`: the excess that
        a smooth model predicts even there. No margin could ever be kept from such a limit."""
        table, found = self._posterior.table, list[float | None]()
        values = dict(zip(table.names, table.values[~np.isnan(table.values).any(1)].T, strict=True))
        for constraint in self._constraints:
            actual, predicted = (self._excess(constraint, own, {}) for own in (values, known))
            leeway = float(np.quantile(predicted, (actual == actual.min()).mean() / 2))
            found.append(leeway if actual.min() == 0 else None)
        return found

    def _excess(self, constraint: Constraint, means: Sampled, margins: Sampled) -> Array:
        return excess(constraint, {n: self._signs[n] * means[n] for n in constraint.names}, margins)

    def _excesses(self, means: Sampled, runs: Array | float) -> Iterator[Array]:
        for constraint, leeway in zip(self._constraints, self._leeways, strict=True):
            names = constraint.names if leeway is None else ()
            errors = quantile(np.minimum(runs, 1e6)) / np.sqrt(runs)
            margins = {n: errors * np.interp(means[n], *self.scatters[n]) for n in names}
            yield self._excess(constraint, means, margins) - max(leeway or 0, 0)

    def _charges(self, means: Sampled, runs: Array | float) -> Array:
        """For breaking a constraint with the margin that `runs` runs leave."""
        total: Array = np.zeros(means[FAILURES].shape)
        for over, unit in zip(self._excesses(means, runs), self._typical_excess, strict=True):
            total = total + EXCESS_COST * np.clip(over / unit, 0, 1e6)
        return total

    def losses(self, means: Sampled, runs: Array | float, towards: Array) -> Array:
        """With several objectives, each column has one of the directions `towards`."""
        return np.asarray(self.objective(means, towards) + self._charges(means, runs))

    def objective(self, means: Sampled, towards: Array | None = None) -> Array:
        """The losses whatever the constraints. Failures without a cost of their own are charged."""
        loss: Array = FAILURE_COST * (means[FAILURES] - TOLERATED).clip(0)
        if self._several and towards is not None:
            return np.asarray(loss - front.reach(self._frame(self.points(means)), towards))
        unpriced = self._posterior.penalty is None
        return np.asarray(loss * unpriced + means[self.objectives[0]] / self.unit)

    def directions(self, count: int) -> Array:
        return front.directions(count, max(2, len(self.objectives)), self._posterior.rng)

    def sampled(self, boldness: Array, runs: Array | float, known: Array | None = None) -> Losses:
        """Losses to search on, with a column for each boldness, and with the `thrift`.

        With `known` points, a front's are minus the hypervolume that is added to theirs, so that
        runs go to where it may still advance. A few columns seek its ends, which add none.
        """
        functions = self._posterior.functions(boldness)
        if known is None or not self._several:
            ways = self.directions(len(boldness))
            return lambda x: self.losses(functions(x), runs, ways) + self.charge(x)
        towards, count = self.directions(32)[:, None, None], len(self.objectives)
        ends = np.eye(8 * count)[
            self._posterior.rng.integers(8 * count, size=len(boldness)), :count
        ]

        def volumes(means: Sampled) -> Array:
            """By direction, point and function. They are negative beyond the reference."""
            reaches = -self.losses(means, runs, towards)
            return np.asarray(reaches * np.abs(reaches) ** (count - 1))

        covered = volumes(functions(known)).max(1, keepdims=True)

        def losses(points: Array) -> Array:
            gains = volumes(means := functions(points)) - covered
            alone = (self._frame(self.points(means)) * (ends + front.BLEND)).sum(-1)
            alone += self._charges(means, runs) + FAILURE_COST * means[FAILURES]
            # Of the points that add nothing, the one that comes nearest to it is best.
            added = gains.clip(min=0).mean(0) + gains.max(0).clip(max=0)
            return np.asarray(np.where(ends.any(1), alone, -added))

        return losses


def _typical(excesses: Array) -> float:
    finite = np.abs(excesses[np.isfinite(excesses)])
    return float(np.quantile(finite, 0.93) or finite.max() or 1) if len(finite) else 1
