"""Figures of the test runs' effort: the scatter and cactus plots, and the cost within a run."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.ticker import MaxNLocator

from cluster_tune.analysis import units
from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, INK, ORANGE, Chart
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.analysis.study import Study

_POINTS = 200  # of a mean curve


def _floor(times: Floats) -> float:
    """Where a log scale shows the runs that took no measurable time."""
    return float(np.min(times, where=times > 0, initial=np.inf)) if (times > 0).any() else 1.0


def scatter(study: Study) -> Iterator[Chart]:
    job = study.job
    if not units.is_effort(job) or study.changed_pair is None:
        return
    pair = study.changed_pair[::-1]  # the default first, as x
    statuses = np.array([c.tests.statuses(c.key) for c in pair])
    solved = statuses == "ok"
    times = np.where(solved, [c.costs for c in pair], np.nan)
    if not solved.any():
        return
    least, edge = _floor(times), job.target.most_effort or 2 * float(np.nanmax(times)) or 2
    x, y = np.where(solved, np.maximum(times, least), edge)
    crashed = (~solved & (statuses != "timeout")).any(axis=0)
    late = ~solved.all(axis=0) & ~crashed
    figure, axes = style.canvas(4.0, 4.0)
    size = float(np.clip(250 / np.sqrt(len(x)), 4, 30))
    kinds = [
        (solved.all(axis=0), "both finished", "o", BLUE),
        (late, "time-out", "^", ORANGE),
        (crashed, "other failure", "X", INK),
    ]
    for chosen, name, marker, colour in kinds:
        if chosen.any():
            marks = axes.scatter(x[chosen], y[chosen], size, colour, marker=marker, alpha=0.7, lw=0)
            marks.set(label=name, rasterized=len(x) > style.MARKERS)
    ends = np.array([least / 1.5, 1.4 * max(x.max(), y.max())])
    for factor, dashes in ((1, "-"), (10, ":"), (0.1, ":")):
        axes.plot(ends, factor * ends, dashes, color=GREY, linewidth=0.8, zorder=0.9)
    if not solved.all():
        for draw in (axes.axvline, axes.axhline):
            draw(edge, color=GREY, linewidth=0.8, linestyle="--", zorder=0.9)
        figure.legend(loc="outside upper center", ncols=3, handletextpad=0, columnspacing=0.8)
    axes.set(xlim=ends, ylim=ends, box_aspect=1)
    for which in "xy":
        style.logarithmic(axes, which)
    axes.grid()
    axes.set_xlabel(units.heading(job, f"{study.baseline.capitalize()}:", penalised=False))
    axes.set_ylabel(units.heading(job, "Tuned:", penalised=False))
    missed = (~solved).sum(axis=1)
    yield Chart(
        "scatter",
        f"Tuned against {study.baseline} on {len(x)} test runs",
        "Below the diagonal the answer is faster. Dotted lines mark a factor of 10."
        + f" Unfinished runs lie on the dashed lines: {missed[0]} of the {study.baseline}, "
        f"and {missed[1]} of the answer." * bool(missed.any()),
        figure,
    )


def cactus(study: Study) -> Iterator[Chart]:
    job = study.job
    chosen = study.leaders if units.is_effort(job) else []
    solved = [np.sort(c.costs[c.tests.statuses(c.key) == "ok"]) for c in chosen]
    if sum(map(len, solved)) < 2:
        return
    figure, axes = style.canvas(3.5)
    least, runs = _floor(np.concatenate(solved)), max(len(c.costs) for c in chosen)
    for number, (tested, times) in enumerate(zip(chosen, solved, strict=True)):
        colour = style.colour(study, tested.tuner)
        name = style.entry(f"{tested.name} ({len(times)})")
        (line,) = axes.plot(1 + np.arange(len(times)), times.clip(least), c=colour, label=name)
        line.set(marker="os^Dv"[number % 5], markersize=3.5, markevery=1 + runs // 60)
    if (cutoff := job.target.most_effort) and min(map(len, solved)) < runs:
        axes.axhline(cutoff, color=INK, linewidth=0.8, ls="--", label="cutoff")
    style.fit_scale(axes, "y", np.array(axes.dataLim.intervaly))
    what = "instances" if runs <= len(study.instances) else "runs"
    axes.set(xlabel=f"Test {what} solved, of {runs}", xlim=(0, 1.02 * runs))
    axes.set_ylabel(units.heading(job, "Limit on", penalised=False))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.grid()
    style.legend(figure)
    note = f"How many test {what} each calibration solves within a limit. Further right is better."
    best = " Each tuner has its best answer." * study.repeated
    yield Chart("cactus", "Cactus plot", note + best, figure)


def curves(study: Study) -> Iterator[Chart]:
    if not (study.job.target.shows_progress and study.best and study.changed_pair):
        return
    results, keys = study.best.results, [tested.key for tested in study.changed_pair]
    tests, points = study.tests[results], results.read("progress")
    both = np.all([tests.statuses(key) == "ok" for key in keys], axis=0)
    sides = [_curves(points, tests.runs[key]["run_id"].filter(both)) for key in keys]
    if not all(sides):
        return
    every = [curve for side in sides for curve in side]
    # A side's line starts once all its runs have a cost, and each run keeps its last one.
    starts = [max(curve[0, 0] for curve in side) for side in sides]
    end = max(curve[0, -1] for curve in every)
    if min(starts) >= end:
        return
    figure, axes = style.canvas(3.2)
    names = ("tuned", study.baseline)
    for side, start, name, colour in zip(sides, starts, names, (BLUE, GREY), strict=True):
        efforts = np.linspace(start, end, _POINTS)
        costs = [curve[1, np.searchsorted(curve[0], efforts, "right") - 1] for curve in side]
        (line,) = axes.step(efforts, np.mean(costs, axis=0), where="post", color=colour)
        line.set(marker="o", markevery=[-1], markersize=4, label=name)
    style.fit_scale(axes, "y", np.array(axes.dataLim.intervaly))
    effort = "Time (s)" if study.job.target.progress_by_clock else "Effort"
    axes.set(xlabel=effort, ylabel=units.heading(study.job, "Mean") + " so far")
    axes.grid()
    style.legend(figure)
    note = f"Means over the {len(sides[0])} pairs of test runs in which both succeeded."
    yield Chart("curves", "The cost within a run", note, figure)


def _curves(points: pa.Table, run_ids: pa.ChunkedArray) -> list[Floats]:
    """For each of the runs that has any points: a row of their efforts, and one of their costs."""
    own = points.filter(pc.is_in(points["run_id"], run_ids.combine_chunks()))
    own = own.sort_by([("run_id", "ascending"), ("effort", "ascending")])
    starts = np.unique(np.asarray(own["run_id"]), return_index=True)[1]
    return np.split(np.array([own["effort"], own["cost"]]), starts, axis=1)[1:]
