"""Conditions, forbidden combinations and dependent bounds, as trees of plain data.

An inactive parameter is `None`, which spreads as R's `NA` does: `NA & FALSE` is false,
`NA | TRUE` is true, `NA %in% …` is false, and anything else is `NA`.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Value = bool | int | float | str
Compiled = Callable[[Sequence[Value | None]], Any]

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC: dict[str, Callable[..., float]] = {
    "+": lambda *terms: sum(terms),
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%%": operator.mod,
    "%/%": operator.floordiv,
    "^": math.pow,
    "min": lambda *terms: min(terms),
    "max": lambda *terms: max(terms),
    "round": lambda x, digits=0: round(x, max(-400, min(int(digits), 400))),
    "floor": math.floor,
    "ceiling": math.ceil,
    "trunc": math.trunc,
    "abs": abs,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "number": lambda x: x,
}


class Expression(NamedTuple):
    """One node of a tree.

    | `op` | `args` |
    | --- | --- |
    | `name`, `value` | a parameter's name, or a literal |
    | `in`, `position` | an expression, then literals; a position counts from 0 |
    | `and`, `or` | any number of expressions |
    | `not`, `inactive` | one expression |
    | `r` | the source of a whole rule that only R can evaluate, then the names in it |
    | a key of `COMPARISONS` or `ARITHMETIC` | its operands, as expressions |
    """

    op: str
    args: tuple[Any, ...]

    def names(self) -> set[str]:
        if self.op == "name":
            return {self.args[0]}
        return {name for arg in self.args if isinstance(arg, Expression) for name in arg.names()}

    @classmethod
    def from_json(cls, node: Sequence[Any]) -> "Expression":
        op, args = node
        return cls(op, tuple(cls.from_json(a) if isinstance(a, list | tuple) else a for a in args))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from pydantic_core.core_schema import no_info_plain_validator_function

        return no_info_plain_validator_function(cls.from_json)


def _number(value: Value | None) -> float | None:
    """irace's categories are texts even where they spell a number."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return {"TRUE": 1, "FALSE": 0}.get(value.upper())


def compare(op: str, a: Value | None, b: Value | None) -> bool | None:
    """Compare as numbers where both sides spell one, unless two texts are tested for equality."""
    if a is None or b is None:
        return None
    if op in ("==", "!=") and isinstance(a, str) == isinstance(b, str):
        return COMPARISONS[op](a, b)
    x, y = _number(a), _number(b)
    return COMPARISONS[op](str(a), str(b)) if x is None or y is None else COMPARISONS[op](x, y)


def compile_expression(expression: Expression, index: Mapping[str, int]) -> Compiled:
    """A function of a calibration. `index` gives each parameter's position."""
    op, args = expression
    if op == "name":
        return operator.itemgetter(index[args[0]])
    if op == "value":
        return lambda _: args[0]
    parts = [compile_expression(arg, index) for arg in args if isinstance(arg, Expression)]
    first = parts[0]
    if op == "in":
        return _membership(first, args[1:])
    if op == "position":
        positions = {value: i for i, value in enumerate(args[1:])}
        return lambda values: positions.get(first(values))
    if op in ("and", "or"):
        return _junction(parts, decisive=op == "or")
    if op == "not":
        return lambda values: None if (x := _number(first(values))) is None else not x
    if op == "inactive":
        return lambda values: first(values) is None
    if op in COMPARISONS:
        second = parts[1]
        return lambda values: compare(op, first(values), second(values))
    return _arithmetic(ARITHMETIC[op], parts)


def truth(compiled: Compiled, values: Sequence[Value | None]) -> bool:
    """`NA` neither activates nor forbids."""
    return bool(_number(compiled(values)))


def _membership(subject: Compiled, listed: Sequence[Value]) -> Compiled:
    exact = frozenset(listed)
    texts = frozenset(_number(v) for v in listed if isinstance(v, str)) - {None}

    def member(values: Sequence[Value | None]) -> bool:
        x = subject(values)
        return x in exact or (_number(x) in exact if isinstance(x, str) else x in texts)

    return member


def _junction(parts: list[Compiled], decisive: bool) -> Compiled:
    def junction(values: Sequence[Value | None]) -> bool | None:
        result: bool | None = not decisive
        for part in parts:
            x = _number(part(values))
            if x is None:
                result = None
            elif bool(x) is decisive:
                return decisive
        return result

    return junction


def _arithmetic(function: Callable[..., float], parts: list[Compiled]) -> Compiled:
    def arithmetic(values: Sequence[Value | None]) -> float | None:
        operands: list[Any] = [_number(part(values)) for part in parts]
        try:
            result = math.nan if None in operands else function(*map(float, operands))
        except (ArithmeticError, ValueError):
            return None
        return None if math.isnan(result) else result

    return arithmetic
