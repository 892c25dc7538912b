"""A job's file with another tool's options beside it, as typed after `cluster-tune run`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cluster_tune.errors import InputError, shown, suggestion
from cluster_tune.formats.settings import folded

_NAMES_THE_SCENARIO = ("s", "scenario", "scenariofile")
_WITHOUT_VALUE = ("q", "quiet")
_MISSING = "\0"  # in place of a value; no argument can hold it
_COMMANDS = {"check": "check", "onlytest": "test --compare", "init": "init"}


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
            spelled = [f"--{_dashed(key)}" for key in known.values()]
            hint = suggestion(option, [*own, *spelled], cutoff=0.7)
            raise InputError(f"no such option: {option}{hint}")
        if value == _MISSING:
            raise InputError(f"the option {option} needs a value")


def _dashed(key: str) -> str:
    return "".join(f"-{c.lower()}" if c.isupper() else c for c in key).replace("_", "-")
