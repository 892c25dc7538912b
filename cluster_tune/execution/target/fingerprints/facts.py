"""The facts about a target on which its results depend.

Some facts are known for every target, such as its command and its limits. Others come from looking
at files, such as the solver that a wrapper calls. That may find more in a later release, or less
once a file is away, so a file's content, and any INFERRED fact, counts only where both have it.
"""

import hashlib
import importlib
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from cluster_tune.execution.conventions import CONVENTIONS, shell
from cluster_tune.execution.conventions.files import INTERPRETER, Anchored, is_output
from cluster_tune.execution.supervisor import loading
from cluster_tune.execution.target.fingerprints import contents, programs, sources
from cluster_tune.execution.target.fingerprints.description import Description, short_name
from cluster_tune.job import Command, Function, Target

CALLABLE = "code of the function"  # the fact that stands for a Python object
INFERRED = ", which it uses"
VARIABLE = "environment variable "  # its value may be a secret, so only a digest is kept
_CONTENT = "content of "
_PLACEHOLDER = re.compile(r"(?<!\$)\{[^}]*\}")
WRITTEN = "written by the runs"  # in place of the digest of a file that is no part of the target


class Fingerprint:
    """A target's named `facts`, which are the same wherever the job lies, and its `files`.

    `stored` are the facts from an earlier time, which `changes` compares with these.
    """

    def __init__(self, target: Target, stored: Mapping[str, str] | None = None) -> None:
        self._target, self._stored, program = target, _in_todays_terms(stored or {}), target.program
        self._folders = [program.workdir or target.folder, target.folder]
        self._environment = dict(os.environ)
        self._named: list[Path] = []  # in the command, which knows them by their names alone
        self._used: list[Path] = []
        self.guessed: list[Path] = []  # files that a Python object's texts name
        facts: dict[str, object] = {
            "cost": program.cost,
            "cutoff": target.cutoff and float(target.cutoff),
            "cutoff_length": program.cutoff_length,
            "memory_mb": target.memory_mb and float(target.memory_mb),
            "cpus": target.cpus,
            "full fidelity": target.fidelity and float(target.fidelity[1]),
            "area, with the cost of a failure": [target.failure_cost] if target.area else None,
        }
        facts |= self._command(program) if isinstance(program, Command) else self._function(program)
        self.facts = {name: str(fact) for name, fact in facts.items() if fact is not None}
        self.files: dict[str, str] = {}  # the name of each one's fact, by path
        known = [*self._named, *self._used, *self.guessed]
        for path in programs.with_called(known, self._folders, self._environment):
            named = path in self._named
            name = _CONTENT + (path.name if named else short_name(path, target.folder))
            made = named and stored and "command" in stored and name not in stored
            if self._stored.get(name) == WRITTEN or (made and not programs.is_code(path)):
                self.facts[name] = WRITTEN
                continue
            with suppress(OSError):  # several files may share a name
                self.facts[name] = f"{self.facts.get(name, '')} {contents.digest(path)}".strip()
                self.files[str(path)] = name

    @property
    def changes(self) -> list[str]:
        stored, program = dict(self._stored), self._target.program
        function = program.callable if isinstance(program, Function) else None
        differs = function and stored.get(CALLABLE) != self.facts.get(CALLABLE)
        if differs and stored.get(CALLABLE) == _digest(Description(function).text):  # format 2's
            stored[CALLABLE] = self.facts[CALLABLE]
        return target_changes(stored, self.facts)

    def _command(self, command: Command) -> dict[str, object]:
        folders, folder, environment = self._folders, self._target.folder, self._environment
        environment |= command.expanded_environment()
        typed = _shell_words(command) if command.shell else command.words
        anchored = Anchored(replace(command, words=tuple(typed), shell=False), folder)
        files = anchored.files
        if program := shutil.which(anchored.words[0], path=environment.get("PATH")):
            files.setdefault(typed[0], program)

        def spelled(words: Iterable[str]) -> str:
            """A file is known by its name, so its folder may change. Runs may make one."""
            before, found = self._stored.get("command", "").split(), []
            for word in words:
                name, whole = Path(word).name, _relative(word, folder)
                is_file = word in files or f"{_CONTENT}{name}" in self._stored
                found.append(name if is_file and whole not in before else whole)
            return " ".join(found)

        facts: dict[str, object] = {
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
        facts |= {
            f"pattern of {name}{INFERRED}": pattern for name, pattern in command.metrics.items()
        }
        if CONVENTIONS[command.convention].of_irace and command.cost == "runtime":
            facts["cost"] = "reported"  # it is the same number, whether or not runs are capped
        for name in command.environment:
            facts[f"{VARIABLE}{name}"] = _digest(_relative(environment[name], folder))
        # An update of an interpreter should not end a tuning.
        paths = map(Path, dict.fromkeys(files.values()))
        self._named += (path for path in paths if not INTERPRETER.fullmatch(path.name))
        line = _PLACEHOLDER.sub(" ", " ".join(command.words))
        self._used += programs.named_code(line, folders, environment)
        for flag, module in pairwise(typed):
            self._used += sources.own_modules(f"{module}.__main__", folders) if flag == "-m" else ()
        return facts

    def _function(self, function: Function) -> dict[str, object]:
        folder, facts = self._target.folder, dict[str, object]()
        if function.reference.startswith("cluster_tune."):  # it runs another language's code
            return {"option code": Description(function.options.get("code")).text}
        for name, value in function.options.items():
            known = value if is_output(name) else _by_content(value, self._named)
            facts[f"option {name}"] = _relative(Description(known).text, folder)
        if function.callable:
            description = Description(function.callable, folder)
            facts[CALLABLE] = _digest(description.text)
            for file, names in description.definitions.items():
                facts[f"code in {file.name}{INFERRED}"] = _digest(sources.definitions(file, names))
            for module in sorted(description.modules):
                self._used += sources.own_modules(module, [*(p or "." for p in sys.path), folder])
            texts = description.texts
            self._used += programs.named_code("\n".join(texts), self._folders, os.environ)
            paths = (Path(folder, text) for text in texts if not text.endswith(".py"))
            self.guessed = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113
        elif ":" in function.reference:
            place, module, name = loading.split_reference(function.reference, folder)
            facts["function"] = f"{module}:{name}"
            self._folders.append(place)
            self._named += filter(None, [sources.source_file(module, [place, *sys.path])])
            self._used += sources.own_modules(module, [place, *sys.path])
        else:
            facts["builtin"] = function.reference
            facts["revision of the builtin"] = _revision(loading.builtin_module(function.reference))
        return facts


def fingerprint(target: Target) -> dict[str, str]:
    return Fingerprint(target).facts


def _in_todays_terms(facts: Mapping[str, str]) -> dict[str, str]:
    """Earlier formats had two kinds of fact on files, and knew a large one by its size."""
    found = {}
    for name, fact in facts.items():
        if not name.startswith(_CONTENT):
            found[name] = fact
        elif not fact.endswith(("bytes", "unreadable")):
            found[name.removesuffix(INFERRED)] = fact
    if found.get("cost") == "runtime" and CONVENTIONS[found.get("convention", "template")].of_irace:
        found["cost"] = "reported"
    return found


def target_changes(stored: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """How two fingerprints differ, in phrases; none if they are of the same target."""
    old, new, changes = _in_todays_terms(stored), _in_todays_terms(new), []
    if "command" in new and old.get("command") == os.path.expandvars(new["command"]):
        old["command"] = new["command"]  # format 1 stored the values of a scenario's variables
    for name in {**old, **new}:
        before, after = old.get(name, "none"), new.get(name, "none")
        if name.startswith(_CONTENT):
            same = {"none", WRITTEN} & {before, after} or set(after.split()) <= set(before.split())
        else:
            same = before == after or (name.endswith(INFERRED) and "none" in (before, after))
        if not same and name == CALLABLE:
            changes.append("the code of the function, or a value that it reads, has changed")
        elif not same:
            shown = len(before + after) < 300 and not name.startswith(VARIABLE)
            changes.append(f"target '{name}' {f'was {before}, is {after}' if shown else 'changed'}")
    return changes


def _shell_words(command: Command) -> list[str]:
    """A shell's call as words. Only paths are expanded, since another variable may be secret."""
    words = shell.split(command.words[0])
    if not CONVENTIONS[command.convention].of_irace:
        expanded = (os.path.expanduser(os.path.expandvars(word)) for word in words)  # noqa: PTH111
        words = [new if new[:1] == "/" else old for old, new in zip(words, expanded, strict=True)]
    return ["env", *words] if re.match(r"\w+=", words[0]) else words


def _by_content(option: object, files: list[Path]) -> object:
    """An option with its files known by name and content. They are also added to `files`."""
    if isinstance(option, dict):
        return {key: _by_content(value, files) for key, value in option.items()}
    if isinstance(option, list):
        return [_by_content(item, files) for item in option]
    if isinstance(option, str) and option.startswith("/") and os.path.isfile(option):  # noqa: PTH113
        files.append(Path(option))
        size = Path(option).stat().st_size  # a large file's digest is only among the files' facts
        content = f"{size} bytes" if size > 2**28 else contents.digest(option)
        return f"{Path(option).name} (content {content})"
    return option


def _revision(module: str) -> object:
    """Read from the source where it is a plain number, since an import would load numba."""
    source = sources.source_file(module, None)
    if source and (stated := re.search(rb"^REVISION *= *(\d+) *(#|$)", source.read_bytes(), re.M)):
        return int(stated[1])
    return importlib.import_module(module).REVISION


def _relative(text: str, folder: str) -> str:
    return text.replace(f"{folder}/", "") if folder != "/" else text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
