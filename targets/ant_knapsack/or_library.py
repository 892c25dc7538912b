"""Reads OR-Library's knapsack files. The first line of numbers tells the layout."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cluster_tune.errors import InputError

from .instances import LARGEST_NUMBER, MOST_DIMENSIONS, MOST_OBJECTS, Instance

_MOST_BYTES = 20 * 10**6  # the largest in OR-Library has 2 MB
_MKNAP2_TITLE = re.compile(r"^[ \t]*problem[ \t]+\S+[ \t]*$", re.IGNORECASE | re.MULTILINE)
_MKNAP2_REMARK = re.compile(rf"{_MKNAP2_TITLE.pattern}|//.*|\+\++", _MKNAP2_TITLE.flags)


def read_instances(path: Path) -> list[Instance]:
    """Every instance in the file."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"the file exceeds the limit of {_MOST_BYTES // 10**6} MB", path)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the instance: {error.strerror}", path) from None
    except UnicodeDecodeError:
        raise InputError("the instance is not UTF-8 text", path) from None
    if title := _MKNAP2_TITLE.search(text):  # prose comes before it; keep its lines' count
        start = title.start()
        text = "\n" * text.count("\n", 0, start) + _MKNAP2_REMARK.sub("", text[start:])
    numbers = _Numbers(text, path)
    instances = list(_read_all(numbers))
    if numbers.left:
        raise numbers.error("there are more numbers than the sizes call for", numbers.position)
    return instances


class _Numbers:
    """A file's numbers, taken in order."""

    def __init__(self, text: str, path: Path) -> None:
        self.path, self.position = path, 0
        lines = [self._parse(line, number) for number, line in enumerate(text.split("\n"), 1)]
        self.values = np.array([value for line in lines for value in line])
        if not self.left:
            raise InputError("the file holds no instance", path)
        self.lines = [line for line in lines if line]
        self._line_ends = np.cumsum([len(line) for line in lines])

    def _parse(self, line: str, number: int) -> list[float]:
        values = []
        for word in line.split():
            try:
                value = float(word)
            except ValueError:
                value = np.nan
            if not 0 <= value <= LARGEST_NUMBER:
                wanted = f"expected a number from 0 to {LARGEST_NUMBER:g}"
                raise InputError(f"{wanted}, not {word[:30]!r}", self.path, number)
            values.append(value)
        return values

    @property
    def left(self) -> int:
        return len(self.values) - self.position

    def error(self, message: str, position: int) -> InputError:
        line = int(np.searchsorted(self._line_ends, position, "right")) + 1
        return InputError(message, self.path, line)

    def take(self, count: int, what: str) -> NDArray[np.float64]:
        if count > self.left:
            message = f"the file ends early: {what} should be {count} numbers, not {self.left}"
            raise self.error(message, len(self.values) - 1)
        self.position += count
        return self.values[self.position - count : self.position].copy()

    def size(self, what: str, most: int) -> int:
        if not self.left:
            raise self.error(f"the file ends before the number of {what}", self.position - 1)
        (value,) = self.take(1, what)
        if value % 1 or not 1 <= value <= most:
            message = f"the number of {what} must be a whole number from 1 to {most}, not {value:g}"
            raise self.error(message, self.position - 1)
        return int(value)


def _read_all(numbers: _Numbers) -> Iterator[Instance]:
    first_line = numbers.lines[0]
    # Both layouts of one instance hold as many numbers, but mknap2 puts the smaller size first.
    if len(first_line) == 2 and first_line[0] < first_line[1]:
        while numbers.left:
            yield _read_mknap2(numbers)
    elif len(first_line) == 1 and not _is_one_instance(numbers):
        for _ in range(numbers.size("instances", 10**5)):
            yield _read_mknap1(numbers)
    else:
        yield _read_mknap1(numbers)


def _is_one_instance(numbers: _Numbers) -> bool:
    """Whether the first two lines hold n and m, rather than a count of instances and sizes."""
    match numbers.lines:
        case [[n], [m], *_]:
            return numbers.left == 2 + (n + 1) * (m + 1)
    return False


def _read_mknap1(numbers: _Numbers) -> Instance:
    n, m = numbers.size("objects", MOST_OBJECTS), numbers.size("dimensions", MOST_DIMENSIONS)
    place = numbers.position
    header = numbers.take(1 + n, "the best-known value and the profits")
    weights = numbers.take(m * n, "the weights").reshape(m, n)
    instance = Instance(header[1:], weights, numbers.take(m, "the capacities"), float(header[0]))
    return _plausible(instance, numbers, place)


def _read_mknap2(numbers: _Numbers) -> Instance:
    m, n = numbers.size("dimensions", MOST_DIMENSIONS), numbers.size("objects", MOST_OBJECTS)
    profits, capacities = numbers.take(n, "the profits"), numbers.take(m, "the capacities")
    rest = numbers.take(m * n + 1, "the weights and the optimum")
    instance = Instance(profits, rest[:-1].reshape(m, n), capacities, float(rest[-1]))
    return _plausible(instance, numbers, numbers.position - 1)


def _plausible(instance: Instance, numbers: _Numbers, place: int) -> Instance:
    if instance.best_known > instance.profits.sum() * (1 + 1e-9):
        message = f"the best-known value, {instance.best_known:.15g}, exceeds all profits together"
        raise numbers.error(message, place)
    return instance
