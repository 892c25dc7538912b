"""Describes a Python value or function as text that is the same in every process."""

import contextlib
import dis
import functools
import hashlib
import inspect
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_MAX_DEPTH = 60  # of containers, and of functions that call each other


def describe(value: object) -> str:
    """A function is followed to the user's own functions and data that it names."""
    return Description(value).text


class Description:
    """A value's `text`, and the code on disk that a worker would load for it."""

    def __init__(self, value: object) -> None:
        self.modules: set[str] = set()  # that its functions use whole
        self.definitions: dict[Path, set[str]] = {}  # that they use in other modules, by name
        self.texts: list[str] = []  # in its functions, which may name programs
        self._followed: set[object] = set()
        self.text = self._text(value, ())

    def _note(self, value: type | FunctionType) -> None:
        used = {value.__qualname__.partition(".")[0]}
        if isinstance(value, FunctionType):
            for step in _instructions(value):
                if step.opname == "IMPORT_NAME":
                    self.modules.add(step.argval)
                elif step.opname == "LOAD_GLOBAL":
                    used.add(step.argval)
                    if isinstance(named := value.__globals__.get(step.argval), str | Path):
                        self.texts.append(str(named))
                elif step.opname == "LOAD_CONST" and isinstance(step.argval, str | tuple):
                    self.texts.append(str(step.argval))
        file = getattr(sys.modules.get(value.__module__), "__file__", None)
        if file and value.__module__ != "__main__" and "<" not in value.__qualname__:
            self.definitions.setdefault(Path(file), set()).update(used)

    def _text(self, value: Any, within: tuple[int, ...]) -> str:
        if value is None or isinstance(value, bool | int | float | complex | bytes | range):
            return repr(value)
        if isinstance(value, str | Path):
            return json.dumps(str(value), ensure_ascii=False)
        if id(value) in within or len(within) > _MAX_DEPTH:
            return "…"
        inner = functools.partial(self._text, within=(*within, id(value)))
        if isinstance(value, Mapping):
            return (
                "{" + ", ".join(sorted(f"{inner(k)}: {inner(v)}" for k, v in value.items())) + "}"
            )
        if isinstance(value, set | frozenset):
            return "{" + ", ".join(sorted(map(inner, value))) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(inner, value)) + "]"
        return inner(self._ingredients(value))

    def _ingredients(self, value: Any) -> object:
        """Simpler values that stand for an object."""
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if inspect.ismethod(value):
            return value.__func__, value.__self__
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, type | FunctionType):
            if value in self._followed or not _is_users(value):
                return value.__qualname__
            self._followed.add(value)
            self._note(value)
            if isinstance(value, FunctionType):
                return value.__code__, value.__defaults__, value.__kwdefaults__, _named_by(value)
            return {k: v for k, v in vars(value).items() if isinstance(v, FunctionType)}
        if callable(value) and hasattr(value, "__wrapped__"):  # by numba, or a cache
            return value.__wrapped__
        if hasattr(type(value), "__array__"):
            with contextlib.suppress(TypeError, RuntimeError):  # as for a tensor on a GPU
                array = value.__array__()
                if array.dtype.hasobject:
                    return array.shape, array.tolist()
                return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        return type(value), getattr(value, "__dict__", None) if _is_users(type(value)) else None


def _is_users(value: type | FunctionType) -> bool:
    """As opposed to a library's, whose caches and settings come and go."""
    module = value.__module__ or "__main__"
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    installed = "site-packages" in file or "dist-packages" in file
    return module == "__main__" or not (
        installed or module.partition(".")[0] in sys.stdlib_module_names
    )


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from dis.get_instructions(code)


def _named_by(function: FunctionType) -> dict[str, object]:
    """The globals and enclosed variables that it reads, apart from paths, which may move."""
    used = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            used[name] = cell.cell_contents
    names = (step.argval for step in _instructions(function) if step.opname == "LOAD_GLOBAL")
    used |= {name: function.__globals__.get(name) for name in names}
    return {
        name: value
        for name, value in used.items()
        if not (isinstance(value, str | Path) and str(value).startswith("/"))
    }
