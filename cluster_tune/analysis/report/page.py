"""The HTML page. It has no script, and asks nothing of any other file or host."""

import io
import re
import shlex
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from cluster_tune.analysis import units
from cluster_tune.analysis.calibrations import changes
from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.report.charts.style import Chart
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Table, number
from cluster_tune.job import Command, Job
from cluster_tune.space import text
from cluster_tune.store.lock import in_use
from cluster_tune.variables import for_shell

_HEADLINES = {
    "better": "The tuned calibration is better",
    "worse": "The tuned calibration is worse",
    "not shown": "No difference was shown",
    None: "The answer has not been tested",
}


class ProblemSection(NamedTuple):
    """What the page says of one problem."""

    findings: Findings
    charts: dict[str, Chart]


def page(parts: Sequence[ProblemSection]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": _svg, "number": number, "text": text, "commas": "{:,}".format}
    written = environment.get_template("page.html").render(parts=[_view(*p) for p in parts])
    # Terminals' colour codes and other control characters, which a program's output may hold.
    return re.sub(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]", "", written)


def _view(findings: Findings, charts: dict[str, Chart]) -> dict[str, Any]:
    study, best = findings.study, findings.study.best
    return {
        "without_secrets": partial(_without_secrets, best.results.job if best else study.job),
        "findings": findings,
        "study": study,
        "tables": findings.tables,
        "charts": charts,
        "outcome": _outcome(study),
        "headline": _headline(study),
        "changed": _changed(study),
        "ends": best.results.range_ends if best else [],
        "unit": units.unit(study.job) or "",
        "cost": units.noun(study.job),
        "unfinished": [
            (results, "it is running" if in_use(results.folder) else results.summary.reason)
            for results in study.folders
            if not results.summary.complete
        ],
    }


def _outcome(study: Study) -> str:
    """The verdict's colour. Objectives have no one outcome, unless all are worse."""
    verdict = study.verdicts[0]
    if verdict.keep_default or _infeasible(study):
        return "worse"
    if verdict.comparison is None:
        return "untested"
    return "better" if verdict.comparison.worse < 0 and not study.job.objectives else "not-shown"


def _infeasible(study: Study) -> bool:
    return study.best is not None and study.best.answer.outputs.get("feasible") is False


def _headline(study: Study) -> str:
    verdict = study.verdicts[0]
    if study.best is None:
        failed = any(results.summary.nothing_succeeded for results in study.folders)
        return "There is no answer, as no run succeeded" if failed else "There is no answer yet"
    if verdict.keep_default:
        return f"Keep the {study.baseline}: the tuned calibration is worse"
    if _infeasible(study):
        return "Nothing was shown to meet the constraints"
    if points := len(study.front[:-1]):
        return f"A front of {points} calibration{'s' * (points > 1)}"
    if study.best.answer.calibration_id == study.default_id:
        return f"The answer is the {study.baseline}"
    return _HEADLINES[verdict.comparison.outcome if verdict.comparison else None]


def _without_secrets(job: Job, line: str) -> str:
    """Without the values of its environment, which may be licence keys: reports are passed on."""
    program = job.target.program
    for name, value in program.environment.items() if isinstance(program, Command) else ():
        line = line.replace(f" {shlex.quote(name)}={for_shell(value)} ", f" {name}=… ")
    return line


def _changed(study: Study) -> Table | None:
    """What the answer changes, in the order of its ablation if it has one."""
    if study.best is None:
        return None
    space, values = study.job.space, study.best.answer.calibration or {}
    default, made = space.named(space.default), changes(space, values)
    path = study.ablation.path if study.ablation else []
    names = dict.fromkeys([*(name for step in path for name in step.changes), *made])
    rows = [[n, text(default.get(n, "inactive")), text(made[n])] for n in names if n in made]
    columns = ["Parameter", study.baseline.capitalize(), "Tuned"]
    return Table("changed", "", "", columns, rows, {(i, 2) for i in range(len(rows))})


def _svg(chart: Chart) -> str:
    """Matplotlib escapes the text in it."""
    file = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    chart.figure.savefig(file, format="svg", dpi=200, metadata=blank)
    drawn = file.getvalue()
    # Nothing refers to the groups' ids, which would repeat from figure to figure.
    return re.sub(r'<g id="[\w.]+"', "<g", drawn[drawn.index("<svg") :])
