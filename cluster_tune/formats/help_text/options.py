"""The options that a help text seems to list.

No help text can be read reliably, so all of this is only a suggestion, for the solver to confirm.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from cluster_tune.formats.source import spelled_number
from cluster_tune.space import Value
from cluster_tune.space.parameter import UNSET

NUMBER = r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"

_TRUTH = dict.fromkeys(("on", "true", "yes", "enabled"), True)
_TRUTH |= dict.fromkeys(("off", "false", "no", "disabled"), False)
_FLAG = r"--?[A-Za-z?][\w.-]*+"
_GROUP = r"<[^>\n]*>|\{[^}\n]*\}|\[[^]\n]*\]"
# What stands for a flag's value: `=N`, `[=N]`, `#`, ` <int>`, ` FILE`, or one word before a gap.
_METAVAR = (
    rf"\[=\S*\]|[=:](?:{_GROUP}|,(?![ -])|[^\s,])+|#| ?(?:{_GROUP})"
    r"| [A-Z#][A-Z\d_.#]*(?![a-z])| [a-z][\w.|]*(?=  |\n|$|, -| \(=| :)"
)
_FORM = re.compile(rf"({_FLAG})({_METAVAR})?(?:(?:, *| *[|/] *| or | )(?=-))?")
# Other ways to begin an entry, and the usual way to say the same.
_DIALECTS = (
    (rf"^({_FLAG}) \[ ({_FLAG}) \]", r"\1, \2"),  # -r [ --random ]
    (rf"^({_FLAG}) += <", r"\1=<"),  # -decay = <double>
    (r"^--\[no-?\]([\w-]+)", r"--\1, --no-\1"),  # --[no-]tidy
    (r"(?s)^--([\w-]+)(\s.*)\[\*\]", r"--\1, --no-\1\2"),  # --tidy  a star marks a flag's opposite
)
_START = re.compile(rf"{_FLAG}|--\[no|-#|-\d *\.\.")
_LEVELS = re.compile(r"-(?:#|(\d) *\.\.+ *-(\d+))")  # -0 ... -9
_DIGIT_FLAG = re.compile(r"^ *-(\d\d?)[, ]", re.MULTILINE)
_SETTING = re.compile(r"\[module\] (\w+)|^ +([\w.]+) \(([a-z ]+)\)( .*\(default: .*)", re.M)
_ABBREVIATED = re.compile(r"\b([A-Za-z]\w*)\((\w+)\)")  # cuts(OnOff)
_CHOICES = re.compile(r"(?:^\W*|\{)((?:[\w.+-]+ ?[,|] ?)+[\w.+-]+)(?:\W*$|(?:\|<\w+>)?\})")
_VALUE = r"""['"`]?([\w.+-]*\w)(?!\w|[,:]\d)['"]?"""
_DEFAULTS = (
    rf"{_VALUE} \* default",
    rf"(?i)\bdefaults?(?:[a-z ]{{0,25}}? is| value| to)?[:=\s]\s*{_VALUE}",
    rf"{_VALUE} (?:by default|\(default\)|== default)",
    rf"(?:\(=|\bcurrent +|\bremains ){_VALUE}",
    rf"\[{_VALUE}(?: \(\w+\))?\]",
)
_RANGE = re.compile(
    rf"(?:^\W*|[\[({{] *|between |from |range\D{{0,20}}?)({NUMBER})\s*(?:,|-|\.\.+|and|to)\s*"
    rf"({NUMBER}|inf|\w?max)(?=\W*$|[^\w.]|\.\s)"
)
_NUMBERED = re.compile(r"(?<![^\s(])(\d\d?)(?:[:=)] ?[A-Za-z]| = )")  # 0: off, 1: fast


@dataclass(frozen=True)
class Option:
    """What is believed of one option. It has `values`, or else perhaps a range."""

    name: str
    switch: str  # as a job writes it
    description: str = ""
    metavar: str = ""  # what stands for its value; a bare flag has none
    default: Value | None = None
    values: tuple[Value, ...] = ()
    ends: tuple[float, float] | None = None  # the range
    real: bool = False
    guess: str = ""  # what the user should look at
    refusal: str = ""  # why it is left out


def parse_options(text: str) -> list[Option]:
    """A later entry with the same name is an example of its use, and is dropped."""
    text = re.sub(r"\x1b\[[\d;]*m", "", text).expandtabs()
    found = [*filter(None, map(_option, _entries(text))), *_settings(text)]
    if len(digits := tuple(sorted({*map(int, _DIGIT_FLAG.findall(text))}))) > 1:
        found.append(Option("level", "-", "flags such as -1", "#", values=digits))
    options: dict[str, Option] = {}
    for option in found:
        options.setdefault(option.name.replace(".", "_"), option)
    for name, on in list(options.items()):  # --tidy and --no-tidy, each in an entry of its own
        off = options.get(f"no-{name}", on)
        if off is not on and on.switch.endswith("|") and not off.metavar:
            del options[f"no-{name}"]
            options[name] = replace(on, switch=on.switch + off.switch.strip("|"), default=None)
    return list(options.values())


def _entries(text: str) -> Iterator[str]:
    """Each line that starts with a flag, with the more indented lines that follow it."""
    entry, indent = "", 0
    for line in text.splitlines():
        content, depth = line.strip(), len(line) - len(line.lstrip())
        is_flag = _START.match(content) and not (entry and depth > indent + 8)
        if content and entry and depth > indent and not is_flag:
            entry += f"\n{content}"
        elif content:
            yield entry
            entry, indent = content if is_flag else "", depth
    yield entry


def _settings(text: str) -> Iterator[Option]:
    """Settings that are listed without dashes: by module as in Z3, or by name alone as in CBC."""
    module = ""
    for match in _SETTING.finditer(text):
        module = f"{match[1]}." if match[1] else module
        if name := match[2] and module + match[2]:
            yield described(Option(name, f"{name}=", match[4], match[3]))
    for block in re.findall(r"(?m)^\w.* parameters:((?:\n .*)+)", text):
        for name in _ABBREVIATED.sub(r"\1\2", block).split() if _ABBREVIATED.search(block) else ():
            yield Option(name, f"-{name} ", metavar="value")


def _option(entry: str) -> Option | None:
    if levels := _LEVELS.match(entry):
        return described(Option("level", "-", entry[levels.end() :], "..".join(levels.groups(""))))
    for dialect, usual in _DIALECTS:
        entry = re.sub(dialect, usual, entry)
    forms, end = dict[str, str](), 0
    while match := _FORM.match(entry, end):
        forms[match[1]], end = match[2] or "", match.end()
    if not forms:
        return None
    negated = {flag: re.sub("^-+", r"\g<0>no-", flag) for flag in forms}
    flag = max(forms, key=lambda flag: (flag not in negated.values(), len(flag)))
    name, said = flag.lstrip("-"), entry[end:].lstrip(" :\n")
    if metavar := forms[flag] or max(forms.values(), key=len):
        if len(numbered := re.findall(rf"(?m)^{re.escape(flag)}(\d+):", said)) > 1:  # -piv0: first
            return Option(
                name, flag, said, metavar, values=tuple(dict.fromkeys(map(int, numbered)))
            )
        sign = metavar.removeprefix("[")[0] if metavar[0] not in "#<{" else ""
        switch = flag + (sign if forms[flag] or len(flag) < 3 else sign or " ")
        option = described(Option(name, switch, said, metavar.lstrip(" =:")))
        if metavar.startswith("[="):  # it may turn a mode on, whose default holds only then
            x, plain = option.default, not option.values and not option.ends
            near = (x - 1, x, x + 1) if isinstance(x, int) and plain else ()
            return replace(option, default=None, values=option.values or near)
        return option
    if negated[flag] not in forms:
        return Option(name, f"{flag}|", said, default=False, values=(False, True))
    truths = _TRUTH | {name: True, f"no-{name}": False}
    default = next((truths[word] for word in _stated(said.lower()) if word in truths), None)
    return Option(name, f"{flag}|{negated[flag]}", said, default=default, values=(False, True))


def described(option: Option, more: str = "") -> Option:
    """The option with the values, range and default that its texts, and `more`, seem to state."""
    said, metavar = f"{option.description}\n{more}".strip(), option.metavar
    stated = list(_stated(said))
    if "bool" in metavar.lower() or stated[:1] in (["true"], ["false"], ["True"], ["False"]):
        default = next((_TRUTH[word] for word in map(str.lower, stated) if word in _TRUTH), None)
        return replace(option, values=(False, True), default=default)
    if ".." not in metavar and (
        choices := _CHOICES.search(metavar) or _CHOICES.search(f"x {said}")
    ):
        return listing(option, re.split(" ?[,|] ?", choices[1]), more)
    word = next((word for word in stated if spelled_number(word) is not None), None)
    known = [float(word)] if word and abs(float(word)) < 1e300 else []
    ends = _ends(metavar) or _ends(f"x {said}")
    listed = [int(digit) for digit in _NUMBERED.findall(said)]
    if not ends and len(set(listed)) > 1 and max(known, default=0) <= max(listed):
        ends = min(listed + known), max(listed)
    if ends and not all(ends[0] <= x <= ends[1] for x in known):  # they are other numbers
        ends = None
    if metavar == "arg" and not ends and word in ("0", "1"):  # Boost's false and true
        ends = 0, 1
    real = bool(re.search(r"float|double|real|decimal| \d+\.\d+$", f"{metavar.lower()} {word}"))
    real |= any(x % 1 > 0 for x in (*known, *(ends or ())))
    number = None if not known else known[0] if real else round(known[0])
    return replace(option, default=number, ends=ends, real=real)


def listing(option: Option, words: list[str], more: str = "") -> Option:
    """The option with these values, and the one of them that is said to be its default."""
    stated = _stated(f"{option.description}\n{more}")
    words = [word for word in words if word != UNSET]
    default = next((word for word in stated if word in words), None)
    return replace(option, values=tuple(dict.fromkeys(words)), default=default)


def _stated(said: str) -> Iterator[str]:
    """Whatever is called a default, the likeliest first. argparse adds its own after the prose."""
    return (word for pattern in _DEFAULTS for word in reversed(re.findall(pattern, said)))


def _ends(text: str) -> tuple[float, float] | None:
    if match := _RANGE.search(text):
        low, high = float(match[1]), math.inf if match[2][0].isalpha() else float(match[2])
        return (low, high if high < 1e15 else math.inf) if -1e15 < low < min(high, 1e15) else None
    return None
