"""PCS files: ParamILS's, SMAC's and AClib 2's, which may be mixed.

Listed values stay texts, so that a wrapper gets `1e-08` or `1.950` as it was typed.
"""

import re
from pathlib import Path

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.draft import Draft
from cluster_tune.formats.rules.expressions import Vocabulary, joined
from cluster_tune.formats.source import lines, located, number
from cluster_tune.space import Expression, Parameter, Space

_DECLARATION = re.compile(
    r"(?P<name>[^\s{[|]++)\s*+(?P<type>[A-Za-z]*+)\s*+"
    r"(?:\{(?P<values>[^{}]*+)\}|\[(?P<range>[^][]*+)\])\s*+"
    r"(?:\[(?P<default>[^][]*+)\])?(?P<flags>[\sA-Za-z]*+)"
)
_CONDITION = re.compile(r"([^\s{[|]++)\s*+\|(.*)")
_MEMBERSHIP = re.compile(r"([^\s{[|]++)\s*+\|\s*+(\S++)\s++in\s*+\{[^{}]*+\}")
_HEADING = re.compile(r"(?:conditionals?|conditions|forbidden)\s*:", re.IGNORECASE)


def parse_pcs(text: str, file: Path, notices: list[str], paramils: bool) -> Space:
    draft, clauses = Draft(file), []
    for line, content in lines(text, "#"):
        if content[0] == "{" or _CONDITION.fullmatch(content):
            clauses.append((line, content))
        elif not _HEADING.fullmatch(content):
            with located(file, line):
                draft.add(_parameter(content), line)
    vocabulary = Vocabulary(draft.parameters.values(), "pcs")
    paramils &= not any(parameter.numeric for parameter in draft.parameters.values())
    for line, content in _in_force(clauses, file, notices, paramils):
        with located(file, line):
            if match := _CONDITION.fullmatch(content):
                if paramils and match[1] not in draft.parameters:  # ParamILS only warns
                    notices.append(f"{file.name}:{line}: '{match[1]}' is not a parameter.")
                    continue
                child = vocabulary.parameter(match[1])
                draft.require(child.name, vocabulary.parse(match[2], arithmetic=False), line)
            else:
                draft.forbidden.append(_forbidden(content, vocabulary))
    return draft.space()


def _in_force(
    clauses: list[tuple[int, str]], file: Path, notices: list[str], paramils: bool
) -> list[tuple[int, str]]:
    """Of two lines for one child and one parent, ParamILS keeps the last, and SMAC both."""
    kept: dict[object, tuple[int, str]] = {}
    for line, content in clauses:
        match = _MEMBERSHIP.fullmatch(content)
        if match and (earlier := kept.get(match.groups())) and earlier[1] != content:
            reading = "only this one counts, as in ParamILS" if paramils else "both must hold"
            notices.append(
                f"{file.name}:{line}: '{match[1]}' already has a condition on '{match[2]}'; "
                f"{reading}."
            )
            match = match if paramils else None
        kept[match.groups() if match else line] = line, content
    return list(kept.values())


def _parameter(content: str) -> Parameter:
    match = _DECLARATION.fullmatch(content)
    if match is None:
        raise InputError(
            f"cannot read {shown(content)}: expected 'name {{a, b}} [a]', 'name [0, 1] [0.5]', "
            "'child | condition' or '{a=1, b=2}'"
        )
    name, kind, flags = (
        match["name"],
        match["type"].lower(),
        "".join(match["flags"].lower().split()),
    )
    default = match["default"] and match["default"].strip()
    if match["values"] is not None:
        if kind not in ("", "categorical", "ordinal") or flags not in ("", "i", "l", "il"):
            raise InputError(f"'{name}' lists values, so it cannot be {shown(kind + flags)}")
        values = tuple(dict.fromkeys(filter(None, map(str.strip, match["values"].split(",")))))
        return Parameter(
            name, "ordinal" if kind == "ordinal" else "categorical", values, default=default
        )
    if kind not in ("", "real", "integer") or flags not in ("", "i", "l", "il", "li", "log"):
        raise InputError(f"'{name}' has a range, so it cannot be {shown(kind + flags)}")
    ends = [number(end) for end in match["range"].split(",")]
    if len(ends) != 2:
        raise InputError(f"the range of '{name}' must be two numbers: [low, high]")
    whole = kind == "integer" or "i" in flags
    low, high = (int(x) if whole and x % 1 == 0 else float(x) for x in ends)
    return Parameter(
        name, "integer" if whole else "real", low=low, high=high, log="l" in flags, default=default
    )


def _forbidden(content: str, vocabulary: Vocabulary) -> Expression:
    if content[-1] != "}":
        raise InputError("a forbidden combination must end with '}'")
    if re.search(r"==|[<>]|!=|&&|\|\||\sin\s*+\{", content):
        return vocabulary.parse(content[1:-1])
    parts = []
    for pair in content[1:-1].split(","):
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals:
            raise InputError(f"expected name=value in a forbidden combination, not {shown(name)}")
        parts.append(vocabulary.relation(vocabulary.parameter(name), "==", value))
    return joined("and", parts)
