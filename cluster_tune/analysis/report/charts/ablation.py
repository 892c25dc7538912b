"""The figure of an ablation's path."""

from collections.abc import Iterator

from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, INK, ORANGE, Chart
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.ablation import basis, step_names


def path(study: Study) -> Iterator[Chart]:
    found = study.ablation
    if found is None or len(found.path) < 2:
        return
    totals = [(0.0, None, None), *(step.total for step in found.path[1:])]
    drawn = [(row, *total) for row, total in enumerate(totals) if total]
    figure, axes = style.canvas(0.9 + 0.32 * len(totals))
    axes.plot([d[1] for d in drawn], [d[0] for d in drawn], color=GREY, linewidth=0.8, ls=":")
    for row, estimate, low, high in drawn:
        colour = ORANGE if row == found.minimal_step else BLUE
        if low is not None and high is not None:
            axes.plot([low, high], [row, row], "|-", color=colour)
        face = "white" if found.path[row].failures else colour
        axes.plot(estimate, row, "o", color=colour, markerfacecolor=face, markersize=6)
    axes.axvline(0, color=INK, linewidth=0.8)
    names = step_names(study.job, found)
    style.name_rows(axes, [names[0], *(f"+ {name}" for name in names[1:])], 48)
    axes.set_xlabel(style.change_label(study, found.confirmed_on, found.relative))
    yield Chart(
        "ablation",
        f"From the {study.baseline} to the answer",
        f"{basis(found)} Orange is the minimal calibration."
        + " A hollow point has failed runs, which it leaves out."
        * any(step.failures for step in found.path),
        figure,
    )
