"""Tables of an ablation's path."""

from collections.abc import Iterator, Mapping

from cluster_tune.analysis import units
from cluster_tune.analysis.ablation.record import Ablation, StoredInterval
from cluster_tune.analysis.calibrations import assignments, baseline
from cluster_tune.analysis.evidence.wording import spelled
from cluster_tune.analysis.statistics.comparison import LEVEL
from cluster_tune.analysis.statistics.intervals import Interval
from cluster_tune.analysis.tables.table import Cell, Statistic, Table
from cluster_tune.job import Job
from cluster_tune.space import Value

_NAMED = 4  # changes of a step; more are only counted


def step_names(job: Job, found: Ablation) -> list[str]:
    """Such as "default", "walk=0" and "the other 12 changes"."""
    steps = found.path[1:]
    names = (_name(step.changes, rest=step is steps[-1] and len(steps) > 1) for step in steps)
    return [baseline(job.space), *names]


def _name(changes: Mapping[str, Value], rest: bool) -> str:
    if len(changes) <= _NAMED:
        return assignments(changes)
    return f"the other {len(changes)} changes" if rest else f"{len(changes)} changes together"


def basis(found: Ablation) -> str:
    """What the figures rest on."""
    where = f"on {found.confirming_runs} runs of each on {found.confirmed_on} instances"
    return f"Each step adds to those above it. Means and {LEVEL:.0%} intervals rest {where}."


def path_table(job: Job, found: Ablation) -> Table:
    """For a reader: each change with its interval in one cell."""
    failing = any(step.failures for step in found.path)
    rows: list[list[Cell]] = [
        [
            name + " (minimal)" * (0 < i == found.minimal_step),
            step.cost,
            *[step.failures] * failing,
            *(_interval(change, found.relative) for change in (step.worth, step.total)),
        ]
        for i, (name, step) in enumerate(zip(step_names(job, found), found.path, strict=True))
    ]
    heads = ["Step", units.heading(job, "Mean"), *["Failures"] * failing, "This step", "In all"]
    note = basis(found) + " Higher is better." * job.maximise
    bold = {(found.minimal_step, 0)}
    return Table("ablation", "What each change was worth", note, heads, rows, bold)


def _interval(change: StoredInterval | None, relative: bool) -> str | None:
    if change is None:
        return None
    estimate, low, high = change
    if low is None or high is None:
        return spelled(Interval(estimate, estimate, estimate))[0] + "%" * relative
    middle, first, last = spelled(Interval(estimate, low, high))
    return f"{middle}{'%' * relative} ({first} to {last})"


def _figures(change: StoredInterval | None) -> list[Cell]:
    return [None if x is None else Statistic(x) for x in change or (None,) * 3]


def tables(job: Job, found: Ablation | None) -> Iterator[Table]:
    if found is None:
        return
    yield path_table(job, found)
    unit = " (%)" * found.relative
    heads = [
        f"{of}: {end}{unit}" for of in ("This step", "In all") for end in ("change", "from", "to")
    ]
    rows: list[list[Cell]] = [
        [i, assignments(s.changes), s.cost, s.failures, *_figures(s.worth), *_figures(s.total)]
        for i, s in enumerate(found.path)
    ]
    columns = ["Step", "Changes", units.heading(job, "Mean"), "Failures", *heads]
    yield Table("ablation-figures", "The ablation's path in full", basis(found), columns, rows)
