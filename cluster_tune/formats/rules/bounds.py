"""Ranges whose ends depend on other parameters."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.formats.source import spelled_number
from cluster_tune.space import Expression, Parameter
from cluster_tune.space.expression import ARITHMETIC, calculate
from cluster_tune.space.rules import parents_first

Extremes = tuple[float, float]

_EVERYTHING = (-math.inf, math.inf)


def in_order(ends: Mapping[str, Sequence[Expression]]) -> list[str]:
    """The names of the ranges, each after those that its ends speak of."""
    named = {name: sorted({n for end in both for n in end.names()}) for name, both in ends.items()}
    return parents_first(named, "bounds")


def range_fields(
    ends: Sequence[Expression], parameters: Mapping[str, Parameter], whole: bool
) -> dict[str, Any]:
    """The fields of a Parameter with these ends. `low` and `high` are the widest they can give."""
    fields: dict[str, Any] = {}
    for side, (key, inwards) in enumerate((("low", math.ceil), ("high", math.floor))):
        x, dependent = _interval(ends[side], parameters)[side], bool(ends[side].names())
        if not math.isfinite(x):
            raise InputError("the bounds have no finite limit; enclose them in min() or max()")
        fields[key] = inwards(x) if whole and (dependent or x % 1 == 0) else float(x)
        fields[f"{key}_bound"] = ends[side] if dependent else None
    return fields


def _interval(expression: Expression, parameters: Mapping[str, Parameter]) -> Extremes:
    """The least and the most that an expression can give, by interval arithmetic."""
    op, args = expression
    if op in ("name", "value"):
        if op == "name" and (parent := parameters[args[0]]).numeric:
            return parent.low, parent.high
        values = parameters[args[0]].values if op == "name" else args
        read = (spelled_number(value) if isinstance(value, str) else value for value in values)
        numbers = [x for x in read if x is not None]
        if len(numbers) < len(values):
            raise InputError(f"a bound needs numbers, and '{args[0]}' is not one")
        return min(numbers), max(numbers)
    if op not in ARITHMETIC:
        raise InputError("a bound must be a number, or arithmetic on parameters")
    return _applied(op, [_interval(arg, parameters) for arg in args])


def _applied(op: str, operands: list[Extremes]) -> Extremes:
    low, high = operands[-1]
    if op == "%%":
        return min(low, 0), max(high, 0)
    if op == "abs":
        return max(low, -high, 0), max(high, -low)
    if (op in ("/", "%/%") and low <= 0 <= high) or (op == "^" and operands[0][0] < 0):
        return _EVERYTHING
    # Every other operation is monotone in each operand, so its extremes are at the corners.
    corners = zip(*operands, strict=True) if op in ("+", "min", "max") else product(*operands)
    results = [calculate(op, corner) for corner in corners]
    return _EVERYTHING if None in results else (float(min(results)), float(max(results)))
