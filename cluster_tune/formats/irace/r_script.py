"""The plain assignments of an R script. Whatever is more than that is left for R itself."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from cluster_tune.errors import InputError, shown
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.formats.source import MAX_WORDS_LENGTH, QUOTED, spelled_number
from cluster_tune.space.expression import compile_expression

_TOKEN = re.compile(rf"""{QUOTED}|#[^\n]*|[^][(){{}}"'#;\n]++|.""", re.DOTALL)
_ASSIGNMENT = re.compile(r"([\w.]++)\s*+(?:<<?-|=(?!=))(.*)", re.DOTALL)
_HARMLESS = re.compile(r"(?:library|require|suppress\w+|options|cat|print|message)\s*\(")
_CONSTANTS = {"TRUE": 1, "T": 1, "FALSE": 0, "F": 0, "false": 0, "NULL": None, "NA": None}
_CONSTANTS |= dict.fromkeys(("NA_integer_", "NA_real_", "NA_character_"))
_ESCAPES = {"n": "\n", "t": "\t"}


class Code:
    """A value that only R could work out."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return f"the R code {shown(self.text)}"


def assignments(text: str, file: Path) -> Iterator[tuple[int, str, object]]:
    """Line, name and value. Logicals are 0 and 1, as irace also writes them.

    A statement that is no assignment has the name "".
    """
    known: dict[str, object] = {}
    for line, statement in statements(text, file):
        if match := _ASSIGNMENT.fullmatch(statement):
            known[match[1]] = _value(match[2].strip(), known)
            yield line, match[1], known[match[1]]
        elif not _HARMLESS.match(statement):
            yield line, "", Code(statement)


def statements(text: str, file: Path) -> Iterator[tuple[int, str]]:
    """Each statement of R code, without its comments, and the line on which it starts."""
    line, start, depth, last = 1, 1, 0, ""
    parts: list[str] = []
    for match in _TOKEN.finditer(text + "\n"):
        token = match[0]
        if token in ('"', "'"):
            raise InputError("a quote is never closed", file, line)
        if token in (";", "\n") and depth <= 0 and not _goes_on(parts, last):
            if parts:
                yield start, "".join(parts).strip()
            parts, depth, last = [], 0, ""
        elif token[0] != "#" and (parts or token.strip()):
            start, last = start if parts else line, token.strip() or last
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            parts.append(token)
        line += token.count("\n")
    if parts:
        raise InputError("the statement never ends; is a bracket left open?", file, start)


def _goes_on(parts: list[str], last: str) -> bool:
    """After an operator, or between a function's arguments and its body."""
    if last == ")" and parts[0].rstrip().endswith("function"):
        depths = accumulate((part == "(") - (part == ")") for part in parts[1:])
        return not "".join(parts[2 + list(depths).index(0) :]).strip()
    return last.endswith(tuple("=-+*/,&|<>%"))


def _value(code: str, known: Mapping[str, object]) -> object:
    if code in _CONSTANTS or code in known:
        return known[code] if code in known else _CONSTANTS[code]
    if re.fullmatch(QUOTED, code, re.DOTALL) and not re.search(r"\\[xuU0-7]", code):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), code[1:-1])
    if (number := spelled_number(code.removesuffix("L"))) is not None:
        return number
    if match := re.fullmatch(r"(c|paste0|file\.path)\s*\(((?:.|\n)*)\)", code):
        return _joined(match[1], match[2], known) or Code(code)
    if match := re.fullmatch(r"(\d{1,5})L?\s*:\s*(\d{1,5})L?", code):
        return list(range(int(match[1]), int(match[2]) + 1)) or Code(code)
    if re.fullmatch(r"[-+*/^().\deL\s]+", code):  # such as 24 * 3600
        with suppress(InputError):
            result = compile_expression(Vocabulary([], "irace").parse(code), {})([])
            return Code(code) if result is None else result
    return Code(code)


def _joined(function: str, arguments: str, known: Mapping[str, object]) -> object:
    """`c`, `paste0` or `file.path` of literals, or None if there is more to it."""
    items = [item.strip() for item in re.findall(rf"(?>(?:{QUOTED}|[^,])+)", arguments)]
    if any("(" in item and not re.fullmatch(QUOTED, item) for item in items):
        return None
    values = [_value(item, known) for item in items]
    pairs = zip(items, values, strict=True)
    if not all(isinstance(value, str | int | float) for value in values):
        return None
    if function == "c":
        return values
    if any(type(value) is not str and not re.fullmatch(r"\d{1,5}", item) for item, value in pairs):
        return None  # R has its own ways to write numbers
    texts = list(map(str, values))
    too_long = sum(map(len, texts)) > MAX_WORDS_LENGTH
    return None if too_long else ("/" if function == "file.path" else "").join(texts)
