"""Reads a Python target's source files, without running any of them."""

import ast
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from cluster_tune.execution.supervisor import loading


def function_statement(reference: str, folder: str) -> ast.FunctionDef | None:
    """The `def` statement of a `Function.reference`, if its own module holds one."""
    if ":" in reference:
        place, module, name = loading.split_reference(reference, folder)
        source = source_file(module, [place, *sys.path])
    else:
        source, name = source_file(loading.builtin_module(reference), None), "run"
    statements = _parsed(source).body if source else []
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


def with_imports(
    source: Path, folders: Sequence[str], environment: Mapping[str, str]
) -> Iterator[Path]:
    """The user's own modules and packages that a file imports directly, wherever they lie."""
    nodes = list(ast.walk(_parsed(source)))
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    # A text may be a folder that it adds to `sys.path`.
    added = [os.path.join(source.parent, text) for text in texts if 0 < len(text) < 200]  # noqa: PTH118
    path = [
        *folders,
        *filter(os.path.isdir, added),
        *environment.get("PYTHONPATH", "").split(":"),
        *sys.path,
    ]
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from own_modules(alias.name, path)
        elif isinstance(node, ast.ImportFrom) and node.level < len(source.parts):
            places = [str(source.parents[node.level - 1])] if node.level else path
            for alias in node.names:
                yield from own_modules(f"{node.module or ''}.{alias.name}".strip("."), places)


def own_modules(module: str, path: Sequence[str]) -> Iterator[Path]:
    """The files of a module and of the packages above it, unless they are installed libraries."""
    names = module.split(".")
    if names[0] in sys.stdlib_module_names or names[0].startswith("cluster_tune"):
        return
    for name in names:
        spec = PathFinder.find_spec(name, [entry for entry in path if entry])
        if spec is None or "-packages" in (spec.origin or ""):
            return
        if spec.origin and spec.has_location:
            yield Path(spec.origin)
        if spec.submodule_search_locations is None:
            return
        path = [str(Path(entry, name)) for entry in path]


def definitions(source: Path, names: Collection[str]) -> str:
    """The statements in a module that define these names, without their comments and layout."""
    statements = _parsed(source).body
    return "".join(ast.unparse(each) for each in statements if set(names) & _defined_by(each))


def _defined_by(statement: ast.stmt) -> set[str]:
    if hasattr(statement, "name"):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _parsed(source: Path) -> ast.Module:
    try:
        return ast.parse(source.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # loading it will say so
        return ast.Module([], [])
