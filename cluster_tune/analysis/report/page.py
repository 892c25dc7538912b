"""The HTML page. It has no script, and asks nothing of any other file or host."""

import io
import re
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cluster_tune.analysis import units
from cluster_tune.analysis.calibrations import changes, short_command
from cluster_tune.analysis.evidence.notes import no_cost, saved, wrong_results
from cluster_tune.analysis.evidence.verdict import Verdict, comparisons, judge, remarks
from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.report.charts.style import Chart
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Table, number
from cluster_tune.execution.target import command_line
from cluster_tune.space import text
from cluster_tune.store.lock import in_use

_HEADLINES = {
    "better": "The tuned calibration is better",
    "worse": "The tuned calibration is worse",
    "not shown": "No difference was shown",
    "untested": "The answer has not been tested",
}


# What the page says of one problem: its findings, and their figures by name.
ProblemSection = tuple[Findings, dict[str, Chart]]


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
    study, best, verdict = findings.study, findings.study.best, judge(findings.study)
    job, values = (best.results.job, best.answer.calibration) if best else (study.job, None)
    minimal = study.ablation and job.space.calibration(study.ablation.minimal)
    bad = verdict.keep_default or _unfit(study, verdict)
    return {
        "findings": findings,
        "study": study,
        "tables": findings.tables,
        "charts": charts,
        "verdict": verdict,
        "remarks": list(remarks(study)),
        "comparisons": list(comparisons(study)),
        "outcome": "worse" if bad else verdict.outcome.replace(" ", "-"),
        "headline": _headline(study, verdict),
        "wrong": [line for results in study.folders for line in wrong_results(results)],
        # An older release stored the commands with the values of the environment.
        "command": values and command_line(job, job.space.calibration(values)),
        "minimal_command": minimal and short_command(job, minimal),
        "saved": saved([tuning.answer for tuning in study.tunings]),
        "no_cost": best and no_cost(job, best.answer),
        "changed": _changed(study),
        "ends": best.results.range_ends if best and not verdict.keep_default else [],
        "unit": units.unit(study.job) or "",
        "penalty": units.penalty(study.job),
        "cost": units.noun(study.job),
        "unfinished": {
            r: "it is running" if in_use(r.folder) else r.quoted(r.summary.reason)
            for r in study.folders
            if not r.summary.complete
        },
    }


def _unfit(study: Study, verdict: Verdict) -> str | None:
    """A headline, if the answer cannot be recommended whatever its cost."""
    if study.best and study.best.answer.calibration_id in study.wrong:
        return "Nothing can be recommended: the answer gave a wrong result"
    if verdict.broken or (study.best and study.best.answer.outputs.get("feasible") is False):
        return "Nothing was shown to meet the constraints"
    return None


def _headline(study: Study, verdict: Verdict) -> str:
    if not study.tunings:
        return f"Calibrations against the {study.baseline}"
    if study.best is None:
        failed = any(results.summary.nothing_succeeded for results in study.folders)
        return "There is no answer, as no run succeeded" if failed else "There is no answer yet"
    if verdict.keep_default:
        return f"Keep the {study.baseline}: the test speaks against the answer"
    if unfit := _unfit(study, verdict):
        return unfit
    if points := len(study.front[:-1]):
        return f"A front of {points} calibration{'s' * (points > 1)}"
    if study.best.answer.calibration_id == study.default_id:
        return f"The answer is the {study.baseline}"
    trained = study.job.has_instances and not study.job.test and verdict.outcome != "untested"
    return _HEADLINES[verdict.outcome] + " on the training instances" * trained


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
