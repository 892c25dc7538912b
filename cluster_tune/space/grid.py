"""Evenly spaced numbers, computed on demand: a range may hold billions."""

import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any


def decimals(x: float) -> int:
    """The number of digits after the point, as typed."""
    return max(0, -int(Decimal(repr(x)).normalize().as_tuple().exponent))


def _exact(x: float | Fraction) -> Fraction:
    """0.1 as one tenth, so that three steps from 0 give 0.3."""
    return Fraction(str(x))


class Grid(Sequence[int | float]):
    """`low`, `low + step`, … up to `high`."""

    def __init__(
        self, low: float | Fraction, high: float, step: float | Fraction, whole: bool = False
    ) -> None:
        first, stride = _exact(low), _exact(step)
        self._length = max(0, int((_exact(high) - first) // stride) + 1)
        if self._length > sys.maxsize:  # more than len() can tell: thin it out
            stride *= self._length // sys.maxsize + 1
            self._length = int((_exact(high) - first) // stride) + 1
        self._scale = math.lcm(first.denominator, stride.denominator)
        self._first, self._stride = int(first * self._scale), int(stride * self._scale)
        self._whole = whole

    @classmethod
    def of_multiples(cls, low: float, high: float, digits: int) -> "Grid":
        step = Fraction(1, 10**digits)
        return cls(math.ceil(_exact(low) / step) * step, high, step)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, i: Any) -> Any:
        scaled = self._first + range(self._length)[i] * self._stride
        return scaled if self._whole else scaled / self._scale

    def nearest(self, x: float) -> int | float:
        i = round((Fraction(x) * self._scale - self._first) / self._stride)
        value: int | float = self[min(max(i, 0), self._length - 1)]
        return value
