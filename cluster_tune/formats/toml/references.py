"""Best-known values of instances, from a job's table or a file of names and values."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.formats.instances import some
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import lines, located, read_text, shown, spelled_number
from cluster_tune.job import Instance

_NUMERIC = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")
_NAME_COLUMNS = ("instance", "name", "file")
_VALUE_COLUMNS = ("reference", "best_known", "best", "optimum", "optimal", "opt", "bks", "value")


def with_references(instances: Sequence[Instance], node: Node, folder: Path) -> list[Instance]:
    if node.is_table:
        known = {name: float(value.number()) for name, value in node.entries().items()}
    else:
        known = _read_file(node.file(folder))
    keys = [next((key for key in _keys(i) if key in known), None) for i in instances]
    if missing := [i.name for i, key in zip(instances, keys, strict=True) if key is None]:
        raise node.error(f"'{node.name}' has no value for {some(missing)}")
    # train/1.tsp and test/1.tsp are different instances, so "1.tsp" cannot speak for both.
    users = Counter(key for key, _ in {(k, i.given) for k, i in zip(keys, instances, strict=True)})
    for key, count in users.items():
        if count > 1:
            raise node.error(f"the reference {shown(key)} fits several instances; give their paths")
        if known[key or ""] == 0:
            raise node.error(
                f"the reference of {shown(key)} is 0, so a gap in per cent is undefined"
            )
    return [replace(i, reference=known[key or ""]) for i, key in zip(instances, keys, strict=True)]


def _keys(instance: Instance) -> Iterator[str]:
    """What a table may call an instance: its path, less and less of it, with or without endings."""
    yield instance.name
    parts = instance.given.split("/")
    for start in range(len(parts)):
        key = "/".join(parts[start:])
        yield key
        while instance.file and (shorter := re.sub(r"\.[A-Za-z]\w*$", "", key)) != key:
            yield (key := shorter)


def _read_file(file: Path) -> dict[str, float]:
    known: dict[str, float] = {}
    header: list[str] = []
    for number, line in lines(read_text(file)):
        with located(file, number):
            cells = _cells(line)
            if not any(cells):
                continue
            if not known and not header and not any(map(_NUMERIC.fullmatch, cells[1:])):
                titles = [re.sub("[- ]", "_", cell.lower()) for cell in cells]
                header = titles if set(titles) & set(_VALUE_COLUMNS) else []
                continue
            name, value = _row(cells, header)
            if known.setdefault(name, value) != value:
                raise InputError(f"{shown(name)} has two different values")
    return known


def _row(cells: list[str], header: list[str]) -> tuple[str, float]:
    if len(cells) > max(len(header), 2):
        raise InputError(
            "expected a name and a value; with more columns, a header must call one of "
            f"them {', '.join(_VALUE_COLUMNS)}"
        )
    row = dict(zip(header or ("name", "value"), cells, strict=False))
    name = next((row[title] for title in _NAME_COLUMNS if title in row), cells[0])
    title = next((title for title in _VALUE_COLUMNS if title in header), "value")
    value = spelled_number(row.get(title, ""))
    if value is None or not abs(value) < 1e308:
        found = shown(row.get(title, ""))
        raise InputError(f"the value of {shown(name)} is {found}, not a number such as 1234.5")
    return name.removeprefix("./"), float(value)


def _cells(line: str) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line), None)
    if delimiter is None:  # "a280 2579", or TSPLIB's "a280 : 2579"
        return [cell.removesuffix(":").strip() for cell in line.rsplit(None, 1)]
    try:
        cells = [
            c.strip() for c in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
    except csv.Error as error:
        raise InputError(str(error)) from None
    while cells and not cells[-1]:
        cells.pop()
    return cells
