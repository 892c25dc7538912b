"""TOML, JSON and YAML as nodes. Their parsers keep no lines, so a key's is found when needed."""

import json
import re
import tomllib
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import MAX_NESTING
from cluster_tune.validation import Keys

# Texts and comments are tokens too, so that the brackets in them do not count.
_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|"(?>(?:\\.|[^"\\\n])*)"?'''
    r"""|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*|[][{}\n,=.]""",
    re.DOTALL,
)
_PASTED = re.compile("[\u00a0\u2018\u2019\u201c\u201d]")  # from a web page or word processor
_TUPLE = "tag:yaml.org,2002:python/tuple"
_MAX_VALUES = 1_000_000
_CLOSER = {"[": "]", "{": "}"}


def parse_toml(text: str, file: Path) -> Node:
    _refuse_deep_nesting(text, file)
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
    return Node(value, lambda said, keys: InputError(said, file, _line(tomllib.loads, text, keys)))


def parse_json(text: str, file: Path) -> Node:
    _refuse_deep_nesting(text, file)
    try:
        value = json.loads(text)
    except ValueError as error:
        reason, line = getattr(error, "msg", error), getattr(error, "lineno", None)
        raise InputError(f"not valid JSON: {reason}", file, line) from None
    return Node(value, lambda said, keys: InputError(said, file, _line(json.loads, text, keys)))


def parse_yaml(text: str, file: Path) -> Node:
    """Of Python's objects, only tuples are read. A mistake in a value gets no line."""
    import yaml

    loader = type("Loader", (yaml.SafeLoader,), {})
    loader.add_constructor(_TUPLE, lambda self, node: tuple(self.construct_sequence(node, True)))  # type: ignore[attr-defined]
    try:
        _refuse_large_tree(yaml.parse(text, loader), file)
        return Node(yaml.load(text, loader), lambda said, _: InputError(said, file))
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        mark, reason = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        hint = "; use plain numbers and texts as values" * ("tag:yaml.org" in str(reason))
        raise InputError(f"not valid YAML: {reason}{hint}", file, mark and mark.line + 1) from None


def _refuse_large_tree(events: Iterable[Any], file: Path) -> None:
    """An alias repeats a value, so a short text can stand for a huge tree."""
    values, sizes, opened = 0, dict[str, int](), list[tuple[str, int]]()
    for event in events:
        kind = type(event).__name__
        values += sizes.get(event.anchor, 1) if kind == "AliasEvent" else 1
        if kind.endswith("StartEvent"):
            opened.append((getattr(event, "anchor", ""), values))
        elif kind.endswith("EndEvent"):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MAX_NESTING or values > _MAX_VALUES:
            message = f"it has over {MAX_NESTING} levels or {_MAX_VALUES:,} values, the limits"
            raise InputError(message, file, event.start_mark.line + 1)


def _refuse_deep_nesting(text: str, file: Path) -> None:
    """The parsers would run out of stack on brackets, and take very long over dotted keys."""
    depth = dots = 0
    for match in _TOKEN.finditer(text):
        token = match[0][0]
        depth += (token in "[{") - (token in "]}")
        dots = dots + (token == ".") if token in ".\"'" else 0
        if max(depth, dots) > MAX_NESTING:
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(f"it is nested deeper than the limit of {MAX_NESTING}", file, line)


def _line(loads: Callable[[str], Any], text: str, keys: Keys) -> int | None:
    """The first line with which the document has the keys, or as many of them as it ever has.

    The text is cut after a line, its open brackets are closed, and it is parsed again.
    """
    cuts, closers = [(0, "")], ""
    for match in _TOKEN.finditer(text + "\n"):
        if match[0] == "\n":
            cuts.append((match.end(), closers))
        closers = _CLOSER.get(match[0], "") + closers.removeprefix(match[0])

    def present(cut: tuple[int, str]) -> int:
        head, depth = text[: cut[0]].rstrip().removesuffix(","), 0
        with suppress(ValueError, LookupError, TypeError):  # also where it is no document yet
            value = loads(f"{head}{'0' * head.endswith(':')}\n{cut[1]}")
            for key in keys:
                value, depth = value[key], depth + 1
        return depth

    if not (depth := present(cuts[-1])):
        return None
    return text.count("\n", 0, cuts[bisect_left(cuts, depth, key=present) - 1][0]) + 1
