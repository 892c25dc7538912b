"""Tells calibrations apart from instances and luck, though many runs were stopped early.

A run's log cost is its instance's level, plus its calibration's slowness, plus normal noise. A run
that did not finish says only that this sum exceeds a bound. Expectation propagation turns each run
into a Gaussian message to its level, and another to its slowness. A message is a precision, and a
mean times that precision.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import erfcx, ndtr

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.effort.features import Hardness
from cluster_tune.tuners.model.effort.slowness import SlownessProcess, Variances
from cluster_tune.tuners.model.effort.table import RunTable
from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.protocol import Problem

ROUNDS, PASSES, DAMPING = 3, 4, 0.7  # fits of the process, and passes over the runs before each
MODELLED = 400  # calibrations in the process, which is cubic in them
FIRST_NOISE, LEAST_NOISE = 0.7, 0.03
OUTLIER = 2.5  # standard deviations, beyond which a run adds no more to the estimate of the noise
# Instances differ in how much a calibration's slowness shows on them, by about this share of it.
UNEVENNESS = 0.4
NOISE_PRIOR = 4  # runs, that the common noise counts for in the estimate of an instance's own
MINOR = 0.1  # an instance that costs this share of the average one counts half


class Fit:
    """The model of all runs so far. Slowness is 0 near the best, so a level is a good log cost."""

    def __init__(
        self,
        problem: Problem,
        table: RunTable,
        kept: Sequence[Calibration],
        notes: Mapping[str, Any],
        rng: np.random.Generator,
    ) -> None:
        """The process always holds the calibrations in `kept`. `notes` is an earlier fit's."""
        self.table, self.rng = table, rng
        space = problem.space
        self.encoding = Encoding(space, [tuple(p.usual() for p in space.parameters)])
        # The noise's standard deviation, over all instances and for each. They differ widely: a
        # search may hit on a solution by luck, but not on a proof that there is none.
        self.noise: float = notes.get("noise", FIRST_NOISE)
        self.noises: Array = np.full(table.instances, self.noise)
        self._fresh = self._freshness()
        self.runs = table.by_calibration(table.ended)
        self._hardness = Hardness(problem, table.seen)
        self._begin(notes.get("levels", ()))
        self._propagate()
        self.rows = rows = self._modelled(kept)  # the calibrations in the process
        points = self.encoding.points([table.calibrations[i] for i in rows])
        variances = Variances(*notes.get("variances", ()))
        self._process = process = SlownessProcess(self.encoding, points, variances)
        for later in range(ROUNDS):
            if later:
                self._propagate()
            process.learn(self._precision[rows], self._weighted[rows])
            self._prior_mean[:] = np.median(process.prior_mean)
            self._prior_mean[rows] = process.prior_mean
            self._prior_variance[rows] = process.prior_variance
            self._gather()
            self._recentre()
        self.relevance = process.relevance

    @property
    def notes(self) -> dict[str, Any]:
        """Where the next fit sets out from."""
        seen = np.flatnonzero(self.table.seen)
        levels = [
            (int(i), round(float(self.level[i]), 2), round(float(self.noises[i]), 2)) for i in seen
        ]
        variances = [float(f"{size:.3g}") for size in self._process.variances]
        return {"noise": round(self.noise, 3), "variances": variances, "levels": levels}

    @property
    def weights(self) -> Array:
        """How much each instance counts. Those far quicker than the average hardly do."""
        costs = np.exp(np.minimum(self.level, math.log(self.table.cutoff)))
        result: Array = costs / (costs + MINOR * costs[self.table.seen].mean())
        return result

    def spent(self, level: Array, cap: Array | float) -> Array:
        """The mean effort of a run at a level, under a cap."""
        limit = np.minimum(cap, self.table.cutoff)
        return self._mean(level, limit, limit)

    def cost(self, level: Array) -> Array:
        """The mean cost of a run at a level, the penalty for time-outs included."""
        return self._mean(level, self.table.cutoff, self.table.penalty)

    def ranked(self) -> list[Calibration]:
        return [self.table.calibrations[i] for i in self.rows[np.argsort(self.slowness[self.rows])]]

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        return self._process.functions(boldness, self.rng)

    def _mean(self, level: Array, limit: Array | float, penalty: Array | float) -> Array:
        z = (np.log(limit) - level) / self.noise
        below = np.exp(np.minimum(level + self.noise**2 / 2, 700)) * ndtr(z - self.noise)
        result: Array = below + penalty * ndtr(-z)
        return result

    def _freshness(self) -> Array:
        """How much each run counts. Runs of one calibration on one instance share all their noise
        but the seed's part, so that repeats add little where the seed hardly matters."""
        table = self.table
        cells = np.unique(table.owner * table.instances + table.instance, return_inverse=True)[1]
        done = table.finished
        counts = np.bincount(cells, done)
        means = np.bincount(cells, done * table.log_cost) / counts.clip(1)
        squares = done @ np.minimum((table.log_cost - means[cells]) ** 2, 4 * self.noise**2)
        seeds_part = min(1, (squares / self.noise**2 + 1) / ((counts - 1).clip(0).sum() + 2))
        result: Array = 1 / (1 + (np.bincount(cells)[cells] - 1) * (1 - seeds_part))
        return result

    def _begin(self, levels: Sequence[tuple[int, float, float]]) -> None:
        table = self.table
        guess = table.log_cost + self.noise * ~table.finished
        ones = np.ones(len(guess))
        self.level: Array = table.by_instance(guess) / table.by_instance(ones).clip(1)
        for i, level, noise in levels:
            self.level[i], self.noises[i] = level, noise
        self._level_prior = self._hardness.prior(self.level)
        self._prior_mean = np.zeros(len(table.calibrations))
        self._prior_variance = np.ones(len(table.calibrations))
        self._to_level = np.stack([ones, self.level[table.instance]]) / self.noise**2
        self._to_slowness = np.zeros((2, len(guess)))
        self._gather()

    def _gather(self) -> None:
        """Add the messages up, to a mean and a variance for each level and each slowness."""
        table, (mean, variance) = self.table, self._level_prior
        self.level_variance: Array = 1 / (1 / variance + table.by_instance(self._to_level[0]))
        self.level = self.level_variance * (mean / variance + table.by_instance(self._to_level[1]))
        self._precision, self._weighted = map(table.by_calibration, self._to_slowness)
        self.variance: Array = 1 / (1 / self._prior_variance + self._precision)
        weighted = self._prior_mean / self._prior_variance + self._weighted
        self.slowness: Array = self.variance * weighted

    def _propagate(self) -> None:
        table, owner, instance = self.table, self.table.owner, self.table.instance
        for _ in range(PASSES):
            level = _without(self.level[instance], self.level_variance[instance], self._to_level)
            slowness = _without(self.slowness[owner], self.variance[owner], self._to_slowness)
            noise = self.noises[instance]
            uneven = (UNEVENNESS * self.slowness[owner].clip(0)) ** 2
            total = level[1] + slowness[1] + uneven + noise**2
            z = (table.log_cost - level[0] - slowness[0]) / np.sqrt(total)
            hazard = math.sqrt(2 / math.pi) / erfcx(z.clip(-20) / math.sqrt(2))
            # The first derivative of the run's log likelihood, and the second one negated.
            slope = np.where(table.finished, z, hazard) / np.sqrt(total)
            bend = np.where(table.finished, 1, (hazard * (hazard - z)).clip(0, 1)) / total
            weight = self.weights[instance] * self._fresh
            for message, (mean, doubt), share in (
                (self._to_level, level, self._fresh),
                (self._to_slowness, slowness, weight),
            ):
                new = np.stack([bend, slope + mean * bend]) * share / (1 - doubt * bend)
                message += DAMPING * (new - message)
            squares = ((slope * noise).clip(-OUTLIER, OUTLIER) * noise) ** 2
            freedom = bend * noise**2
            variance = (weight @ squares + 0.1) / (weight @ freedom + 0.3)
            self.noise = max(math.sqrt(variance), LEAST_NOISE)
            own = table.by_instance(self._fresh * squares) + NOISE_PRIOR * self.noise**2
            self.noises = np.sqrt(own / (table.by_instance(self._fresh * freedom) + NOISE_PRIOR))
            self._gather()

    def _recentre(self) -> None:
        """Move the zero of slowness to a calibration that is surely good."""
        cautious = (self.slowness + 1.5 * np.sqrt(self.variance))[self.rows]
        shift = self.slowness[self.rows[np.argmin(cautious)]]
        self._prior_mean -= shift
        self._to_slowness[1] -= shift * self._to_slowness[0]
        self._to_level[1] += shift * self._to_level[0]
        self._level_prior = self._hardness.prior(self.level + shift)
        self._gather()

    def _modelled(self, kept: Sequence[Calibration]) -> Array:
        """The calibrations that say most: the best, and a sample that favours those run most."""
        noisy = self._precision * self.rng.uniform(0.3, 1, len(self.runs))
        ranks = np.minimum(
            3 * np.argsort(np.argsort(self.slowness + np.sqrt(self.variance))),
            np.argsort(np.argsort(-noisy)),
        )
        ranks[[self.table.numbers[c] for c in kept if c in self.table.numbers]] = -1
        return np.argsort(ranks, kind="stable")[:MODELLED]


def _without(mean: Array, variance: Array, message: Array) -> tuple[Array, Array]:
    """The mean and variance that a quantity would have, but for one message."""
    rest = 1 / np.maximum(1 / variance - message[0], 1e-3)
    return rest * (mean / variance - message[1]), rest
