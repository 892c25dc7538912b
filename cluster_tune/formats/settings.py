"""The settings of another tool's scenario, and which of them were used."""

import re
from collections.abc import Mapping
from pathlib import Path

from cluster_tune.formats.node import Document, Node
from cluster_tune.job import Budget

DEFAULT_RUNS = 1000

_OFF = ("none", "", "0", "false")


class Settings:
    """Values by a canonical key, with messages in the spelling that the user typed."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._lines: dict[str | int, int | None] = {}
        self._document = Document(file, lambda keys: self._lines.get(keys[0]))
        self._nodes: dict[str, Node] = {}
        self._used: set[str] = set()

    def add(self, key: str, spelling: str, value: object, line: int | None) -> Node:
        self._nodes[key], self._lines[spelling] = Node(value, self._document, (spelling,)), line
        return self._nodes[key]

    def add_option(self, key: str, spelling: str, value: object) -> None:
        """An option from the command line, which overrides the file."""
        self._nodes[key] = Node(value, None, (spelling,))

    def peek(self, key: str) -> Node:
        return self._nodes.get(key, Node(None, self._document, (key,)))

    def __getitem__(self, key: str) -> Node:
        self._used.add(key)
        return self.peek(key)

    def mark_used(self, *keys: str) -> None:
        self._used.update(keys)

    def refuse(self, reasons: Mapping[str, str]) -> None:
        """Refuse each of these settings unless it is off."""
        for key, reason in reasons.items():
            if str((node := self[key]).value).lower() not in _OFF:
                raise node.error(f"'{node.name}' is not supported: {reason}")

    def unused(self) -> list[Node]:
        return [node for key, node in self._nodes.items() if key not in self._used and node]

    def notices(self) -> list[str]:
        names = ", ".join(node.name for node in self.unused())
        return [f"These settings are not used: {names}."] if names else []


def folded(key: str) -> str:
    """A setting's name without letter case, dashes or underscores."""
    return re.sub("[-_]", "", key.lower())


def scenario_budget(runs: int | None, seconds: float | None, notices: list[str]) -> Budget:
    """The other tools also take their budget from the command line, so a file may have none."""
    if runs or seconds:
        return Budget(runs, seconds)
    notices.append(f"The scenario sets no budget, so the default is {DEFAULT_RUNS} runs.")
    return Budget(DEFAULT_RUNS)
