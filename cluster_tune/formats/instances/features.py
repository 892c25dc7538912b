"""Instance features: a CSV file in which each row has an instance's name and then numbers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from cluster_tune.errors import InputError
from cluster_tune.formats.instances.tables import cells, row_names
from cluster_tune.formats.source import lines, located, read_text, shown, spelled_number
from cluster_tune.job import Instance

Features = tuple[float, ...]

MAX_FEATURES_BYTES = 256 * 2**20

_MISSING = ("", "na", "n/a", "nan", "?", "inf", "-inf", "infinity", "-infinity")


def with_features(instances: Sequence[Instance], known: dict[str, Features]) -> list[Instance]:
    """The instances, each with its row of `known` if it has one."""
    names = row_names(instances, known, "row of features for")
    pairs = zip(instances, names, strict=True)
    return [
        replace(instance, features=known[name]) if name else instance for instance, name in pairs
    ]


def read_features(file: Path) -> dict[str, Features]:
    """The features by instance name. A missing number becomes the median of its column."""
    rows: dict[str, list[float | None]] = {}
    width = 0
    for number, line in lines(read_text(file, MAX_FEATURES_BYTES)):
        with located(file, number):
            name, *rest = cells(line) if set(line) & set("\t;,") else line.split()
            if not name and not any(rest):
                continue
            is_header = not width and not all(map(_is_feature, rest))
            width = width or len(rest)
            if not rest or len(rest) != width:
                count = f"{width} numbers, not {len(rest)}" if width else "its features"
                raise InputError(f"expected an instance's name and then {count}")
            if not is_header:
                values = list(map(_feature, rest))
                if rows.setdefault(name.removeprefix("./"), values) != values:
                    raise InputError(f"{shown(name)} has two different rows")
    columns = ([x for x in column if x is not None] for column in zip(*rows.values(), strict=True))
    usual = [median(column or [0.0]) for column in columns]
    return {
        name: tuple(middle if x is None else x for x, middle in zip(values, usual, strict=True))
        for name, values in rows.items()
    }


def _is_feature(cell: str) -> bool:
    return cell.lower() in _MISSING or spelled_number(cell) is not None


def _feature(cell: str) -> float | None:
    if cell.lower() in _MISSING:
        return None
    value = spelled_number(cell)
    if value is None or not abs(value) < 1e308:
        raise InputError(f"the feature {shown(cell)} is not a number such as 1234.5")
    return float(value)
