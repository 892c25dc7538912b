"""Tables with a row for each instance: its best-known value, or its features."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from unicodedata import normalize

from cluster_tune.errors import InputError, shown, some
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import lines, located, read_text, spelled_number
from cluster_tune.job import Instance

Rows = list[tuple[int, list[str]]]  # the cells of each line, with its number
Features = tuple[float, ...]

_NAME_COLUMNS = ("instance", "name", "file")
_VALUE_COLUMNS = ("reference", "best_known", "best", "optimum", "optimal", "opt", "bks", "value")
_MAX_FEATURES_BYTES = 256 * 2**20
_DIGIT = re.compile(r"\d")
_MISSING = ("", "na", "n/a", "nan", "?", "inf", "-inf", "infinity", "-infinity")
_NUMERIC = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")  # meant as a number, in whatever spelling


def with_references(instances: Sequence[Instance], node: Node, file: Path | None) -> list[Instance]:
    """`node` is a table of the values, or else names their `file`."""
    known = (
        _read_references(file)
        if file
        else {k: float(v.number()) for k, v in node.entries().items()}
    )
    with node.blame():
        keys = _row_names(instances, known, "reference")
    if missing := [i.name for i, key in zip(instances, keys, strict=True) if key is None]:
        raise node.error(f"'{node.name}' has no value for {some(missing)}")
    if zero := [key for key in keys if key and known[key] == 0]:
        raise node.error(f"the reference of {some(zero)} is 0, so a gap in per cent is undefined")
    return [replace(i, reference=known[key or ""]) for i, key in zip(instances, keys, strict=True)]


def _read_references(file: Path) -> dict[str, float]:
    known: dict[str, float] = {}
    header, rows = _read_table(read_text(file), file, _VALUE_COLUMNS, splits=1)
    for number, row in rows:
        with located(file, number):
            name, value = _reference(row, header)
            if known.setdefault(name, value) != value:
                raise InputError(f"{shown(name)} has two different values")
    return known


def _reference(given: list[str], header: list[str]) -> tuple[str, float]:
    if any(given[max(len(header), 2) :]):
        raise InputError(
            "expected a name and a value; with more columns, a header must call one of "
            f"them {', '.join(_VALUE_COLUMNS)}"
        )
    row = dict(zip(header or ("name", "value"), given, strict=False))
    name = next((row[title] for title in _NAME_COLUMNS if title in row), given[0])
    title = next((title for title in _VALUE_COLUMNS if title in header), "value")
    return name.removeprefix("./"), _cell_number(row.get(title, ""), f"the value of {shown(name)}")


def with_features(instances: Sequence[Instance], known: dict[str, Features]) -> list[Instance]:
    """The instances, each with its row of `known` if it has one."""
    pairs = zip(instances, _row_names(instances, known, "row of features for"), strict=True)
    return [replace(i, features=known[name]) if name else i for i, name in pairs]


def read_features(file: Path) -> dict[str, Features]:
    """The features by instance name. A missing number becomes the median of its column.

    The names are in the first column, unless a header says otherwise. Columns of notes, which have
    no digit at all, are left out.
    """
    header, rows = _read_table(read_text(file, _MAX_FEATURES_BYTES), file, _NAME_COLUMNS, splits=-1)
    at = next((header.index(title) for title in _NAME_COLUMNS if title in header), 0)
    width = len(rows[0][1]) if rows else 0
    for number, row in rows:
        if len(row) != width or width <= max(at, 1):
            message = f"expected an instance's name and {max(width - 1, 1)} numbers"
            raise InputError(message, file, number)
    first = 1 if header[:1] == [""] else 0  # pandas and R write the row's number without a title
    kept = [i for i in range(first, width) if i != at and any(_DIGIT.search(r[i]) for _, r in rows)]
    known: dict[str, list[float | None]] = {}
    for number, row in rows:
        with located(file, number):
            values = [
                None if row[i].lower() in _MISSING else _cell_number(row[i], "a feature")
                for i in kept
            ]
            if known.setdefault(row[at].removeprefix("./"), values) != values:
                raise InputError(f"{shown(row[at])} has two different rows")
    usual = [
        median(x for x in column if x is not None) for column in zip(*known.values(), strict=True)
    ]
    return {
        name: tuple(middle if x is None else x for x, middle in zip(values, usual, strict=True))
        for name, values in known.items()
    }


def _read_table(
    text: str, file: Path, titles: Sequence[str], splits: int
) -> tuple[list[str], Rows]:
    """The header, and the rows from the first that has a number.

    A header is a line above them with one of `titles`. Where spaces separate the cells, only the
    last `splits` of them do, or all for -1.
    """
    header: list[str] = []
    rows: Rows = []
    for number, line in lines(text):
        with located(file, number):
            row = _cells(line, splits)
        numeric = any(map(_NUMERIC.fullmatch, row if header else row[1:]))
        if rows or (numeric and row[0].lower() not in ("", *_NAME_COLUMNS)):
            rows += [(number, row)] if any(row) else []
        elif set(words := [re.sub("[- ]", "_", cell.lower()) for cell in row]) & set(titles):
            header = words
    return header, rows


def _cells(line: str, splits: int) -> list[str]:
    delimiter = next((mark for mark in "\t;," if mark in line), None)
    if delimiter is None:  # "a280 2579", or TSPLIB's "a280 : 2579"
        return [cell.removesuffix(":").strip() for cell in line.rsplit(None, splits)]
    try:
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(str(error)) from None
    return [cell.strip() for cell in row]


def _cell_number(cell: str, what: str) -> float:
    value = spelled_number(cell)
    if value is None or not abs(value) < 1e308:
        raise InputError(f"{what} is {shown(cell)}, not a number such as 1234.5")
    return float(value)


def _row_names(instances: Sequence[Instance], rows: Iterable[str], what: str) -> list[str | None]:
    """The name of each instance's row in a table, or None where it has no row."""
    known = {normalize("NFC", row): row for row in rows}  # macOS may store é as two characters
    found = ((known.get(normalize("NFC", name)) for name in _names(i)) for i in instances)
    names = [next(filter(None, each), None) for each in found]
    # train/1.tsp and test/1.tsp are different instances, so "1.tsp" cannot speak for both.
    uses = {(name, i.given) for name, i in zip(names, instances, strict=True) if name}
    for name, count in Counter(name for name, _ in uses).items():
        if count > 1:
            raise InputError(f"the {what} {shown(name)} fits several instances; give their paths")
    return names


def _names(instance: Instance) -> Iterator[str]:
    """What a table may call an instance: its path, less and less of it, with or without endings."""
    yield instance.name
    parts = instance.given.split("/")
    for start in range(len(parts)):
        name = "/".join(parts[start:])
        yield name
        while instance.file and (shorter := re.sub(r"\.[A-Za-z]\w*$", "", name)) != name:
            yield (name := shorter)
