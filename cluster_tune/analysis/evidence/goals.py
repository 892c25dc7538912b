"""What the tests show of a job's objectives, constraints and other measurements."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cluster_tune.analysis.calibrations import baseline
from cluster_tune.analysis.evidence.held_out import HeldOut
from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import Floats, mean, means_by
from cluster_tune.analysis.statistics.comparison import LEVEL, Comparison, compare
from cluster_tune.analysis.units import amount
from cluster_tune.job import Constraint, Job
from cluster_tune.job.goals import measured, measurement_names
from cluster_tune.runs import Result

_RESAMPLES = 1000


def shown_measurements(results: Results) -> list[str]:
    """Empty for a job that has only a cost: its user need not read about more."""
    job = results.job
    names = [*measurement_names(job.objectives, job.constraints), *results.metrics]
    return list(dict.fromkeys([*names, "time", "memory"])) if names != ["cost"] else []


def _values(job: Job, runs: Sequence[Result], names: Sequence[str]) -> Floats:
    """A row for each name. A run that lacks any of them counts as failed, and is NaN in all."""
    rows = (measured(run, names, job.target.failure_cost) for run in runs)
    return np.array([row or [np.nan] * len(names) for row in rows], float).T


def goal_values(job: Job, tests: HeldOut, key: str) -> dict[str, Floats]:
    """The runs' values of each measurement that an objective or a constraint names."""
    names = measurement_names(job.objectives, job.constraints)
    return dict(zip(names, _values(job, tests.results(key), names), strict=True))


def goal_means(job: Job, tests: HeldOut, key: str) -> dict[str, float | None]:
    return {name: mean(runs) for name, runs in goal_values(job, tests, key).items()}


def means(results: Results, tests: HeldOut, key: str) -> dict[str, float | None]:
    """Of each of `shown_measurements`, over the runs that have it."""
    runs = tests.results(key)
    return {name: mean(_values(results.job, runs, [name])) for name in shown_measurements(results)}


def by_objective(
    job: Job, tests: HeldOut, own: str, other: str, choices: int = 1
) -> dict[str, Comparison]:
    ours, theirs = (goal_values(job, tests, key) for key in (own, other))
    return {
        name: compare(ours[name], theirs[name], tests.instances, maximise, choices)
        for name, maximise in job.objectives
    }


def meets_constraints(job: Job, found: Mapping[str, float | None]) -> bool:
    """`found` is from `goal_means`."""
    known = {name: x for name, x in found.items() if x is not None}
    return all(len(known) == len(found) and c.holds(known) for c in job.constraints)


def constraint_sentences(job: Job, tests: HeldOut, key: str) -> Iterator[str]:
    """Whether each constraint still holds on the test instances."""
    for constraint in job.constraints:
        every = goal_values(job, tests, key)
        runs = np.column_stack([every[name] for name in constraint.names])
        good = ~np.isnan(runs[:, 0])
        if not good.any():
            yield f"the constraint {constraint.text} cannot be checked, as every test run failed"
            continue
        found = dict(zip(constraint.names, runs[good].mean(axis=0).tolist(), strict=True))
        holds = constraint.holds(found)
        word = "holds" if holds else "is broken"
        if _share_holding(constraint, runs[good], tests.instances[good], holds) < (1 + LEVEL) / 2:
            word += ", though within the noise,"
        figures = ", ".join(f"{name} {amount(job, name, x)}" for name, x in found.items())
        failed = f"; {(~good).sum()} failed runs are left out" * (not good.all())
        yield f"the constraint {constraint.text} {word} on the test (mean {figures}{failed})"


def _share_holding(
    constraint: Constraint, runs: Floats, instances: np.ndarray, holds: bool
) -> float:
    """Of bootstrap samples, those that agree with `holds`. Instances are drawn if there are two."""
    units = np.unique(instances, return_inverse=True)[1]
    if units.any():
        runs = np.column_stack([means_by(units, column) for column in runs.T])
    rng = np.random.default_rng(0)
    samples = (rng.choice(runs, len(runs)).mean(axis=0).tolist() for _ in range(_RESAMPLES))
    named = (dict(zip(constraint.names, sample, strict=True)) for sample in samples)
    return sum(constraint.holds(sample) == holds for sample in named) / _RESAMPLES


def measurement_sentences(results: Results, tests: HeldOut, own: str, default: str) -> list[str]:
    job = results.job
    if not shown_measurements(results):
        return []
    ours, theirs = (means(results, tests, key) for key in (own, default))
    return [
        f"mean {name}: {amount(job, name, ours[name])}, "
        f"against {amount(job, name, theirs[name])} for the {baseline(job.space)}"
        for name in ours
        if name != "cost" and (ours[name], theirs[name]) != (None, None)
    ]
