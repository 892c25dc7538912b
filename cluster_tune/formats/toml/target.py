"""A job's `[target]`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from cluster_tune.execution.conventions.files import is_output
from cluster_tune.execution.conventions.template import check_template
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import (
    MAX_NESTING,
    command_words,
    is_file,
    is_folder,
    resolve,
    shown,
    split_words,
)
from cluster_tune.job import Command, Function, Target
from cluster_tune.space import Space
from cluster_tune.variables import expand_variables

DEFAULT_PAR = 10

_TIMES: tuple[Literal["cpu-time", "wall-time"], ...] = ("cpu-time", "wall-time")
_COST_KEYS = ("cost", "maximise", "deterministic", "par", "failure_cost")
_LIMIT_KEYS = ("cutoff", "memory_mb", "cpus")
_OWN_KEYS = {
    "command": ("cost_file", "exit_codes", "workdir", "environment"),
    "wrapper": ("convention", "exit_codes", "workdir", "environment", "cutoff_length"),
    "function": ("options", "workdir"),
    "builtin": ("options", "workdir"),
}


def read_target(table: Node, folder: Path, space: Space) -> Target:
    specific = dict.fromkeys(key for keys in _OWN_KEYS.values() for key in keys)
    table.only(*_OWN_KEYS, *_COST_KEYS, *_LIMIT_KEYS, *specific)
    kind = table.one_of(*_OWN_KEYS)
    if kind is None:
        raise table.error("[target] needs 'command', 'function', 'builtin' or 'wrapper'")
    for key in specific:
        if table[key] and key not in _OWN_KEYS[kind]:
            raise table[key].error(f"'target.{key}' does not go with '{kind}'")
    program: Command | Function
    if kind == "command":
        program = _template(table, folder, space)
    else:
        program = _wrapper(table, folder) if kind == "wrapper" else _function(table, kind, folder)
    timed = Target(program, str(folder)).timed
    if timed and table["maximise"].flag():
        raise table["maximise"].error("a running time cannot be maximised")
    return Target(
        program,
        str(folder),
        maximise=table["maximise"].flag(),
        deterministic=table["deterministic"].flag(),
        cutoff=table["cutoff"].positive(),
        memory_mb=table["memory_mb"].positive(),
        cpus=table["cpus"].whole(1, 100_000) if table["cpus"] else 1,
        failure_cost=_failure_cost(table, timed),
    )


def ignores_instance(target: Target) -> bool:
    program = target.program
    if not isinstance(program, Command) or program.convention != "template":
        return False
    return not _names(program.words, "instance")


def _names(words: tuple[str, ...], placeholder: str) -> bool:
    return any(f"{{{placeholder}}}" in word.replace("{{", "") for word in words)


def _failure_cost(table: Node, timed: bool) -> float | None:
    if table.one_of("par", "failure_cost") == "failure_cost":
        return float(table["failure_cost"].number())
    cutoff, par = table["cutoff"].positive(), table["par"].positive()
    if par and not (timed and cutoff):
        raise table["par"].error("'par' needs a cutoff, and a running time as the cost")
    if par and par < 1:
        raise table["par"].must("be at least 1, or a time-out would beat a slow success")
    return (par or DEFAULT_PAR) * cutoff if timed and cutoff else None


def _words(node: Node, split: Callable[[str], list[str]]) -> tuple[str, ...]:
    if not node.is_list:
        with node.blame():
            return tuple(split(node.text().replace("\\\n", " ")))
    words = tuple(
        str(item.value) if type(item.value) in (int, float) else item.text()
        for item in node.items()
    )
    if not words or not words[0]:
        raise node.error("the command is empty")
    return words


def _workdir(node: Node, folder: Path) -> str | None:
    if node and not is_folder(node.path(folder)):
        raise node.error(f"'{node.name}': there is no folder {node.path(folder)}")
    return str(node.path(folder)) if node else None


def _process(table: Node, folder: Path, workdir: str | None) -> dict[str, Any]:
    """The fields that templates and wrappers share."""
    codes = tuple(code.whole(0, 255) for code in table["exit_codes"].items())
    if table["exit_codes"] and not codes:
        raise table["exit_codes"].error("'target.exit_codes' is empty, so every run would fail")
    environment = {}
    for name, node in table["environment"].entries().items():
        if not re.fullmatch(r"[^=\0]+", name):
            raise node.error(f"{shown(name)} cannot be an environment variable's name")
        with node.blame():
            environment[name] = str(node.scalar())
            expand_variables(environment[name])  # only to report one that is unset
    workdir = _workdir(table["workdir"], folder) or workdir
    return {"workdir": workdir, "exit_codes": codes or (0,), "environment": environment}


def _template(table: Node, folder: Path, space: Space) -> Command:
    words = _words(table["command"], split_words)
    with table["command"].blame():
        check_template(words, space)
    if not table["cutoff"] and _names(words, "cutoff"):
        raise table["command"].error("the command has {cutoff}, but the job sets no cutoff")
    fields = _process(table, folder, None)
    cost = table["cost"].text() if table["cost"] else "last-number"
    keyword = cost.lower()
    if keyword in _TIMES:
        if table["cost_file"]:
            raise table["cost_file"].error(f"'cost_file' does not go with cost = \"{keyword}\"")
        return Command(words, cost=table["cost"].choice(*_TIMES), **fields)
    if keyword != "last-number":
        if re.fullmatch(r"[\w -]*", cost):
            raise table["cost"].must(
                "be last-number, cpu-time, wall-time or a pattern such as 'cost: (\\S+)'"
            )
        if read_pattern(table["cost"]).groups > 1:
            raise table["cost"].error(
                "the pattern of 'cost' must have one group, around the number; "
                "write the others as (?:...)"
            )
        fields["pattern"] = cost
    cost_file = table["cost_file"].text() if table["cost_file"] else None
    return Command(words, cost_file=cost_file, **fields)


def read_pattern(node: Node) -> re.Pattern[str]:
    try:
        return re.compile(node.text())
    except (re.error, RecursionError, OverflowError) as error:
        raise node.error(f"'{node.name}' is not a regular expression: {error}") from None


def _wrapper(table: Node, folder: Path) -> Command:
    convention: Any = table["convention"].choice(
        "irace", "paramils", "smac", "aclib", "smac3", "evoca"
    )
    words = _words(table["wrapper"], command_words)
    costs: list[str] = ["reported", *_TIMES]
    costs += ["runtime"] * (convention != "evoca")
    costs += ["runlength"] * (convention in ("paramils", "smac"))
    cost: Any = table["cost"].choice(*costs) if table["cost"] else "reported"
    length = table["cutoff_length"].whole() if table["cutoff_length"] else None
    fields = _process(table, folder, str(folder))
    return Command(words, convention, cost=cost, cutoff_length=length, **fields)


def _function(table: Node, kind: str, folder: Path) -> Function:
    node = table[kind]
    cost: Any = table["cost"].choice("returned", *_TIMES) if table["cost"] else "returned"
    workdir = _workdir(table["workdir"], folder)
    options = {
        key: _option(value, None if is_output(key) else Path(workdir or folder))
        for key, value in table["options"].entries().items()
    }
    if kind == "function" and callable(function := node.value):
        inner = getattr(function, "func", function)  # functools.partial has no name of its own
        named = inner if hasattr(inner, "__qualname__") else type(inner)
        return Function(
            f"{named.__module__}:{named.__qualname__}", options, cost, function, workdir
        )
    reference = node.text().strip()
    if kind == "builtin":
        _require_builtin(node, reference)
    elif not re.fullmatch(r"[^:]+:[\w.]+", reference):
        raise node.must('have the form "module:function"')
    return Function(reference, options, cost, workdir=workdir)


def _require_builtin(node: Node, reference: str) -> None:
    from importlib.metadata import entry_points

    known = sorted(entry_points(group="cluster_tune.targets").names)
    if reference not in known:
        raise node.must(f"be one of {', '.join(known)}")


def _option(node: Node, base: Path | None) -> Any:
    """Plain data, since it is stored with the results. Paths from `base` are made absolute."""
    if len(node.keys) > MAX_NESTING:
        raise node.error(f"the options are nested deeper than the limit of {MAX_NESTING}")
    if node.is_table:
        return {key: _option(value, base) for key, value in node.entries().items()}
    if node.is_list:
        return [_option(item, base) for item in node.items()]
    if isinstance(node.value, Path):
        return str(node.value.absolute())
    value = node.scalar() if node else None
    if not isinstance(value, str):
        return value
    with node.blame():
        text = expand_variables(value)
    # As in a command: a bare word is more often a value than a file, and "./" asks for a folder.
    if base and re.search("[./]", text) and not text.startswith("/"):
        path = resolve(base, text)
        if is_file(path) or ("/" in text and is_folder(path)):
            return str(path)
    return text
