"""Figures of costs on the test instances."""

from collections.abc import Iterator

import numpy as np

from cluster_tune.analysis import units
from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, INK, ORANGE, Chart
from cluster_tune.analysis.statistics.arrays import means_by
from cluster_tune.analysis.statistics.comparison import LEVEL
from cluster_tune.analysis.study import Study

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
    for which in "xy" if style.spans_decades(ends) else "":
        style.logarithmic(axes, which)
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
        colour = style.colour(study, candidate.tuner)
        if change.bounded:
            axes.plot([change.low, change.high], [row, row], color=colour)
        face = "white" if comparison.failures[0] else colour
        axes.plot(change.estimate, row, "o", color=colour, markerfacecolor=face, markersize=5)
    axes.axvline(0, color=INK, linewidth=0.8)
    relative = found[0][1].relative
    if relative and axes.get_xlim()[1] > 400:  # one bad answer must not flatten the good ones
        axes.set_xscale("symlog", linthresh=100, linscale=1.5)
        ticks = [x for x in (-100, -50, 0, 50, 100, 300, 1e3, 1e4, 1e5) if x < axes.get_xlim()[1]]
        axes.set_xticks(ticks, [f"{x:g}".replace("-", "−") for x in ticks])
        axes.set_xlim(left=-100)
    style.name_rows(axes, [candidate.name for candidate, _, _ in found])
    axes.set_xlabel(style.change_label(study, "test", relative))
    failing = any(comparison.failures[0] for _, comparison, _ in found)
    yield Chart(
        "against-default",
        f"Each calibration against the {study.baseline}",
        f"{LEVEL:.0%} intervals, which allow for the choice among the answers."
        + " A hollow point has failed runs." * failing
        + f" Only the first {_ROWS} are drawn." * (len(found) == _ROWS),
        figure,
    )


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
    if style.spans_decades(np.concatenate(samples)):
        style.logarithmic(axes, "x")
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
