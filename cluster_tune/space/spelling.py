"""Spaces, domains and expressions written out for people, in the syntax of a job's conditions."""

import json
import re
from collections.abc import Iterator, Sequence

from cluster_tune.space.expression import COMPARISONS, Expression, Value
from cluster_tune.space.parameter import Parameter, text
from cluster_tune.space.space import Space

# How tightly each operator binds.
_STRENGTH = {"or": 1, "and": 2, "not": 3, "in": 4, "+": 5, "-": 5, "*": 6, "/": 6, "^": 8}
_STRENGTH |= dict.fromkeys(COMPARISONS, 4) | dict.fromkeys(("%%", "%/%"), 7)
_FUNCTIONS = {"inactive": "is.na", "number": "as.numeric"}
_WIDEST_COLUMN = 44


def in_columns(rows: Sequence[Sequence[str]], widest: int = 1000) -> Iterator[str]:
    """Plain lines, so that they can be searched and no value is taken for markup."""
    widths = [min(max(map(len, column)), widest) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in rows)


def spell_space(space: Space) -> Iterator[str]:
    rows = [("name", "type", "domain", "default", "active when"), *map(_row, space.parameters)]
    used = (column for column in zip(*rows, strict=True) if any(column[1:]))
    yield from in_columns(list(zip(*used, strict=True)), _WIDEST_COLUMN)
    if space.forbidden:
        yield from ("\nForbidden:", *(f"  {spell(clause)}" for clause in space.forbidden))
    if space.r_code.repair:
        yield "\nThe scenario's repairConfiguration is applied to each calibration."


def _row(parameter: Parameter) -> tuple[str, ...]:
    default = "" if parameter.default is None else spell_value(parameter.default)
    return (
        parameter.name,
        "fixed" if parameter.fixed else parameter.kind,
        spell_domain(parameter),
        default + " (not passed)" * parameter.unset,
        spell(parameter.condition) if parameter.condition else "",
    )


def spell_value(value: Value) -> str:
    """Quoted only where it would otherwise be hard to see."""
    spelled = text(value)
    return (
        spelled if re.fullmatch(r"[^\s,]+", spelled) and spelled.isprintable() else _quoted(value)
    )


def _quoted(value: Value) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else text(value)


def spell_domain(parameter: Parameter) -> str:
    if not parameter.numeric:
        separator = " < " if parameter.kind == "ordinal" else ", "
        return separator.join(map(spell_value, parameter.values))
    low = spell(parameter.low_bound) if parameter.low_bound else parameter.low
    high = spell(parameter.high_bound) if parameter.high_bound else parameter.high
    if parameter.low_bound and parameter.low_bound == parameter.high_bound:
        return f"equals {low}"
    step = f", step {parameter.step}" if parameter.step else ""
    return f"{low} to {high}{step}{', log' * parameter.log}"


def spell(expression: Expression, within: int = 0) -> str:
    """`within` is the strength of the operator around it, which decides on brackets."""
    op, args = expression
    if op in ("name", "r"):
        return str(args[0])
    if op == "value":
        return f"({text(args[0])})" if within > 8 and text(args[0])[:1] == "-" else _quoted(args[0])
    if op == "position":
        return spell(args[0])
    if op not in _STRENGTH:
        return f"{_FUNCTIONS.get(op, op)}({', '.join(map(spell, args))})"
    strength = _STRENGTH[op]
    if op == "not":
        spelled = f"not {spell(args[0], _STRENGTH['+'])}"
    elif op == "in":
        spelled = f"{spell(args[0], strength + 1)} in [{', '.join(map(_quoted, args[1:]))}]"
    elif args[0].op == "position" and args[1].op == "value":
        spelled = f"{spell(args[0])} {op} {_quoted(args[0].args[1 + args[1].args[0]])}"
    else:
        spelled = f" {op} ".join(spell(arg, strength + 1) for arg in args)
    return f"({spelled})" if strength < within else spelled
