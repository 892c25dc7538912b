"""The text of a job that tunes a solver's running time."""

import json
import re
from collections.abc import Sequence
from typing import Any

from cluster_tune.execution.conventions.template import FACTS
from cluster_tune.formats.help_text.options import Option

GUESS = "GUESS"

_LOG_FROM = 50  # the ratio of a range's ends from which its scale is logarithmic
_SAID = 160  # characters of an option's description
_JOB = """\
# Drafted from the solver's help text. Read the lines marked {guess}, and then try the job with
# `cluster-tune check job.toml`. Fewer parameters and narrower ranges are tuned sooner.
# Remove any option that changes what is solved, since the tuner would choose to solve less.

budget_seconds = 3600 # {guess}: total CPU time. Raise it later, and the tuning carries on.

[target]
{target}
cost = "cpu-time" # {guess}: "last-number" or a pattern tunes the quality that it prints instead
cutoff = 30 # {guess}: the seconds after which a run is given up

[instances]
{instances}

# An unset parameter passes nothing at its default, so the default is the solver's own.
[parameters]
{parameters}
"""


def job_text(target: Sequence[str], instances: Sequence[str], options: Sequence[Option]) -> str:
    """`target` and `instances` are lines of those tables."""
    tuned = [_line(option) for option in options if not option.refusal]
    rest = [_line(option) for option in options if option.refusal]
    return _JOB.format(
        guess=GUESS,
        target="\n".join(target),
        instances="\n".join(instances),
        parameters="\n".join([*tuned, *(["", "# Left out:", *rest] if rest else [])]),
    )


def _line(option: Option) -> str:
    keys = _domain(option)
    if option.default is not None:
        keys["default"] = option.default
    keys |= {"switch": option.switch, "unset": True}
    pairs = ", ".join(f"{key} = {toml(value)}" for key, value in keys.items())
    name = option.name.replace(".", "_") + "_" * (option.name in FACTS)
    key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else toml(name)
    note = option.refusal or (option.guess and f"{GUESS}: {option.guess}")
    words = f"{note}{'. ' * bool(note)}{option.description[:_SAID]}".split()
    said = "".join(filter(str.isprintable, " ".join(words)))
    return f"{'# ' * bool(option.refusal)}{key} = {{ {pairs} }}{' # ' * bool(said)}{said}"


def _domain(option: Option) -> dict[str, Any]:
    if option.values or not option.ends:
        both = [type(value) for value in option.values] == [bool, bool]
        return {"type": "boolean"} if both else {"values": list(option.values)}
    low, high = option.ends
    near_top = option.real and float(option.default or 0) > high / 2
    wide = low > 0 and high >= _LOG_FROM * low and not near_top
    return {"range": [low, high]} | ({"log": True} if wide else {})


def toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
