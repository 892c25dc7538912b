"""The figure of a front."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes

from cluster_tune.analysis import units
from cluster_tune.analysis.evidence.front import FrontPoint
from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, INK, ORANGE, Chart
from cluster_tune.analysis.study import Study
from cluster_tune.job import Objective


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
        if style.spans_decades(values):
            style.logarithmic(axes, which)
        label = units.heading(study.job, "Mean", style.label(name)) + ", maximised" * maximise
        axes.set(**{f"{which}label": label})
    axes.margins(0.12)
    axes.grid()
