"""A job's `[target]`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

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
    split_words,
)
from cluster_tune.job import Command, Function, Instance, Target
from cluster_tune.space import Space
from cluster_tune.validation import Many, Positive, Scalar, Text, must, whole
from cluster_tune.variables import expand_variables

DEFAULT_PAR = 10

_TIMES = ("cpu-time", "wall-time")
# Each kind of target, with the keys that some of the others do not take.
_OWN_KEYS = {
    "command": ("cost_file", "exit_codes", "environment", "metrics"),
    "wrapper": ("convention", "exit_codes", "environment", "metrics", "evaluator"),
    "function": ("options",),
    "builtin": ("options",),
}
_SPECIFIC = dict.fromkeys(key for keys in _OWN_KEYS.values() for key in keys)
_OTHERS = ("cost", "par", "failure_cost", "capping", "cutoff_length", "workdir")


def _compiles(text: str) -> str:
    try:
        return re.compile(text).pattern
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None


_is_plain = re.compile(r"[\w -]*").fullmatch
Cpus = Annotated[int, whole(1, 100_000)]
Pattern = Annotated[Text, AfterValidator(_compiles)]
_NumberPattern = Annotated[
    Pattern,
    must("be a pattern such as 'steps: (\\S+)'", lambda text: not _is_plain(text)),
    must("have one group, the number; write others as (?:...)", lambda s: re.compile(s).groups < 2),
]
_MetricName = Annotated[
    str,
    must("be named in letters, digits and underscores", str.isidentifier),
    must("have a name of its own", lambda name: name != "cost"),
]
_VariableName = Annotated[Text, must("have a variable's name", re.compile("[^=]+").fullmatch)]
_Reference = Annotated[
    Text, must('have the form "module:function"', re.compile(r"[^:]+:[\w.]+\s*").fullmatch)
]
# The keys that are fields of a Target as they stand.
_FIELDS: dict[str, Any] = {
    "maximise": bool,
    "deterministic": bool,
    "cutoff": Positive,
    "memory_mb": Positive,
    "cpus": Cpus,
    "gpus": Annotated[int, whole(0, 1000)],
}


def read_target(table: Node, folder: Path, space: Space, train: Sequence[Instance]) -> Target:
    fields = table.fields(*_OWN_KEYS, *_OTHERS, *_SPECIFIC, **_FIELDS)
    kind = table.one_of(*_OWN_KEYS)
    if kind is None:
        raise table.error("[target] needs 'command', 'function', 'builtin' or 'wrapper'")
    for key in _SPECIFIC:
        if table[key] and key not in _OWN_KEYS[kind]:
            raise table[key].error(f"'target.{key}' does not go with '{kind}'")
    program: Command | Function
    if kind == "command":
        program = _template(table, folder)
    else:
        program = _wrapper(table, folder) if kind == "wrapper" else _function(table, kind, folder)
    length = table["cutoff_length"].whole(default=None)
    program = replace(program, cutoff_length=length)
    target = Target(program, str(folder), states_cpus="cpus" in fields, **fields)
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
    program, asked = target.program, table["capping"].read(bool, False)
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
        return asked or not table["capping"]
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
        raise table.error("'par' must be at least 1, or a time-out would beat a success", "par")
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
    return str(node.folder(node.path(folder))) if node else None


def _process(table: Node, folder: Path, workdir: str | None) -> dict[str, Any]:
    """The fields that templates and wrappers share."""
    codes = table["exit_codes"].read(Many[Annotated[int, whole(0, 255)]], (0,))
    if not codes:
        raise table["exit_codes"].error("'target.exit_codes' is empty, so every run would fail")
    variables = table["environment"].read(dict[_VariableName, Scalar], {})
    for name, value in variables.items():
        with table["environment"][name].blame():
            expand_variables(str(value))  # only to report one that is unset
    metrics = table["metrics"].read(dict[_MetricName, _NumberPattern], {})
    if len(metrics) > MAX_METRICS:
        raise table["metrics"].error(f"there are more than {MAX_METRICS} metrics")
    return {
        "workdir": _workdir(table["workdir"], folder) or workdir,
        "exit_codes": codes,
        "environment": {name: str(value) for name, value in variables.items()},
        "metrics": metrics,
    }


def _template(table: Node, folder: Path) -> Command:
    words, fields = _words(table["command"], split_words), _process(table, folder, None)
    cost = table["cost"].read(Text, "last-number").lower()
    if cost in _TIMES and table["cost_file"]:
        raise table["cost_file"].error(f"'cost_file' does not go with cost = \"{cost}\"")
    if cost in _TIMES:
        fields["cost"] = cost
    elif not _is_plain(cost):
        fields["pattern"] = table["cost"].read(_NumberPattern)
    elif cost != "last-number":
        raise table["cost"].error(
            "'target.cost' must be last-number, cpu-time, wall-time or a pattern such as "
            f"'cost: (\\S+)', not '{cost}'"
        )
    return Command(words, cost_file=table["cost_file"].read(Text, None), **fields)


def _wrapper(table: Node, folder: Path) -> Command:
    convention = table["convention"].choice(*WRAPPERS)
    call, costs = table["wrapper"], WRAPPERS[convention].costs
    shell = not call.is_list and needs_shell(call.text().replace("\\\n", " ").strip())
    words = (call.text().strip(),) if shell else _words(call, command_words)
    cost = table["cost"].choice(*costs, default="reported")
    fields = _process(table, folder, str(folder))
    if table["evaluator"] and not WRAPPERS[convention].has_evaluator:
        raise table["evaluator"].error("'evaluator' goes only with convention = \"irace\"")
    evaluator = _words(table["evaluator"], command_words) if table["evaluator"] else ()
    return Command(words, convention, cost=cost, evaluator=evaluator, shell=shell, **fields)


def _function(table: Node, kind: str, folder: Path) -> Function:
    node = table[kind]
    cost = table["cost"].choice("returned", "runtime", *_TIMES, default="returned")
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
    if kind == "builtin":
        from importlib.metadata import entry_points

        reference = node.choice(*sorted(entry_points(group="cluster_tune.targets").names))
    else:
        reference = node.read(_Reference).strip()
    return Function(reference, options, cost, workdir=workdir)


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
    value = node.read(Scalar, None)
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
