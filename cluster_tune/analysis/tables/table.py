"""A table, apart from how it is written."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

Cell = str | int | float | None


class Statistic(float):
    """A p-value, share or rank: three digits are enough, whatever the costs need."""


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    bold: set[tuple[int, int]] = field(default_factory=set)  # row and column of the best cells
    digits: int = 4  # significant ones, where it is shown to a reader

    def shown(self, cell: Cell) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        if isinstance(cell, int):
            return str(cell)
        return number(cell, 3 if isinstance(cell, Statistic) else self.digits)

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds only numbers."""
        columns = zip(*self.rows, strict=True)
        return [all(not isinstance(c, str) or is_number(c) for c in cells) for cells in columns]


def number(x: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only for extreme sizes."""
    if x == 0:
        return "0"
    if not 1e-4 <= abs(x) < 1e12:
        return f"{x:.{digits - 1}e}"
    return f"{x:.{max(0, digits - 1 - math.floor(math.log10(abs(x))))}f}"


def known(x: float) -> float | None:
    return float(x) if math.isfinite(x) else None


def is_number(cell: str) -> bool:
    return cell.removeprefix("-").replace(".", "", 1).isdecimal()
