"""A job's `[parameters]`, and a tuner's own domains."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from cluster_tune.errors import SpaceError
from cluster_tune.formats.node import Node
from cluster_tune.formats.rules.bounds import in_order, range_fields
from cluster_tune.formats.rules.expressions import Vocabulary, literal
from cluster_tune.formats.source import placed, read_text, spelled_number
from cluster_tune.space import Calibration, Expression, Kind, Parameter, Space, Value
from cluster_tune.space.parameter import UNSET
from cluster_tune.space.rules import MAX_PARAMETERS
from cluster_tune.validation import Line, Number, Text

_DOMAIN_KEYS = ("range", "values", "value", "type", "log", "step", "ordered", "default")


def read_parameters(job: Node, folder: Path, notices: list[str]) -> Space:
    table = job["parameters"]
    if table and not table.is_table and not table.is_list:
        from cluster_tune.formats.parameter_files import parse_parameter_file

        file = table.file(table.path(folder))
        space = parse_parameter_file(read_text(file), file, notices)
        parameters, forbidden = list(space.parameters), list(space.forbidden)
    else:
        parameters, forbidden = _inline(table), []
    vocabulary = Vocabulary(parameters, "job")
    for clause in job["forbidden"].items():
        with clause.blame():
            forbidden.append(vocabulary.parse(clause.text()))
    with _blamed(table, job["forbidden"] or table):
        space = Space(parameters, forbidden)
        for p, value in zip(parameters, space.default, strict=True):
            if table.is_table and p.default is not None and value not in (None, p.default):
                raise SpaceError("the default is outside its dependent bounds", p.name)
    return space


def _blamed(table: Node, rest: Node) -> AbstractContextManager[None]:
    """Give a mistake the place of its parameter in `table`, or else that of `rest`."""
    nodes = table.entries() if table.is_table else {}
    return placed(lambda error: nodes.get(error.parameter or "", rest).error(error.message))


def _inline(table: Node) -> list[Parameter]:
    nodes = {name: _as_table(table[name]) for name in table.read(dict[Line, Any], {})}
    if not 0 < len(nodes) <= MAX_PARAMETERS:
        raise table.error(f"a job needs 1 to {MAX_PARAMETERS} entries under [parameters]")
    names = Vocabulary((Parameter(name, "real") for name in nodes), "job")
    ends = {name: _ends(node, names) for name, node in nodes.items()}
    with _blamed(table, table):
        order = in_order(ends)
    parameters: dict[str, Parameter] = {}
    for name in order:
        node = nodes[name]
        passing = node.fields(*_DOMAIN_KEYS, "equals", "when", switch=Text, unset=bool)
        with node.blame():
            parameter = Parameter(name, **passing, **_domain(node, ends[name], parameters))
            parameters[name] = _with_unset_value(parameter)
    vocabulary = Vocabulary(parameters.values(), "job")
    for name, node in nodes.items():
        if when := node["when"]:
            with when.blame():
                condition = vocabulary.parse(when.text())
            parameters[name] = replace(parameters[name], condition=condition)
    return [parameters[name] for name in nodes]


def _with_unset_value(parameter: Parameter) -> Parameter:
    """Where no default says which value is not passed, the parameter gains one for that."""
    if not parameter.unset or parameter.default is not None:
        return parameter
    if parameter.numeric:
        raise SpaceError("'unset' needs the range's 'default', or else 'values'", parameter.name)
    return replace(parameter, kind="categorical", values=(UNSET, *parameter.values), default=UNSET)


def _ends(node: Node, names: Vocabulary) -> list[Expression]:
    """The two ends of a range, or none. With `equals`, both are the same."""
    given = node["equals"] or node["range"]
    items = [given, given] if node["equals"] else given.items()
    if given and len(items) != 2:
        raise given.error(f"'{given.name}' must be two numbers: [low, high]")
    with given.blame():
        return [
            names.parse(item.value) if is_rule(item.value) else literal(item.number())
            for item in items
        ]


def is_rule(value: object) -> bool:
    """Whether a value is an expression. A number in quotes is none, and is refused as a text."""
    return isinstance(value, str) and spelled_number(value) is None


def _as_table(node: Node) -> Node:
    if node.is_list:
        raise node.error(
            f"'{node.name}' could be a range or a list: "
            "write { range = [low, high] } or { values = [...] }"
        )
    return node if node.is_table else Node({"value": node.value}, node.document, node.keys)


def _domain(
    node: Node, ends: list[Expression], known: Mapping[str, Parameter], numbers: Kind | None = None
) -> dict[str, Any]:
    """The fields of a Parameter. A range has `ends`, which may speak of the `known` parameters.

    `numbers` is the kind that a range has unless it says so.
    """
    kind = node["type"].choice(*get_args(Kind), default=None)
    form = node.one_of("range", "equals", "values", "value") or ("value" in node.value and "value")
    default = node["default"]
    fields: dict[str, Any] = {"default": default.listed_value() if default else None}
    for key in ("ordered",) if ends else ("log", "step"):
        if node[key]:
            needed = "values" if ends else "range"
            raise node[key].error(f"'{node[key].name}' only goes with '{needed}'")
    if ends:
        return fields | _range(node, kind or numbers, ends, known)
    if not form:
        if kind != "boolean":
            raise node.error(
                f"'{node.name}' needs 'range', 'values', 'value' or type = \"boolean\""
            )
        return fields | {"kind": kind}
    items = node["values"].items() if form == "values" else [node["value"]]
    values = tuple(item.listed_value() for item in items)
    fields["literals"] = tuple(item.listed_value() for item in items if item.is_object)
    if "default" in node.value and not default and "None" in fields["literals"]:
        fields["default"] = "None"
    if values and all(isinstance(value, bool) for value in values):
        return fields | {"kind": "boolean", "values": values}
    if kind == "boolean":
        raise node[form].error(f"'{node.name}' is boolean, so its values are true and false")
    if kind in ("real", "integer"):
        values = tuple(_typed_number(item, kind) for item in items)
    elif node.document and {type(value) for value in values} == {int, float}:
        values = tuple(map(float, values))  # a Python caller's 1 stays 1, which may not mean 1.0
    ordered = node["ordered"].read(bool, kind in ("ordinal", "real", "integer"))
    return fields | {"kind": "ordinal" if ordered else "categorical", "values": values}


def _typed_number(node: Node, kind: Kind) -> Value:
    return float(node.number()) if kind == "real" else node.whole(-(2**63) + 1, 2**63 - 1)


def _range(
    node: Node, kind: Kind | None, ends: list[Expression], known: Mapping[str, Parameter]
) -> dict[str, Any]:
    if kind not in (None, "real", "integer"):
        raise node["type"].error(f"'{node.name}' has a range, so its type is real or integer")
    step, default = node["step"].read(Number, None), node["default"].value
    numbers = [step, default, *(x for end in ends for x in _numbers(end, known))]
    whole = kind == "integer" if kind else not any(isinstance(x, float) for x in numbers)
    fields = range_fields(ends, known, whole)
    low, high = fields["low"], fields["high"]
    if whole and not kind and None in numbers[2:]:
        raise node.error(f'\'{node.name}\' is ambiguous: add type = "real" or type = "integer"')
    if whole and not (kind or step or node["default"]) and _may_be_real(low, high):
        raise node["range"].error(
            f"'{node.name}' is ambiguous: write range = [{low}.0, {high}.0] for real numbers, "
            'or add type = "integer" for whole numbers only'
        )
    kind = "integer" if whole else "real"
    return fields | {"kind": kind, "step": step, "log": node["log"].read(bool, False)}


def _numbers(end: Expression, known: Mapping[str, Parameter]) -> Iterator[Value | None]:
    """The numbers that show whether an end is whole, and None for each operation that hides it."""
    op, args = end
    if op == "name":
        yield from known[args[0]].values or [known[args[0]].low]
    elif op == "value":
        yield args[0]
    elif op not in ("floor", "ceiling", "trunc", "round") or len(args) > 1:
        yield from [None] * (op in ("/", "sqrt", "exp", "log"))
        yield from (x for arg in args if isinstance(arg, Expression) for x in _numbers(arg, known))


def _may_be_real(low: float, high: float) -> bool:
    """Whether a range of whole numbers, such as [0, 1], is more often meant as a real one."""
    return high - low == 1 or (low, high) == (-1, 1)


def read_domains(table: Node, space: Space) -> Space:
    """The job's space, with some domains replaced."""
    parameters, vocabulary = list(space.parameters), Vocabulary(space.parameters, "job")
    for name, node in table.entries().items():
        with node.blame():
            parent, node = vocabulary.parameter(name), _as_table(node)
            node.fields(*_DOMAIN_KEYS)
            parameters[space.index[name]] = _narrowed(parent, node)
    with _blamed(table, table):
        own = space.with_parameters(parameters)
        _ = own.default
    return own


def _narrowed(parent: Parameter, node: Node) -> Parameter:
    kinds = {type(value) for value in parent.values}
    numbers: Kind | None = parent.kind if parent.numeric else None
    if parent.fixed and kinds in ({int}, {float}):  # fixed in the job, and tuned by this entry
        numbers = "integer" if kinds == {int} else "real"
    fields = _domain(node, _ends(node, Vocabulary([], "job")), {}, numbers)
    if "low" in fields:
        if fields["kind"] != numbers:
            needed = f"stay {numbers}" if numbers else "be a list of some of the job's values"
            raise SpaceError(f"a tuner's own domain must {needed}", parent.name)
        fields["log"] = node["log"].read(bool, parent.log and fields["low"] > 0)
        fields |= {"low_bound": parent.low_bound, "high_bound": parent.high_bound}
        fields["digits"] = parent.digits
    elif numbers:
        items = (node["values"] or node["value"]).items()
        fields["values"] = tuple(_typed_number(item, numbers) for item in items)
        fields["kind"] = (
            "ordinal" if node["ordered"].read(bool, not node["type"]) else fields["kind"]
        )
    else:
        fields["values"] = tuple(map(parent.convert, fields.get("values", (False, True))))
        fields["literals"] = tuple(v for v in parent.literals if v in fields["values"])
        fields["kind"] = fields["kind"] if node["ordered"] or node["type"] else parent.kind
    own = Parameter(parent.name, condition=parent.condition, switch=parent.switch, **fields)
    if parent.unset:  # its default decides how the target is called, so no tuner may change that
        return replace(own, default=parent.default, unset=True)
    with suppress(SpaceError):  # the job's default may lie outside this domain
        return replace(own, default=parent.default) if own.default is None else own
    return own


def read_calibration(table: Node, space: Space) -> Calibration:
    given, vocabulary = {}, Vocabulary(space.parameters, "job")
    for name, node in table.entries().items():
        with node.blame():
            given[name] = vocabulary.parameter(name).convert(node.listed_value())
    with table.blame():
        return space.calibration(given)
