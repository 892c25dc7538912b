"""Best-known values of instances, from a job's table or a file of names and values."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.instances import some
from cluster_tune.formats.instances.tables import NAME_COLUMNS, cell_number, read_table, row_names
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import located, read_text
from cluster_tune.job import Instance

_VALUE_COLUMNS = ("reference", "best_known", "best", "optimum", "optimal", "opt", "bks", "value")


def with_references(instances: Sequence[Instance], node: Node, file: Path | None) -> list[Instance]:
    """`node` is a table of the values, or else names their `file`."""
    known = _read_file(file) if file else {k: float(v.number()) for k, v in node.entries().items()}
    with node.blame():
        keys = row_names(instances, known, "reference")
    if missing := [i.name for i, key in zip(instances, keys, strict=True) if key is None]:
        raise node.error(f"'{node.name}' has no value for {some(missing)}")
    if zero := [key for key in keys if key and known[key] == 0]:
        raise node.error(f"the reference of {some(zero)} is 0, so a gap in per cent is undefined")
    return [replace(i, reference=known[key or ""]) for i, key in zip(instances, keys, strict=True)]


def _read_file(file: Path) -> dict[str, float]:
    known: dict[str, float] = {}
    header, rows = read_table(read_text(file), file, _VALUE_COLUMNS, splits=1)
    for number, row in rows:
        with located(file, number):
            name, value = _row(row, header)
            if known.setdefault(name, value) != value:
                raise InputError(f"{shown(name)} has two different values")
    return known


def _row(given: list[str], header: list[str]) -> tuple[str, float]:
    if any(given[max(len(header), 2) :]):
        raise InputError(
            "expected a name and a value; with more columns, a header must call one of "
            f"them {', '.join(_VALUE_COLUMNS)}"
        )
    row = dict(zip(header or ("name", "value"), given, strict=False))
    name = next((row[title] for title in NAME_COLUMNS if title in row), given[0])
    title = next((title for title in _VALUE_COLUMNS if title in header), "value")
    return name.removeprefix("./"), cell_number(row.get(title, ""), f"the value of {shown(name)}")
