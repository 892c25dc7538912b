"""From a measure's model to the mean over the instances, checked against a calibration's runs."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.measure import TAIL, Measure
from cluster_tune.tuners.model.table import UNDER_WAY

KNOTS = 40, 16  # scores and dangers at which means are tabulated
# On one instance, the model counts for so many of a calibration's own runs, if seeds matter.
MODEL_RUNS = 0.5
LUCKY = 0.3  # how far own runs count that fail less often than expected
CLEAR = 2.0  # standard deviations that make a difference clear
CONFIDENCE = 0.99  # one-sided, of a margin
FEWEST_RUNS = 5  # for a margin: fewer say too little about the scatter


class Estimate(NamedTuple):
    mean: float
    margin: float  # the true mean is within this, on either side with `CONFIDENCE`

    @property
    def exact(self) -> bool:
        return not self.margin


def _between(knots: Array, x: Array) -> tuple[Array, Array]:
    """The even knot below each value, and the share of the way from it to the next."""
    places = (x - knots[0]) / (knots[1] - knots[0])
    below = places.clip(0, len(knots) - 2).astype(int)
    return below, places - below


class Means:
    """Arrays of *outcomes* have a last axis of two: the mean cost, and the share of failed runs.

    Where failures are `priced`, a failed run adds nothing to that mean, as its cost is added later.
    Otherwise it adds what it would have cost had it finished.
    """

    def __init__(self, measure: Measure, priced: bool, relative: bool) -> None:
        self.measure, self._priced, table = measure, priced, measure.table
        self._own = (measure.known | measure.failed) & (table.source == 0)
        self._own &= table.ending != UNDER_WAY
        self.seen = np.bincount(table.setting[self._own & ~measure.open], None, table.instances) > 0
        self._own[self._own] = self.seen[table.setting[self._own]]
        scores, dangers = measure.scores, measure.risk.effect.mean
        self._scores = np.linspace(scores.min() - 2, scores.max() + 1, KNOTS[0])
        self._dangers = np.linspace(dangers.min() - 2, dangers.max() + 2, KNOTS[1])
        self.instances = np.flatnonzero(self.seen)
        self._usual, self._odd = self.outcomes(self._scores[:, None], self.instances)
        self._chances = self.chances(self._dangers[:, None], self.instances)
        self._slopes = np.gradient(self._usual[..., 0], self._scores, axis=0)
        self._steps = self.steps(np.quantile(scores, 0.1), self.instances)
        weights = self._steps.min() / self._steps if relative else np.ones(len(self.instances))
        self._weights = weights / weights.sum()
        extra = np.tensordot(self._odd - self._usual, self._chances * self._weights, (1, 1))
        self._table = (self._weights @ self._usual)[:, None] + extra.transpose(0, 2, 1)

    def outcomes(
        self, scores: Any, settings: Array, caps: Array | None = None
    ) -> tuple[Array, Array]:
        """Of a usual run and of a straggler. With `caps`, a run that reaches its cap has failed."""
        measure, level = self.measure, self.measure.usual.level
        values, spreads = scores + level.mean[settings], measure.spreads[settings]
        limits = np.array((self._priced and measure.table.problem.cutoff) or np.inf)
        hanging, highest = measure.hanging * measure.proven, np.array(np.inf)
        if caps is not None:
            limits, hanging = caps, measure.hanging
            spreads = np.sqrt(spreads**2 + level.variance[settings])
        if measure.effort:
            highest = measure.scale.values(limits / measure.size, settings)[0]
        else:  # a wild instance would get a mean far beyond all its costs
            spreads = spreads.clip(max=1 / measure.scale.width)

        def outcome(excess: Any) -> Array:
            cost = measure.size * measure.scale.mean(values + excess, spreads, settings, highest)
            return np.stack([cost, ndtr((values + excess - highest) / spreads)], -1)

        usual = late = outcome(0)
        if measure.effort:
            late = np.mean([outcome(measure.offsets[settings] + k * TAIL) for k in (0.3, 1.7)], 0)
        hung = usual * [not self._priced and caps is None, 0] + [0, 1]
        return usual, hanging * hung + (1 - hanging) * late

    def chances(self, dangers: Any, settings: Array) -> Array:
        """The chance of straggling."""
        means, variances = self.measure.risk.level.mean, self.measure.risk.level.variance
        return np.asarray(ndtr((dangers + means[settings]) / np.sqrt(1 + variances[settings])))

    def steps(self, score: float, settings: Array) -> Array:
        """What a usual run saves when its score falls from half a unit above this to half below."""
        measure = self.measure
        values, spreads = score + measure.usual.level.mean[settings], measure.spreads[settings]
        high, low = (measure.scale.mean(values + step, spreads, settings) for step in (0.5, -0.5))
        return np.asarray(measure.size * (high - low).clip(1e-100))

    def step(self) -> float:
        """The same for a good calibration's mean over the instances."""
        return float(self._weights @ self._steps)

    def of(self, scores: Array, dangers: Array) -> Array:
        """The model's outcomes for scores and dangers of one shape."""
        (i, s) = _between(self._scores, scores)
        (j, t) = _between(self._dangers, dangers)
        table = self._table
        at, t, found = i * KNOTS[1] + j, t.clip(0, 1), []
        for flat in table.reshape(-1, 2).T:
            rise = np.diff(flat, append=0)
            low, high = (flat.take(k) + t * rise.take(k) for k in (at, at + KNOTS[1]))
            found.append(low + s * (high - low))
        return np.stack(found, -1)

    def _expected(self, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
        """For rows on the seen instances: a usual run's outcome, a straggler's, and any run's."""
        measure = self.measure
        i, s = _between(self._scores, measure.scores[rows])
        j, t = _between(self._dangers, measure.risk.effect.mean[rows])
        usual, odd = (
            o[i, columns] + s[..., None] * (o[i + 1, columns] - o[i, columns])
            for o in (self._usual, self._odd)
        )
        chance = (1 - t) * self._chances[j, columns] + t * self._chances[j + 1, columns]
        return usual, odd, usual + chance[..., None] * (odd - usual)

    def _observed(self, readings: Array, strict: bool = False) -> tuple[Array, Array, Array]:
        """Of some readings: the columns, the outcomes, and the model's outcomes.

        One that was cut short counts as the model expects it to have ended. If `strict`, it has
        failed as far as it seems to be a straggler.
        """
        measure, table = self.measure, self.measure.table
        columns = np.searchsorted(self.instances, table.setting[readings])
        usual, odd, expected = self._expected(table.row[readings], columns)
        costs, cut = measure.size * measure.costs[readings], measure.cut[readings]
        found = np.column_stack([costs, np.zeros(len(costs))])
        straggled = measure.straggled[readings, None]
        odd = usual * [not self._priced, 0] + [0, 1] if strict else odd
        guessed = (1 - straggled) * np.maximum(found, usual) + straggled * odd
        found[cut] = guessed[cut]
        timed_out = cut & ~measure.open[readings]
        failed = measure.failed[readings] | (timed_out & self._priced)
        found[failed] = usual[failed] * [not self._priced, 0] + [0, 1]
        return columns, found, expected

    def corrections(self, strict: bool) -> tuple[Array, Array]:
        """What each row's own runs add to the model's outcome, and the share that they settle.

        A last entry, which is 0, serves the calibrations without a row.
        """
        table, readings = self.measure.table, np.flatnonzero(self._own)
        columns, found, expected = self._observed(readings, strict)
        rows, exact, count = table.row[readings], table.problem.deterministic, len(table.rows) + 1
        cells = rows * table.instances + columns
        _, cells, runs = np.unique(cells, return_inverse=True, return_counts=True)
        shares = self._weights[columns] / (runs[cells] + MODEL_RUNS * (not exact))
        gaps = found - expected
        if (
            not exact
        ):  # finishing is luck where runs seldom go wrong, and proof where they mostly do
            chances = self.chances(self.measure.risk.effect.mean[rows], table.setting[readings])
            proof = np.maximum(chances, self.measure.straggled[readings])
            worth = LUCKY + proof * (1 + MODEL_RUNS / runs[cells] - LUCKY)
            gaps[:, 1] *= np.where(gaps[:, 1] < 0, worth, 1)
        added = np.column_stack([np.bincount(rows, shares * gap, count) for gap in gaps.T])
        settled = np.bincount(rows, shares * ~self.measure.cut[readings], count).clip(0, 1) * exact
        # A correction counts as far as it stands out from the scatter of the runs behind it.
        # Runs that happen to miss a skewed tail scatter too little, so the others' is a floor.
        squares = (gaps[:, 0] / self._steps[columns]) ** 2
        squares = np.where(added[rows, 0] < 0, squares.clip(squares.mean()), squares)
        scatter = np.bincount(
            rows, squares * (shares * self._steps[columns] / self.measure.size) ** 2, count
        )
        strength = (added[:, 0] / self.measure.size) ** 2 / (scatter + 1e-300)
        added[:, 0] *= np.maximum(strength**2 / (strength**2 + CLEAR**4), settled**4)
        return added, settled**4

    def scatters(self) -> tuple[Array, Array]:
        """Some rising means, and for each the deviation of one run from its instance's mean."""
        table, readings = self.measure.table, np.flatnonzero(self._own)
        columns, found, expected = self._observed(readings)
        below, _ = _between(self._scores, self.measure.scores[table.row[readings]])
        errors = (found - expected)[:, 0] / np.abs(self._slopes[below, columns]).clip(1e-100)
        variance = max(float(np.mean(errors**2)), float(self.measure.spreads.min()) ** 2)
        danger = np.full(KNOTS[0], np.median(self.measure.risk.effect.mean))
        means = self.of(self._scores, danger)[:, 0]
        return np.maximum.accumulate(means), np.sqrt(variance * (self._slopes**2).mean(1))

    def estimate(self, row: int, scatter: float, penalty: float) -> Estimate:
        """A row's mean by its own runs. The model tells only how its missing instances compare.

        Runs that happen to miss a skewed tail understate the scatter, so `scatter` is a floor.
        """
        table, measure = self.measure.table, self.measure
        readings = np.flatnonzero(self._own & (measure.known | self._priced) & (table.row == row))
        columns, found, expected = self._observed(readings)
        worth = [1, penalty * self._priced]
        costs, runs, every = found @ worth, len(readings), np.arange(len(self.instances))
        counts = np.bincount(columns, minlength=len(every))
        met, modelled = counts > 0, self._expected(np.full(len(every), row), every)[2] @ worth
        gaps = costs - expected @ worth
        by_instance = np.bincount(columns, gaps, len(every))[met] / counts[met]
        mean = float(modelled.mean() + by_instance.mean())
        missing = 1 - met.sum() / table.instances
        if table.problem.deterministic and not missing and not measure.open[readings].any():
            return Estimate(float(costs.mean()), 0)
        if runs < FEWEST_RUNS:
            return Estimate(mean, math.inf)
        if not np.ptp(costs):  # as a model's size may be, or the count of a rare event
            others = np.abs(measure.size * measure.costs[measure.finished] - costs[0])
            chance = 1 - (1 - CONFIDENCE) ** (1 / runs) if abs(costs[0]) in (0, 1) else 0
            return Estimate(float(costs[0]), chance * (float(others.max()) or 1))
        share = max(missing, (1 / counts[met]).mean() * (not table.problem.deterministic))
        unseen = (1 - len(every) / table.instances) * modelled.var() / max(1, len(every) - 1)
        variance = max(gaps.var(ddof=1), scatter**2) * share / met.sum() + unseen
        return Estimate(mean, float(quantile(runs)) * math.sqrt(variance))


def quantile(runs: Array | int) -> Array:
    """The margin of a mean of so many runs, in standard errors."""
    return np.asarray(stdtrit(np.maximum(runs, FEWEST_RUNS) - 1, CONFIDENCE))
