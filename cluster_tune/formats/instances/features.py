"""Instance features: a CSV file in which each row has an instance's name and then numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.instances.tables import NAME_COLUMNS, cell_number, read_table, row_names
from cluster_tune.formats.source import located, read_text
from cluster_tune.job import Instance

Features = tuple[float, ...]

MAX_FEATURES_BYTES = 256 * 2**20

_DIGIT = re.compile(r"\d")
_MISSING = ("", "na", "n/a", "nan", "?", "inf", "-inf", "infinity", "-infinity")


def with_features(instances: Sequence[Instance], known: dict[str, Features]) -> list[Instance]:
    """The instances, each with its row of `known` if it has one."""
    names = row_names(instances, known, "row of features for")
    pairs = zip(instances, names, strict=True)
    return [
        replace(instance, features=known[name]) if name else instance for instance, name in pairs
    ]


def read_features(file: Path) -> dict[str, Features]:
    """The features by instance name. A missing number becomes the median of its column.

    The names are in the first column, unless a header says otherwise. Columns of notes, which have
    no digit at all, are left out.
    """
    header, rows = read_table(read_text(file, MAX_FEATURES_BYTES), file, NAME_COLUMNS, splits=-1)
    at = next((header.index(title) for title in NAME_COLUMNS if title in header), 0)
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
                None if row[i].lower() in _MISSING else cell_number(row[i], "a feature")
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
