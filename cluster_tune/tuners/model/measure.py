"""The model of one measurement, and of the runs that go wrong.

On a suitable scale, a run's value is normal around a `Latent`. With a chance that is another
`Latent`, the run is a *straggler* instead. A straggler either never finishes, or ends far above
its usual value. A failure is a straggler that never finished. A run that was cut short may be of
either kind, and says only that its value exceeds a bound.
"""

import math

import numpy as np
from scipy.special import expit, log_ndtr, ndtr

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.latent import Fits, Latent
from cluster_tune.tuners.model.opening import DEEPER
from cluster_tune.tuners.model.process import Functions, Rows
from cluster_tune.tuners.model.scales import GOOD, Scale, logarithmic, quantiles, scales
from cluster_tune.tuners.model.table import CUT, FAILED, FINISHED, Table
from cluster_tune.tuners.model.tail import LIGHT, Tail, hidden

ROUNDS, PASSES = 3, 3  # of pooling, and over the readings before each
TAIL = 1.2  # the mean of the exponential excess of a straggler that finishes
RARE = -3.0  # the first guess at the chance of straggling, as a standard normal quantile
NOISE_PRIOR = 4  # runs that the common noise counts for in the estimate of a setting's own
MINOR = 0.1  # an instance on which this share of the average is at stake counts half
RISK_SIZE = 3.0  # effects on straggling are expected to have so many times the variance of scores
WIDEST = 1e15  # times the small costs, beyond which all costs are alike


def _log_normal(z: Array) -> Array:
    result: Array = -z * z / 2 - math.log(math.tau) / 2
    return result


class Measure:
    """A calibration's *score* is its effect in `usual`, and its *danger* that in `risk`."""

    def __init__(
        self, table: Table, rows: Rows, costs: Array, endings: Array, effort: bool, fits: Fits
    ) -> None:
        """`costs` is NaN where a reading gives none. An `effort` is modelled by its logarithm."""
        self.table, self.effort, cutoff = table, effort, table.problem.cutoff or np.inf
        self.known, self.failed = ~np.isnan(costs), endings == FAILED
        self.cut, self.finished = self.known & (endings >= CUT), self.known & (endings == FINISHED)
        self.open = self.cut & (costs < 0.999 * cutoff)  # these might end if they were made again
        count, known, setting = len(table.settings), self.known, table.setting
        sizes = np.abs(costs[known])
        most = WIDEST * min(np.quantile(sizes[sizes > 0], 0.1), 1e235) if sizes.any() else 1
        costs = costs.clip(-most, most)
        # Working in this unit keeps squares finite. It is a power of two, so nothing is rounded.
        self.size = math.ldexp(1, math.frexp(np.abs(costs[known]).max())[1])
        self.costs = costs = np.where(known, costs, costs[known][0]) / self.size
        choices = [logarithmic(costs[known], count)] if effort else []
        choices = choices or list(scales(costs[known], setting[known], table.family))
        self.scale = choices[min(fits.get("scale", len(choices)), len(choices) - 1)]
        self._values = self.scale.values(costs, setting)[0]
        telling = np.where(table.by_setting(self.finished)[setting] > 0, self.finished, known)
        levels = quantiles((self._values + self.cut)[telling], setting[telling], count, GOOD)
        luck = 1e-9 if table.problem.deterministic else fits.get("luck", 0.02)
        self.usual = Latent(table, rows, levels, luck, fits.setdefault("usual", {}))
        dangers, wider = np.full(count, fits.get("rare", RARE)), rows._replace(size=RISK_SIZE)
        self.risk = Latent(table, wider, dangers, 1e-9, fits.setdefault("risk", {}))
        self.noise: float = fits.get("noise", 0.25)  # a variance, in common and for each setting
        self.noises = np.full(count, self.noise)
        # The share of stragglers that never finish.
        self._may_hang = bool(self.failed.any() or (effort and cutoff < np.inf))
        self.hanging: float = (fits.get("hanging") or 0.5) * self._may_hang
        self._fit()
        # A straggler that outlasted its cap may still end. That is likelier the further the cutoff.
        longest = self.size * (costs * self.cut * (self.straggled > 0.9)).max()
        self.proven = 1 if self.failed.any() else min(1, DEEPER * longest / cutoff)
        self._tail: Tail | None = None
        self.scores: Array = self.usual.effect.mean
        if not effort:
            self._add_tail(rows, fits.setdefault("tail", {}))
        self.spreads = np.sqrt(self.noises + luck)  # of a usual run, in each setting
        rare = max(self.risk.level.prior[0][0] + np.median(self.risk.effect.mean), RARE - 0.5)
        learnt = {"rare": rare, "noise": self.noise, "hanging": self.hanging}
        learnt["luck"] = self.usual.luck.likeliest_variance()
        fits.update({name: float(f"{value:.3g}") for name, value in learnt.items()})
        if len(choices) > 1:
            fits["scale"] = int(np.argmin([self._misfit(scale) for scale in choices]))

    def _fit(self) -> None:
        for later in range(ROUNDS):
            stakes = self._stakes()
            self._weights = (stakes / (stakes + MINOR))[self.table.setting]
            # A straggler loses at least what is at stake on an average instance.
            self.offsets = np.log1p(1 / stakes).clip(0, 8)
            for _ in range(PASSES):
                self._propagate(learning=bool(later))
            self.usual.pool(later)
            matters = self.effort or self._may_hang
            self.risk.pool(later, flat=not (matters and self.straggled.max() > 0.5))

    def _add_tail(self, rows: Rows, fits: Fits) -> None:
        """Where the cost is no effort, this stands for the stragglers that finish too."""
        expected, weights = self.usual.predicted()[0], self._weights * self.known + 1e-12
        excess = hidden(self.scale, self._values, expected)
        deviation = self.scale.width * np.std((self._values - expected)[self.known])
        heavy = np.log1p(np.average(excess, weights=weights)) > LIGHT * deviation
        if heavy and len(excess) >= 4 * len(rows.encoding.free):
            counted = np.average(excess, weights=weights * (1 - self.straggled) + 1e-24)
            self._tail = tail = Tail(self.table, rows, excess, weights, counted, fits)
            self.scores = self.scores + tail.charge(tail.latent.effect.mean) / self.scale.width

    def functions(self, boldness: Array, rng: np.random.Generator) -> list[Functions]:
        """`Process.functions` for the scores, and for the dangers."""
        usual, risk = (latent.functions(boldness, rng) for latent in (self.usual, self.risk))
        if not (tail := self._tail):
            return [usual, risk]
        effects, width = tail.latent.functions(boldness, rng), self.scale.width
        return [lambda *given: usual(*given) + tail.charge(effects(*given)) / width, risk]

    def _stakes(self) -> Array:
        """What a unit of the scale costs near each setting's good level, over the average."""
        table, every = self.table, np.arange(len(self.table.settings))
        if table.problem.relative:
            return np.ones(len(every))
        good = self.usual.level.mean + np.quantile(self.usual.effect.mean, GOOD)
        high, low = (self.scale.mean(good + step, np.full(1, 0.1), every) for step in (1, 0))
        sources, met = table.setting_source, table.by_setting(self.finished) > 0
        usual = np.bincount(sources, (high - low) * met) / np.bincount(sources, met).clip(1)
        return np.asarray((high - low) / (usual[sources] + 1e-300)).clip(1e-9, 1e9)

    def _propagate(self, learning: bool) -> None:
        """One pass over the readings, each judged by what all the others predict for it."""
        setting, cut, hanging = self.table.setting, self.cut, self.hanging
        mean, variance = self.usual.predicted()
        total = variance + self.noises[setting]
        spread = np.sqrt(total)
        z = ((self._values - mean) / spread).clip(-30, 30)
        density, beyond = _log_normal(z), log_ndtr(-z)
        # The likelihood of each reading if it is usual, and if it is a straggler.
        far = z - self.offsets[setting] / spread
        late = np.exp(total / TAIL**2 / 2 - far * spread / TAIL + log_ndtr(far - spread / TAIL))
        usual = np.where(cut, beyond, density - np.log(spread))
        overdue = hanging + (1 - hanging) * (ndtr(-far) + late)
        odd = np.where(cut, overdue, (1 - hanging) * late / TAIL)
        danger, doubt = self.risk.predicted()
        u = danger / np.sqrt(1 + doubt)
        safe, unsafe = log_ndtr(-u), log_ndtr(u)
        odds = unsafe - safe + np.log(odd + 1e-300) - usual
        self.straggled = straggled = np.where(self.failed, 1, expit(odds) * self.known)
        # The derivatives of the log likelihood, by the danger and then by the score.
        surprise = (self.known | self.failed) * (straggled - np.exp(unsafe))
        slope = surprise * np.exp(_log_normal(u) - safe - unsafe) / np.sqrt(1 + doubt)
        bend = slope * (slope + danger / (1 + doubt))
        self.risk.hear(slope, bend.clip(slope**2 / 20, 0.95 / (1 + doubt)))
        hazard, share = np.exp(density - beyond), self.known * (1 - straggled)
        slope = np.where(cut, hazard, z) / spread
        bend = np.where(cut, (hazard * (hazard - z)).clip(0, 1), 1) / total
        self.usual.hear(share * slope, share * bend, self._weights)
        if learning:
            hung = np.where(cut, straggled * hanging / odd.clip(1e-300), self.failed)
            self.hanging = float((hung.sum() + 1) / (straggled.sum() + 2)) * self._may_hang
            self._learn_noise(share * slope**2, share * bend)

    def _learn_noise(self, squares: Array, bends: Array) -> None:
        """MacKay's update, for all settings together and for each."""
        setting, count = self.table.setting, len(self.noises)
        squares, freedom = squares * self.noises[setting] ** 2, bends * self.noises[setting]
        common = (self._weights @ squares + 0.3 * self.noise) / (self._weights @ freedom + 0.3)
        self.noise = max(float(common), 1e-5)
        own = np.bincount(setting, squares, count) + NOISE_PRIOR * self.noise
        self.noises = own / (np.bincount(setting, freedom, count) + NOISE_PRIOR)

    def _misfit(self, scale: Scale) -> float:
        """Minus the log likelihood of the costs on another scale, for each reading."""
        table, known = self.table, self.known
        values, slopes = scale.values(self.costs, table.setting)
        precisions = known * self._weights / self.noises[table.setting]
        values = values - self.usual.level.mean[table.setting] - self.usual.luck.mean[table.pair]
        totals = np.bincount(table.row, precisions).clip(1e-9)
        means = np.bincount(table.row, precisions * values) / totals
        squares = self.usual.process.surprise(means) + precisions @ (values - means[table.row]) ** 2
        return float(np.log(max(squares, 1e-30)) / 2 - slopes[known].mean())
