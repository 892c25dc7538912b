"""Reads a Python target's source files, without running any of them."""

import ast
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from cluster_tune.execution.supervisor import loading


def definition(reference: str, folder: str) -> ast.FunctionDef | None:
    """The `def` statement of a `Function.reference`, if its own module holds one."""
    if ":" in reference:
        place, module, name = loading.split_reference(reference, folder)
        source = source_file(module, [place, *sys.path])
    else:
        source, name = source_file(loading.builtin_module(reference), None), "run"
    try:
        statements = ast.parse(source.read_bytes()).body if source else []
    except (OSError, SyntaxError, ValueError):  # loading it will say so
        return None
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


def with_local_imports(source: Path, folder: str) -> list[Path]:
    """A module's file, and those that it imports from the job's folder, however indirectly."""
    files = [source]
    for file in files:
        try:
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
        except (OSError, SyntaxError, ValueError):  # loading it will say so
            continue
        for node in nodes:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            base = Path(folder)
            if isinstance(node, ast.ImportFrom):
                base = file.parents[node.level - 1] if 0 < node.level < len(file.parts) else base
                base = base.joinpath(*(node.module or "").split("."))
            for stem in (base, *(base.joinpath(*alias.name.split(".")) for alias in node.names)):
                found = (Path(f"{stem}.py"), stem / "__init__.py")
                files += [path for path in found if path not in files and path.is_file()]
    return files
