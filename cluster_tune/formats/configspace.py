"""ConfigSpace's JSON and YAML, as versions 0.4 to 1.2 write it."""

from pathlib import Path

from cluster_tune.errors import some
from cluster_tune.formats.draft import Draft
from cluster_tune.formats.node import Node
from cluster_tune.formats.rules.expressions import Vocabulary, joined, name
from cluster_tune.space import Expression, Kind, Parameter, Space
from cluster_tune.validation import Number

_RANGES = [
    f"{prior}_{kind}" for prior in ("uniform", "normal", "beta") for kind in ("float", "int")
]
_SIGNS = {"EQ": "==", "EQUALS": "==", "NEQ": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_SIGNS |= {"LESS": "<", "GREATER": ">"}
_CLAUSES = ("AND", "OR", "IN", "RELATION", *_SIGNS)
_ORDERS = ("LT", "LE", "EQ", "GT", "GE")
_PREFIXED = [f"{form}_{order}" for form in ("CLAUSE", "RELATION") for order in _ORDERS]


def parse_configspace(top: Node, file: Path, notices: list[str]) -> Space:
    draft = Draft(file)
    if not top["hyperparameters"].is_list:
        raise top.error("it has no list of 'hyperparameters', as ConfigSpace writes it")
    nodes = top["hyperparameters"].items()
    for node in nodes:
        with node.blame():
            draft.add(_parameter(node))
    if weighted := [node["name"].text() for node in nodes if _has_prior(node)]:
        notices.append(f"The priors of {some(weighted)} are not used: sampling is uniform.")
    vocabulary = Vocabulary(draft.parameters.values(), "pcs")
    for node in top["conditions"].items():
        with node.blame():
            draft.require(vocabulary.parameter(_child(node)).name, _clause(node, vocabulary))
    for node in top["forbiddens"].items():
        with node.blame():
            draft.forbidden.append(_clause(node, vocabulary))
    return draft.space()


def _has_prior(node: Node) -> bool:
    weights = [w.number() for w in (node["weights"] or node["probabilities"]).items()]
    return len(set(weights)) > 1 or node["type"].text().startswith(("normal", "beta"))


def _parameter(node: Node) -> Parameter:
    kind = node["type"].choice(*_RANGES, "categorical", "ordinal", "constant", "unparametrized")
    title, stated = node["name"].text(), node["default_value"] or node["default"]
    default = stated.listed_value() if stated else None
    if kind in _RANGES:
        whole = kind.endswith("int")
        low, high = (node[end].number() for end in ("lower", "upper"))
        low, high = (int(x) if whole and x % 1 == 0 else float(x) for x in (low, high))
        form: Kind = "integer" if whole else "real"
        log, step = node["log"].read(bool, False), node["q"].read(Number, None)
        return Parameter(title, form, low=low, high=high, log=log, step=step, default=default)
    fixed = kind in ("constant", "unparametrized")
    listed = node["sequence" if kind == "ordinal" else "choices"]
    items = [node["value"]] if fixed else listed.items()
    values = tuple(item.listed_value() for item in items)
    literals = tuple(str(item.listed_value()) for item in items if item.is_object)
    if fixed:
        return Parameter(title, "categorical", values, literals=literals)
    if default is None and "None" in literals:
        default = "None"
    if values and all(isinstance(value, bool) for value in values):
        return Parameter(title, "boolean", values, default=default)
    form = "ordinal" if kind == "ordinal" else "categorical"
    return Parameter(title, form, values, default=default, literals=literals)


def _child(node: Node) -> str:
    parts = node["conditions"].items()
    return _child(parts[0]) if parts and not node["child"] else node["child"].text()


def _clause(node: Node, vocabulary: Vocabulary) -> Expression:
    """A condition or a forbidden clause, which differ only in their keys."""
    kind = node["type"].choice(*_CLAUSES, *_PREFIXED)
    if kind in ("AND", "OR"):
        parts = (node["conditions"] or node["clauses"]).items()
        if not parts:
            raise node.error(f"'{node.name}' joins no clauses")
        return joined(kind.lower(), (_clause(part, vocabulary) for part in parts))
    if kind.startswith("RELATION"):
        sign = _SIGNS[kind.partition("_")[2] or node["lambda"].choice(*_SIGNS)]
        left, right = (vocabulary.parameter(node[side].text()) for side in ("left", "right"))
        return Expression(sign, (name(left.name), name(right.name)))  # by value, also for ordinals
    parameter = vocabulary.parameter((node["parent"] or node["name"]).text())
    if kind == "IN":
        values = (
            vocabulary.value(parameter, item.listed_value()) for item in node["values"].items()
        )
        return Expression("in", (name(parameter.name), *values))
    sign = _SIGNS[kind.removeprefix("CLAUSE_")]
    return vocabulary.relation(parameter, sign, node["value"].listed_value())
