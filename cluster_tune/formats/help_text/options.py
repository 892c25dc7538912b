"""The options in a help text, as MiniSat, CaDiCaL, argparse, Boost and GNU programs list them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from cluster_tune.formats.source import spelled_number
from cluster_tune.space import Value

FROM_PROSE = "that these are its values"
BARE_FLAG = "that it changes only the speed"

_NUMBER = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
_TRUTH = {"on": True, "true": True, "off": False, "false": False}

_MINISAT_FLAG = re.compile(r"(-[\w-]+), (-no-[\w-]+)\s+\(default: (on|off)\)(.*)")
_MINISAT_NUMBER = re.compile(
    r"(-[\w-]+)\s*= <(\w+)>\s*([\[(])\s*(\S+)\s*\.\.\s*(\S+?)([\])]) \(default: (\S+)\)(.*)"
)
_CADICAL = re.compile(rf"(--[\w-]+)=(?:<?bool>?|({_NUMBER})\.\.\.?({_NUMBER})?)\s+(.*)\[(\S+)\]")
_FLAG = r"--?[A-Za-z][\w.-]*+"
_METAVAR = r"(?:[ =](?![/-])(?>(?:\{[^{}]*\}|\[[^][\s]*\]|[^\s,])+))"  # it stands for the value
_GENERAL = re.compile(rf"((?>(?:{_FLAG}(?>{_METAVAR}*)(?:, ?| / )?)+))(?:\s\s+(.*))?")
# Other libraries' spellings, and argparse's for the same.
_DIALECTS = (
    (rf"^({_FLAG}) \[ ({_FLAG}) \]", r"\1, \2"),  # -r [ --random ]
    (r"^(\S+(?: \S+)? arg) \(=(\S*)\)\s*(.*)", r"\1  \3 (default: \2)"),  # --rate arg (=0.5)
    (r"^--\[no-?\]([\w-]+)", r"--\1, --no-\1"),  # --[no-]tidy
    (rf"^({_FLAG})\[(=\S*)\]", r"\1\2"),  # --level[=N]
    (r"^(\S+(?: \S+)?? *: (?:\S+ )+)\[([\w.+]+)\](  .*|$)", r"\1\3 (default: \2)"),  # : words [3]
    (r"^(\S+(?: \S+)??) *: ", r"\1  "),  # --level=N : description
)
# Values within a description. After a `<field>`, they would be those of a part of the value.
_LISTED = re.compile(r"[^<]*?\{((?:[\w.+-]+ ?[,|] ?)+[\w.+-]+)(?:\|<\w+>)?\}")
_CHOICES = re.compile(r".(?:\{(.*)\}|\[(.*\|.*)\])")
_DEFAULT = re.compile(
    r"""\bdefaults?(?: value)?(?: is| to)?[:=\s]\s*['"]?([\w.+-]*\w)(?!\w|,\d)""", re.I
)
_BOUNDS = re.compile(
    rf"(?:\[|^.\{{)({_NUMBER})\s*(?:,|-|\.\.)\s*({_NUMBER})[]}}]"
    rf"|between ({_NUMBER}) and ({_NUMBER})"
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
    guess: str = ""  # what the text does not say, and was assumed


def parse_options(text: str) -> list[Option]:
    """A solver that lists ranges for its options has flags too, which are not for tuning."""
    entries = list(_entries(text))
    found = [option for entry in entries if (option := _minisat(entry) or _cadical(entry))]
    found = found or [option for entry in entries if (option := _general(entry))]
    first: dict[str, Option] = {}  # a later line with the same flag is an example of its use
    return [option for option in found if first.setdefault(option.name, option) is option]


def _entries(text: str) -> Iterator[str]:
    """Each line that starts with a flag, joined with the more indented lines that follow it."""
    entry, indent = "", 0
    for line in re.sub(r"\x1b\[[\d;]*m", "", text).expandtabs().splitlines():
        content, depth = line.strip(), len(line) - len(line.lstrip())
        is_flag = re.match(rf"{_FLAG}|--\[no", content) and not (entry and depth > indent + 8)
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
    for dialect, argparses in _DIALECTS:
        entry = re.sub(dialect, argparses, entry)
    if not (match := _GENERAL.fullmatch(entry)):
        return None
    said, forms = _tidy(match[2] or ""), dict(re.findall(rf"({_FLAG})({_METAVAR}*)", match[1]))
    flag = max(forms, key=lambda f: (not f.startswith("--no-"), len(f)))
    metavar = forms[flag] or max(forms.values(), key=len)
    # The last default is the one that argparse adds, and the others are the author's prose.
    name, stated = flag.lstrip("-"), ["None", *_DEFAULT.findall(said)][-1]
    default = None if stated == "None" else _value(stated)
    if not metavar:
        if f"--no-{name}" in forms:
            named = {name: True, f"no-{name}": False}.get(stated)
            known = default if isinstance(default, bool) else named
            return Option(name, f"{flag}|--no-{name}", "boolean", known, said)
        guess = BARE_FLAG * (default is None)
        return Option(name, f"{flag}|", "boolean", False, said, guess=guess)
    option = Option(name, flag + metavar[0], None, default, said)
    if ".." not in metavar and (choices := _CHOICES.fullmatch(metavar)):
        return _one_of(choices[1] or choices[2] or "", option, stated)
    if listed := _LISTED.match(re.sub(r"<\w+>: ", "", said, count=1)):
        return replace(_one_of(listed[1], option, stated), guess=FROM_PROSE)
    if " " in metavar[1:] or isinstance(default, bool | str):  # several values, or a text
        return option
    return _numeric(option, metavar)


def _one_of(choices: str, option: Option, stated: str) -> Option:
    words = tuple(dict.fromkeys(word.strip() for word in re.split("[,|]", choices)))
    return replace(option, kind="list", values=words, default=stated if stated in words else None)


def _numeric(option: Option, metavar: str) -> Option:
    bounds = _BOUNDS.search(metavar) or _BOUNDS.search(option.description)
    ends = [_end(end, math.inf) for end in bounds.groups() if end] if bounds else []
    ends = ends if ends and ends[0] < ends[1] else []  # or else they are some other two numbers
    numbers = [*ends, *([] if option.default is None else [option.default])]
    if not numbers:
        return option
    kind = metavar[1:].strip("<>").lower()
    fractions = any(type(x) is float for x in numbers)
    if kind == "arg" and numbers in ([0], [1]) and not fractions:  # Boost's false and true
        return replace(option, kind="integer", low=0, high=1, guess="that it is off or on")
    shares = ends == [0, 1] and not _BOUNDS.search(metavar)
    real = kind in ("float", "double") or shares or fractions
    low, high = ends or (-math.inf, math.inf)
    typed = real or kind in ("int", "integer") or _BOUNDS.search(metavar)
    guess = "" if typed else "that it takes only whole numbers"
    return replace(option, kind="real" if real else "integer", low=low, high=high, guess=guess)


def _value(text: str) -> Value:
    number = spelled_number(text)
    return _TRUTH.get(text.lower(), text) if number is None else number


def _tidy(text: str) -> str:
    return " ".join(text.split())
