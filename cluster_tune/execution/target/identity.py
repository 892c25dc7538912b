"""The facts about a target on which its results depend."""

import dis
import functools
import hashlib
import inspect
import json
import re
import shutil
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from cluster_tune.execution.target import loading
from cluster_tune.execution.target.files import INTERPRETER, Anchored
from cluster_tune.job import Command, Function, Target

_MAX_DEPTH = 8  # of the values and functions that a callable refers to


def fingerprint(target: Target) -> dict[str, str]:
    """Named facts, the same wherever the job lies. Results belong together only if all agree."""
    program = target.program
    facts: dict[str, object] = {
        "cost": program.cost,
        "cutoff": target.cutoff and float(target.cutoff),
        "memory_mb": target.memory_mb and float(target.memory_mb),
        "cpus": target.cpus,
    }
    if isinstance(program, Command):
        facts |= _command(program, target.folder)
    else:
        facts |= _function(program, target.folder)
    return {name: str(fact) for name, fact in facts.items() if fact is not None}


def _command(command: Command, folder: str) -> dict[str, object]:
    anchored = Anchored(command, folder)
    files = dict(anchored.files)
    if found := shutil.which(anchored.words[0], path=command.environment.get("PATH")):
        files.setdefault(command.words[0], found)
    # A file is known by its name and content, so its folder may change.
    words = [Path(word).name if word in files else word for word in command.words]
    facts: dict[str, object] = {
        "command": _relative(" ".join(words), folder),
        "convention": command.convention,
        "cost pattern": command.pattern,
        "cost_file": command.cost_file,
        "exit_codes": sorted({0, *command.exit_codes}),
        "cutoff_length": command.cutoff_length,
        "boundDigits": command.bound_digits or None,
    }
    for name, value in command.environment.items():
        facts[f"environment variable {name}"] = _relative(value, folder)
    for path in map(Path, dict.fromkeys(files.values())):
        if not INTERPRETER.fullmatch(path.name):  # whose updates should not end a tuning
            key = f"content of {path.name}"
            facts[key] = f"{facts.get(key, '')} {_digest_file(path)}".strip()
    return facts


def _function(function: Function, folder: str) -> dict[str, object]:
    facts: dict[str, object] = {
        f"option {name}": _relative(_describe(value, set()), folder)
        for name, value in function.options.items()
    }
    if function.callable:
        return facts | {"code of the function": _digest(_describe(function.callable, set()))}
    if ":" in function.reference:
        place, module, name = loading.split_reference(function.reference, folder)
        source = _source_file(module, [place, *sys.path])
        content = source and _digest_file(source)
        return facts | {"function": f"{module}:{name}", f"content of module {module}": content}
    return facts | {
        "builtin": function.reference,
        "revision of the builtin": _revision(loading.builtin_module(function.reference)),
    }


def _revision(module: str) -> object:
    """Read from the source where it is a plain number, since an import would load numba."""
    source = _source_file(module, None)
    if source and (stated := re.search(rb"^REVISION *= *(\d+) *(#|$)", source.read_bytes(), re.M)):
        return int(stated[1])
    __import__(module)
    return sys.modules[module].REVISION


def _source_file(module: str, path: list[str] | None) -> Path | None:
    """Find a module without running it or its packages."""
    top, *rest = module.split(".")
    finders = (finder.find_spec(top, None) for finder in sys.meta_path)
    spec = (path and PathFinder.find_spec(top, path)) or next(filter(None, finders), None)
    for name in rest:
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin and spec.has_location else None


def _describe(value: Any, seen: set[int], depth: int = 0) -> str:
    """Text that is the same in every process, and that follows a function to what it uses."""
    if value is None or isinstance(value, bool | int | float | complex | bytes | range):
        return repr(value)
    if isinstance(value, str | Path):
        return json.dumps(str(value), ensure_ascii=False)
    if isinstance(value, ModuleType | type):
        return value.__name__
    if id(value) in seen or depth > _MAX_DEPTH:
        return "…"
    inner = functools.partial(_describe, seen=seen | {id(value)}, depth=depth + 1)
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{inner(k)}: {inner(v)}" for k, v in value.items())) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(inner, value))) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inner, value)) + "]"
    if isinstance(value, functools.partial):
        return inner((value.func, value.args, value.keywords))
    if isinstance(value, CodeType):
        return _digest(inner((value.co_code, value.co_consts, value.co_names)))
    if inspect.ismethod(value):
        return inner((value.__func__, value.__self__))
    if inspect.isfunction(function := inspect.unwrap(value) if callable(value) else None):
        return inner(_ingredients(function))
    if hasattr(value, "tobytes") and not getattr(getattr(value, "dtype", 0), "hasobject", True):
        return f"array {hashlib.sha256(value.tobytes()).hexdigest()[:16]}"
    if callable(value) and inspect.isfunction(call := type(value).__call__):
        return inner((call, getattr(value, "__dict__", None)))
    return type(value).__name__


def _ingredients(function: Any) -> object:
    """A function's code and defaults, and the constants and functions that it uses.

    Lists, dictionaries and other objects are left out, since they may be caches or counters.
    """
    if "site-packages" in function.__code__.co_filename:
        return function.__code__
    codes, used = [function.__code__], dict(inspect.getclosurevars(function).nonlocals)
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        names = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
        used |= {name: function.__globals__.get(name) for name in names}
    constants = {
        name: value
        for name, value in used.items()
        if isinstance(value, int | float | tuple)
        or (isinstance(value, str) and not value.startswith("/"))
        or (callable(value) and getattr(value, "__module__", None) == function.__module__)
    }
    return function.__code__, function.__defaults__, function.__kwdefaults__, constants


def _relative(text: str, folder: str) -> str:
    return text.replace(f"{folder}/", "") if folder != "/" else text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _digest_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"
