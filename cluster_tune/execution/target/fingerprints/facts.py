"""The facts about a target on which its results depend.

Some facts are known for every target: its command, its limits, the files that it names. Others,
whose names end in INFERRED, come from reading its code, such as the solver that a wrapper calls.
That reading may find more in a later release, or less once a file is away, so an inferred fact
counts only where both fingerprints have it.
"""

import hashlib
import importlib
import math
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from cluster_tune.execution.conventions import CONVENTIONS, shell
from cluster_tune.execution.conventions.files import INTERPRETER, Anchored, is_output
from cluster_tune.execution.supervisor import loading
from cluster_tune.execution.target.fingerprints import contents, programs, sources
from cluster_tune.execution.target.fingerprints.description import Description, describe
from cluster_tune.job import Command, Function, Target

CALLABLE = "code of the function"  # the fact that stands for a Python object
INFERRED = ", which it uses"
VARIABLE = "environment variable "  # its value may be a secret, so only a digest is kept
_PLACEHOLDER = re.compile(r"(?<!\$)\{[^}]*\}")
_LARGE_BYTES = 2**28  # a larger file has two facts: its size, and an inferred digest


@dataclass
class _Found:
    """A target's plain facts, the files that it names, and the code that it is seen to use."""

    facts: dict[str, object] = field(default_factory=dict)
    named: list[Path] = field(default_factory=list)
    used: list[Path] = field(default_factory=list)  # in the end, those of both other lists too
    in_options: list[Path] = field(default_factory=list)


def fingerprint(target: Target) -> dict[str, str]:
    """Named facts, the same wherever the job lies. `target_changes` compares them."""
    found = _examine(target)
    facts, named = found.facts, [*found.named, *found.in_options]
    for path in found.named:
        key = f"content of {path.name}"  # which several files may share
        facts[key] = f"{facts.get(key, '')} {_content(path)}".strip()
    large = [path for path in named if _content(path).endswith("bytes")]
    for path in [*large, *(path for path in found.used if path not in named)]:
        if (digest := _content(path, math.inf)) != "unreadable":
            facts[f"content of {_short_name(path, target.folder)}{INFERRED}"] = digest
    return {name: str(fact) for name, fact in facts.items() if fact is not None}


def target_changes(stored: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """How two fingerprints differ, in phrases; none if they are of the same target."""
    old = dict(stored)
    if old.get("cost") == "runtime" and CONVENTIONS[old.get("convention", "template")].of_irace:
        old["cost"] = "reported"  # 0.1.0 had two names for it
    if "command" in new and old.get("command") == os.path.expandvars(new["command"]):
        old["command"] = new["command"]  # 0.1.0 stored the values of a scenario's variables
    changes = []
    for name in {**old, **new}:
        before, after = old.get(name, "none"), new.get(name, "none")
        if before != after and (not name.endswith(INFERRED) or name in old.keys() & new):
            shown = len(before + after) < 300 and not name.startswith(VARIABLE)
            how = f"was {before}, is {after}" if shown else "changed"
            changes.append(f"target '{name}' {how}")
    return changes


def target_files(target: Target) -> list[Path]:
    """The files whose contents are part of the target."""
    return _examine(target).used


def _examine(target: Target) -> _Found:
    program = target.program
    facts: dict[str, object] = {
        "cost": program.cost,
        "cutoff": target.cutoff and float(target.cutoff),
        "cutoff_length": program.cutoff_length,
        "memory_mb": target.memory_mb and float(target.memory_mb),
        "cpus": target.cpus,
        "full fidelity": target.fidelity and float(target.fidelity[1]),
        "area, with the cost of a failure": [target.failure_cost] if target.area else None,
    }
    found = _Found(facts)
    folders, environment = [program.workdir or target.folder, target.folder], dict(os.environ)
    if isinstance(program, Command):
        environment |= program.expanded_environment()
        _note_command(found, program, folders, environment)
    else:
        _note_function(found, program, folders)
    found.used = programs.with_called(
        [*found.named, *found.in_options, *found.used], folders, environment
    )
    return found


def _note_command(
    found: _Found, command: Command, folders: list[str], environment: Mapping[str, str]
) -> None:
    folder, facts = folders[-1], found.facts
    typed = _shell_words(command) if command.shell else command.words
    anchored = Anchored(replace(command, words=tuple(typed), shell=False), folder)
    files = anchored.files
    if program := shutil.which(anchored.words[0], path=environment.get("PATH")):
        files.setdefault(typed[0], program)

    def spelled(words: Iterable[str]) -> str:
        """A file is known by its name and content, so its folder may change."""
        return _relative(" ".join(Path(w).name if w in files else w for w in words), folder)

    facts |= {
        "command": spelled(typed),
        "evaluator": spelled(command.evaluator) or None,
        "convention": command.convention.removeprefix("irace-"),  # as 0.1.0 named it
        "cost pattern": command.pattern,
        "cost_file": command.cost_file,
        "progress": command.progress,
        "success": command.success,
        "params_line": command.params_line if command.has_placeholder("params_file") else None,
        "exit_codes": sorted({0, *command.exit_codes}),  # as in 0.1.0, where 0 was always one
        f"exit code 0{INFERRED}": 0 in command.exit_codes if any(command.exit_codes) else None,
        "boundDigits": command.bound_digits or None,
    }
    facts |= {f"pattern of {name}{INFERRED}": pattern for name, pattern in command.metrics.items()}
    if CONVENTIONS[command.convention].of_irace and command.cost == "runtime":
        facts["cost"] = "reported"  # it is the same number, whether or not runs are capped
    for name in command.environment:
        facts[f"{VARIABLE}{name}"] = _digest(_relative(environment[name], folder))
    # An update of an interpreter should not end a tuning.
    paths = map(Path, dict.fromkeys(files.values()))
    found.named += (path for path in paths if not INTERPRETER.fullmatch(path.name))
    line = _PLACEHOLDER.sub(" ", " ".join(command.words))
    found.used += programs.named_code(line, folders, environment)
    for flag, module in pairwise(typed):
        found.used += sources.own_modules(f"{module}.__main__", folders) if flag == "-m" else ()


def _shell_words(command: Command) -> list[str]:
    """A shell's call as words. Only paths are expanded, since another variable may be secret."""
    words = shell.split(command.words[0])
    if not CONVENTIONS[command.convention].of_irace:
        expanded = (os.path.expanduser(os.path.expandvars(word)) for word in words)  # noqa: PTH111
        words = [new if new[:1] == "/" else old for old, new in zip(words, expanded, strict=True)]
    return ["env", *words] if re.match(r"\w+=", words[0]) else words


def _note_function(found: _Found, function: Function, folders: list[str]) -> None:
    folder, facts = folders[-1], found.facts
    if function.reference.startswith("cluster_tune."):  # it runs another language's code
        facts["option code"] = describe(function.options.get("code"))
        return
    for name, value in function.options.items():
        known = value if is_output(name) else _by_content(value, found.in_options)
        facts[f"option {name}"] = _relative(describe(known), folder)
    if function.callable:
        description = Description(function.callable)
        facts[CALLABLE] = _digest(description.text)
        for file, names in description.definitions.items():
            facts[f"code in {file.name}{INFERRED}"] = _digest(sources.definitions(file, names))
        for module in sorted(description.modules):
            found.used += sources.own_modules(module, [*(p or "." for p in sys.path), *folders])
        found.used += programs.named_code("\n".join(description.texts), folders, os.environ)
    elif ":" in function.reference:
        place, module, name = loading.split_reference(function.reference, folder)
        source = sources.source_file(module, [place, *sys.path])
        facts["function"] = f"{module}:{name}"
        found.named += sources.with_local_imports(source, place) if source else []
        found.used += sources.own_modules(module, [place, *sys.path])
    else:
        facts["builtin"] = function.reference
        facts["revision of the builtin"] = _revision(loading.builtin_module(function.reference))


def _by_content(option: object, files: list[Path]) -> object:
    """An option with its files known by name and content. They are also added to `files`."""
    if isinstance(option, dict):
        return {key: _by_content(value, files) for key, value in option.items()}
    if isinstance(option, list):
        return [_by_content(item, files) for item in option]
    if isinstance(option, str) and option.startswith("/") and os.path.isfile(option):  # noqa: PTH113
        files.append(Path(option))
        return f"{Path(option).name} (content {_content(Path(option))})"
    return option


def _revision(module: str) -> object:
    """Read from the source where it is a plain number, since an import would load numba."""
    source = sources.source_file(module, None)
    if source and (stated := re.search(rb"^REVISION *= *(\d+) *(#|$)", source.read_bytes(), re.M)):
        return int(stated[1])
    return importlib.import_module(module).REVISION


def _short_name(path: Path, folder: str) -> str:
    """Enough of a path to tell it from others, and no more than survives a move."""
    return (
        str(path.relative_to(folder)) if path.is_relative_to(folder) else "/".join(path.parts[-2:])
    )


def _relative(text: str, folder: str) -> str:
    return text.replace(f"{folder}/", "") if folder != "/" else text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _content(path: Path, most_bytes: float = _LARGE_BYTES) -> str:
    """A file's digest, or only its size if it is large."""
    try:
        size = path.stat().st_size
        return f"{size} bytes" if size > most_bytes else contents.digest(path)
    except OSError:
        return "unreadable"
