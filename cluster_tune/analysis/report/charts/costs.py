"""Figures of what the tests measured: costs, changes in cost, and the front."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes

from cluster_tune.analysis import units
from cluster_tune.analysis.evidence.goals import FrontPoint
from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, INK, ORANGE, Chart
from cluster_tune.analysis.statistics.arrays import means_by
from cluster_tune.analysis.statistics.comparison import LEVEL
from cluster_tune.analysis.statistics.intervals import Interval
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.ablation import basis, step_names
from cluster_tune.job import Objective

_ROWS = 60


def instances(study: Study) -> Iterator[Chart]:
    if study.changed_pair is None:
        return
    tuned, default = study.changed_pair
    both = ~np.isnan(tuned.costs + default.costs)
    x, y = (means_by(c.tests.instances[both], c.costs[both]) for c in (default, tuned))
    x, y = x[~np.isnan(x)], y[~np.isnan(y)]
    if len(x) < 2:
        return
    gain = (y - x) * (1 if study.job.maximise else -1)
    figure, axes = style.canvas(3.5, 4.0)
    for chosen, colour in ((gain > 0, BLUE), (gain < 0, ORANGE), (gain == 0, GREY)):
        area = float(np.clip(300 / np.sqrt(len(x)), 4, 40))
        marks = axes.scatter(x[chosen], y[chosen], area, colour, alpha=0.7, linewidths=0)
        marks.set_rasterized(len(x) > style.MARKERS)
    ends = np.array([min(x.min(), y.min()), max(x.max(), y.max())])
    axes.plot(ends, ends, color=GREY, linewidth=0.8, zorder=0.9)
    style.fit_scale(axes, "xy", ends)
    axes.set_xlabel(units.heading(study.job, f"{study.baseline.capitalize()}: mean"))
    axes.set_ylabel(units.heading(study.job, "Tuned: mean"))
    axes.grid()
    note = (
        f"Tuned is better on {(gain > 0).sum()} (blue), and worse on {(gain < 0).sum()} (orange)."
    )
    rest = "" if both.all() else " Pairs of runs with a failure are left out."
    yield Chart("instances", f"Mean cost on {len(x)} test instances", note + rest, figure)


def against_default(study: Study) -> Iterator[Chart]:
    found = [(c, f, f.change) for c, f in study.against_default if f.change][:_ROWS]
    if len(found) < 2:
        return
    figure, axes = style.canvas(0.8 + 0.21 * len(found))
    for row, (candidate, comparison, change) in enumerate(found):
        _interval(axes, row, change, style.colour(study, candidate.tuner), comparison.failures[0])
    relative = found[0][1].relative
    _change_axis(axes, study, "test", relative)
    if relative and axes.get_xlim()[1] > 400:  # one bad answer must not flatten the good ones
        axes.set_xscale("symlog", linthresh=100, linscale=1.5)
        ticks = [x for x in (-100, -50, 0, 50, 100, 300, 1e3, 1e4, 1e5) if x < axes.get_xlim()[1]]
        axes.set_xticks(ticks, [f"{x:g}".replace("-", "−") for x in ticks])
        axes.set_xlim(left=-100)
    style.name_rows(axes, [candidate.name for candidate, _, _ in found])
    failing = any(comparison.failures[0] for _, comparison, _ in found)
    yield Chart(
        "against-default",
        f"Each calibration against the {study.baseline}",
        f"{LEVEL:.0%} intervals, which allow for the choice among the answers."
        + " A hollow point has failed runs." * failing
        + f" Only the first {_ROWS} are drawn." * (len(found) == _ROWS),
        figure,
    )


def ablation(study: Study) -> Iterator[Chart]:
    found = study.ablation
    if found is None or len(found.path) < 2:
        return
    totals = [(0.0, None, None), *(step.total for step in found.path[1:])]
    drawn = {row: np.array(total, float) for row, total in enumerate(totals) if total}
    figure, axes = style.canvas(0.9 + 0.32 * len(totals))
    axes.plot([total[0] for total in drawn.values()], [*drawn], color=GREY, linewidth=0.8, ls=":")
    for row, total in drawn.items():
        colour = ORANGE if row == found.minimal_step else BLUE
        _interval(axes, row, Interval(*total), colour, found.path[row].failures)
    _change_axis(axes, study, found.confirmed_on, found.relative)
    names = step_names(study.job, found)
    style.name_rows(axes, [names[0], *(f"+ {name}" for name in names[1:])], 48)
    yield Chart(
        "ablation",
        f"From the {study.baseline} to the answer",
        f"{basis(found)} Orange is the minimal calibration."
        + " A hollow point has failed runs, which it leaves out."
        * any(step.failures for step in found.path),
        figure,
    )


def _interval(axes: Axes, row: int, change: Interval, colour: str, failures: int) -> None:
    """A change as a point on a line that spans its interval. Failures make the point hollow."""
    if change.bounded:
        axes.plot([change.low, change.high], [row, row], "|-", color=colour)
    face = "white" if failures else colour
    axes.plot(change.estimate, row, "o", color=colour, markerfacecolor=face, markersize=5.5)


def _change_axis(axes: Axes, study: Study, instances: str, relative: bool) -> None:
    unit = "%" if relative else units.unit(study.job)
    words = f"Change in mean {instances} {units.noun(study.job)}" + f" ({unit})" * bool(unit)
    axes.set_xlabel(words + ", higher is better" * study.job.maximise)
    axes.axvline(0, color=INK, linewidth=0.8)


def boxes(study: Study) -> Iterator[Chart]:
    samples = [scores.costs[~np.isnan(scores.costs)] for scores in study.by_instance]
    if max(map(len, samples), default=0) < 5:
        return
    figure, axes = style.canvas(0.8 + 0.34 * len(samples))
    for row, (sample, (_, members)) in enumerate(zip(samples, study.groups, strict=True)):
        colour = style.colour(study, members[0].tuner)
        if len(sample):
            low, first, median, third, high = np.percentile(sample, [0, 25, 50, 75, 100])
            axes.plot([low, first, np.nan, third, high], [row] * 5, "|-", color=colour, linewidth=1)
            axes.barh(row, third - first, 0.56, first, color=(colour, 0.25), edgecolor=colour)
            axes.plot([median] * 2, [row - 0.26, row + 0.26], color=colour, linewidth=2)
            axes.plot(sample.mean(), row, "D", color=INK, markersize=3.5)
    axes.use_sticky_edges = False
    style.fit_scale(axes, "x", np.concatenate(samples))
    style.name_rows(axes, [name for name, _ in study.groups])
    axes.set_xlabel(style.cost_label(study, "Test"))
    failing = any((scores.failures > 0).any() for scores in study.by_instance)
    yield Chart(
        "test-costs",
        "Test costs over instances",
        "Quartiles, extremes and mean (diamond) of the instances' mean costs."
        + " Each tuner's repetitions are pooled." * study.repeated
        + " Failed runs are left out." * failing,
        figure,
    )


def front(study: Study) -> Iterator[Chart]:
    if not study.front:
        return
    pairs, tested = list(combinations(study.job.objectives, 2)), bool(study.front[0].test)
    figure, grid = style.panels(len(pairs), height=3.6 if len(pairs) == 1 else 2.8)
    for axes, pair in zip(grid, pairs, strict=True):
        _panel(axes, study, pair, tested)
    yield Chart(
        "front",
        "The front, on the " + ("test instances" if tested else "training instances"),
        "Each point is a calibration, under its number for `best --point`."
        + " Orange ones break a constraint on the test."
        * any(point.feasible is False for point in study.front[:-1]),
        figure,
    )


def _panel(axes: Axes, study: Study, pair: Sequence[Objective], tested: bool) -> None:
    def place(point: FrontPoint) -> list[float | None]:
        return [(point.test if tested else point.training).get(name) for name, _ in pair]

    places = np.array([place(point) for point in study.front], float)
    for point, (x, y) in zip(study.front, places, strict=True):
        if not np.isnan(x + y):
            own = bool(point.training)
            colour = INK if not own else ORANGE if point.feasible is False else BLUE
            axes.plot(x, y, "o" if own else "D", color=colour, markersize=5)
            name = point.name if own else study.baseline
            axes.annotate(name, (x, y), (4, 4), textcoords="offset points", fontsize="small")
    for which, (name, maximise), values in zip("xy", pair, places.T, strict=True):
        style.fit_scale(axes, which, values)
        label = units.heading(study.job, "Mean", style.label(name)) + ", maximised" * maximise
        axes.set(**{f"{which}label": label})
    axes.margins(0.12)
    axes.grid()
