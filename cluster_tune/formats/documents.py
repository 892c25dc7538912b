"""TOML and JSON text as nodes. Their parsers keep no lines, so a key's is found when needed."""

import json
import re
import tomllib
import unicodedata
from bisect import bisect_left
from functools import partial
from pathlib import Path
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.formats.node import Document, Node
from cluster_tune.formats.source import MAX_NESTING
from cluster_tune.validation import Keys

# Texts and comments are tokens too, so that the brackets in them do not count.
_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|"(?:\\.|[^"\\\n])*+"?'''
    r"""|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*|[][{}\n,=.]""",
    re.DOTALL,
)
_PASTED = re.compile("[\u00a0\u2018\u2019\u201c\u201d]")  # from a web page or word processor
_JSON_GAP = re.compile(r"[\s,:]*")


def parse_toml(text: str, file: Path) -> Node:
    ends = _statement_ends(text, file)
    try:
        value = tomllib.loads(text)
    except ValueError as error:
        place = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error), re.DOTALL)
        reason, line = (place[1], int(place[2])) if place else (str(error), None)
        if "escape" in reason.lower():
            reason += "; write a pattern or path with backslashes in 'single quotes'"
        elif line and (pasted := _PASTED.search(text.split("\n")[line - 1])):
            reason += f"; the line has a {unicodedata.name(pasted[0]).lower()}"
        elif reason == "Invalid value":
            reason += '; texts need "quotes", and true and false are lower case'
        raise InputError(f"not valid TOML: {reason}", file, line) from None
    return Node(value, Document(file, partial(_toml_line, text, ends)))


def parse_json(text: str, file: Path) -> Node:
    _statement_ends(text, file)
    try:
        value = json.loads(text)
    except ValueError as error:
        reason, line = getattr(error, "msg", error), getattr(error, "lineno", None)
        raise InputError(f"not valid JSON: {reason}", file, line) from None
    return Node(value, Document(file, partial(_json_line, text)))


def _statement_ends(text: str, file: Path) -> list[int]:
    """The offsets at which a line ends outside all brackets. Refuses deep nesting on the way."""
    ends, depth, dots = [0], 0, 0
    for match in _TOKEN.finditer(text):
        token = match[0][0]
        depth += (token in "[{") - (token in "]}")
        dots = dots + (token == ".") if token in ".\"'" else 0
        if max(depth, dots) > MAX_NESTING:
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"it is nested deeper than the limit of {MAX_NESTING}", file, line)
        if token == "\n" and depth == 0:
            ends.append(match.end())
    return [*ends, len(text)]


def _present(value: Any, keys: Keys) -> int:
    """How many of the keys lead somewhere."""
    for depth, key in enumerate(keys):
        try:
            value = value[key]
        except (LookupError, TypeError):
            return depth
    return len(keys)


def _toml_line(text: str, ends: list[int], keys: Keys) -> int | None:
    """The first statement after which the document has the keys, or as many as it ever has."""
    depth = _present(tomllib.loads(text), keys)
    if not depth:
        return None
    i = bisect_left(ends, depth, key=lambda end: _present(tomllib.loads(text[:end]), keys))
    start = ends[i - 1]
    index = next((key for key in keys[:depth][::-1] if isinstance(key, int)), None)
    if index is not None and keys[0] != "tuners":
        start = _item_start(text, start, ends[i], index)
    return text.count("\n", 0, start) + 1


def _item_start(text: str, start: int, end: int, index: int) -> int:
    """Where an item of the statement's first list begins, for lists that span lines."""
    depth = 0
    for match in _TOKEN.finditer(text, start, end):
        token = match[0]
        depth += (token == "[" or (token == "{" and depth > 0)) - (token in "]}" and depth > 0)
        if depth == 1 and token in "[,":
            if index == 0:
                gap = re.compile(r"(?:\s|#.*)*").match(text, match.end())
                return gap.end() if gap else start
            index -= 1
    return start


def _json_line(text: str, keys: Keys) -> int:
    def skip_gap(position: int) -> int:
        return match.end() if (match := _JSON_GAP.match(text, position)) else position

    decode, position = json.JSONDecoder().raw_decode, skip_gap(0)
    for key in keys[: _present(json.loads(text), keys)]:
        position = skip_gap(position + 1)
        if isinstance(key, int):
            for _ in range(key):
                position = skip_gap(decode(text, position)[1])
            continue
        while True:
            name, position = decode(text, position)
            position = skip_gap(position)
            if name == key:
                break
            position = skip_gap(decode(text, position)[1])
    return text.count("\n", 0, position) + 1
