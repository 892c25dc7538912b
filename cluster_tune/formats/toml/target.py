"""A job's `[target]`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from cluster_tune.errors import shown
from cluster_tune.execution.conventions import WRAPPERS
from cluster_tune.execution.conventions.caller import template_of
from cluster_tune.execution.conventions.files import is_output
from cluster_tune.execution.conventions.shell import needs_shell
from cluster_tune.execution.conventions.template import require_no_shell
from cluster_tune.execution.supervisor.messages import MEASURED
from cluster_tune.execution.supervisor.numbers import MAX_METRICS
from cluster_tune.execution.target.signature import signature_of
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import MAX_NESTING, is_file, is_folder, resolve, split_words
from cluster_tune.formats.toml.goals import read_failure_formula, require_measurement
from cluster_tune.formats.toml.space import is_rule
from cluster_tune.job import Command, Function, Instance, Target
from cluster_tune.space import Space
from cluster_tune.validation import Many, Number, Positive, Scalar, Text, must, whole
from cluster_tune.variables import expand_variables

DEFAULT_PAR = 10
# Of `agree`. Two MIP solutions within the usual gap of 0.01% may differ by a little more than that.
DEFAULT_TOLERANCE = 2e-4

_PROCESS_KEYS = ("exit_codes", "environment", "metrics", "success")
# Each kind of target, with the keys that some of the others do not take.
_OWN_KEYS = {
    "command": ("cost_file", "params_file", "params_line", *_PROCESS_KEYS),
    "wrapper": ("convention", "evaluator", *_PROCESS_KEYS),
    "function": ("options",),
    "builtin": ("options",),
}
_SPECIFIC = dict.fromkeys(key for keys in _OWN_KEYS.values() for key in keys)
_OTHERS = (
    *("cost", "par", "failure_cost", "capping", "cutoff_length", "workdir"),
    *("fidelity", "progress", "agree"),
)


def _compiles(text: str) -> str:
    try:
        return re.compile(text).pattern
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None


_is_plain = re.compile(r"[\w -]*").fullmatch
Cpus = Annotated[int, whole(1, 100_000)]
Pattern = Annotated[Text, AfterValidator(_compiles)]
_NotPlain = Annotated[
    Pattern, must("be a pattern such as 'steps: (\\S+)'", lambda text: not _is_plain(text))
]
_NumberPattern = Annotated[
    _NotPlain,
    must("have one group, the number; write others as (?:...)", lambda s: re.compile(s).groups < 2),
]
_ProgressPattern = Annotated[
    _NotPlain,
    must(
        "have one group, or name its groups: 'step (?P<effort>\\d+) best (?P<cost>\\S+)'",
        lambda s: (
            "cost" in (p := re.compile(s)).groupindex or p.groups == 1 + ("effort" in p.groupindex)
        ),
    ),
]
_Fidelity = Annotated[
    Many[Number],
    must("be [low, high], with 0 < low < high", lambda x: len(x) == 2 and 0 < x[0] < x[1]),
]
_ParamsLine = Annotated[
    Text, must("hold {value}, as in '{name} = {value}'", lambda s: "{value}" in s)
]
_FileName = Annotated[
    Text, must("be a file's name, with no folder", re.compile(r"\w[^/]*").fullmatch)
]
_CostFile = Annotated[
    Text,
    must(
        "be a plain name in the run's scratch folder, or runs would read each other's costs",
        lambda name: not re.search(r"^/|\{|(^|/)\.\.(/|$)", name.removeprefix("{scratch}/")),
    ),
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
TARGET_KEYS = (*_OWN_KEYS, *_OTHERS, *_SPECIFIC, *_FIELDS)


def read_target(table: Node, folder: Path, space: Space, instances: Sequence[Instance]) -> Target:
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
    target = _with_partial_runs(table, target)
    if target.timed and target.maximise:
        raise table["maximise"].error("a running time cannot be maximised")
    if template := target.template:
        with table["command"].blame():
            facts = template_of(template, target, space).facts
        _check_files(table, facts, instances)
    counts = target.shows_progress or not (target.timed or target.maximise)
    if length and kind != "wrapper" and (target.progress_by_clock or not counts):
        raise table["cutoff_length"].error(
            "'cutoff_length' needs a count to minimise as the cost, or an effort in 'progress'"
        )
    failure = table["failure_cost"]
    is_formula = is_rule(failure.value) and not table["par"]
    return replace(
        target,
        capping=_capping(table, target, space, instances),
        failure_cost=None if is_formula else _failure_cost(table, target),
        failure_formula=read_failure_formula(failure, target) if is_formula else None,
        agree=_agree(table["agree"], target),
    )


def _with_partial_runs(table: Node, target: Target) -> Target:
    """With what the job says of `fidelity`, `progress` and the area."""
    program, node, area = target.program, table["progress"], _is_area(table)
    fidelity = table["fidelity"].read(_Fidelity, None)
    if isinstance(program, Command):
        shows = bool(node)
        program = replace(program, progress=node.read(_ProgressPattern, None))
        if shows and program.evaluator:
            raise node.error("'progress' does not go with 'evaluator', which alone gives the cost")
    else:
        signature = signature_of(program, target.folder)
        if fidelity and (signature.lacks_fidelity or "fidelity" in program.options):
            raise table["fidelity"].error(
                "with 'fidelity', the function needs a parameter `fidelity` that is no option"
            )
        shows = node.read(bool, area or (signature.yields and not target.timed))
        if shows and table["builtin"]:
            program = replace(program, options={**program.options, "progress": True})
    if area and not shows:
        raise table["cost"].error("cost = \"area\" needs 'progress'")
    if shows and (target.timed or program.cost == "runlength"):
        raise node.error(
            f"'progress' shows the cost so far, so it does not go with cost = \"{program.cost}\". "
            "Runs that take too long are stopped by capping"
        )
    return replace(target, program=program, fidelity=fidelity, shows_progress=shows, area=area)


def _is_area(table: Node) -> bool:
    return str(table["cost"].value).lower() == "area"


def _check_files(table: Node, facts: set[str], instances: Sequence[Instance]) -> None:
    for key in ("params_file", "params_line"):
        if table[key] and "params_file" not in facts:
            raise table[key].error(
                f"'{key}' has no effect, since the command lacks {{params_file}}"
            )
    name = next((instance.name for instance in instances if instance.file is None), None)
    if name is not None and "instance_copy" in facts:
        raise table["command"].error(f"{{instance_copy}} needs a file, and {shown(name)} is none")


def _agree(node: Node, target: Target) -> dict[str, float] | None:
    """Names, or a table of their tolerances, or false."""
    if isinstance(node.value, bool):
        return {} if node.value else None
    if node.is_table:
        tolerance = Annotated[Number, must("be a share from 0 to 1", lambda x: 0 <= x < 1)]
        tolerances: dict[str, float] = node.read(dict[Text, tolerance])
    else:
        tolerances = {item.text(): DEFAULT_TOLERANCE for item in node.items()}
    for name in tolerances:
        require_measurement(name, node, target)
    return tolerances


def _capping(table: Node, target: Target, space: Space, instances: Sequence[Instance]) -> bool:
    """On wherever it can work, unless the job says otherwise."""
    program, asked = target.program, table["capping"].read(bool, False)
    if isinstance(program, Function):
        # Its source need not show the parameter. If it has none, loading it will say so.
        obeys = (
            signature_of(program, target.folder).takes_cap or asked or bool(program.cutoff_length)
        )
        obeys &= "cap" not in program.options
        remedy = "give the function a parameter `cap`, at which it gives up"
    elif program.is_wrapper:
        obeys, remedy = program.cost == "runlength", 'set cost = "runtime" or "runlength"'
    else:
        obeys = program.has_placeholder("cap") and "cap" not in space.index
        remedy = "add {cap} to the command, as the count at which the program gives up"
    if target.shows_progress:
        obstacle = "the cost is a quality, whose progress is shown"
    elif target.maximise:
        obstacle = "the cost is maximised"
    elif any(instance.reference is not None for instance in instances):
        obstacle = "the cost is a gap to a reference"
    elif target.timed or obeys:
        return asked or not table["capping"]
    else:
        obstacle = f"the cost is not a time. If it is a count of work done, {remedy}"
    for key in ("capping", "cutoff_length"):
        has_use = key == "cutoff_length" and (table["wrapper"] or target.shows_progress)
        if table[key].value and not has_use:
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


def _words(node: Node) -> tuple[str, ...]:
    if node.is_list:
        words = [str(i.value) if type(i.value) in (int, float) else i.text() for i in node.items()]
    else:
        with node.blame():
            words = split_words(node.text().replace("\\\n", " "))
    if not words or not words[0]:
        raise node.error("the command is empty")
    return tuple(words)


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
        "success": table["success"].read(Pattern, None),
    }


def _template(table: Node, folder: Path) -> Command:
    words, fields = _words(table["command"]), _process(table, folder, None)
    cost = table["cost"].read(Text, "last-number").lower()
    if cost in MEASURED and table["cost_file"]:
        raise table["cost_file"].error(f"'cost_file' does not go with cost = \"{cost}\"")
    if cost in MEASURED:
        fields["cost"] = cost
    elif not _is_plain(cost):
        fields["pattern"] = table["cost"].read(_NumberPattern)
    elif cost not in ("last-number", "area"):
        raise table["cost"].error(
            "'target.cost' must be last-number, cpu-time, wall-time, area or a pattern such as "
            f"'cost: (\\S+)', not '{cost}'"
        )
    fields["params_file"] = table["params_file"].read(_FileName, Command.params_file)
    fields["params_line"] = table["params_line"].read(_ParamsLine, Command.params_line)
    return Command(words, cost_file=table["cost_file"].read(_CostFile, None), **fields)


def _wrapper(table: Node, folder: Path) -> Command:
    convention = table["convention"].choice(*WRAPPERS)
    call, costs = table["wrapper"], WRAPPERS[convention].costs
    shell = not call.is_list and needs_shell(call.text().replace("\\\n", " ").strip())
    words = (call.text().strip(),) if shell else _words(call)
    cost = table["cost"].choice(*costs, "area", default="reported").replace("area", "reported")
    fields = _process(table, folder, str(folder))
    if table["evaluator"] and convention != "irace":
        raise table["evaluator"].error("'evaluator' goes only with convention = \"irace\"")
    evaluator = _words(table["evaluator"]) if table["evaluator"] else ()
    if evaluator:
        with table["evaluator"].blame():
            require_no_shell(evaluator)
    return Command(words, convention, cost=cost, evaluator=evaluator, shell=shell, **fields)


def _function(table: Node, kind: str, folder: Path) -> Function:
    node = table[kind]
    cost = table["cost"].choice("returned", "runtime", *MEASURED, "area", default="returned")
    cost = cost.replace("area", "returned")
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
