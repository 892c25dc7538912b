"""Values of a TOML or JSON document, or of a Python mapping, that know where they stand."""

import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cluster_tune.errors import InputError
from cluster_tune.formats.source import (
    MAX_NESTING,
    is_file,
    resolve,
    shown,
    suggestion,
)
from cluster_tune.space import Value
from cluster_tune.variables import expand_variables

Keys = tuple[str | int, ...]
T = TypeVar("T", bound=str)

MAX_NUMBER = 10**15  # of counts and seconds


class Document(NamedTuple):
    file: Path
    line_of: Callable[[Keys], int | None]  # only called for a message, so it may be slow


class Node:
    """A missing value is None, and makes the node false."""

    def __init__(self, value: Any, document: Document | None = None, keys: Keys = ()) -> None:
        self.value, self.document, self.keys = value, document, keys

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Node":
        return Node(self._mapping().get(key), self.document, (*self.keys, key))

    @property
    def name(self) -> str:
        parts = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in self.keys)
        return "".join(parts).removeprefix(".") or "the top level"

    @property
    def is_table(self) -> bool:
        return isinstance(self.value, Mapping)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, Iterable) and not isinstance(
            self.value, str | bytes | Mapping
        )

    def error(self, message: str) -> InputError:
        if self.document is None:
            return InputError(message)
        return InputError(message, self.document.file, self.document.line_of(self.keys))

    def must(self, requirement: str) -> InputError:
        if not self:
            return self.error(f"'{self.name}' is missing; it must {requirement}")
        found = "a table" if self.is_table else "a list" if self.is_list else None
        found = found or (shown(self.value) if isinstance(self.value, str) else repr(self.value))
        return self.error(f"'{self.name}' must {requirement}, not {found}")

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Give this place to the mistakes that have none yet."""
        try:
            yield
        except InputError as error:
            if error.file is not None:
                raise
            raise self.error(error.message) from None

    def _mapping(self) -> Mapping[str, Any]:
        if self and not self.is_table:
            raise self.must("be a table")
        return self.value or {}

    def entries(self) -> dict[str, "Node"]:
        if not all(isinstance(key, str) for key in self._mapping()):
            raise self.error(f"the keys of '{self.name}' must be texts")
        return {key: self[key] for key in self._mapping()}

    def only(self, *known: str) -> None:
        for key, node in self.entries().items():
            if key not in known:
                hint = suggestion(key, known) or f"; the keys here are {', '.join(known)}"
                raise node.error(f"unknown key {shown(node.name)}{hint}")

    def one_of(self, *keys: str) -> str | None:
        """Which of some keys that exclude each other is present."""
        present = [key for key in keys if self[key]]
        if len(present) > 1:
            raise self[present[1]].error(f"give '{present[0]}' or '{present[1]}', not both")
        return present[0] if present else None

    def items(self) -> list["Node"]:
        """A list's items. A single value stands for a list of one."""
        if not self.is_list:
            return [self] if self else []
        if isinstance(self.value, set | frozenset):
            raise self.error(f"'{self.name}' must be a list, since a set has no order")
        return [Node(v, self.document, (*self.keys, i)) for i, v in enumerate(self.value)]

    def text(self) -> str:
        value = os.fspath(self.value) if isinstance(self.value, os.PathLike) else self.value
        if not isinstance(value, str) or "\0" in value:
            raise self.must("be a text in quotes")
        return str(value)

    def choice(self, *choices: T) -> T:
        for choice in choices:
            if isinstance(self.value, str) and self.value.casefold() == choice.casefold():
                return choice
        raise self.must(f"be one of {', '.join(choices)}")

    def flag(self, default: bool = False) -> bool:
        if self and not isinstance(self.value, bool):
            raise self.must("be true or false")
        return bool(self.value) if self else default

    def number(self) -> int | float:
        value = self.value
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise self.must("be a number")
        if not abs(self.value) < 1e308:
            raise self.error(f"'{self.name}' must be a finite number")
        return int(value) if isinstance(value, numbers.Integral) else float(value)

    def positive(self) -> float | None:
        if self and not 0 < self.number() <= MAX_NUMBER:
            raise self.must(f"be above 0 and at most {MAX_NUMBER:.0e}")
        return float(self.value) if self else None

    def whole(self, low: int = 1, high: int = MAX_NUMBER) -> int:
        if not (low <= self.number() <= high and self.value == int(self.value)):
            raise self.must(f"be a whole number from {low} to {high:,}")
        return int(self.value)

    def scalar(self) -> Value:
        """A parameter's value, with NumPy's numbers made plain."""
        if isinstance(self.value, bool):
            return self.value
        if isinstance(self.value, str):
            return self.text()
        if isinstance(self.value, numbers.Real):
            return self.number()
        raise self.must("be a number, a text, true or false")

    def states(self, key: str) -> bool:
        """Whether the key is there, if only with None as its value."""
        return key in self._mapping()

    @property
    def is_object(self) -> bool:
        """Whether it is None, a tuple, a list or a dict, which a parameter holds as text."""
        return self.value is None or isinstance(self.value, tuple | list | dict)

    def listed_value(self) -> Value:
        """One of a parameter's listed values. An object gives its Python literal."""
        return repr(self._plain()) if self.is_object else self.scalar()

    def _plain(self) -> object:
        if len(self.keys) > MAX_NESTING:
            raise self.error(f"a value is nested deeper than the limit of {MAX_NESTING}")
        if isinstance(self.value, dict):
            return {
                Node(key)._plain(): Node(value, self.document, (*self.keys, key))._plain()
                for key, value in self.value.items()
            }
        if isinstance(self.value, tuple | list):
            items = [item._plain() for item in self.items()]
            return items if isinstance(self.value, list) else tuple(items)
        return self.scalar() if self else None

    def path(self, folder: Path) -> Path:
        with self.blame():
            return resolve(folder, expand_variables(self.text()))

    def file(self, folder: Path) -> Path:
        if not is_file(path := self.path(folder)):
            raise self.error(f"'{self.name}': there is no file {path}")
        return path
