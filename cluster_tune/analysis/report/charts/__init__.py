"""Every figure that a study has the data for."""

from itertools import chain

import numpy as np

from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.report.charts import costs, parameters, progress, running_times
from cluster_tune.analysis.report.charts.style import Chart


def charts(findings: Findings) -> dict[str, Chart]:
    study = findings.study
    every = chain(
        costs.ablation(study),
        costs.front(study),
        running_times.scatter(study),
        running_times.cactus(study),
        costs.instances(study),
        running_times.curves(study),
        progress.convergence_charts(study, findings.training),
        costs.against_default(study),
        costs.boxes(study),
        parameters.importance(study, findings.importance),
        parameters.tabu(study, findings.tabu),
        progress.workers(study),
    )
    return {chart.name: chart for chart in every if _shows_anything(chart)}


def _shows_anything(chart: Chart) -> bool:
    return any(np.isfinite(axes.dataLim.get_points()).all() for axes in chart.figure.axes)
