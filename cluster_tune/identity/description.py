"""Describes a Python value or function as text that is the same in every process."""

import contextlib
import dis
import functools
import hashlib
import inspect
import json
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_MAX_DEPTH = 60  # of containers, and of functions that call each other
_MAX_TEXTS = 500  # after so many, only those in code are taken for names of files
# A script's settings often hold these too. They count only if the target's code names them.
_OF_THE_TUNING = {"budget", "budget_seconds", "runs", "n_runs", "trials", "n_trials", "wall_limit"}
_OF_THE_TUNING |= {"workers", "out", "out_dir", "scheduler", "tuner"}


class Description:
    """A value's `text`, and the files that a worker would load for it.

    A function is followed to the user's own functions and the data that it names. Given the job's
    `folder`, that is only the parts that it reads, but with paths and libraries' objects as well.
    """

    def __init__(self, value: object, folder: str | None = None) -> None:
        self.modules: set[str] = set()  # that its functions use whole
        self.definitions: dict[Path, set[str]] = {}  # that they use in other modules, by name
        self.texts: dict[str, None] = {}  # that may name programs and files
        self._folder, self._names = folder, set[object]()
        self._followed: dict[int, object] = {}
        self._aside: list[tuple[str, object]] = []
        self.text = self._text(value, ())
        self.text += "".join(self._text(v, ()) for name, v in self._aside if name in self._names)

    def _note(self, value: type | FunctionType) -> None:
        used = {value.__qualname__.partition(".")[0]}
        for step in _instructions(value) if isinstance(value, FunctionType) else ():
            self._names.add(step.argval if isinstance(step.argval, str) else None)
            if step.opname == "IMPORT_NAME":
                self.modules.add(step.argval)
            elif step.opname == "LOAD_GLOBAL":
                used.add(step.argval)
            elif step.opname == "LOAD_CONST" and isinstance(step.argval, str | tuple):
                self.texts[str(step.argval)] = None
        file = getattr(sys.modules.get(value.__module__), "__file__", None)
        if file and value.__module__ != "__main__" and "<" not in value.__qualname__:
            self.definitions.setdefault(Path(file), set()).update(used)

    def _text(self, value: Any, within: tuple[int, ...]) -> str:
        if value is None or isinstance(value, bool | int | float | complex | bytes | range):
            return repr(value)
        if isinstance(value, str | Path):
            text = str(value)
            if len(self.texts) < _MAX_TEXTS:
                self.texts[text] = None
            if self._folder and text.startswith("/"):  # less a name that `tempfile` has drawn
                text = re.sub(r"\btmp\w{8}\b", "", short_name(Path(text), self._folder))
            return json.dumps(text, ensure_ascii=False)
        if id(value) in within or len(within) > _MAX_DEPTH:
            return "…"
        inner = functools.partial(self._text, within=(*within, id(value)))
        if isinstance(value, Mapping):
            aside = {key for key in _OF_THE_TUNING if self._folder and key in value}
            self._aside += [(key, value[key]) for key in sorted(aside)]
            items = (f"{inner(k)}: {inner(v)}" for k, v in value.items() if k not in aside)
            return "{" + ", ".join(sorted(items)) + "}"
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
            if id(value) in self._followed or not _is_users(value):
                return value.__qualname__
            self._followed[id(value)] = value
            self._note(value)
            if isinstance(value, FunctionType):
                read = self._read_by(value)
                return value.__code__, value.__defaults__, value.__kwdefaults__, read
            return {k: v for k, v in vars(value).items() if isinstance(v, FunctionType)}
        if callable(value) and hasattr(value, "__wrapped__"):  # by numba, or a cache
            return value.__wrapped__
        if hasattr(type(value), "__array__"):
            with contextlib.suppress(TypeError, RuntimeError):  # as for a tensor on a GPU
                array = value.__array__()
                if array.dtype.hasobject:
                    return array.shape, array.tolist()
                return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        if _is_users(type(value)):
            return type(value), getattr(value, "__dict__", None)
        # A random generator's state is noise. Of the rest, a worker gets what pickle takes.
        if self._folder and id(value) not in self._followed and "random" not in str(type(value)):
            self._followed[id(value)] = value
            with contextlib.suppress(Exception):
                return [list(p) if isinstance(p, Iterator) else p for p in value.__reduce_ex__(2)]
        return type(value), None

    def _read_by(self, function: FunctionType) -> dict[str, object]:
        """The globals and enclosed variables that it reads. Of `a.b["c"]` only the item is."""
        enclosed, read, steps = {}, dict[str, object](), list(_instructions(function))
        names, cells = function.__code__.co_freevars, function.__closure__ or ()
        for name, cell in zip(names, cells, strict=True):
            with contextlib.suppress(ValueError):  # it has no value yet
                enclosed[name] = cell.cell_contents
        scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": enclosed}
        for i, step in enumerate(steps):
            if step.opname == "LOAD_GLOBAL" or (step.opname in scopes and step.argval in enclosed):
                value, after = scopes[step.opname].get(step.argval), steps[i + 1 :]
                read.update([_part_read(step.argval, value, after if self._folder else [])])
        if self._folder:
            return read
        read = enclosed | read  # as formats 1 and 2 had it: whole, and without paths
        return {
            n: v for n, v in read.items() if not (isinstance(v, str | Path) and str(v)[:1] == "/")
        }


def _part_read(name: str, value: Any, steps: list[dis.Instruction]) -> tuple[str, object]:
    """The attribute or item of a value that the next instructions take, and the way to it."""
    for first, then in pairwise(steps[:2]):
        key, is_item = first.argval, then.opname == "BINARY_SUBSCR" or then.argrepr == "[]"
        is_data = not (callable(value) or isinstance(value, ModuleType))
        if first.opname == "LOAD_ATTR" and is_data and key in getattr(value, "__dict__", {}):
            return _part_read(f"{name}.{key}", vars(value)[key], steps[1:])
        if first.opname == "LOAD_CONST" and is_item and isinstance(value, dict) and key in value:
            return _part_read(f"{name}.{key}", value[key], steps[2:])
    return name, value


def short_name(path: Path, folder: str) -> str:
    """Enough of a path to tell it from others, and no more than survives a move."""
    inside = path.is_relative_to(folder)
    return str(path.relative_to(folder)) if inside else "/".join(path.parts[-2:])


def _is_users(value: type | FunctionType) -> bool:
    """As opposed to a library's, whose caches and settings come and go."""
    module = value.__module__ or "__main__"
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return module == "__main__" or not (is_standard or "-packages" in file)


def _instructions(function: FunctionType) -> Iterator[dis.Instruction]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from dis.get_instructions(code)
