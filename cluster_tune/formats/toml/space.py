"""A job's `[parameters]`, and a tuner's own domains."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from cluster_tune.errors import SpaceError, shown, suggestion
from cluster_tune.formats.node import Node
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.formats.source import read_text
from cluster_tune.space import Calibration, Kind, Parameter, Space, Value
from cluster_tune.space.rules import MAX_PARAMETERS
from cluster_tune.validation import Line, Many, Number, Text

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
    return _checked(lambda: Space(parameters, forbidden), table, job["forbidden"] or table)


def _checked(build: Callable[[], Space], table: Node, rest: Node) -> Space:
    try:
        space = build()
        _ = space.default
    except SpaceError as error:
        node = table[error.parameter] if error.parameter and table.is_table else rest
        raise node.error(error.message) from None
    return space


def _inline(table: Node) -> list[Parameter]:
    nodes = {name: _as_table(table[name]) for name in table.read(dict[Line, Any], {})}
    if not 0 < len(nodes) <= MAX_PARAMETERS:
        raise table.error(f"a job needs 1 to {MAX_PARAMETERS} entries under [parameters]")
    parameters = []
    for name, node in nodes.items():
        switch = node.fields(*_DOMAIN_KEYS, "when", switch=Text)
        with node.blame():
            parameters.append(Parameter(name, **switch, **_domain(node)))
    vocabulary = Vocabulary(parameters, "job")
    for i, node in enumerate(nodes.values()):
        if when := node["when"]:
            with when.blame():
                parameters[i] = replace(parameters[i], condition=vocabulary.parse(when.text()))
    return parameters


def _as_table(node: Node) -> Node:
    if node.is_list:
        raise node.error(
            f"'{node.name}' could be a range or a list: "
            "write { range = [low, high] } or { values = [...] }"
        )
    return node if node.is_table else Node({"value": node.value}, node.document, node.keys)


def _domain(node: Node, numbers: Kind | None = None) -> dict[str, Any]:
    """The fields of a Parameter. `numbers` is the kind that a range has unless it says so."""
    kind = node["type"].choice(*get_args(Kind), default=None)
    form = node.one_of("range", "values", "value") or ("value" if "value" in node.value else None)
    default = node["default"]
    fields: dict[str, Any] = {"default": default.listed_value() if default else None}
    for key in ("ordered",) if form == "range" else ("log", "step"):
        if node[key]:
            needed = "values" if form == "range" else "range"
            raise node[key].error(f"'{node[key].name}' only goes with '{needed}'")
    if form == "range":
        return fields | _range(node, kind or numbers)
    if form is None:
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


def _range(node: Node, kind: Kind | None) -> dict[str, Any]:
    ends = node["range"].read(Many[Number])
    if len(ends) != 2:
        raise node["range"].error(f"'{node['range'].name}' must be two numbers: [low, high]")
    if kind not in (None, "real", "integer"):
        raise node["type"].error(f"'{node.name}' has a range, so its type is real or integer")
    step = node["step"].read(Number, None)
    stated = node["default"].value if isinstance(node["default"].value, float) else 0
    whole = all(isinstance(x, int) for x in (*ends, step or 1, stated))
    if whole and not (kind or step or node["default"]) and _may_be_real(*ends):
        low, high = ends
        raise node["range"].error(
            f"'{node.name}' is ambiguous: write range = [{low}.0, {high}.0] for real numbers, "
            'or add type = "integer" for whole numbers only'
        )
    kind = kind or ("integer" if whole else "real")
    low, high = (float(x) if kind == "real" else int(x) if x == int(x) else x for x in ends)
    return {
        "kind": kind,
        "low": low,
        "high": high,
        "step": step,
        "log": node["log"].read(bool, False),
    }


def _may_be_real(low: float, high: float) -> bool:
    """Whether a range of whole numbers, such as [0, 1], is more often meant as a real one."""
    return high - low == 1 or (low, high) == (-1, 1)


def read_domains(table: Node, space: Space) -> Space:
    """The job's space, with some domains replaced."""
    parameters = list(space.parameters)
    for name, node in table.entries().items():
        _require_parameter(name, node, space)
        node = _as_table(node)
        node.fields(*_DOMAIN_KEYS)
        with node.blame():
            parameters[space.index[name]] = _narrowed(parameters[space.index[name]], node)
    return _checked(lambda: space.with_parameters(parameters), table, table)


def _narrowed(parent: Parameter, node: Node) -> Parameter:
    kinds = {type(value) for value in parent.values}
    numbers: Kind | None = parent.kind if parent.numeric else None
    if parent.fixed and kinds in ({int}, {float}):  # fixed in the job, and tuned by this entry
        numbers = "integer" if kinds == {int} else "real"
    fields = _domain(node, numbers)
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
    if own.default is None and parent.default is not None:
        try:
            return replace(own, default=parent.default)
        except SpaceError:
            return own
    return own


def read_calibration(table: Node, space: Space) -> Calibration:
    given = {}
    for name, node in table.entries().items():
        _require_parameter(name, node, space)
        with node.blame():
            given[name] = space.parameters[space.index[name]].convert(node.listed_value())
    with table.blame():
        return space.calibration(given)


def _require_parameter(name: str, node: Node, space: Space) -> None:
    if name not in space.index:
        raise node.error(f"{shown(name)} is not a parameter{suggestion(name, space.index)}")
