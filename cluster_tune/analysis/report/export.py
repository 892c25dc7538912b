"""Tables as CSV and LaTeX, and figures as PDF and SVG. Users' text stays text in each."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from cluster_tune.analysis.report.charts.style import label
from cluster_tune.analysis.report.page import ProblemSection
from cluster_tune.analysis.tables.table import Cell, Table, is_number

_WIDE, _LONG = 8, 30  # columns and rows that fit a page at the usual size
_DOMAIN = 32  # characters; a longer list of values keeps its two ends
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[*"},  # not options of the line break
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
    "…": r"\dots{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
}
_GREEK = "αβγδεζηθικμνξπρστυφχψω"
_LATEX |= {c: rf"$\{unicodedata.name(c).split()[-1].lower()}$" for c in _GREEK}
_LATEX["λ"] = r"$\lambda$"  # Unicode spells it otherwise


def export_files(parts: Sequence[ProblemSection], folder: Path) -> None:
    """Different problems get a folder each, numbered as in the report."""
    for number, (findings, charts) in enumerate(parts, 1):
        job = re.sub(r"[^\w-]+", "-", findings.study.job.name)[:60]
        home = folder / f"{number}-{job}" if len(parts) > 1 else folder
        home.mkdir(parents=True, exist_ok=True)
        for name, table in findings.tables.items():
            write_csv(table, home / f"{name}.csv")
            (home / f"{name}.tex").write_text(latex(table), encoding="utf-8")
        for name, chart in charts.items():
            chart.figure.savefig(home / f"{name}.pdf", dpi=300, metadata={"CreationDate": None})
            chart.figure.savefig(home / f"{name}.svg", dpi=300, metadata={"Date": None})


def write_csv(table: Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in (table.columns, *table.rows))


def _inert(cell: Cell) -> Cell:
    """A spreadsheet takes text for a formula by its first character, unless that is a quote."""
    risky = isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) and not is_number(cell)
    return f"'{cell}" if risky else cell


def latex(table: Table) -> str:
    """A `tabular` to `\\input`, which needs booktabs. One that is wider than long is turned."""
    numeric = table.numeric

    def written(row: int, column: int, cell: Cell) -> str:
        shown = table.shown(cell)
        if table.columns[column] == "Domain":
            shown = label(shown, _DOMAIN)
        body = shown.replace("-", "$-$") if numeric[column] else _escaped(shown)
        return rf"\textbf{{{body}}}" if (row, column) in table.bold else body

    rows = [[written(i, j, cell) for j, cell in enumerate(row)] for i, row in enumerate(table.rows)]
    grid: list[Sequence[str]] = [list(map(_escaped, table.columns)), *rows]
    alignment = "".join("r" if right else "l" for right in numeric)
    if len(table.columns) > max(_WIDE, len(grid)):
        grid, alignment = list(zip(*grid, strict=True)), "l" + "r" * len(rows)
    head, *body = (" & ".join(row) + r" \\" for row in grid)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if len(body) > _LONG:
        lines = [r"{\footnotesize", *lines, "}"]
    return "\n".join([f"% {table.title}. {table.note}", *lines]) + "\n"


def _escaped(text: str) -> str:
    escaped = "".join(_LATEX.get(c, c) if c.isprintable() else " " for c in text)
    return re.sub(r"([-,])(?=\1)", r"\1{}", escaped)  # LaTeX would make one character of two
