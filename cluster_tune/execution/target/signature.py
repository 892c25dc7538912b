"""What a Python target takes and gives. Its module is read and not imported, since the user's
code runs only in a supervisor.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from cluster_tune.execution.supervisor import loading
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
    elif definition := _function_statement(function.reference, folder):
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


def _function_statement(reference: str, folder: str) -> ast.FunctionDef | None:
    """The `def` statement of a `Function.reference`, if its own module holds one."""
    if ":" in reference:
        place, module, name = loading.split_reference(reference, folder)
        source = source_file(module, [place, *sys.path])
    else:
        source, name = source_file(loading.builtin_module(reference), None), "run"
    statements = parsed(source).body if source else []
    functions = [node for node in statements if isinstance(node, ast.FunctionDef)]
    return next((node for node in reversed(functions) if node.name == name), None)


def source_file(module: str, path: list[str] | None) -> Path | None:
    """Find a module without running it or its packages."""
    top, *rest = module.split(".")
    finders = (finder.find_spec(top, None) for finder in sys.meta_path)
    spec = (path and PathFinder.find_spec(top, path)) or next(filter(None, finders), None)
    for name in rest:
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def parsed(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # loading it will say so
        return ast.Module([], [])
