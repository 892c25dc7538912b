"""Figures for a cost that is the effort spent: the scatter and cactus plots."""

from collections.abc import Iterator

import numpy as np
from matplotlib.artist import Artist
from matplotlib.ticker import MaxNLocator

from cluster_tune.analysis import units
from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, INK, ORANGE, Chart
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.costs import leaders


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
    style.square_logarithmic(axes, ends)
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
    chosen = leaders(study) if units.is_effort(job) else []
    solved = [np.sort(c.costs[c.tests.statuses(c.key) == "ok"]) for c in chosen]
    if sum(map(len, solved)) < 2:
        return
    figure, axes = style.canvas(3.5)
    entries: list[tuple[Artist, str]] = []
    least, runs = _floor(np.concatenate(solved)), max(len(c.costs) for c in chosen)
    for number, (tested, times) in enumerate(zip(chosen, solved, strict=True)):
        colour = style.colour(study, tested.tuner)
        (line,) = axes.plot(1 + np.arange(len(times)), np.maximum(times, least), c=colour)
        line.set(marker="os^Dv"[number % 5], markersize=3.5, markevery=1 + runs // 60)
        entries.append((line, f"{tested.name} ({len(times)})"))
    if (cutoff := job.target.most_effort) and min(map(len, solved)) < runs:
        entries.append((axes.axhline(cutoff, color=INK, linewidth=0.8, ls="--"), "cutoff"))
    if style.spans_decades(np.array(axes.dataLim.intervaly)):
        style.logarithmic(axes, "y")
    what = "instances" if runs <= len(study.instances) else "runs"
    axes.set(xlabel=f"Test {what} solved, of {runs}", xlim=(0, 1.02 * runs))
    axes.set_ylabel(units.heading(job, "Limit on", penalised=False))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.grid()
    style.legend(figure, entries)
    note = f"How many test {what} each calibration solves within a limit. Further right is better."
    best = " Each tuner has its best answer." * study.repeated
    yield Chart("cactus", "Cactus plot", note + best, figure)
