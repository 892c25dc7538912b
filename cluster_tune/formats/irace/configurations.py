"""irace's `configurationsFile`: a table as R reads it, with `NA` for inactive parameters."""

import re
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.formats.source import lines, located
from cluster_tune.space import Calibration, Space
from cluster_tune.space.space import ForbiddenError

_CELL = re.compile(r""""([^"]*+)"|'([^']*+)'|#.*|(\S+)""")


def parse_configurations(
    text: str, file: Path, space: Space, notices: list[str]
) -> tuple[Calibration, ...]:
    rows = [(line, _cells(content)) for line, content in lines(text)]
    if not rows:
        return ()
    (first_line, header), vocabulary = rows[0], Vocabulary(space.parameters, "irace")
    with located(file, first_line):
        for name in header:
            if name not in (".ID.", ".PARENT."):
                vocabulary.parameter(name)
    calibrations = []
    for line, cells in rows[1:]:
        if len(cells) - len(header) not in (0, 1):  # R allows a row name in front
            raise InputError(f"it has {len(cells)} values for {len(header)} columns", file, line)
        row = zip(header, cells[len(cells) - len(header) :], strict=True)
        given = {n: cell for n, cell in row if _is_value(space, n, cell)}
        with located(file, line):
            try:
                calibrations.append(space.calibration(given))
            except ForbiddenError:  # irace drops it too, with a warning
                place = f"{file.name}:{line}"
                notices.append(f"{place}: the configuration is forbidden, so it is left out.")
    return tuple(dict.fromkeys(calibrations))


def _is_value(space: Space, name: str, cell: str) -> bool:
    """An empty text is a value of a list, and NA for a number."""
    if name not in space.index or cell in ("NA", "<NA>"):
        return False
    return bool(cell) or not space.parameters[space.index[name]].numeric


def _cells(content: str) -> list[str]:
    return [match[match.lastindex] for match in _CELL.finditer(content) if match.lastindex]
