"""The assignments of an R script. Literals are read; nothing is ever evaluated as R."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.formats.source import MAX_WORDS_LENGTH, shown, spelled_number
from cluster_tune.space.expression import compile_expression

_TEXT = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_TOKEN = re.compile(rf"""{_TEXT}|#[^\n]*|[^][(){{}}"'#;\n]++|.""", re.DOTALL)
_ASSIGNMENT = re.compile(r"([\w.]++)\s*+(?:<<?-|=(?!=))(.*)", re.DOTALL)
_HARMLESS = re.compile(r"(?:library|require|suppress\w+|options|cat|print|message)\s*\(")
_CONSTANTS = {"TRUE": 1, "T": 1, "FALSE": 0, "F": 0, "NULL": None, "NA": None}
_ESCAPES = {"n": "\n", "t": "\t"}


class Code:
    """A value that only R could work out."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return f"R code, which is never run: {shown(self.text)}"


def assignments(text: str, file: Path) -> Iterator[tuple[int, str, object]]:
    """Line, name and value. Logicals are 0 and 1, as irace also writes them."""
    known: dict[str, object] = {}
    for line, statement in _statements(text, file):
        if match := _ASSIGNMENT.fullmatch(statement):
            known[match[1]] = _value(match[2].strip(), known)
            yield line, match[1], known[match[1]]
        elif not _HARMLESS.match(statement):
            message = f"R code is never run, so only 'name = value' works, not {shown(statement)}"
            raise InputError(message, file, line)


def _statements(text: str, file: Path) -> Iterator[tuple[int, str]]:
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
    return last.endswith(tuple("=-+*/,&|")) or (
        last == ")" and parts[0].rstrip().endswith("function")
    )


def _value(code: str, known: Mapping[str, object]) -> object:
    if code in _CONSTANTS or code in known:
        return known[code] if code in known else _CONSTANTS[code]
    if re.fullmatch(_TEXT, code, re.DOTALL):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), code[1:-1])
    if (number := spelled_number(code.removesuffix("L"))) is not None:
        return number
    if match := re.fullmatch(r"(c|paste0|file\.path)\s*\(((?:.|\n)*)\)", code):
        return _joined(match[1], match[2], known) or Code(code)
    if match := re.fullmatch(r"(\d{1,5})L?\s*:\s*(\d{1,5})L?", code):
        return list(range(int(match[1]), int(match[2]) + 1))
    if re.fullmatch(r"[-+*/^().\deL\s]+", code):  # such as 24 * 3600
        with suppress(InputError):
            result = compile_expression(Vocabulary([], "irace").parse(code), {})([])
            return Code(code) if result is None else result
    return Code(code)


def _joined(function: str, arguments: str, known: Mapping[str, object]) -> object:
    """`c`, `paste0` or `file.path` of literals, or None if there is more to it."""
    items = [item.strip() for item in re.findall(rf"(?:{_TEXT}|[^,])++", arguments)]
    if any("(" in item and not re.fullmatch(_TEXT, item) for item in items):
        return None
    values = [_value(item, known) for item in items]
    if not all(isinstance(value, str | int | float) for value in values):
        return None
    if function == "c":
        return values
    texts = list(map(str, values))
    too_long = sum(map(len, texts)) > MAX_WORDS_LENGTH
    return None if too_long else ("/" if function == "file.path" else "").join(texts)
