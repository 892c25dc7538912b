"""One self-contained HTML page, and its tables and figures as files for a paper."""

import os
from pathlib import Path

from cluster_tune.analysis.findings import Findings
from cluster_tune.analysis.report.charts import charts
from cluster_tune.analysis.report.charts.style import drawing
from cluster_tune.analysis.report.export import export_files
from cluster_tune.analysis.report.page import page
from cluster_tune.analysis.results import Location
from cluster_tune.analysis.study import studies
from cluster_tune.errors import InputError


def write_report(
    folder: Location, *more: Location, out: Location | None = None, export: Location | None = None
) -> Path:
    """Write the report to `out`, by default `report.html` in the first folder, and return its path.

    `export` is a folder for the tables as CSV and LaTeX, and the figures as PDF and SVG.
    """
    found = studies((folder, *more))
    path = Path(out or folder).expanduser()
    if path.is_dir() or not path.suffix:
        path /= "report.html"
    elif path.suffix.lower() not in (".html", ".htm"):  # nor could it be one of the results
        raise InputError("the report is an HTML file, so its name must end in .html", path)
    with drawing():
        parts = [(findings, charts(findings)) for findings in map(Findings, found)]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(page(parts), encoding="utf-8")
            if export:
                export_files(parts, Path(export).expanduser())
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise InputError(f"cannot write {error.filename or path}: {cause}") from None
    return path
