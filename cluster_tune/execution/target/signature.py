"""What a Python target takes and gives. Its module is read and not imported, since the user's
code runs only in a supervisor.
"""

import ast
import inspect
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from cluster_tune.execution.supervisor import loading
from cluster_tune.execution.target.fingerprints import sources
from cluster_tune.job import Function


class Signature(NamedTuple):
    """All is false of a function that cannot be seen, such as one that its module imports."""

    takes_cap: bool = False
    lacks_fidelity: bool = False
    yields: bool = False


def signature_of(function: Function, folder: str) -> Signature:
    if call := function.callable:
        try:
            inspect.signature(call).bind_partial(fidelity=1)
            lacks = False
        except (TypeError, ValueError) as error:  # a compiled function may have no signature
            lacks = "fidelity" in str(error)
        forms = (call, inspect.unwrap(call), type(call).__call__)
        yields = any(map(inspect.isgeneratorfunction, forms))
        capped = loading.cap_parameter(call) is not None
    elif definition := sources.function_statement(function.reference, folder):
        given = definition.args
        ordered = reversed([*given.posonlyargs, *given.args])
        pairs = [*zip_longest(ordered, reversed(given.defaults))]
        pairs += zip(given.kwonlyargs, given.kw_defaults, strict=True)
        defaults = {
            name.arg: ast.unparse(default) if default else "None" for name, default in pairs
        }
        capped = bool(re.search(r"^None$|\binf\b", defaults.get("cap", "")))
        lacks = not ("fidelity" in defaults or given.kwarg or definition.decorator_list)
        yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(definition))
    else:
        return Signature()
    return Signature(capped and "cap" not in function.options, lacks, yields)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All below a node, but for the functions that it defines."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield child
            yield from _own_nodes(child)
