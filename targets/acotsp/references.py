"""The length that a run's gap is measured from: a listed optimum, or else a lower bound."""

import csv
import functools
from pathlib import Path

from cluster_tune.errors import InputError

from .held_karp import lower_bound
from .instances import load, version


def reference_length(instance: str, optima: str | None) -> int:
    """The optimum in the table `optima`, or a lower bound if there is none."""
    if optima is None:
        return _bound(instance, version(instance))
    if not isinstance(optima, str):
        raise InputError(f"ACOTSP option 'optima' must be a CSV file's path, not {optima!r}")
    file, path = Path(instance), Path(optima)
    table = _read_optima(path, version(optima))
    for name in file.name, file.stem:
        if name.casefold() in table:
            return table[name.casefold()]
    remedy = "add a row, or leave out the option 'optima' to measure from lower bounds"
    raise InputError(f"no optimum for '{file.stem}'; {remedy}", path)


@functools.lru_cache(maxsize=2**16)
def _bound(instance: str, _version: object) -> int:
    return lower_bound(load(instance).distances)


@functools.lru_cache(maxsize=16)
def _read_optima(path: Path, _version: object) -> dict[str, int]:
    """Rows of `instance,value`. A heading and further columns are passed over."""
    try:
        rows = csv.reader(path.read_text(encoding="utf-8-sig", errors="replace").splitlines())
        filled = [(rows.line_num, row) for row in rows if "".join(row).strip()]
    except OSError as error:
        raise InputError(f"cannot read the optima: {error.strerror}", path) from None
    except csv.Error as error:
        raise InputError(f"cannot read the optima: {error}", path) from None
    table: dict[str, int] = {}
    for line, row in filled:
        name, value = (cell.strip() for cell in [*row, ""][:2])
        if line == filled[0][0] and value[:1].isalpha():
            continue
        digits = value.removesuffix(".0")
        if not (digits.isdecimal() and len(digits) < 19 and int(digits)):
            wanted = "'instance,value' with a whole tour length above 0"
            raise InputError(f"expected {wanted}, not {','.join(row)[:60]!r}", path, line)
        if table.setdefault(name.casefold(), int(digits)) != int(digits):
            raise InputError(f"'{name}' is listed twice, with different values", path, line)
    return table
