"""Reads symmetric TSPLIB files."""

import re
from array import array
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np

from cluster_tune.errors import InputError

from .distances import (
    FEWEST_CITIES,
    LONGEST_DISTANCE,
    METRICS,
    MOST_CITIES,
    Matrix,
    distance_matrix,
)

_LARGEST_COORDINATE = 7e8  # keeps every distance below LONGEST_DISTANCE
_KEYWORD = re.compile(r"([A-Za-z_]+)\s*(:?)\s*(.*)")

# The columns that each row lists. Since the matrix is symmetric, one triangle by columns is the
# other by rows.
_LAYOUTS: dict[str, Callable[[int, int], range]] = {
    "FULL_MATRIX": lambda row, size: range(size),
    "UPPER_ROW": lambda row, size: range(row + 1, size),
    "LOWER_ROW": lambda row, size: range(row),
    "UPPER_DIAG_ROW": lambda row, size: range(row, size),
    "LOWER_DIAG_ROW": lambda row, size: range(row + 1),
    "UPPER_COL": lambda row, size: range(row),
    "LOWER_COL": lambda row, size: range(row + 1, size),
    "UPPER_DIAG_COL": lambda row, size: range(row + 1),
    "LOWER_DIAG_COL": lambda row, size: range(row, size),
}


def read_tsplib(path: Path) -> Matrix:
    """The distance matrix of the instance in `path`."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            return _Reader(path).read(lines)
    except OSError as error:
        raise InputError(f"cannot read the instance: {error.strerror}", path) from None


class _Reader:
    """Takes a file line by line, so that a large matrix is never held as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.line = 0
        self.size = 0
        self.metric = self.layout = self.section = ""
        self.points: dict[int, tuple[float, float]] = {}
        self.weights = array("i")
        self.expected_weights = 0

    def error(self, message: str) -> InputError:
        return InputError(message, self.path, self.line or None)

    def read(self, lines: Iterable[str]) -> Matrix:
        for number, line in enumerate(lines, 1):
            if not (text := line.strip()):
                continue
            self.line = number
            if text.upper() == "EOF":
                break
            keyword = _KEYWORD.fullmatch(text)
            if keyword and keyword[1].upper().endswith("_SECTION"):
                self.begin(keyword[1].upper())
                if keyword[3]:
                    self.take_data(keyword[3])
            elif keyword and keyword[2]:
                self.take_header(keyword[1].upper(), keyword[3].upper())
            else:
                self.take_data(text)
        if not (self.points or self.weights):
            raise self.error("no cities: expected a NODE_COORD_SECTION or an EDGE_WEIGHT_SECTION")
        return self.listed_matrix() if self.metric == "EXPLICIT" else self.computed_matrix()

    def take_header(self, key: str, value: str) -> None:
        if self.section and key in ("DIMENSION", "EDGE_WEIGHT_TYPE", "EDGE_WEIGHT_FORMAT"):
            raise self.error(f"{key} must come before {self.section}")
        if key == "TYPE" and value.split()[:1] != ["TSP"]:
            raise self.error(f"TYPE is '{value}', but only symmetric instances (TSP) can be solved")
        if key == "DIMENSION":
            self.size = int(value) if re.fullmatch(r"[0-9]{1,9}", value) else 0
            if not FEWEST_CITIES <= self.size <= MOST_CITIES:
                limits = f"{FEWEST_CITIES} to {MOST_CITIES}"
                raise self.error(f"DIMENSION must be a whole number from {limits}, not '{value}'")
        elif key == "EDGE_WEIGHT_TYPE":
            self.metric = self.one_of([*METRICS, "EXPLICIT"], key, value)
        elif key == "EDGE_WEIGHT_FORMAT" and value != "FUNCTION":
            self.layout = self.one_of(_LAYOUTS, key, value)

    def one_of(self, known: Collection[str], key: str, value: str) -> str:
        if value not in known:
            raise self.error(f"{key} must be one of {', '.join(known)}, not '{value}'")
        return value

    def begin(self, section: str) -> None:
        if section not in ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION"):
            raise self.error(f"{section} is not supported")
        if not (self.size and self.metric):
            missing = "EDGE_WEIGHT_TYPE" if self.size else "DIMENSION"
            raise self.error(f"{missing} is missing before {section}")
        if section == "EDGE_WEIGHT_SECTION":
            if self.metric != "EXPLICIT" or not self.layout:
                needs = "EDGE_WEIGHT_TYPE : EXPLICIT and a matrix's EDGE_WEIGHT_FORMAT"
                raise self.error(f"{section} needs {needs}")
            self.expected_weights = sum(map(len, self.listed_columns()))
        self.section = section

    def take_data(self, text: str) -> None:
        if not self.section:
            raise self.error(f"expected TSPLIB's 'KEY : value' or a section, not {text[:60]!r}")
        if self.section == "EDGE_WEIGHT_SECTION":
            self.take_weights(text)
        elif self.section == "NODE_COORD_SECTION" and self.metric != "EXPLICIT":
            self.take_city(text)

    def take_city(self, text: str) -> None:
        try:
            city, x, y = map(float, text.split())
        except ValueError:
            raise self.error(f"expected 'city x y', not {text[:60]!r}") from None
        if not (city.is_integer() and 1 <= city <= self.size):
            raise self.error(f"city {city:g} is not one of 1 to {self.size}, the DIMENSION")
        if city in self.points:
            raise self.error(f"city {city:g} is listed twice")
        if not (abs(x) <= _LARGEST_COORDINATE and abs(y) <= _LARGEST_COORDINATE):
            raise self.error(f"coordinates must lie within ±{_LARGEST_COORDINATE:.0f}")
        self.points[int(city)] = x, y

    def take_weights(self, text: str) -> None:
        for word in text.split():
            try:
                weight = float(word)
            except ValueError:
                weight = -1.0
            if not (weight.is_integer() and 0 <= weight <= LONGEST_DISTANCE):
                wanted = f"a whole number from 0 to {LONGEST_DISTANCE}"
                raise self.error(f"a distance must be {wanted}, not {word[:60]!r}")
            self.weights.append(int(weight))
        if len(self.weights) > self.expected_weights:
            whole = f"{self.layout} for {self.size} cities"
            raise self.error(f"more than the {self.expected_weights} distances of {whole}")

    def computed_matrix(self) -> Matrix:
        if len(self.points) < self.size:
            raise self.error(f"the file ends after {len(self.points)} of {self.size} cities")
        points = np.array([self.points[city] for city in sorted(self.points)])
        return distance_matrix(points, self.metric)

    def listed_columns(self) -> list[range]:
        return [_LAYOUTS[self.layout](row, self.size) for row in range(self.size)]

    def listed_matrix(self) -> Matrix:
        if (found := len(self.weights)) < self.expected_weights:
            raise self.error(f"the file ends after {found} of {self.expected_weights} distances")
        weights = np.asarray(self.weights, np.int32)
        if self.layout == "FULL_MATRIX":
            distances = weights.reshape(self.size, self.size)
            if (uneven := distances != distances.T).any():
                one, other = (index + 1 for index in divmod(int(uneven.argmax()), self.size))
                problem = f"the distance from city {one} to {other} differs from the way back"
                raise InputError(f"{problem}; only symmetric instances can be solved", self.path)
        else:
            distances = np.empty((self.size, self.size), np.int32)
            for row, columns in enumerate(self.listed_columns()):
                span = slice(columns.start, columns.stop)
                distances[row, span] = distances[span, row] = weights[: len(columns)]
                weights = weights[len(columns) :]
        np.fill_diagonal(distances, 0)
        return distances
