"""The HTML page. It has no script, and asks nothing of any other file or host."""

import io
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.report.charts.style import Chart
from cluster_tune.analysis.statistics.comparison import Outcome
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Table, number
from cluster_tune.job import Command
from cluster_tune.space import text
from cluster_tune.store.lock import in_use
from cluster_tune.variables import for_shell

_FIRST_SCREEN = 10  # parameters
_HEADLINES = {
    "better": "The tuned calibration is better",
    "worse": "The tuned calibration is worse",
    "not shown": "No difference was shown",
    None: "The answer has not been tested",
}


class Part(NamedTuple):
    """What the page says of one problem."""

    findings: Findings
    charts: dict[str, Chart]


def page(parts: Sequence[Part]) -> str:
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
    study = findings.study
    comparison = study.verdicts[0].comparison
    outcome = comparison.outcome if comparison else None
    return {
        "findings": findings,
        "study": study,
        "tables": findings.tables,
        "charts": charts,
        "outcome": (outcome or "untested").replace(" ", "-"),
        "headline": _headline(study, outcome),
        "answer": _leading(findings),
        "command": _command(study),
        "tested": list(_tested(study)),
        "unfinished": [
            (results, "it is running" if in_use(results.folder) else results.summary.reason)
            for results in study.folders
            if not results.summary.complete
        ],
    }


def _headline(study: Study, outcome: Outcome | None) -> str:
    if study.best is None:
        return "There is no answer yet"
    if study.best.answer.calibration_id == study.default_id:
        return f"The answer is the {study.baseline}"
    return _HEADLINES[outcome]


def _command(study: Study) -> str | None:
    """Without the values of its environment, which may be licence keys: reports are passed on."""
    if study.best is None or (line := study.best.answer.command) is None:
        return None
    program = study.best.results.job.target.program
    for name, value in program.environment.items() if isinstance(program, Command) else ():
        line = line.replace(f" {shlex.quote(name)}={for_shell(value)} ", f" {name}=… ", 1)
    return line


def _tested(study: Study) -> Iterator[tuple[str, float | None, int, int]]:
    """The mean cost, runs and failures of the best answer, then of the default."""
    if study.best is None:
        return
    tested, own = study.tests[study.best.results].costs, study.best.answer.calibration_id
    if own in tested and study.default_id in tested:
        for name, key in (("Test cost", own), (study.baseline.capitalize(), study.default_id)):
            costs = tested[key]
            good = costs[~np.isnan(costs)]
            yield name, good.mean() if len(good) else None, len(costs), len(costs) - len(good)


def _leading(findings: Findings) -> Table | None:
    """The answer, or its most important active parameters if it would not fit on a screen."""
    table = findings.tables.get("answer")
    if table is None:
        return None
    rows = [row[:3] for row in table.rows]
    if len(rows) > _FIRST_SCREEN:
        effects = findings.importance.effects if findings.importance else []
        shares: dict[object, float] = {effect.parameter.name: effect.share for effect in effects}
        rows.sort(key=lambda r: (r[1] is None, -shares.get(r[0], 0), r[1] == r[2]))
        del rows[_FIRST_SCREEN:]
    bold = {(i, 1) for i, row in enumerate(rows) if row[1] != row[2]}
    shown = [["inactive" if cell is None else cell for cell in row] for row in rows]
    return replace(table, columns=table.columns[:3], rows=shown, bold=bold)


def _svg(chart: Chart) -> str:
    """Matplotlib escapes the text in it."""
    file = io.StringIO()
    blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    chart.figure.savefig(file, format="svg", dpi=200, metadata=blank)
    drawn = file.getvalue()
    # Nothing refers to the groups' ids, which would repeat from figure to figure.
    return re.sub(r'<g id="[\w.]+"', "<g", drawn[drawn.index("<svg") :])
