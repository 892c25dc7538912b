"""The model of *stragglers*: the runs that fail, or whose effort is far above their usual one.

The chance that a run straggles is a `Latent` of its own. How late stragglers end is a life table
over their *depth*, which is the logarithm of the factor by which they are late. Where none has
been seen that deep, they are taken to end more and more as those of a Pareto tail do.
"""

import math

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, ndtri

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.latent import Fits, Latent, Layout, log_density
from cluster_tune.tuners.model.measure import PASSES, Measure

DEPTHS = np.arange(9) + 0.5  # the middles of steps of 1
BLUR = 0.12  # a variance that smooths those steps
OUTSTANDING = 1.5  # standard deviations by which a straggler is late, at least
RARE = 0.01  # the first guess at the chance of straggling
RISK_SIZE = 6.0  # effects on straggling are expected to have so many times the variance of scores
# The shares of the depths by which stragglers are recognised. Half of them never end.
EXPECTED = np.append(-np.diff(np.exp(-(DEPTHS - 0.5) / 1.2)), 1) / 2


class Risk:
    """A calibration's *danger* is its effect in `latent`.

    A run's *fate* is to be usual, to fail, or to end at one of the `DEPTHS`. `shares` has each
    fate's share of all stragglers, and `fates` has its chance for each reading that gave a cost.
    `straggled` is each reading's chance to have been a straggler.
    """

    def __init__(self, layout: Layout, measure: Measure, fits: Fits) -> None:
        table, self._measure, self._told = layout.table, measure, measure.known | measure.failed
        # A straggler stands out, and loses at least what is at stake on an average instance.
        least = OUTSTANDING * np.sqrt(measure.variances)
        self.offsets = np.log1p(1 / measure.stakes).clip(least, 8)
        self._weigh()
        self.straggled = self._told * expit(self._evidence + math.log(RARE))
        chance = (self.straggled.sum() + 20 * RARE) / (self._told.sum() + 20)
        own, tries = table.by_setting(self.straggled), table.by_setting(self._told)
        levels = ndtri((own + 3 * chance) / (tries + 3)) * math.sqrt(2)
        layout = layout._replace(rows=layout.rows._replace(size=RISK_SIZE, special=measure.effort))
        # Good calibrations meet the hard instances most often, which must not count against them.
        self.latent = Latent(layout, levels, fits, 2 if measure.effort else 0.2)
        # Calibrations are not to blame if runs go wrong only on instances where all of them fail.
        hopeless = (table.by_setting(measure.failed) >= tries.clip(3))[table.setting]
        wrong = (self.straggled > 0.5) | measure.cut
        self.blameless = bool(hopeless.any() and hopeless[wrong].all())
        for later in range(PASSES if self.straggled.max() > 0.5 and not self.blameless else 0):
            self._propagate()
            if later == PASSES - 2:
                self.latent.learn()
            if measure.effort and later < PASSES - 1:  # stragglers say nothing of usual runs
                measure.propagate(straggled=self.straggled)
                self._weigh()
        self.dangers: Array = self.latent.effect.mean
        crashes, slow = measure.failed.sum(), self.straggled * measure.known
        self.crashing = crashes / (crashes + slow.sum() + (measure.effort or not crashes))
        ends = (1 - self.crashing) * measure.effort * self._life_table(slow)
        self.shares = np.concatenate([[1 - self.crashing - ends.sum(), self.crashing], ends])
        own = self._late * ends
        own *= (self.straggled / (own.sum(1) + 1e-300))[:, None]
        self.fates = np.column_stack([1 - own.sum(1), np.zeros(len(own)), own])

    def _life_table(self, weights: Array) -> Array:
        """The share of the late runs that end at each of the `DEPTHS`."""
        hazards = [1.0]  # rates of ending
        exposures = weights @ (self._depths[:, None] - DEPTHS + 0.5).clip(0, 1)
        steps = self._depths.clip(0, len(DEPTHS) - 1).astype(int)
        ends = np.bincount(steps, weights * self._measure.finished, len(DEPTHS))
        for count, exposure in zip(ends, exposures, strict=True):
            hazards.append((count + hazards[-1] ** 0.7) / (exposure + 1))
        return np.asarray(np.diff(-np.exp(-np.cumsum(hazards[1:-1])), prepend=-1, append=0))

    def _weigh(self) -> None:
        """Finds how much likelier each reading is for a straggler than for a usual run."""
        measure, (mean, variance) = self._measure, self._measure.predicted
        variance = variance.clip(BLUR)  # or a steady program would straggle by any slight surprise
        z = ((measure.values - mean) / np.sqrt(variance)).clip(-30, 30)
        usual = np.where(measure.cut, log_ndtr(-z), log_density(z) - np.log(variance) / 2)
        self._depths = measure.values - mean - self.offsets[measure.table.setting]
        wide = np.sqrt(variance + BLUR)[:, None]
        far = (self._depths[:, None] - DEPTHS) / wide
        exactly = np.exp(log_density(far)) / wide
        self._late = np.where(measure.cut[:, None], ndtr(-far), exactly) + 1e-200
        late = np.log(self._late @ EXPECTED) - usual if measure.effort else -np.inf
        self._evidence = np.where(measure.failed, np.inf, late)

    def _propagate(self) -> None:
        danger, doubt = self.latent.predicted
        u = danger / np.sqrt(1 + doubt)
        safe, unsafe = log_ndtr(-u), log_ndtr(u)
        self.straggled = self._told * expit(self._evidence + unsafe - safe)
        surprise = self.straggled - self._told * np.exp(unsafe)
        slope = surprise * np.exp(log_density(u) - safe - unsafe) / np.sqrt(1 + doubt)
        bend = (slope * (slope + danger / (1 + doubt))).clip(slope**2 / 20, 0.95 / (1 + doubt))
        self.latent.hear(slope, bend, self._measure.weights)

    def chances(self, dangers: Array | float, settings: Array) -> Array:
        """The chance of straggling."""
        means, variances = self.latent.level
        return np.asarray(ndtr((dangers + means[settings]) / np.sqrt(1 + variances[settings])))
