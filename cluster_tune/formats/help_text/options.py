"""The options in a help text, as MiniSat, CaDiCaL and argparse list them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from cluster_tune.formats.source import spelled_number
from cluster_tune.space import Value

_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_TRUTH = {"on": True, "true": True, "off": False, "false": False}

_MINISAT_FLAG = re.compile(r"(-[\w-]+), (-no-[\w-]+)\s+\(default: (on|off)\)(.*)")
_MINISAT_NUMBER = re.compile(
    r"(-[\w-]+)\s*= <(\w+)>\s*([\[(])\s*(\S+)\s*\.\.\s*(\S+?)([\])]) \(default: (\S+)\)(.*)"
)
_CADICAL = re.compile(rf"(--[\w-]+)=(?:<?bool>?|({_NUMBER})\.\.\.?({_NUMBER})?)\s+(.*)\[(\S+)\]")
_FLAG = r"--?[A-Za-z][\w.-]*+"
_METAVAR = r"(?:[ =](?:\{[^{}]*\}|[^\s,/-][^\s,]*+))"  # what stands for the option's value
_GENERAL = re.compile(rf"((?:{_FLAG}{_METAVAR}*+(?:, ?| / )?)++)(?:\s\s+(.*))?")
_CHOICES = re.compile(r".(?:\{(.*)\}|\[(.*\|.*)\])")
_DEFAULT = re.compile(
    r"""\bdefaults?(?: value)?(?: is| to)?[:=\s]\s*['"]?([\w.+-]*\w)(?!\w|,\d)""", re.I
)
_BOUNDS = re.compile(
    rf"\[({_NUMBER})\s*(?:,|\.\.)\s*({_NUMBER})\]|between ({_NUMBER}) and ({_NUMBER})"
)


@dataclass(frozen=True)
class Option:
    """What a help text says of one option. `kind` is None where it does not say."""

    name: str
    switch: str  # as a job writes it
    kind: Literal["boolean", "integer", "real", "list"] | None
    default: Value | None = None
    description: str = ""
    values: tuple[Value, ...] = ()
    low: float = -math.inf
    high: float = math.inf
    open_ends: tuple[bool, bool] = (False, False)  # whether `low` and `high` are excluded
    typed: bool = True  # if not, its kind is only inferred from its default


def parse_options(text: str) -> list[Option]:
    """A solver that lists ranges for its options has flags too, which are not for tuning."""
    entries = list(_entries(text))
    found = [option for entry in entries if (option := _minisat(entry) or _cadical(entry))]
    found = found or [option for entry in entries if (option := _general(entry))]
    return list({option.name: option for option in found}.values())


def _entries(text: str) -> Iterator[str]:
    """Each line that starts with a flag, joined with the more indented lines that follow it."""
    entry, indent = "", 0
    for line in re.sub(r"\x1b\[[\d;]*m", "", text).expandtabs().splitlines():
        content, depth = line.strip(), len(line) - len(line.lstrip())
        is_flag = re.match(_FLAG, content) and not (entry and depth > indent + 8)
        if content and entry and depth > indent and not is_flag:
            entry += f"  {content}"
        elif content:
            yield entry
            entry, indent = content if is_flag else "", depth
    yield entry


def _end(text: str, unlimited: float) -> float:
    """An end of a range. A word, such as `imax` or `inf`, says that there is none."""
    number = spelled_number(text)
    return unlimited if number is None else number


def _minisat(entry: str) -> Option | None:
    if match := _MINISAT_FLAG.fullmatch(entry):
        on, off, default, said = match.groups()
        return Option(on[1:], f"{on}|{off}", "boolean", _TRUTH[default], _tidy(said))
    if match := _MINISAT_NUMBER.fullmatch(entry):
        flag, kind, left, low, high, right, default, said = match.groups()
        return Option(
            flag[1:],
            f"{flag}=",
            "integer" if "int" in kind else "real",
            spelled_number(default),
            _tidy(said),
            low=_end(low, -math.inf),
            high=_end(high, math.inf),
            open_ends=(left == "(", right == ")"),
        )
    return None


def _cadical(entry: str) -> Option | None:
    if not (match := _CADICAL.fullmatch(entry)):
        return None
    flag, low, high, said, default = match.groups()
    if low is None:
        stated = _TRUTH.get(default, default == "1")
        return Option(flag[2:], f"{flag}=", "boolean", stated, _tidy(said))
    number, low, high = spelled_number(default), float(low), float(high or "inf")
    whole = all(math.isinf(x) or x % 1 == 0 for x in (number or 0, low, high))
    option = Option(flag[2:], f"{flag}=", "integer" if whole else "real", number, _tidy(said))
    return replace(option, low=low, high=high)


def _general(entry: str) -> Option | None:
    """argparse's `-t T, --temperature T  description (default: 10)`, and others like it."""
    if not (match := _GENERAL.fullmatch(entry)):
        return None
    said, forms = _tidy(match[2] or ""), re.findall(rf"({_FLAG})({_METAVAR}*)", match[1])
    flags = [flag for flag, _ in forms]
    flag, metavar = max(flags, key=lambda f: (not f.startswith("--no-"), len(f))), forms[-1][1]
    # The last default is the one that argparse adds, and the others are the author's prose.
    name, stated = flag.lstrip("-"), ["None", *_DEFAULT.findall(said)][-1]
    default = None if stated == "None" else _value(stated)
    if not metavar:
        if f"--no-{name}" in flags:
            named = {name: True, f"no-{name}": False}.get(stated)
            known = default if isinstance(default, bool) else named
            return Option(name, f"{flag}|--no-{name}", "boolean", known, said)
        return Option(name, f"{flag}|", "boolean", False, said)
    option = Option(name, flag + metavar[0], None, default, said)
    if choices := _CHOICES.fullmatch(metavar):
        words = [word.strip() for word in re.split("[,|]", choices[1] or choices[2] or "")]
        chosen = stated if stated in words else None
        return replace(option, kind="list", values=tuple(words), default=chosen)
    if " " in metavar[1:] or isinstance(default, bool | str):  # several values, or a text
        return option
    bounds = _BOUNDS.search(said)
    ends = [_end(end, math.inf) for end in bounds.groups() if end] if bounds else []
    ends = ends if ends and ends[0] < ends[1] else []  # or else they are some other two numbers
    numbers = [*ends, *([] if default is None else [default])]
    if not numbers:
        return option
    kind = metavar[1:].strip("<>").lower()
    real = kind in ("float", "double") or ends == [0, 1] or any(type(x) is float for x in numbers)
    low, high = ends or (-math.inf, math.inf)
    typed = real or kind in ("int", "integer")
    return replace(option, kind="real" if real else "integer", low=low, high=high, typed=typed)


def _value(text: str) -> Value:
    number = spelled_number(text)
    return _TRUTH.get(text.lower(), text) if number is None else number


def _tidy(text: str) -> str:
    return " ".join(text.split())
