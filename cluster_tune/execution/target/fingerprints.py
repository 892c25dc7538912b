"""The facts about a target on which its results depend."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from cluster_tune.execution.conventions.files import INTERPRETER, Anchored, is_output
from cluster_tune.execution.supervisor import loading
from cluster_tune.execution.target.description import describe
from cluster_tune.execution.target.sources import source_file, with_local_imports
from cluster_tune.job import Command, Function, Target

CALLABLE = "code of the function"  # the fact that stands for a Python object
_MAX_HASHED_BYTES = 2**28  # a larger file, such as a database, is known by its size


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
    environment = command.expanded_environment()
    if found := shutil.which(anchored.words[0], path=environment.get("PATH")):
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
        expanded = _relative(environment[name], folder)
        fact = expanded if environment[name] == value else f"{value} ({_digest(expanded)})"
        facts[f"environment variable {name}"] = fact
    # An update of an interpreter should not end a tuning.
    paths = map(Path, dict.fromkeys(files.values()))
    return facts | _contents(path for path in paths if not INTERPRETER.fullmatch(path.name))


def _function(function: Function, folder: str) -> dict[str, object]:
    facts: dict[str, object] = {}
    for name, value in function.options.items():
        known = value if is_output(name) else _by_content(value)
        facts[f"option {name}"] = _relative(describe(known), folder)
    if function.callable:
        return facts | {CALLABLE: _digest(describe(function.callable))}
    if ":" in function.reference:
        place, module, name = loading.split_reference(function.reference, folder)
        source = source_file(module, [place, *sys.path])
        files = with_local_imports(source, place) if source else []
        return facts | {"function": f"{module}:{name}"} | _contents(files)
    return facts | {
        "builtin": function.reference,
        "revision of the builtin": _revision(loading.builtin_module(function.reference)),
    }


def _by_content(option: object) -> object:
    """An option, with each file that it names known by its name and content, not its folder."""
    if isinstance(option, dict):
        return {key: _by_content(value) for key, value in option.items()}
    if isinstance(option, list):
        return [_by_content(item) for item in option]
    if isinstance(option, str) and option.startswith("/") and os.path.isfile(option):  # noqa: PTH113
        return f"{Path(option).name} (content {_digest_file(Path(option))})"
    return option


def _revision(module: str) -> object:
    """Read from the source where it is a plain number, since an import would load numba."""
    source = source_file(module, None)
    if source and (stated := re.search(rb"^REVISION *= *(\d+) *(#|$)", source.read_bytes(), re.M)):
        return int(stated[1])
    __import__(module)
    return sys.modules[module].REVISION


def _contents(files: Iterable[Path]) -> dict[str, object]:
    facts: dict[str, object] = {}
    for path in files:
        key = f"content of {path.name}"
        facts[key] = f"{facts.get(key, '')} {_digest_file(path)}".strip()
    return facts


def _relative(text: str, folder: str) -> str:
    return text.replace(f"{folder}/", "") if folder != "/" else text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _digest_file(path: Path) -> str:
    try:
        if (size := path.stat().st_size) > _MAX_HASHED_BYTES:
            return f"{size} bytes"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"
