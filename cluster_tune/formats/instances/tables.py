"""What the files of references and of features share: rows of cells, each about one instance."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.source import lines, located, spelled_number
from cluster_tune.job import Instance

Rows = list[tuple[int, list[str]]]  # the cells of each line, with its number

NAME_COLUMNS = ("instance", "name", "file")

_NUMERIC = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")  # meant as a number, in whatever spelling


def read_table(text: str, file: Path, titles: Sequence[str], splits: int) -> tuple[list[str], Rows]:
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
        if rows or (numeric and row[0].lower() not in ("", *NAME_COLUMNS)):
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


def cell_number(cell: str, what: str) -> float:
    value = spelled_number(cell)
    if value is None or not abs(value) < 1e308:
        raise InputError(f"{what} is {shown(cell)}, not a number such as 1234.5")
    return float(value)


def row_names(instances: Sequence[Instance], rows: Iterable[str], what: str) -> list[str | None]:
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
