"""`cluster-tune report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results folders.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write. Default: report.html in the first DIR."),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Also write the tables here as CSV and LaTeX, and the figures as PDF and SVG.",
        ),
    ] = None,
) -> None:
    """Write one self-contained HTML report, of finished or unfinished tunings."""
    from cluster_tune.analysis.report import write_report

    print(f"Report: {write_report(*folders, out=out, export=export)}")
    if export:
        print(f"Tables and figures: {export}")
