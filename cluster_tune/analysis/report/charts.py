"""Every figure that a study has the data for."""

from itertools import chain

from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.report import cost_charts, parameter_charts, time_charts
from cluster_tune.analysis.report.style import Chart


def charts(findings: Findings) -> dict[str, Chart]:
    study = findings.study
    every = chain(
        cost_charts.instances(study),
        time_charts.convergence_charts(study, findings.training),
        cost_charts.against_default(study),
        cost_charts.boxes(study),
        parameter_charts.importance(study, findings.importance),
        parameter_charts.tabu(study, findings.tabu),
        time_charts.workers(study),
    )
    return {chart.name: chart for chart in every}
