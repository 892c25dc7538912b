"""The figure of how the answer's and the default's costs develop within a run."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.analysis import units
from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, Chart
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.analysis.study import Study

_POINTS = 200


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
    entries, names = [], ("tuned", study.baseline)
    for side, start, name, colour in zip(sides, starts, names, (BLUE, GREY), strict=True):
        efforts = np.linspace(start, end, _POINTS)
        costs = [curve[1, np.searchsorted(curve[0], efforts, "right") - 1] for curve in side]
        (line,) = axes.step(efforts, np.mean(costs, axis=0), where="post", color=colour)
        line.set(marker="o", markevery=[-1], markersize=4)
        entries.append((line, name))
    if style.spans_decades(np.array(axes.dataLim.intervaly)):
        style.logarithmic(axes, "y")
    effort = "Time (s)" if study.job.target.progress_by_clock else "Effort"
    axes.set(xlabel=effort, ylabel=units.heading(study.job, "Mean") + " so far")
    axes.grid()
    style.legend(figure, entries)
    note = f"Means over the {len(sides[0])} pairs of test runs in which both succeeded."
    yield Chart("curves", "The cost within a run", note, figure)


def _curves(points: pa.Table, run_ids: pa.ChunkedArray) -> list[Floats]:
    """For each of the runs that has any points: a row of their efforts, and one of their costs."""
    own = points.filter(pc.is_in(points["run_id"], run_ids.combine_chunks()))
    own = own.sort_by([("run_id", "ascending"), ("effort", "ascending")])
    starts = np.unique(np.asarray(own["run_id"]), return_index=True)[1]
    return np.split(np.array([own["effort"], own["cost"]]), starts, axis=1)[1:]
