"""The widest range that a dependent bound can give, by interval arithmetic."""

import math
from collections.abc import Mapping
from itertools import product

from cluster_tune.errors import InputError
from cluster_tune.formats.source import spelled_number
from cluster_tune.space import Expression, Parameter
from cluster_tune.space.expression import ARITHMETIC

Extremes = tuple[float, float]

_EVERYTHING = (-math.inf, math.inf)


def interval(expression: Expression, parameters: Mapping[str, Parameter]) -> Extremes:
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
    return _applied(op, [interval(arg, parameters) for arg in args])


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
    try:
        results = [ARITHMETIC[op](*map(float, corner)) for corner in corners]
    except (ArithmeticError, ValueError):
        return _EVERYTHING
    return _EVERYTHING if any(map(math.isnan, results)) else (min(results), max(results))
