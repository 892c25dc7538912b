"""From a measure's model to the mean over the instances, checked against a calibration's runs."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.measure import Measure
from cluster_tune.tuners.model.risk import BLUR, DEPTHS, Risk
from cluster_tune.tuners.model.table import UNDER_WAY

KNOTS = 40, 16  # scores and dangers at which means are tabulated
# On one instance, the model counts for so many of a calibration's own runs, if seeds matter.
MODEL_RUNS = 0.5
CONFIDENCE = 0.99  # one-sided, of a margin
FEWEST_RUNS = 5  # for a margin: fewer say too little about the scatter


class Estimate(NamedTuple):
    mean: float
    margin: float  # the true mean is within this, on either side with `CONFIDENCE`; 0 if exact


class Observed(NamedTuple):
    """Arrays with an entry for each full run that has ended."""

    rows: Array
    columns: Array  # its instance's place among those that count
    found: Array  # its outcome
    gaps: Array  # by which that exceeds the model's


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

    def __init__(self, measure: Measure, risk: Risk, priced: bool, relative: bool) -> None:
        self.measure, self.risk, self._priced, table = measure, risk, priced, measure.table
        self._cutoff = np.array((priced and table.problem.cutoff) or np.inf)
        self._own = (measure.known | measure.failed) & (table.source == 0)
        self._own &= table.ending != UNDER_WAY
        seen = np.bincount(table.setting[self._own & ~measure.open], None, table.instances) > 0
        self._own[self._own] = seen[table.setting[self._own]]
        scores, dangers = measure.scores, self.risk.dangers
        self._scores = np.linspace(scores.min() - 2, scores.max() + 1, KNOTS[0])
        self._dangers = np.linspace(dangers.min() - 2, dangers.max() + 2, KNOTS[1])
        self._instances = np.flatnonzero(seen)
        usual, odd = self.outcomes(self._scores[:, None], self._instances)
        self._slopes = np.gradient(usual[..., 0], self._scores, axis=0)
        steps = self.steps(np.quantile(scores, 0.1), self._instances)
        weights = steps.min() / steps if relative else np.ones(len(self._instances))
        self._weights = weights / weights.sum()
        self.step = float(self._weights @ steps)  # of a good calibration's mean; see `steps`
        chances = risk.chances(self._dangers[:, None], self._instances) * self._weights
        outcomes = (self._weights @ usual)[:, None] + chances @ (odd - usual)
        self._table = [(flat, np.diff(flat, append=0)) for flat in outcomes.reshape(-1, 2).T.copy()]

    def _outcome(self, values: Array, variances: Array, settings: Array, limits: Any) -> Array:
        """Of runs whose values are normal. One that reaches its limit has failed."""
        measure, spreads, highest = self.measure, np.sqrt(variances), np.array(np.inf)
        if measure.effort:
            highest = measure.scale.values(limits / measure.size, settings)
        else:  # a wild instance would get a mean far beyond all its costs
            spreads = spreads.clip(max=1 / measure.scale.width)
        cost = measure.size * measure.scale.mean(values, spreads, settings, highest)
        return np.stack([cost, ndtr((values - highest) / spreads)], -1)

    def _fates(self, scores: Any, settings: Array, caps: Array | None = None) -> Array:
        """Outcomes, with a first axis for the fates."""
        measure, level = self.measure, self.measure.usual.level
        values, variances = scores + level.mean[settings], measure.variances[settings]
        limits, doubts = (self._cutoff, 0) if caps is None else (caps, level.variance[settings])
        usual = self._outcome(values, variances + doubts, settings, limits)
        depths = np.add.outer(DEPTHS, values + self.risk.offsets[settings])
        late = self._outcome(depths, variances + BLUR, settings, limits)
        return np.concatenate([[usual, usual * [not self._priced, 0] + [0, 1]], late])

    def outcomes(self, scores: Any, settings: Array, caps: Array | None = None) -> list[Array]:
        """Of a usual run and of a straggler. With `caps`, a run that reaches its cap has failed."""
        fates = self._fates(scores, settings, caps)
        return [fates[0], np.tensordot(self.risk.shares, fates, 1)]

    def steps(self, score: float, settings: Array) -> Array:
        """What a usual run saves when its score falls from half a unit above this to half below."""
        measure = self.measure
        values = score + measure.usual.level.mean[settings]
        spreads = np.sqrt(measure.variances[settings])
        high, low = (measure.scale.mean(values + step, spreads, settings) for step in (0.5, -0.5))
        return np.asarray(measure.size * (high - low).clip(1e-100))

    def of(self, scores: Array, dangers: Array) -> Array:
        """The model's outcomes."""
        (i, s), (j, t) = _between(self._scores, scores), _between(self._dangers, dangers)
        at, t, found = i * KNOTS[1] + j, t.clip(0, 1), []
        for flat, rise in self._table:
            low, high = (flat.take(k) + t * rise.take(k) for k in (at, at + KNOTS[1]))
            found.append(low + s * (high - low))
        return np.stack(found, -1)

    def _modelled(self, row: int) -> Array:
        """A row's outcome on each instance."""
        usual, odd = self.outcomes(self.measure.scores[row], self._instances)
        chances = self.risk.chances(self.risk.dangers[row], self._instances)
        return np.asarray(usual + chances[:, None] * (odd - usual))

    @cached_property
    def _observed(self) -> Observed:
        """A run that was cut short counts as the model expects it to have ended."""
        measure, risk, table, own = self.measure, self.risk, self.measure.table, self._own
        rows, settings, cut = table.row[own], table.setting[own], measure.cut[own]
        fates = self._fates(measure.scores[rows], settings)
        excess = np.tensordot(risk.shares, fates, 1) - fates[0]
        chances = risk.chances(risk.dangers[rows], settings)
        if not table.problem.deterministic:  # by the other runs, which may be on its instance
            chances = ndtr(
                risk.latent.predicted.mean / np.sqrt(1 + risk.latent.predicted.variance)
            )[own]
        found = np.outer(measure.size * measure.costs[own], [1, 0])
        found[cut] = np.maximum(found, np.einsum("rf,frk->rk", risk.fates[own], fates))[cut]
        failed = measure.failed[own] | (cut & ~measure.open[own] & self._priced)
        found[failed] = fates[1, failed]
        columns = np.searchsorted(self._instances, settings)
        return Observed(rows, columns, found, found - fates[0] - chances[:, None] * excess)

    def _by_row(self, values: Array) -> Array:
        """Sums over own runs. A last entry, which is 0, serves the calibrations without a row."""
        return np.bincount(self._observed.rows, values, len(self.measure.table.rows) + 1)

    @cached_property
    def corrections(self) -> tuple[Array, Array]:
        """What each row's own runs add to the model's outcome, and the share that they settle.

        They correct its failures. They correct its cost only where seeds change nothing.
        """
        table, readings, (rows, columns, _, gaps) = self.measure.table, self._own, self._observed
        exact = table.problem.deterministic
        cells = rows * table.instances + columns
        _, cells, runs = np.unique(cells, return_inverse=True, return_counts=True)
        shares = self._weights[columns] / (runs[cells] + MODEL_RUNS * (not exact))
        failures = gaps[:, 1] * (not self.risk.blameless)
        settled = exact * self._by_row(shares * ~self.measure.cut[readings]).clip(0, 1) ** 4
        costs = settled * self._by_row(shares * gaps[:, 0])
        return np.column_stack([costs, self._by_row(shares * failures)]), settled

    def savings(self, row: int, penalty: float) -> Array:
        """For each row: the mean cost of `row` on its instances, less that of its own runs."""
        _, columns, found, _ = self._observed
        gaps = (self._modelled(row)[columns] - found) @ [1, penalty] * self._weights[columns]
        return np.asarray(self._by_row(gaps) / (self._by_row(self.measure.weights[self._own]) + 1))

    def unseen(self, rows: Array) -> float:
        """The share of these rows' runs that were cut short and seem to have been stragglers."""
        own = self._own & np.isin(self.measure.table.row, rows)
        return float((self.risk.straggled * self.measure.open)[own].sum() / (own.sum() + 10))

    def scatters(self) -> tuple[Array, Array]:
        """Some rising means, and for each the deviation of one run from its instance's mean."""
        rows, columns, found, gaps = self._observed
        below, _ = _between(self._scores, self.measure.scores[rows])
        errors = gaps[:, 0] / np.abs(self._slopes[below, columns]).clip(1e-100)
        # The model's own variance leaves out the rare spikes, which decide whether a limit holds.
        variance = max(np.mean(errors**2), self.measure.variances[self._instances].mean())
        distinct, costs = len(set(zip(rows, found[:, 0], strict=True))), np.abs(found[:, 0])
        if distinct == len(set(rows)) <= len(rows) - FEWEST_RUNS and set(costs) - {0, 1}:
            variance = 0  # runs repeat exactly, so the errors are the model's alone
        danger = np.full(KNOTS[0], np.median(self.risk.dangers))
        means = self.of(self._scores, danger)[:, 0]
        return np.maximum.accumulate(means), np.sqrt(variance * (self._slopes**2).mean(1))

    def estimate(self, row: int, scatter: float, penalty: float) -> Estimate:
        """A row's mean by its own runs. The model tells only how its missing instances compare.

        Runs that happen to miss a skewed tail understate the scatter, so `scatter` is a floor.
        """
        table, measure = self.measure.table, self.measure
        own = (measure.known | self._priced)[self._own] & (self._observed.rows == row)
        _, columns, found, gaps = (column[own] for column in self._observed)
        worth = [1, penalty * self._priced]
        costs, gaps, modelled = found @ worth, gaps @ worth, self._modelled(row) @ worth
        runs, seen = len(costs), len(self._instances)
        counts = np.bincount(columns, minlength=seen)
        met = counts > 0
        by_instance = np.bincount(columns, gaps, seen)[met] / counts[met]
        mean = float(modelled.mean() + by_instance.mean())
        missing = 1 - met.sum() / table.instances
        if table.problem.deterministic and not missing and not measure.open[self._own][own].any():
            return Estimate(float(costs.mean()), 0)
        if runs < FEWEST_RUNS:
            return Estimate(mean, math.inf)
        if not np.ptp(costs):  # as a model's size may be, or the count of a rare event
            others = np.abs(measure.size * measure.costs[measure.finished] - costs[0])
            chance = 1 - (1 - CONFIDENCE) ** (1 / runs) if abs(costs[0]) in (0, 1) else 0
            return Estimate(float(costs[0]), chance * (float(others.max()) or 1))
        share = max(missing, (1 / counts[met]).mean() * (not table.problem.deterministic))
        unseen = (1 - seen / table.instances) * modelled.var() / max(1, seen - 1)
        variance = max(gaps.var(ddof=1), scatter**2) * share / met.sum() + unseen
        return Estimate(mean, float(quantile(runs)) * math.sqrt(variance))


def quantile(runs: Array | int) -> Array:
    """The margin of a mean of so many runs, in standard errors."""
    return np.asarray(stdtrit(np.maximum(runs, FEWEST_RUNS) - 1, CONFIDENCE))
