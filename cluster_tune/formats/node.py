"""Values of a TOML or JSON document, or of a Python mapping, that know where they stand."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, cast

from cluster_tune import validation
from cluster_tune.errors import InputError
from cluster_tune.formats.source import MAX_NESTING, is_file, is_folder, placed, resolve
from cluster_tune.space import Value
from cluster_tune.validation import MAX_NUMBER, Keys, Many, Number, Positive, Scalar, Text
from cluster_tune.variables import expand_variables

_DATA = (type(None), bool, int, float, str, tuple, list, dict)

# A file, as a function that gives a message the file's name and the line of some keys.
Document = Callable[[str, Keys], InputError]


class Node:
    """A value with its place. A missing value is None, and makes the node false."""

    def __init__(self, value: Any, document: Document | None = None, keys: Keys = ()) -> None:
        self.value, self.document, self.keys = value, document, keys

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Node":
        entries = self.value if self.is_table else self.read(dict, {})
        return Node(entries.get(key), self.document, (*self.keys, key))

    @property
    def name(self) -> str:
        return validation.dotted(self.keys)

    @property
    def is_table(self) -> bool:
        return isinstance(self.value, Mapping)

    @property
    def is_list(self) -> bool:
        return validation.is_list(self.value)

    def error(self, message: str, *keys: str | int) -> InputError:
        """A mistake in this value, or in the one that `keys` lead to from here."""
        return self.document(message, (*self.keys, *keys)) if self.document else InputError(message)

    def blame(self) -> AbstractContextManager[None]:
        """Give this place to the mistakes that have none yet."""
        return placed(lambda error: self.error(error.message, *getattr(error, "keys", ())))

    def read(self, kind: Any, default: Any = ...) -> Any:
        """The value, validated as a type that pydantic knows. `default` is for a missing one."""
        with self.blame():
            return (
                validation.validated(kind, self.value, self.keys)
                if self or default is ...
                else default
            )

    def fields(self, *others: str, **kinds: Any) -> dict[str, Any]:
        """A table's values for those of `kinds` that it has. It may also have the keys `others`."""
        return dict(self.read(validation.table(*others, **kinds), {}))

    def one_of(self, *keys: str) -> str | None:
        """Which of some keys that exclude each other is present."""
        present = [key for key in keys if self[key]]
        if len(present) > 1:
            raise self.error(f"give '{present[0]}' or '{present[1]}', not both", present[1])
        return present[0] if present else None

    def entries(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self.read(dict[Text, Any], {})}

    def items(self) -> list["Node"]:
        """A list's items. A single value stands for a list of one."""
        if not self.is_list:
            return [self] if self else []
        values: tuple[Any, ...] = self.read(Many[Any])
        return [Node(value, self.document, (*self.keys, i)) for i, value in enumerate(values)]

    def text(self) -> str:
        return str(self.read(Text))

    def choice(self, *words: str, default: Any = ...) -> Any:
        return self.read(Annotated[str, validation.choice(*words)], default)

    def number(self) -> int | float:
        return cast(float, self.read(Number))

    def positive(self) -> float | None:
        return cast(float | None, self.read(Positive, None))

    def whole(self, low: int = 1, high: int = MAX_NUMBER, default: Any = ...) -> int:
        return cast(int, self.read(Annotated[int, validation.whole(low, high)], default))

    @property
    def is_object(self) -> bool:
        """Whether it is None, a tuple, a list or a dict, which a parameter holds as text."""
        return self.value is None or isinstance(self.value, tuple | list | dict)

    def listed_value(self) -> Value:
        """One of a parameter's listed values. An object gives its Python literal."""
        return repr(self._data()) if self.is_object else self._data()

    def _data(self) -> Any:
        if len(self.keys) > MAX_NESTING:
            raise self.error(f"a value is nested deeper than the limit of {MAX_NESTING}")
        kind = type(self.value)  # the target would get the base of a subclass, such as an IntEnum
        numpy_or_path = getattr(self.value, "shape", None) == () or isinstance(self.value, PathLike)
        if kind not in _DATA and not numpy_or_path:
            raise self.error(
                f"'{self.name}' is of the type {kind.__name__}, which results cannot hold. List "
                "names instead, and let the function look each up, in an Enum or a dict"
            )
        if isinstance(self.value, dict):
            return {Node(key)._data(): self[key]._data() for key in self.value}
        if isinstance(self.value, tuple | list):
            items = [item._data() for item in self.items()]
            return items if isinstance(self.value, list) else tuple(items)
        return self.read(Scalar) if self else None

    def path(self, folder: Path) -> Path:
        with self.blame():
            return resolve(folder, expand_variables(self.text()))

    def file(self, path: Path) -> Path:
        """The path that this value stands for, which must be a file."""
        if not is_file(path):
            raise self.error(f"'{self.name}': there is no file {path}")
        return path

    def folder(self, path: Path) -> Path:
        if not is_folder(path):
            raise self.error(f"'{self.name}': there is no folder {path}")
        return path
