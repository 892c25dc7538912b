"""Users' values, checked by pydantic against their types, with its errors in our own words."""

import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, TypeAdapter, ValidationError, WrapValidator
from typing_extensions import TypedDict

from cluster_tune.errors import KeyedError, shown, suggestion

Keys = tuple[str | int, ...]  # the way to a value, through tables and lists
T = TypeVar("T")

MAX_NUMBER = 10**15  # of counts and seconds

_PYDANTICS = {"bool_type": "be true or false", "dict_type": "be a table"}  # by its kind of error
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validated(kind: Any, value: object, keys: Keys) -> Any:
    """`value` as the type `kind`, or a KeyedError for its first mistake. `keys` name the value.

    A validator's message is the rest of a sentence that begins with that name.
    """
    try:
        return _adapter(kind).validate_python(_plain(value), strict=True)
    except ValidationError as failure:
        error = failure.errors()[0]
    requirement = _PYDANTICS.get(error["type"], error["msg"].removeprefix("Input should "))
    cause = error.get("ctx", {}).get("error") or _unmet(requirement, error["input"])
    place = [key for key in (*error["loc"], *getattr(cause, "keys", ())) if key != "[key]"]
    raise KeyedError(f"{shown(dotted((*keys, *place)))} {cause}", *place)


def dotted(keys: Keys) -> str:
    """Keys as a message shows them, such as `tuners[2].name`."""
    parts = (f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys)
    return "".join(parts).removeprefix(".") or "the top level"


def is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _unmet(requirement: str, value: object) -> ValueError:
    if value is None:
        return ValueError(f"is missing; it must {requirement}")
    found = "a table" if isinstance(value, Mapping) else "a list" if is_list(value) else None
    found = found or (shown(value) if isinstance(value, str) else repr(value))
    quoted = re.fullmatch(r"'([-\d.]+|true|false)'", found, re.IGNORECASE)
    return ValueError(f"must {requirement}, not {'the text ' * bool(quoted)}{found}")


def _plain(value: Any) -> Any:
    """A Python caller's paths, mappings and NumPy scalars, as a file would have them."""
    if getattr(value, "shape", None) == ():
        return value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    return dict(value) if isinstance(value, Mapping) else value


def must(
    requirement: str, holds: Callable[[Any], object], first: Callable[[Any], Any] = _plain
) -> WrapValidator:
    """Annotates a type with a condition, and the words for it. `first` prepares the value."""

    def validate(value: object, as_type: Callable[[object], object]) -> object:
        try:
            if holds(valid := as_type(first(value))):
                return valid
        except ValidationError as failure:
            if failure.errors()[0]["type"] == "value_error":  # an earlier `must` has worded it
                raise
        raise _unmet(requirement, value)

    return WrapValidator(validate)


@cache
def whole(low: int = 1, high: int = MAX_NUMBER) -> WrapValidator:
    """Annotates an `int`, which may be written as 1e6."""
    return must(
        f"be a whole number from {low:,} to {high:,}",
        lambda n: low <= n <= high,
        lambda x: int(x) if isinstance(x, float) and x.is_integer() else _plain(x),
    )


@cache
def choice(*words: str) -> WrapValidator:
    """Annotates a `str` that is one of some words, in any letter case."""
    folded = {word.casefold(): word for word in words}
    return must(f"be one of {', '.join(words)}", bool, lambda x: folded.get(str(x).casefold()))


@cache
def table(*others: str, **kinds: Any) -> Any:
    """The type of a table, which gives a dict of those of `kinds` that are present and not None.

    `others` are the further keys that it may have, which are left to the caller.
    """

    def present(value: object) -> object:
        if not isinstance(value, Mapping):
            return value
        known = list(dict.fromkeys((*kinds, *others)))
        if unknown := [str(key) for key in value if key not in known]:
            hint = suggestion(unknown[0], known) or f"; the keys here are {', '.join(known)}"
            raise KeyedError(f"is an unknown key{hint}", unknown[0])
        return {key: _plain(item) for key, item in value.items() if item is not None}

    typed = TypedDict("typed", kinds, total=False)  # type: ignore[misc]
    typed.__pydantic_config__ = {"arbitrary_types_allowed": True}  # type: ignore[attr-defined]
    return Annotated[typed, BeforeValidator(present)]


def _listed(value: Any) -> tuple[Any, ...]:
    if isinstance(value, set | frozenset):
        raise ValueError("must be a list, since a set has no order")
    return tuple(value) if is_list(value) else (value,)


Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]  # a single value is a list of one
Text = Annotated[str, must("be a text in quotes", lambda text: "\0" not in text)]
Line = Annotated[Text, must("be one line of text", lambda s: s.strip() and s.isprintable())]
Number = Annotated[int | float, must("be a number", lambda x: abs(x) < 1e308)]
Positive = Annotated[float, must("be a number above 0, up to 1e15", lambda x: 0 < x <= MAX_NUMBER)]
Scalar = Annotated[bool | Text | Number, must("be a number, a text, true or false", lambda _: True)]
