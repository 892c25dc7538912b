"""Conditions, forbidden combinations and dependent bounds, as trees of plain data.

An inactive parameter is `None`, which spreads as R's `NA` does: `NA & FALSE` is false,
`NA | TRUE` is true, `NA %in% …` is false, and anything else is `NA`.
Arithmetic is decimal, so 0.7 + 0.2 + 0.1 is 1.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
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
# The operations that are exact on decimals. Decimal's own % and // would round towards zero.
_ON_DECIMALS: dict[str, Callable[..., Any]] = {
    **{op: ARITHMETIC[op] for op in ("+", "-", "*", "/")},
    "%%": lambda a, b: a - b * math.floor(a / b),
    "%/%": lambda a, b: math.floor(a / b),
    "^": lambda a, b: a**b if b and b == round(b) else math.pow(a, b),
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
    if op in ARITHMETIC:
        decimal = _arithmetic(expression, index)
        return lambda values: None if (x := decimal(values)) is None else float(x)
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
    second = parts[1]
    return lambda values: compare(op, first(values), second(values))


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


def calculate(op: str, operands: Sequence[Any]) -> Any:
    """The result of one of `ARITHMETIC` as a Decimal, or None if it has none."""
    if None in operands:
        return None
    try:
        if op in _ON_DECIMALS:
            result = _decimal(_ON_DECIMALS[op](*map(_decimal, operands)))
        else:
            result = _decimal(ARITHMETIC[op](*map(float, operands)))
    except (ArithmeticError, ValueError):
        return None
    return None if result.is_nan() else result


def _decimal(x: float | Decimal) -> Decimal:
    """A float is taken as it is typed: 0.1 is one tenth."""
    return Decimal(str(x) if isinstance(x, float) else x)


def _arithmetic(expression: Expression, index: Mapping[str, int]) -> Compiled:
    """Like `compile_expression`, but it leaves a Decimal as it is, for the next operation."""
    op, args = expression
    if op not in ARITHMETIC:
        operand = compile_expression(expression, index)
        return lambda values: _number(operand(values))
    parts = [_arithmetic(arg, index) for arg in args]
    return lambda values: calculate(op, [part(values) for part in parts])
