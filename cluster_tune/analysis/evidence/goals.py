"""What the tests show of a job's objectives and their front, constraints and other measurements."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from cluster_tune.analysis.calibrations import baseline
from cluster_tune.analysis.evidence.held_out import HeldOut
from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import Floats, as_results, mean, means_by
from cluster_tune.analysis.statistics.comparison import LEVEL, Comparison, compare
from cluster_tune.analysis.units import amount
from cluster_tune.job import Constraint
from cluster_tune.job.goals import measured, measurement_names
from cluster_tune.runs import MEASUREMENTS
from cluster_tune.space import Calibration, Value
from cluster_tune.space.expression import compile_expression, truth
from cluster_tune.store.layout import METRIC
from cluster_tune.store.summary import Answer

_DRAWS = 1000
_FEWEST = 6  # runs, below which no constraint is shown to be met


def goal_values(tests: HeldOut, key: str) -> dict[str, Floats]:
    """The runs' values of each measurement that an objective or a constraint names.

    A run that lacks any of them counts as failed, and is NaN in all.
    """
    job = tests.job
    names = measurement_names(job.objectives, job.constraints)
    rows = (measured(run, names, job.target.counted(run)) for run in as_results(tests.runs[key]))
    columns = np.array([row or [np.nan] * len(names) for row in rows], float).T
    return dict(zip(names, columns, strict=True))


def goal_means(tests: HeldOut, key: str) -> dict[str, float | None]:
    return {name: mean(runs) for name, runs in goal_values(tests, key).items()}


def measurements(tests: HeldOut, key: str, *others: str) -> dict[str, Floats]:
    """The runs' values of all but the cost, with NaN for none. Empty for a job with only a cost.

    They are the target's own, those that a goal names, and `others`. What the target reports counts
    also in a failed run, as a solver's gap does at the cutoff. A crash's time and memory do not.
    """
    job, table = tests.job, tests.runs[key]
    own = [c.removeprefix(METRIC) for c in table.column_names if c.startswith(METRIC)]
    names = [n for n in (*measurement_names(job.objectives, job.constraints), *own) if n != "cost"]
    ran = np.isin(tests.statuses(key), ["ok", "unsolved", "timeout", "memout"])

    def values(name: str) -> Floats:
        if name in own:
            return np.asarray(table[METRIC + name], float)
        return np.where(ran, table[MEASUREMENTS[name]] if name in MEASUREMENTS else np.nan, np.nan)

    return {name: values(name) for name in ([*names, *others] if names else ())}


def measurement_sentences(tests: HeldOut, own: str, default: str) -> Iterator[str]:
    ours, theirs = measurements(tests, own), measurements(tests, default)

    def figure(name: str, values: Floats) -> str:
        count = (~np.isnan(values)).sum()
        over = f" (over the {count} of {len(values)} runs that gave it)" * bool(count < len(values))
        return amount(tests.job, name, mean(values)) + over * bool(count)

    for name in ours:
        if not np.isnan([ours[name], theirs[name]]).all():
            first, second = figure(name, ours[name]), figure(name, theirs[name])
            yield f"mean {name}: {first}, against {second} for the {baseline(tests.job.space)}"


def by_objective(tests: HeldOut, own: str, other: str, choices: int = 1) -> dict[str, Comparison]:
    ours, theirs = (goal_values(tests, key) for key in (own, other))
    alike = tests.job.aggregate == "relative"
    return {
        name: compare(ours[name], theirs[name], tests.instances, maximise, choices, alike=alike)
        for name, maximise in tests.job.objectives
    }


def within_limits(tests: HeldOut, key: str) -> bool:
    """Whether a calibration's means satisfy every constraint, with no margin for noise."""
    constraints = tests.job.constraints
    found = goal_means(tests, key) if constraints else {}
    known = {name: x for name, x in found.items() if x is not None}
    return all(len(known) == len(found) and c.holds(known) for c in constraints)


def constraint_sentences(tests: HeldOut, key: str) -> Iterator[str]:
    """Whether each constraint is met on the test, is broken, or could be either."""
    job = tests.job
    for constraint in job.constraints:
        every = goal_values(tests, key)
        runs = np.column_stack([every[name] for name in constraint.names])
        good = ~np.isnan(runs[:, 0])
        if not good.any():
            yield f"the constraint {constraint.text} cannot be checked, as every test run failed"
            continue
        found = dict(zip(constraint.names, runs[good].mean(axis=0).tolist(), strict=True))
        if not constraint.holds(found):
            word = "is broken on the test"
        elif shown_to_hold(constraint, runs[good], tests.instances[good]):
            word = f"is met on the test, with {LEVEL:.0%} confidence"
        else:
            word = f"is not shown to be met, as {good.sum()} test runs leave too much to chance"
        figures = ", ".join(f"{name} {amount(job, name, x)}" for name, x in found.items())
        failed = f"; {(~good).sum()} failed runs are left out" * (not good.all())
        yield f"the constraint {constraint.text} {word} (mean {figures}{failed})"


def shown_to_hold(constraint: Constraint, runs: Floats, instances: np.ndarray) -> bool:
    """Whether it holds with confidence, both over the runs and over the instances.

    `runs` has a column for each of its names. A plain bootstrap is sure of a rare event that it has
    not seen. So one more value is added, beyond those seen: 0 or 1 where these are the only values,
    which gives Clopper and Pearson's bound, and else as far again as they spread.
    """
    unit = np.unique(instances, return_inverse=True)[1]
    by_instance = np.column_stack([means_by(unit, column) for column in runs.T])

    def beyond(values: Floats) -> tuple[float, float]:
        return values.min() - np.ptp(values), values.max() + np.ptp(values)

    events = [(0, 1) if np.isin(values, (0, 1)).all() else beyond(values) for values in runs.T]
    return (
        len(runs) >= _FEWEST
        and _holds_with(constraint, runs, events)
        and _holds_with(constraint, by_instance, list(map(beyond, by_instance.T)))
    )


def _holds_with(constraint: Constraint, rows: Floats, ends: Sequence[tuple[float, float]]) -> bool:
    """A Bayesian bootstrap of the means, with one row added at each corner of `ends` in turn."""
    holds = compile_expression(
        constraint.comparison, {n: i for i, n in enumerate(constraint.names)}
    )
    rng = np.random.default_rng(0)
    seen = np.array([rng.dirichlet(np.ones(len(rows))) @ rows for _ in range(_DRAWS)])
    shares = rng.beta(1, len(rows), (_DRAWS, 1))
    drawn = (seen + shares * (corner - seen) for corner in product(*ends))
    return all(np.mean([truth(holds, row) for row in means.tolist()]) >= LEVEL for means in drawn)


class FrontPoint(NamedTuple):
    """A calibration of the front, or the default beside them."""

    name: str  # its number from 1, or "default"
    calibration: dict[str, Value]
    training: dict[str, float]  # the objectives' means; empty for the default
    test: dict[str, float | None]  # the same, and the constraints' measurements; empty if untested
    feasible: bool | None  # on the test; None if untested, or if the job has no constraints


def front(results: Results, tests: HeldOut, answer: Answer) -> list[FrontPoint]:
    job, space = results.job, results.job.space

    def point(name: str, calibration: Calibration, training: dict[str, float]) -> FrontPoint:
        key, named = results.columns.identify(calibration), space.named(calibration)
        if key not in tests.costs:
            return FrontPoint(name, named, training, {}, None)
        feasible = within_limits(tests, key) if job.constraints else None
        return FrontPoint(name, named, training, goal_means(tests, key), feasible)

    points = [
        point(str(number), space.calibration(given["calibration"]), given["objectives"])
        for number, given in enumerate(answer.outputs.get("front", ()), 1)
    ]
    return [*points, point("default", space.default, {})] if points else []
