"""A job's `[target]`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from cluster_tune.execution.conventions import WRAPPERS
from cluster_tune.execution.conventions.caller import template_of
from cluster_tune.execution.conventions.files import is_output
from cluster_tune.execution.conventions.shell import needs_shell
from cluster_tune.execution.supervisor.numbers import MAX_METRICS
from cluster_tune.execution.target.capping import counts_to_a_limit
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
from cluster_tune.job import Command, Function, Instance, Target
from cluster_tune.space import Space
from cluster_tune.variables import expand_variables

DEFAULT_PAR = 10

_TIMES: tuple[Literal["cpu-time", "wall-time"], ...] = ("cpu-time", "wall-time")
_COST_KEYS = ("cost", "maximise", "deterministic", "par", "failure_cost", "capping")
_LIMIT_KEYS = ("cutoff", "cutoff_length", "memory_mb", "cpus", "gpus")
_OWN_KEYS = {
    "command": ("cost_file", "exit_codes", "workdir", "environment", "metrics"),
    "wrapper": ("convention", "exit_codes", "workdir", "environment", "metrics", "evaluator"),
    "function": ("options", "workdir"),
    "builtin": ("options", "workdir"),
}


def read_target(table: Node, folder: Path, space: Space, train: Sequence[Instance] = ()) -> Target:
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
        program = _template(table, folder)
    else:
        program = _wrapper(table, folder) if kind == "wrapper" else _function(table, kind, folder)
    length = table["cutoff_length"].whole() if table["cutoff_length"] else None
    target = Target(
        replace(program, cutoff_length=length),
        str(folder),
        maximise=table["maximise"].flag(),
        deterministic=table["deterministic"].flag(),
        cutoff=table["cutoff"].positive(),
        memory_mb=table["memory_mb"].positive(),
        cpus=table["cpus"].whole(1, 100_000) if table["cpus"] else 1,
        states_cpus=bool(table["cpus"]),
        gpus=table["gpus"].whole(0, 1000) if table["gpus"] else 0,
    )
    if target.timed and target.maximise:
        raise table["maximise"].error("a running time cannot be maximised")
    if template := target.template:
        with table["command"].blame():
            template_of(template, target, space)  # only to report its mistakes
    if length and kind != "wrapper" and (target.timed or target.maximise):
        raise table["cutoff_length"].error("'cutoff_length' needs a count to minimise as the cost")
    return replace(
        target,
        capping=_capping(table, target, space, train),
        failure_cost=_failure_cost(table, target),
    )


def _capping(table: Node, target: Target, space: Space, train: Sequence[Instance]) -> bool:
    """On wherever it can work, unless the job says otherwise."""
    program, asked = target.program, table["capping"].flag()
    if isinstance(program, Function):
        # Its source need not show the parameter. If it has none, loading it will say so.
        obeys = counts_to_a_limit(target) or asked or bool(program.cutoff_length)
        obeys &= "cap" not in program.options
        remedy = "give the function a parameter `cap`, at which it gives up"
    elif program.is_wrapper:
        obeys, remedy = counts_to_a_limit(target), 'set cost = "runtime" or "runlength"'
    else:
        obeys = counts_to_a_limit(target) and "cap" not in space.index
        remedy = "add {cap} to the command, as the count at which the program gives up"
    if target.maximise:
        obstacle = "the cost is maximised"
    elif any(instance.reference is not None for instance in train):
        obstacle = "the cost is a gap to a reference"
    elif target.timed or obeys:
        return table["capping"].flag(True)
    else:
        obstacle = f"the cost is not a time. If it is a count of work done, {remedy}"
    for key in ("capping", "cutoff_length"):
        if table[key].value and not (key == "cutoff_length" and table["wrapper"]):
            raise table[key].error(f"'{key}' cannot work here, since {obstacle}")
    return False


def _failure_cost(table: Node, target: Target) -> float | None:
    if table.one_of("par", "failure_cost") == "failure_cost":
        return float(table["failure_cost"].number())
    cutoff, par = target.most_effort, table["par"].positive()
    if par and not cutoff:
        raise table["par"].error(
            "'par' needs a cutoff, and a running time as the cost; or a count and a 'cutoff_length'"
        )
    if par and par < 1:
        raise table["par"].must("be at least 1, or a time-out would beat a slow success")
    if not cutoff or (target.program.cost == "runlength" and not par):
        return None
    return float(par or DEFAULT_PAR) * cutoff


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
    return {
        "workdir": workdir,
        "exit_codes": codes or (0,),
        "environment": environment,
        "metrics": _metrics(table["metrics"]),
    }


def _metrics(table: Node) -> dict[str, str]:
    nodes = table.entries()
    if len(nodes) > MAX_METRICS:
        raise table.error(f"there are more than {MAX_METRICS} metrics")
    for name, node in nodes.items():
        if name == "cost" or not name.isidentifier():
            raise node.error(
                f"{shown(name)} cannot be a metric's name: use letters, digits and underscores, "
                "and any name but 'cost'"
            )
    return {name: _number_pattern(node) for name, node in nodes.items()}


def _number_pattern(node: Node) -> str:
    if re.fullmatch(r"[\w -]*", node.text()):
        raise node.must("be a pattern such as 'steps: (\\S+)'")
    if read_pattern(node).groups > 1:
        raise node.error(
            f"the pattern of '{node.keys[-1]}' must have one group, around the number; "
            "write the others as (?:...)"
        )
    return node.text()


def _template(table: Node, folder: Path) -> Command:
    words = _words(table["command"], split_words)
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
        fields["pattern"] = _number_pattern(table["cost"])
    cost_file = table["cost_file"].text() if table["cost_file"] else None
    return Command(words, cost_file=cost_file, **fields)


def read_pattern(node: Node) -> re.Pattern[str]:
    try:
        return re.compile(node.text())
    except (re.error, RecursionError, OverflowError) as error:
        raise node.error(f"'{node.name}' is not a regular expression: {error}") from None


def _wrapper(table: Node, folder: Path) -> Command:
    convention: Any = table["convention"].choice(*WRAPPERS)
    call, costs = table["wrapper"], WRAPPERS[convention].costs
    shell = not call.is_list and needs_shell(call.text().replace("\\\n", " ").strip())
    words = (call.text().strip(),) if shell else _words(call, command_words)
    cost: Any = table["cost"].choice(*costs) if table["cost"] else "reported"
    fields = _process(table, folder, str(folder))
    if table["evaluator"] and not WRAPPERS[convention].has_evaluator:
        raise table["evaluator"].error("'evaluator' goes only with convention = \"irace\"")
    evaluator = _words(table["evaluator"], command_words) if table["evaluator"] else ()
    return Command(words, convention, cost=cost, evaluator=evaluator, shell=shell, **fields)


def _function(table: Node, kind: str, folder: Path) -> Function:
    node = table[kind]
    cost: Any = (
        table["cost"].choice("returned", "runtime", *_TIMES) if table["cost"] else "returned"
    )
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
