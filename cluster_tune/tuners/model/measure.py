"""The model of one measurement's usual runs.

On a suitable scale, a run's value is normal around a `Latent`. A run that was cut short says only
that its value exceeds a bound. One that lies far above the others is heeded only up to a point,
and is left to the model of stragglers or to the surplus.
"""

import math

import numpy as np
from scipy.special import log_ndtr

from cluster_tune.tuners.model import surplus
from cluster_tune.tuners.model.blocks import Normal
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.latent import Fits, Latent, Layout, log_density
from cluster_tune.tuners.model.process import Functions
from cluster_tune.tuners.model.scales import GOOD, logarithmic, quantiles, standard
from cluster_tune.tuners.model.table import CUT, FAILED, FINISHED

PASSES = 4  # over the readings
LONG = 3  # times the mean cost, from which a cut run is left to the model of stragglers
FAR = 2.5  # standard deviations, beyond which a reading pulls no harder
NOISE_PRIOR = 8  # runs that the common noise counts for in the estimate of a setting's own
WILDER = 0.6  # what each unit of an effect adds to the logarithm of the noise's variance
WIDEST = 1e15  # times the small costs, beyond which all costs are alike


class Measure:
    """A calibration's *score* is its effect in `usual`, and what its surplus adds to that.

    `weights` is how far each reading tells of its calibration: little, where little is at stake.
    Otherwise a large factor on the cheap instances would outweigh a loss on the dear ones.
    """

    def __init__(
        self, layout: Layout, costs: Array, endings: Array, effort: bool, fits: Fits
    ) -> None:
        """`costs` is NaN where a reading gives none. An `effort` is modelled by its logarithm."""
        self.table = table = layout.table
        self.effort, cutoff = effort, table.problem.cutoff or np.inf
        self.known, self.failed = ~np.isnan(costs), endings == FAILED
        self.cut, self.finished = self.known & (endings >= CUT), self.known & (endings == FINISHED)
        self.open = self.cut & (costs < 0.999 * cutoff)  # these might end if they were made again
        self.solved: Array = table.by_setting(self.finished) > 0  # for each setting
        self.may_fail = bool(self.failed.any() or (effort and cutoff < np.inf))
        count, known, setting = len(table.settings), self.known, table.setting
        sizes = np.abs(costs[known])
        most = WIDEST * min(np.quantile(sizes[sizes > 0], 0.1), 1e235) if sizes.any() else 1
        costs = costs.clip(-most, most)
        # Working in this unit keeps squares finite. It is a power of two, so nothing is rounded.
        self.size = math.ldexp(1, math.frexp(np.abs(costs[known]).max())[1])
        self.costs = costs = np.where(known, costs, costs[known][0]) / self.size
        whole = bool(table.problem.objectives or table.problem.constraints)
        if effort:
            self.scale = logarithmic(costs[known], count)
        else:
            family = table.family
            own = standard(costs[known], family[setting[known]], count, whole)
            self.scale = own._replace(origins=own.origins[family], units=own.units[family])
        self.values = self.scale.values(costs, setting)
        telling = np.where(self.solved[setting], self.finished, known)
        levels = quantiles((self.values + self.cut)[telling], setting[telling], count, GOOD)
        # Efforts on one instance often agree exactly and then jump, which no smooth effect fits.
        # With a single instance, its own effect could not be told from the common one.
        special = not effort and table.instances > 1
        layout = layout._replace(rows=layout.rows._replace(special=special))
        self.usual = Latent(layout, levels, fits.setdefault("usual", {}))
        self._noise: float = fits.get("noise", 0.2)  # a variance
        if self.usual.due:  # from near 0, a fit could not tell that there is more noise
            self._noise = max(self._noise, 0.03)
        self._sizes = np.ones(count)  # for each setting, a factor on it
        if self.scale.bent and len(table.rungs) > 1:
            self._centre(layout, fits["usual"])
        self._fit()
        fits["noise"] = float(f"{self._noise:.3g}")
        errors = (self.values - self.usual.predicted.mean)[self.finished]
        weights, self._effects = self.weights[self.finished], layout.rows.effects
        if effort:  # stragglers have swollen the noise, but hardly the median error
            typical = np.quantile(errors**2, 0.5, weights=weights, method="inverted_cdf")
            self._sizes = np.minimum(self._sizes, max(2.2 * typical, 0.02) / self._noise)
        else:
            own = self._effects[table.row[self.finished]]
            owners = layout.rows.encoding.effect_owners
            self._surplus = surplus.regress(self.scale.width * errors, weights, own, owners)
        # The variance of a good calibration's run in each setting, on a common seed and on any.
        self.noises = self._sizes * self._noise
        luck = 0 if table.problem.deterministic else self.usual.process.sizes.luck
        self.variances = self.noises + luck
        self.stakes = self._stakes()

    @property
    def scores(self) -> Array:
        return np.asarray(self.usual.effect.mean + self._shifts(self._effects))

    def functions(self, boldness: Array, rng: np.random.Generator) -> Functions:
        """`Process.functions` for the scores."""
        usual = self.usual.functions(boldness, rng)
        return lambda x, effects, rows: usual(x, effects, rows) + self._shifts(effects)[:, None]

    def _shifts(self, effects: Array) -> Array:
        """By the surplus, less what normal noise has of it. Efforts have stragglers instead."""
        if self.effort:
            return np.zeros(len(effects), effects.dtype)
        return self._surplus(effects) / self.scale.width - self.scale.width * self._noise / 4

    @property
    def predicted(self) -> Normal:
        """Each reading's value, by all the other readings."""
        (mean, variance), effects = self.usual.predicted, self.usual.effect.mean[self.table.row]
        sizes = self._sizes[self.table.setting] * np.exp(WILDER * (effects - effects.mean()))
        return Normal(mean, variance + self._noise * sizes)

    def _centre(self, layout: Layout, fits: Fits) -> None:
        """Moves each setting's scale to where the best calibrations would be on it.

        Short runs have other costs than full ones, and other calibrations have made them.
        """
        table, count = self.table, len(self.table.settings)
        self.weights = np.ones(len(table.row))
        for _ in range(PASSES):
            self.propagate()
            best = self.usual.level.mean + np.quantile(self.usual.effect.mean[table.row], GOOD / 3)
            origins = self.scale.mean(best, 1e-6, np.arange(count)) - self.scale.units
            self.scale = self.scale._replace(origins=origins)
            self.values = self.scale.values(self.costs, table.setting)
            self.usual = Latent(layout, np.zeros(count), fits)

    def _fit(self) -> None:
        setting, family = self.table.setting, self.table.family[self.table.setting]
        # A calibration that is cut on hard instances need not be slow on the others.
        self.long = self.cut & (self.costs > LONG * self.costs[self.finished].mean())
        for later in range(PASSES):
            stakes = self._stakes()
            if self.effort and np.ptp(stakes):  # a score is the effect where the stakes are
                cheap = 1 / (1 + stakes)
                cheap -= np.average(cheap, weights=stakes * self.solved)
                self.usual.tilts = cheap[None, setting]
            totals = np.bincount(family, np.sqrt(stakes.clip(max=1))[setting])
            self.weights = (totals / np.bincount(family).clip(1))[family]  # of each reading
            self.propagate(bool(later), self.long)
            if later == PASSES - 2:
                self._noise = max(self._noise * self.usual.learn(), 3e-3 if self.effort else 1e-4)

    def _stakes(self) -> Array:
        """What a unit of the scale costs near each setting's good level, over the average."""
        table, every = self.table, np.arange(len(self.table.settings))
        if table.problem.relative:
            return np.ones(len(every))
        good = self.usual.level.mean + np.quantile(self.usual.effect.mean, GOOD)
        high, low = (self.scale.mean(good + step, 0.1, every) for step in (1, 0))
        sources, met = table.setting_source, self.solved
        usual = np.bincount(sources, (high - low) * met) / np.bincount(sources, met).clip(1)
        return np.asarray((high - low) / (usual[sources] + 1e-300)).clip(1e-9, 1e9)

    def propagate(self, learning: bool = False, straggled: Array | float = 0) -> None:
        """One pass over the readings, each judged by what all the others predict for it.

        `straggled` is how far each is left out. With `learning`, each setting's noise is adjusted.
        """
        table, (mean, variance) = self.table, self.predicted
        z = ((self.values - mean) / np.sqrt(variance)).clip(-30, 30)
        hazard = np.exp(log_density(z) - log_ndtr(-z))
        pull = np.where(self.cut, hazard, z)
        share = self.known * (1 - straggled) * FAR / pull.clip(FAR)
        pull, bend = share * pull, share * np.where(self.cut, (hazard * (hazard - z)).clip(0, 1), 1)
        self.usual.hear(pull / np.sqrt(variance), bend / variance, self.weights)
        if learning:
            squares = self._sizes * table.by_setting(pull**2)
            self._sizes = (squares + NOISE_PRIOR) / (table.by_setting(bend) + NOISE_PRIOR)
