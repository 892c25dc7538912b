"""Expressions with their words resolved against the parameters."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

from cluster_tune.errors import InputError, SpaceError, shown, suggestion
from cluster_tune.formats.source import spelled_number
from cluster_tune.space import Expression, Parameter, Value, text
from cluster_tune.space.expression import COMPARISONS

Dialect = Literal["job", "irace", "pcs"]

_CONSTANTS = {"TRUE": True, "True": True, "true": True, "T": True}
_CONSTANTS |= {"FALSE": False, "False": False, "false": False, "F": False}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LOGIC = ("and", "or", "not")
_MANY = 1000  # arguments
# A function's name: its operation, and the most arguments that it takes.
_FUNCTIONS = {
    **{name: (name, 1) for name in ("floor", "ceiling", "trunc", "abs", "sqrt", "exp", "log")},
    "ceil": ("ceiling", 1),
    "round": ("round", 2),
    "min": ("min", _MANY),
    "max": ("max", _MANY),
    "sum": ("+", _MANY),
    "any": ("or", _MANY),
    "all": ("and", _MANY),
    "is.na": ("inactive", 1),
    "as.numeric": ("number", 1),
    "as.double": ("number", 1),
    "as.integer": ("trunc", 1),
}


def name(parameter: str) -> Expression:
    return Expression("name", (parameter,))


def literal(value: Value) -> Expression:
    return Expression("value", (value,))


def joined(op: str, parts: Iterable[Expression]) -> Expression:
    args = tuple(parts)
    return args[0] if len(args) == 1 else Expression(op, args)


class Vocabulary:
    """The parameters that expressions may speak of.

    In a job, naming a value that a parameter never takes is a mistake. Other tools' files often
    keep such a clause after a domain was cut down, so there it is merely false.
    """

    def __init__(self, parameters: Iterable[Parameter], dialect: Dialect) -> None:
        self.parameters, self.dialect = {p.name: p for p in parameters}, dialect
        self._words = set(self.parameters)
        if dialect == "pcs":
            self._words |= {text(v) for p in self.parameters.values() for v in p.values}

    def parse(self, source: str, arithmetic: bool = True) -> Expression:
        """Without `arithmetic`, as in PCS conditions, `a-b` is always one word."""
        from cluster_tune.formats.rules.grammar import parse  # lark costs a tenth of a second

        words = self._words if arithmetic else None
        return self._truth(self._resolve(parse(source, words, pcs=self.dialect == "pcs")))

    def parameter(self, word: str) -> Parameter:
        if word not in self.parameters:
            raise InputError(f"{shown(word)} is not a parameter{suggestion(word, self.parameters)}")
        return self.parameters[word]

    def relation(self, parameter: Parameter, op: str, given: Value) -> Expression:
        """`parameter op given`. An ordinal compares by position, except in R."""
        subject = name(parameter.name)
        if op in ("==", "!="):
            return Expression(op, (subject, literal(self.value(parameter, given))))
        if parameter.kind == "ordinal" and self.dialect != "irace":
            with suppress(SpaceError):
                position = parameter.values.index(parameter.convert(given))
                return Expression(op, (_position(parameter), literal(position)))
        bound = spelled_number(given) if isinstance(given, str) else given
        if bound is None and self.dialect != "irace":
            raise InputError(
                f"'{parameter.name} {op} {given}' needs a number, or a value of an ordinal"
            )
        return Expression(op, (subject, literal(given if bound is None else bound)))

    def between(self, left: Parameter, op: str, right: Parameter) -> Expression:
        """`left op right`. Two ordinals of the same values compare by position, except in R."""
        ordinals = left.kind == right.kind == "ordinal" and left.values == right.values
        if not ordinals or op in ("==", "!=") or self.dialect == "irace":
            return Expression(op, (name(left.name), name(right.name)))
        return Expression(op, (_position(left), _position(right)))

    def value(self, parameter: Parameter, given: Value) -> Value:
        """The parameter's own spelling of a value."""
        if self.dialect == "irace" and isinstance(given, bool) and not parameter.numeric:
            return str(given).upper()  # as R turns it into a text
        with suppress(SpaceError):
            value = parameter.convert(given)
            # R tells "ACS" from "acs", and "1.0" from "1".
            if self.dialect != "irace" or parameter.numeric or not isinstance(given, str):
                return value
        if self.dialect == "job" and not parameter.fixed:
            raise InputError(
                f"'{parameter.name}' never takes the value {shown(text(given))} "
                f"(its domain is {parameter.describe()})"
            )
        return given

    def _resolve(self, node: Expression) -> Expression:
        op, args = node
        if op == "value":
            return node
        if op in ("word", "name"):
            constant = _constant(args[0]) if op == "word" else None
            if constant is None or (args[0] in self.parameters and isinstance(constant, bool)):
                return name(self.parameter(args[0]).name)
            return literal(constant)
        if op == "call":
            return self._call(args[0], args[1:])
        if op == "in":
            return self._membership(self._resolve(args[0]), args[1:])
        if op in COMPARISONS:
            for (subject, other), sign in ((args, op), (args[::-1], _MIRRORED.get(op, op))):
                parameter = self._named(subject)
                if parameter and (given := self._given(other, parameter)) is not None:
                    return self.relation(parameter, sign, given)
            if (left := self._named(args[0])) and (right := self._named(args[1])):
                return self.between(left, op, right)
        parts = tuple(map(self._resolve, args))
        return Expression(op, tuple(map(self._truth, parts)) if op in _LOGIC else parts)

    def _truth(self, node: Expression) -> Expression:
        """In a job, `x == "a" or "b"` is a slip, which would silently mean something else."""
        if self.dialect == "job" and node.op == "value" and not isinstance(node.args[0], bool):
            raise InputError(
                f"{shown(node.args[0])} alone is neither true nor false; "
                'to allow several values, write x in ["a", "b"]'
            )
        return node

    def _named(self, node: Expression) -> Parameter | None:
        return self.parameters.get(node.args[0]) if node.op in ("word", "name") else None

    def _given(self, node: Expression, parameter: Parameter | None) -> Value | None:
        """The literal that a node is, beside a parameter, or None if it is more than that."""
        if node.op != "word":
            return node.args[0] if node.op == "value" else None
        word: str = node.args[0]
        listed = parameter is not None and word in parameter.values
        if word in self.parameters and not (listed and self.dialect == "pcs"):
            return None
        if listed:
            return word
        constant = _constant(word)
        if constant is None and self.dialect == "pcs" and parameter and not parameter.numeric:
            return word
        return constant

    def _membership(self, subject: Expression, listed: Sequence[Expression]) -> Expression:
        parameter, values = self._named(subject), []
        for item in _unquoted(listed, parameter) if self.dialect == "irace" else listed:
            given = self._given(item, parameter)
            named = self.dialect == "irace" and self._named(item) is not None
            if given is None and (item.op != "word" or named):
                raise InputError("a list of values may only hold numbers and texts")
            given = item.args[0] if given is None else given
            values.append(self.value(parameter, given) if parameter else given)
        return Expression("in", (subject, *values))

    def _call(self, function: str, args: tuple[Expression, ...]) -> Expression:
        if function not in _FUNCTIONS:
            known = ", ".join(_FUNCTIONS)
            raise InputError(f"unknown function {shown(function)}; the functions are {known}")
        op, most = _FUNCTIONS[function]
        if not 1 <= len(args) <= most:
            raise InputError(f"{function}() cannot take {len(args)} arguments")
        return Expression(op, tuple(map(self._resolve, args)))


def _unquoted(listed: Sequence[Expression], parameter: Parameter | None) -> Sequence[Expression]:
    """crace writes a whole list in quotes: `search in "(1,2)"`."""
    whole = str(listed[0].args[0]) if len(listed) == 1 and listed[0].op == "value" else ""
    if not re.fullmatch(r"c?\(.*\)|\[.*\]", whole) or (parameter and whole in parameter.values):
        return listed
    return [literal(item.strip(" \"'")) for item in whole.removeprefix("c")[1:-1].split(",")]


def _position(ordinal: Parameter) -> Expression:
    return Expression("position", (name(ordinal.name), *ordinal.values))


def _constant(word: str) -> Value | None:
    value = _CONSTANTS.get(word, spelled_number(word.removesuffix("L")))
    if value is not None and not abs(value) < 1e308:
        raise InputError(f"the number {shown(word)} is too large")
    return value
