"""The facts about a target on which its results depend.

Some facts are known for every target, such as its command and its limits. Others come from looking
at files, such as the solver that a wrapper calls. That may find more in a later release, or less
once a file is away, so a file's content, and any inferred fact, counts only where both have it.
"""

import hashlib
import importlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from cluster_tune.execution.conventions import CONVENTIONS, shell
from cluster_tune.execution.conventions.files import INTERPRETER, Anchored, is_output
from cluster_tune.execution.supervisor import loading
from cluster_tune.execution.target.signature import source_file
from cluster_tune.identity import contents, programs
from cluster_tune.identity.description import Description, short_name
from cluster_tune.job import Command, Function, Target

CALLABLE = "code of the function"  # the fact that stands for a Python object
_INFERRED, _CONTENT = ", which it uses", "content of "
_VARIABLE = "environment variable "  # its value may be a secret, so only a digest is kept
_WRITTEN = "written by the runs"  # in place of the digest of a file that is no part of the target


class Fingerprint:
    """A target's named `facts`, which are the same wherever the job lies, and its `files`.

    `stored` are the facts from an earlier time, which `changes` compares with these.
    """

    def __init__(self, target: Target, stored: Mapping[str, str] | None = None) -> None:
        self._target, self._stored, program = target, stored or {}, target.program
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
            if self._stored.get(name) == _WRITTEN or (made and not programs.is_code(path)):
                self.facts[name] = _WRITTEN
                continue
            with suppress(OSError):  # several files may share a name
                digest = contents.read(str(path))["whole"]
                self.facts[name] = f"{self.facts.get(name, '')} {digest}".strip()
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
            f"exit code 0{_INFERRED}": 0 in command.exit_codes if any(command.exit_codes) else None,
            "boundDigits": command.bound_digits or None,
        }
        facts |= {f"pattern of {name}{_INFERRED}": text for name, text in command.metrics.items()}
        if CONVENTIONS[command.convention].of_irace and command.cost == "runtime":
            facts["cost"] = "reported"  # it is the same number, whether or not runs are capped
        for name in command.environment:
            facts[f"{_VARIABLE}{name}"] = _digest(_relative(environment[name], folder))
        # An update of an interpreter should not end a tuning.
        paths = map(Path, dict.fromkeys(files.values()))
        self._named += (path for path in paths if not INTERPRETER.fullmatch(path.name))
        line = re.sub(r"(?<!\$)\{[^}]*\}", " ", " ".join(command.words))  # less placeholders
        self._used += programs.named_code(line, folders, environment)
        for module in (after for flag, after in pairwise(typed) if flag == "-m"):
            self._used += programs.own_modules(f"{module}.__main__", folders)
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
                code = programs.definitions(file, names)
                facts[f"code in {file.name}{_INFERRED}"] = _digest(code)
            for module in sorted(description.modules):
                self._used += programs.own_modules(module, [*(p or "." for p in sys.path), folder])
            texts = description.texts
            self._used += programs.named_code("\n".join(texts), self._folders, os.environ)
            paths = (Path(folder, text) for text in texts if not text.endswith(".py"))
            self.guessed = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113
        elif ":" in function.reference:
            place, module, name = loading.split_reference(function.reference, folder)
            facts["function"] = f"{module}:{name}"
            self._folders.append(place)
            self._named += filter(None, [source_file(module, [place, *sys.path])])
            self._used += programs.own_modules(module, [place, *sys.path])
        else:
            facts["builtin"] = function.reference
            facts["revision of the builtin"] = _revision(loading.builtin_module(function.reference))
        return facts


class Watch:
    """Notices when files change while a tuning runs, from what they were when last read.

    A target also writes files that it names, such as its statistics. So `written` gets a new fact
    for any data that the very first runs change, that only grows, or that is only guessed at.
    """

    def __init__(
        self,
        target: Fingerprint,
        instances: Mapping[str, str],
        written: Callable[[dict[str, str]], None],
    ) -> None:
        self._target, self._instances, self._written = target, instances, written
        self._known, self._looks = dict(contents.last_read), 0

    def changed(self, instances: Iterable[str]) -> str | None:
        """Say which of the target's files, or of these instances, now holds something else.

        It costs one `stat` for each. A file that is missing or unreadable has not changed.
        """
        self._looks += 1
        used = {self._instances[name] for name in instances if name in self._instances}
        for path in self._known.keys() & {*self._target.files, *used}:
            with suppress(OSError):
                if contents.read(path)["whole"] == self._known[path]["whole"]:
                    continue
                is_data = not (path in self._instances.values() or programs.is_code(Path(path)))
                excused = self._looks == 1 or Path(path) in self._target.guessed
                if not (is_data and (excused or contents.has_only_grown(path, self._known[path]))):
                    return f"the content of {path} has changed"
                del self._known[path]
                self._written({self._target.files[path]: _WRITTEN})
        return None


def target_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """How two fingerprints differ, in phrases; none if they are of the same target."""
    changes = []
    for name in {**old, **new}:
        before, after = old.get(name, "none"), new.get(name, "none")
        if name.startswith(_CONTENT):
            unknown = not {"none", _WRITTEN}.isdisjoint((before, after))
            same = unknown or set(after.split()) <= set(before.split())
        else:
            same = before in (after, os.path.expandvars(after))  # format 1 held variables' values
            same |= name.endswith(_INFERRED) and "none" in (before, after)
        if not same and name == CALLABLE:
            changes.append("the code of the function, or a value that it reads, has changed")
        elif not same:
            shown = len(before + after) < 300 and not name.startswith(_VARIABLE)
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
        content = f"{size} bytes" if size > 2**28 else contents.read(option)["whole"]
        return f"{Path(option).name} (content {content})"
    return option


def _revision(module: str) -> object:
    """Read from the source where it is a plain number, since an import would load numba."""
    source = source_file(module, None)
    if source and (stated := re.search(rb"^REVISION *= *(\d+) *(#|$)", source.read_bytes(), re.M)):
        return int(stated[1])
    return importlib.import_module(module).REVISION


def _relative(text: str, folder: str) -> str:
    return text.replace(f"{folder}/", "") if folder != "/" else text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
