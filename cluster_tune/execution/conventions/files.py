"""Finds the files that a target names, since a run does not start in the job's folder."""

import os
import re
import shlex
from pathlib import Path

from cluster_tune.execution.conventions import shell
from cluster_tune.job import Command

INTERPRETER = re.compile(
    "|".join(shell.SHELLS) + r"|python[\d.]*|perl|ruby|Rscript|julia|java|node|env|nice|timeout"
)
_OUTPUT_FLAG = re.compile(r"(-o|--?(out|output|log)[-_]?(file|dir|path)?)=?")


def is_output(option: str) -> bool:
    """Whether a function's option says where to write, by the rule for a command's flags."""
    return bool(_OUTPUT_FLAG.fullmatch(f"--{option}"))


class Anchored:
    """A command's `words` and `evaluator`, with the words that name files made absolute.

    `files` maps each such file, as it was typed, to its path.
    """

    def __init__(self, command: Command, folder: str) -> None:
        self._command = command
        self._bases = [Path(base) for base in (command.workdir, folder) if base]
        self.files: dict[str, str] = {}
        self.words = command.words if command.shell else self._words(command.words)
        if command.shell:  # it may change folder, so its files are only noted
            self._script(command.words[0])
        self.evaluator = self._words(command.evaluator)

    def _words(self, typed: tuple[str, ...]) -> tuple[str, ...]:
        script = shell.script_position(typed)
        return tuple(
            self._script(word) if i == script else self._word(word, typed[i - 1] if i else None)
            for i, word in enumerate(typed)
        )

    def _script(self, script: str) -> str:
        pieces = shell.WORD.split(script)
        typed = list(pieces)
        for i in range(1, len(pieces), 2):
            gap = typed[i - 1].rstrip(" \t")
            if not gap.endswith(">") and not re.search(r"""['"$\\]""", typed[i]):
                starts_command = i == 1 or gap.endswith(tuple(";|&(\n"))
                pieces[i] = self._word(typed[i], None if starts_command else typed[i - 2], True)
        return "".join(pieces)

    def _word(self, word: str, previous: str | None, in_script: bool = False) -> str:
        """`previous` is None for a program's name."""
        flag, name = re.findall(r"(-[^=]*=|)(.*)", word, re.DOTALL)[0]
        if name == self._command.cost_file or _OUTPUT_FLAG.fullmatch(flag or previous or ""):
            return word
        base = self._base(name, previous)
        if base is None:
            return word
        prefix = shlex.quote(f"{base}/") if in_script else f"{base}/"
        if not self._command.is_wrapper:
            prefix = prefix.replace("{", "{{").replace("}", "}}")
        return word if name.startswith("/") else f"{flag}{prefix}{name.removeprefix('./')}"

    def _base(self, name: str, previous: str | None) -> Path | None:
        """The folder from which `name` leads to something, noting it if that is a file."""
        known = name.partition("{")[0]
        # A bare word such as `train` is more often a value than the file of that name.
        runs_it = previous is None or INTERPRETER.fullmatch(previous.rpartition("/")[2])
        for base in self._bases:
            if known != name:
                if "/" in known and os.path.isdir(base / known.rpartition("/")[0]):  # noqa: PTH112
                    return base
            elif os.path.isfile(base / name):  # noqa: PTH113 (Path raises on a very long word)
                if previous is None and "/" not in name and not os.access(base / name, os.X_OK):
                    continue
                if runs_it or "." in name or "/" in name:
                    self.files[name] = str(base / name)
                    return base
            elif "/" in name and os.path.isdir(base / name):  # noqa: PTH112
                return base
        # A program that is missing is reported where the user expects it to be.
        return self._bases[-1] if previous is None and known.startswith(("./", "../")) else None
