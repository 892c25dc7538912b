"""What all the runs so far say about any calibration's means."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.blocks import Blocks
from cluster_tune.tuners.model.encoding import Array, Encoding
from cluster_tune.tuners.model.latent import Fits, Layout
from cluster_tune.tuners.model.means import Means
from cluster_tune.tuners.model.measure import Measure
from cluster_tune.tuners.model.process import Rows
from cluster_tune.tuners.model.risk import Risk
from cluster_tune.tuners.model.table import FAILED, FINISHED, Table
from cluster_tune.tuners.protocol import Problem

PAR = 10  # a time-out counts as so many cutoffs, unless the job gives it a cost
TOLERATED = 0.03  # a chance of failing that need not count, as the model never gives 0
# No measurement has these names. They stand for the share of failed runs, and for their cost.
FAILURES, PENALTY = " failures", " penalty"

Sampled = dict[str, Array]  # for each measurement and for FAILURES: means by point and function


class Posterior:
    """A model for each measurement. Lower is better in all of them."""

    def __init__(self, table: Table, fits: Mapping[str, Any], rng: np.random.Generator) -> None:
        self.table, self.rng, problem = table, rng, table.problem
        self.fits: Fits = copy.deepcopy(dict(fits))
        # A default suits one trade-off only, and a front often runs to the ends of the ranges.
        self.encoding = encoding = Encoding(problem.space, neutral=bool(problem.objectives))
        calibrations, sources = zip(*table.rows, strict=True)
        stated = {*problem.starts, *[problem.space.default] * problem.space.states_default}
        marks = np.array([calibration in stated for calibration in calibrations])
        features = encoding.features(encoding.points(calibrations))
        rows = Rows(encoding, *features, np.array(sources), table.places, marks)
        self._layout = Layout(table, Blocks(table), rows)
        given = table.failure_cost[~np.isnan(table.failure_cost) & (table.source == 0)]
        self.penalty = _penalty(problem, given) if table.names[0] == "cost" else None
        self.means = {
            name: self._model(name, table.values[:, k]) for k, name in enumerate(table.names)
        }
        self.first = self.means[table.names[0]]
        if self.penalty is not None and len(given) and np.ptp(given):  # as where a gap is the cost
            self.means[PENALTY] = self._model(PENALTY, table.failure_cost)
        relevance = [means.measure.usual.process.relevance for means in self.means.values()]
        self.relevance: Array = np.mean(relevance, 0)

    def _model(self, name: str, costs: Array) -> Means:
        """Only the first measurement's model learns of failures."""
        table, problem, first = self.table, self.table.problem, name == self.table.names[0]
        ignored = (table.ending == FAILED) & (not first) | (name == PENALTY)
        endings, fits = np.where(ignored, FINISHED, table.ending), self.fits.setdefault(name, {})
        effort = name == "cost" and (problem.timed or problem.capping) and np.nanmin(costs) >= 0
        plain = problem.objectives or any(name in c.names for c in problem.constraints)
        measure = Measure(self._layout, costs, endings, bool(effort), fits)
        risk = Risk(self._layout, measure, fits.setdefault("risk", {}))
        return Means(
            measure, risk, first and self.penalty is not None, problem.relative and not plain
        )

    def _outcomes(self, boldness: Array) -> Callable[..., dict[str, Array]]:
        parts = {
            name: [model.functions(boldness, self.rng) for model in (m.measure, m.risk.latent)]
            for name, m in self.means.items()
        }

        def outcomes(points: Array, rows: Array | None = None) -> dict[str, Array]:
            features = self.encoding.features(points.astype(np.float32))  # for speed
            return {
                name: self.means[name].of(*(f(*features, rows) for f in both))
                for name, both in parts.items()
            }

        return outcomes

    def _combined(self, outcomes: dict[str, Array]) -> Sampled:
        found = {name: outcome[..., 0] for name, outcome in outcomes.items()}
        found[FAILURES] = outcomes[self.table.names[0]][..., 1].clip(0, 1)
        if self.penalty is not None:
            # Crashes begin at a sharp edge, from which a smooth model would keep far away.
            share = (found[FAILURES] - TOLERATED * self.first.risk.crashing).clip(0)
            found["cost"] = found["cost"] + share * found.pop(PENALTY, self.penalty)
        return found

    def functions(self, boldness: Array) -> Callable[[Array], Sampled]:
        """Maps points to means, with a column for each boldness: 0 is the likeliest, 1 a sample."""
        outcomes = self._outcomes(boldness)
        return lambda points: self._combined(outcomes(points))

    def rows(self, calibrations: Sequence[Calibration]) -> Array:
        """The table's row for each calibration's full runs, or −1."""
        return np.array([self.table.full_rows.get(calibration, -1) for calibration in calibrations])

    def judged(self, pool: Sequence[Calibration], boldness: Array) -> Sampled:
        """Means that heed each calibration's own runs."""
        rows, corrected = self.rows(pool), {}
        outcomes = self._outcomes(np.append(0, boldness))(self.encoding.points(pool), rows)
        for name, outcome in outcomes.items():
            added, settled = self.means[name].corrections
            doubt, likeliest = np.sqrt((1 - settled[rows]).round(9))[:, None, None], outcome[:, :1]
            corrected[name] = likeliest + added[rows, None] + (outcome[:, 1:] - likeliest) * doubt
        return self._combined(corrected)


def _penalty(problem: Problem, given: Array) -> float | None:
    """What a failure costs, on average if the costs `given` to failures differ."""
    if problem.failure_cost is not None or len(given):
        return float(given.mean()) if problem.failure_cost is None else problem.failure_cost
    return PAR * problem.cutoff if (problem.timed or problem.capping) and problem.cutoff else None
