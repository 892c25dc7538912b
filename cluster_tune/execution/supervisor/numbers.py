"""Reads numbers as programs print them. One that could mean two things is not read at all."""

import math
import re
from collections.abc import Mapping
from operator import attrgetter, itemgetter
from typing import Any

MAX_METRICS = 100  # of one run
MINUS = "\u2212"  # the typographer's sign, which is read as a hyphen

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"  # Fortran writes exponents with D
_NOT_FINITE = r"[-+]?(?:(?:nan|NaN|NAN|[iI]nf(?:inity)?|INF)\b|∞)"
_GROUPING = ",'\u2019\u00a0\u202f\u2009"  # marks between thousands, the last three being spaces
_DASHES = "\u2010-\u2015"

# A figure is a number with all that clings to it: 12.5ms, 1,234.5, 0m1.2s, 3/4 or 10^3. It does not
# start within a word, as in x86. NaN is one too, lest the number before it pass for the cost.
FIGURE = (
    rf"(?<![\w.])(?:[-+{_DASHES}]?\.?\d"
    rf"(?:[\w.#]|[-+:/^*\u00d7·{_GROUPING}]{{1,2}}(?=\.?\d)|(?<=\d[hm]) (?=\d))*|{_NOT_FINITE})"
)
_WITH_UNIT = rf"({_NUMBER})(?![kKMG]\.*$|[xX][\da-fA-F]|\.?#)[A-Za-zµμ_.]*"
# A comma as the mark between thousands (or India's hundreds), or before the decimals.
_WITH_COMMA = (
    rf"[-+]?(?:\d{{1,3}}(?:,\d\d\d?)*,\d{{3}}(?:\.\d*)?"
    rf"|(?:\d{{1,3}}(?:[._{_GROUPING[1:]}]\d{{3}})+|\d+),\d+)"
)
# What a pattern may have left out of a number, before and after its group.
_HEAD = rf"(?<![\w.])[-{_DASHES}]?(?:[\d.]+[{_GROUPING}_:hmx]|[\d.]+[eE][-+]?)*[\d.]*$"
_TAIL = rf"(?:[\w.]|[:{_GROUPING}](?=\d)|(?<=[eE])[-+](?=\d))*"
_AROUND = 60  # characters
_BEFORE, _AFTER = rf"(?<![-+\w.{_DASHES}{_GROUPING}])(?<![\d.]:)", rf"(?![\w.]|[:{_GROUPING}]\d)"
_apart = re.compile(rf"{_BEFORE}-?\d+\.?\d*(?:e[-+]\d+)?{_AFTER}").match
_AS_ZEROS = str.maketrans("123456789", "0" * 9)


def number(text: object) -> float:
    """NaN for all but a plain number or an infinity."""
    spelled = str(text).strip().replace(MINUS, "-")
    if re.fullmatch(_NUMBER, spelled):
        return float(spelled.lower().replace("d", "e"))
    return float(spelled) if re.fullmatch(r"[-+]?inf(inity)?", spelled, re.IGNORECASE) else math.nan


def plain(figure: str, position: int) -> str:
    """The plain number in a figure, or the figure itself if it is ambiguous.

    Where commas can only be separating several numbers, `position` says which one is meant.
    """
    if "," in figure and not re.match(rf"{_WITH_COMMA}(?![\d,]|\.\d|[eE][-+]?\d+,)", figure):
        figure = figure.split(",")[position]
    match = re.fullmatch(_WITH_UNIT, figure)
    return match[1] if match else figure


def captured(match: re.Match[str], group: int | None = None) -> str:
    """A match's first group that took part, else all of it. A number that it cuts is made whole.

    So `([\\d.]+)` gives all of 1.5e-05, and does not take 1,234.5 for 1.
    """
    if group is None:
        group = next((i for i in range(1, match.re.groups + 1) if match[i] is not None), 0)
    text, (start, end) = match.string, match.span(group)
    if not re.fullmatch(r"[-+]?[\d.]*\d[\d.]*([eE][-+]?\d*)?", match[group]):
        return match[group]
    head = tail = ""
    if found := re.compile(_HEAD).search(text, max(0, start - _AROUND), start):
        head = found[0].rpartition("\n")[2] if found.end() == start else ""
    # A mark that the pattern spells out beside its group is meant as a separator.
    if head and not head[-1].isdigit() and re.search(rf"{re.escape(head[-1])}\(", match.re.pattern):
        head = ""
    if end == match.end() and (found := re.compile(_TAIL).match(text, end, end + _AROUND)):
        tail = found[0]
    return plain(head + match[group] + tail, head.count(","))


def numbers_in(matches: list[re.Match[str]], *groups: int) -> list[list[float]]:
    """The numbers that `captured` finds in many lines, for each group.

    That is quick where nothing clings to them. Lines that differ only in their digits are alike
    in that, so one of each shape is looked at.
    """
    shapes = "\n".join(map(attrgetter("string"), matches)).translate(_AS_ZEROS).split("\n")
    samples, columns = dict(zip(shapes, matches, strict=True)).values(), []
    for i in groups:
        if all((n := _apart(m.string, m.start(i))) and n.span() == m.span(i) for m in samples):
            columns.append([*map(float, map(itemgetter(i), matches))])
        else:
            columns.append([math.nan if m[i] is None else number(captured(m, i)) for m in matches])
    return columns


def why_unreadable(text: str) -> str:
    """The end of a sentence that starts with a text which is not a finite number."""
    if not re.fullmatch(FIGURE, text.strip()) or not re.search(r"\d", text):
        return "is not a finite number"
    if re.search(rf"\d[_{_GROUPING}]\d", text):
        return (
            "is ambiguous: the mark between its digits may group thousands, start the decimals "
            "or separate two numbers. Print a plain number (try LC_ALL=C), or give a pattern "
            "that spells out the separator, such as ',([^,]+)$'"
        )
    return "is not one plain number. Print one, or give a pattern whose group holds just the number"


def as_real(value: Any) -> float:
    """A Python object's value as a number. NaN for a text, and for whatever else has none."""
    try:
        value = value.item() if hasattr(value, "item") else value  # an array with one element
        return math.nan if isinstance(value, str | bytes) else float(value)
    except Exception:  # whatever the object's own conversion raises
        return math.nan


def finite_numbers(values: Mapping[Any, Any]) -> dict[str, float]:
    """A run's metrics: the values that are finite numbers, under names that a column can have."""
    metrics: dict[str, float] = {}
    for name, value in values.items():
        if name != "cost" and len(metrics) < MAX_METRICS and math.isfinite(real := as_real(value)):
            metrics[re.sub(r"\W", "_", str(name))] = real
    return metrics
