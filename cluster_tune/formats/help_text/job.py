"""The text of a job that tunes a solver's running time, drafted from its options."""

import json
import math
import re
import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple

from cluster_tune.execution.conventions.template import FACTS
from cluster_tune.formats.help_text.options import BARE_FLAG, FROM_PROSE, Option, parse_options

GUESS = "GUESS"

_SPREAD = 10  # a guessed range reaches this factor below and above the default
_WIDEST = 1000  # a stated range that reaches more than this factor above the default is narrowed
_FEW = 4  # whole numbers that are listed, not given as a range
_LOG_FROM = 50  # the ratio of a range's ends from which its scale is logarithmic
_OFF = 2**31 - 1  # the default of a limit that is off
_SEED = re.compile(r"(^|[-_.])seed$|^random[-_]state$", re.I)
_INSTANCE = re.compile(r"(input|instance|problem|cnf|in)([-_]?(file|path))?|i|file", re.I)
_OTHER_PURPOSES = {
    "it does not steer the search": r"^(.*help.*|version|quiet|silent|q|v|verb.*|debug.*|log"
    r"|log[-_]?(level|file)|report.*|profile|stat(istic)?s|print.*|out(put)?([-_].*)?|realtime"
    r"|check[a-z]*|binary|lrat|frat|proof.*|certified.*|model|witness|colou?rs?|solve|dimacs"
    r"|dry[-_]?run|(list|show|plot|save|dump|force|overwrite|delete|remove)([-_].*)?)$",
    "it is a limit or a resource": r"^((cpu|mem|time|memory|wall)[-_]?(lim|limit|out)|time|cutoff"
    r"|max[-_]?(time|memory|seconds)|(n|num)?[-_]?(threads|jobs|workers|cores)|terminateint"
    r"|parallel([-_]mode)?"
    r"|(max|n|num)?[-_]?(iter(ation)?s?|eval(uation)?s|generations|epochs))$",
}
_SEEDS = re.compile(r"\brandom (number generator('s)? )?seed\b", re.I)  # in a description
_INPUT_OR_OUTPUT = re.compile(r"(only )?(print|show|display|read|write|dump|log|hide)\b", re.I)
_LONGER_HELP = re.compile(r"--(?:[\w-]+help|help-[\w-]+|help=\w+)")
_JOB = """\
# Drafted from the solver's help text. Read the lines marked {guess}, and then try the job with
# `cluster-tune check job.toml`. Fewer parameters and narrower ranges are tuned sooner.
# Remove any option that changes what is solved, since the tuner would choose to solve less.

budget_seconds = 3600 # {guess}: total CPU time. Raise it later, and the tuning carries on.

[target]
command = {command}
cost = "cpu-time"{cost}
cutoff = 30 # {guess}: the seconds after which a run is given up
{target}
[instances]
{instances}

[parameters]
{parameters}
"""


class DraftedJob(NamedTuple):
    """A job's text, with the counts of the options that it tunes, leaves out, and guesses at."""

    text: str
    tuned: int
    left_out: int
    guessed: int
    longer_help: str | None  # the option that prints a longer help text, if it mentions one


def draft_job(
    solver: Sequence[str], help_text: str, instances: str, example: str = ""
) -> DraftedJob:
    """`instances` are the lines of the job's [instances], and `example` is the path of one."""
    options = [option for option in parse_options(help_text) if option.name not in ("h", "help")]
    valued = [option for option in options if option.kind != "boolean"]
    seeds = [o for o in valued if _SEED.search(o.name)]
    seed = next(iter(seeds or [o for o in valued if _SEEDS.search(o.description)]), None)
    instance = next((o for o in options if not o.kind and _INSTANCE.fullmatch(o.name)), None)
    program = shlex.join(solver).replace("{", "{{").replace("}", "}}")
    words = [program, "{params}", *([f"{seed.switch}{{seed}}"] if seed else [])]
    words.append(f"{instance.switch if instance else ''}{{instance}}")
    target, for_sat = [], re.search(r"\b(DIMACS|CNF)\b", example or help_text, re.I)
    if for_sat:
        target.append(f"exit_codes = [10, 20] # {GUESS}: a SAT solver's two answers\n")
    if seed is None:
        target.append(f"deterministic = true # {GUESS}: no option sets a seed\n")
    # Other programs' bare flags choose a format, delete the input, or maximise what was minimised.
    bare_flags = "show this help message and exit" in help_text  # argparse's own words
    lines = [_line(option, bare_flags) for option in options if option not in (seed, instance)]
    tuned = [line for line in lines if not line.startswith("#")]
    rest = [line for line in lines if line.startswith("#")]
    text = _JOB.format(
        guess=GUESS,
        command=_toml(" ".join(words)),
        cost=""
        if for_sat
        else f' # {GUESS}: "last-number" tunes the quality that it prints instead',
        target="".join(target),
        instances=instances,
        parameters="\n".join([*tuned, *(["", "# Left out:", *rest] if rest else [])]),
    )
    guessed, longer = sum(f"# {GUESS}" in line for line in tuned), _LONGER_HELP.findall(help_text)
    return DraftedJob(text, len(tuned), len(rest), guessed, longer[-1] if longer else None)


def _line(option: Option, bare_flags: bool) -> str:
    keys, guesses = _domain(option) if _has_values(option) else ({}, [])
    guesses += [option.guess] if option.guess else []
    if option.default is not None and keys:
        keys["default"] = _typed(option, option.default)
    elif keys:
        guesses.append("the help text has no default; add it")
    keys["switch"] = option.switch
    pairs = ", ".join(f"{key} = {_toml(value)}" for key, value in keys.items())
    name = option.name.replace(".", "_") + "_" * (option.name in FACTS)
    line = f"{name} = {{ {pairs} }}"
    said = "".join(filter(str.isprintable, option.description))
    if reason := _reason_to_leave(option):
        return f"# {line} # {reason}"
    if option.guess == BARE_FLAG and not bare_flags:
        return f"# {line} # tune it only if it changes nothing but the speed: {said}"
    marked = [f"{GUESS}: {'; '.join(guesses)}."] if guesses else []
    return f"{line} # {' '.join([*marked, said])}".rstrip(" #")


def _reason_to_leave(option: Option) -> str | None:
    if _SEED.search(option.name):
        return "a seed is not for tuning"
    for reason, names in _OTHER_PURPOSES.items():
        if re.search(names, option.name, re.IGNORECASE):
            return reason
    if _INPUT_OR_OUTPUT.match(option.description):
        return "it is for input or output"
    if option.switch.endswith("|") and re.search(r"\(default[);]", option.description):
        return "it is on already"
    if option.guess == FROM_PROSE and option.default is None:
        return "the help text has no default; add it"
    if option.default in (_OFF, math.inf):
        return "it is a limit that is off"
    return None if _has_values(option) else "the help text gives no values; add a range or a list"


def _has_values(option: Option) -> bool:
    """A range needs a default to lie around, or else both of its ends."""
    if option.kind in ("integer", "real"):
        known = option.high - option.low if option.default is None else float(option.default)
        return math.isfinite(known)
    return option.kind is not None


def _domain(option: Option) -> tuple[dict[str, Any], list[str]]:
    """The keys that give an option's values, and what had to be guessed for them."""
    if option.kind == "boolean":
        return {"type": "boolean"}, []
    if option.kind == "list":
        return {"values": list(option.values)}, []
    (low, high), guesses = _stated_range(option), []
    default = low if option.default is None else float(option.default)
    if option.default is not None and high - low > _WIDEST * max(abs(default), 1):
        stated = f"{option.low:g} to {option.high:g}"
        known = math.isfinite(option.low) or math.isfinite(option.high)
        guesses.append(f"the range, within the solver's {stated}" if known else "the range")
        low, high = _around(default, low, high, option.kind == "real", known)
    low, high = min(low, default), max(high, default)
    if option.kind == "integer" and high - low < _FEW:
        return {"values": list(range(math.ceil(low), math.floor(high) + 1))}, guesses
    keys: dict[str, Any] = {"range": [_typed(option, low), _typed(option, high)]}
    if option.default is None and option.kind == "integer":
        keys["type"] = "integer"
    wide = (
        low > 0 and high >= _LOG_FROM * low and not (option.kind == "real" and default > high / 2)
    )
    return keys | ({"log": True} if wide else {}), guesses


def _stated_range(option: Option) -> tuple[float, float]:
    """An end that is excluded moves a tenth of the way to the default."""
    default = float(option.default or 0)
    low, high = (
        end + (default - end) / _SPREAD if excluded and math.isfinite(end) else end
        for end, excluded in zip((option.low, option.high), option.open_ends, strict=True)
    )
    return low, high


def _around(
    default: float, low: float, high: float, real: bool, known: bool
) -> tuple[float, float]:
    if default <= 0:
        reach = max(abs(default) * _SPREAD, 1 if real else _SPREAD)
        lowest = default * _SPREAD if real else default  # a whole -1 often means "off"
        return max(low, lowest), min(high, reach)
    if real and default < 1 and not known:  # most such numbers are rates or shares
        high = 1
    smallest = default / _SPREAD if real else math.ceil(default / _SPREAD)
    return max(low, smallest), min(high, default * _SPREAD)


def _typed(option: Option, value: Any) -> Any:
    if option.kind == "real":
        return float(f"{value:.12g}")
    return round(value) if option.kind == "integer" else value


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
