"""Figures of how a tuning went."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, INK, Chart
from cluster_tune.analysis.search.activity import usage
from cluster_tune.analysis.search.convergence import Curves, convergence
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.analysis.study import Study

_BANDS = 2  # more would hide one another
_FOLDERS = 6  # whose workers are drawn
_PURPOSES = {"tuning": BLUE, "testing": "#009e73", "run ahead, never used": "#c3c9d1"}


def convergence_charts(study: Study, training: Training) -> Iterator[Chart]:
    curves, default = convergence(study, training)
    if not curves:
        return
    figure, axes = style.canvas(3.5)
    entries: list[tuple[Artist, str]] = []
    bands, banded = [], study.repeated and len(curves) <= _BANDS
    for tuner, runs, costs in curves:
        drawn = ~np.isnan(costs).all(axis=0)
        low, median, high = np.nanpercentile(costs[:, drawn], [25, 50, 75], axis=0)
        colour, dashes = style.colour(study, tuner), style.dashes(study, tuner)
        entries += [(axes.step(runs[drawn], median, dashes, where="post", c=colour)[0], tuner)]
        bands.append((runs[drawn], low, high, colour))
    if default is not None:
        entries.append((axes.axhline(default, color=GREY, ls=":"), study.baseline))
    _frame(axes, curves, np.array(axes.dataLim.intervaly))
    axes.set_ylim(axes.get_ylim())  # the medians decide it: one wild repetition must not
    for runs, low, high, colour in bands if banded else ():
        axes.fill_between(runs, low, high, step="post", color=colour, alpha=0.12, linewidth=0)
    axes.set(xlabel="Runs spent", ylabel=style.cost_label(study, "Training cost"))
    style.legend(figure, entries)
    failing = bool(np.isnan(training.costs).any())
    yield Chart(
        "convergence",
        "Convergence",
        "The training cost of each tuner's best calibration so far, from all the runs that it ever "
        "had, corrected for which instances those met. It is optimistic, and can get worse."
        + " A tuner that repeats few runs is flattered most, so compare tuners by their tests."
        * (len(curves) > 1)
        + " Lines are medians over repetitions." * study.repeated
        + " Bands hold their middle halves." * banded
        + " A failure counts as the worst cost on its instance." * failing,
        figure,
    )
    if study.repeated:
        yield _repetitions(study, curves)


def _repetitions(study: Study, curves: Sequence[Curves]) -> Chart:
    figure, grid = style.panels(len(curves))
    for axes, (tuner, runs, costs) in zip(grid, curves, strict=True):
        axes.step(runs, costs.T, where="post", c=style.colour(study, tuner), lw=1, alpha=0.8)
        axes.set_title(style.label(tuner, 28))
        axes.sharey(grid[0])
    for axes in grid:
        _frame(axes, curves, np.concatenate([curve.costs.ravel() for curve in curves]))
    figure.supxlabel("Runs spent", fontsize="medium")
    figure.supylabel("Training cost", fontsize="medium")
    note = "The same costs, with a line for each repetition."
    return Chart("convergence-by-repetition", "Convergence by repetition", note, figure)


def _frame(axes: Axes, curves: Sequence[Curves], costs: Floats) -> None:
    if style.spans_decades(costs):
        style.logarithmic(axes, "y")
    axes.set_xlim(0, max(1, *(curve.runs[-1] for curve in curves)))
    axes.grid()


def workers(study: Study) -> Iterator[Chart]:
    for number, results in enumerate(study.folders[:_FOLDERS], 1):
        if (used := usage(results)) is None:
            continue
        units = ((5400, 3600, "Hours"), (180, 60, "Minutes"), (-1, 1, "Seconds"))
        length, unit = next((n, name) for least, n, name in units if used.seconds[-1] > least)
        figure, axes = style.canvas(2.2)
        entries: list[tuple[Artist, str]] = []
        floor, times = np.zeros(len(used.seconds) - 1), used.seconds / length
        for purpose, busy in used.busy.items():
            layer = axes.stairs(floor + busy, times, baseline=floor, fill=True, lw=0)
            layer.set_color(_PURPOSES[purpose])
            entries.append((layer, purpose))
            floor = floor + busy
        if slots := results.summary.workers:
            entries.append((axes.axhline(slots, color=INK, lw=0.8, ls="--"), "workers at the end"))
        entries += [(axes.axvline(t / length, color=INK, ls=":"), "pause") for t in used.pauses][:1]
        axes.set(xlabel=unit, ylabel="Busy workers", xlim=(0, times[-1]))
        axes.set_ylim(0, 1.08 * max(slots, floor.max()))
        style.legend(figure, entries)
        several, share = len(study.folders) > 1, results.summary.utilisation
        yield Chart(
            f"workers-{number}" if several else "workers",
            f"Workers' use in {results.folder.name}" if several else "Workers' use",
            "How many runs were under way, of those that gave a result."
            + f" They took {share:.0%} of the workers' time." * (share > 0),
            figure,
        )
