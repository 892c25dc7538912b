"""The settings of another tool's scenario, from its file and from the command line."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cluster_tune.errors import InputError, shown, suggestion
from cluster_tune.formats.node import Node
from cluster_tune.job import Budget

DEFAULT_RUNS = 1000

_OFF = ("none", "", "0", "false")
_NAMES_THE_SCENARIO = ("s", "scenario", "scenariofile")
_WITHOUT_VALUE = ("q", "quiet")
_MISSING = "\0"  # in place of a value; no argument can hold it
_COMMANDS = {"check": "check", "onlytest": "test --compare", "init": "init"}


class Settings:
    """Values by a canonical key, with messages in the spelling that the user typed."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._nodes: dict[str, Node] = {}
        self._used: set[str] = set()

    def add(self, key: str, spelling: str, value: object, line: int | None) -> Node:
        self._nodes[key] = Node(
            value, lambda said, _: InputError(said, self.file, line), (spelling,)
        )
        return self._nodes[key]

    def add_option(self, key: str, spelling: str, value: object) -> None:
        """An option from the command line, which overrides the file."""
        self._nodes[key] = Node(value, None, (spelling,))

    def peek(self, key: str) -> Node:
        return self._nodes.get(key, Node(None, lambda said, _: InputError(said, self.file), (key,)))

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


def split_command_line(words: Sequence[str]) -> tuple[Path | None, dict[str, str]]:
    """The file, if one is named, and each option with its value."""
    files, options, rest = [], {}, iter(words)
    for word in rest:
        if not word.startswith("-"):
            files.append(word)
            continue
        option, equals, value = word.partition("=")
        if option.startswith("--") and (command := _COMMANDS.get(folded(option))):
            raise InputError(f"{option} is a command here: use `cluster-tune {command}`")
        if not equals:
            value = "1" if folded(option) in _WITHOUT_VALUE else next(rest, _MISSING)
        if folded(option) in _NAMES_THE_SCENARIO and value != _MISSING:
            files.append(value)
        else:
            options[option] = value
    if len(files) > 1:
        raise InputError(f"expected one job, not {shown(files[0])} and {shown(files[1])}")
    return Path(files[0]) if files else None, options


def check_options(options: Mapping[str, str], known: Mapping[str, str], own: Iterable[str]) -> None:
    """`known` are the scenario's tool's options, folded, and `own` are the command's."""
    for option, value in options.items():
        if folded(option) not in known:
            spelled = ["--" + re.sub("_|(?=[A-Z])", "-", key).lower() for key in known.values()]
            hint = suggestion(option, [*own, *spelled], cutoff=0.7)
            raise InputError(f"no such option: {option}{hint}")
        if value == _MISSING:
            raise InputError(f"the option {option} needs a value")
