"""Finds the instance that a name stands for, and the profit that its gap is measured from."""

import functools
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cluster_tune.errors import InputError

from ..settings import Setting, read_settings
from .instances import Instance, generate, lp_bound
from .layout import Problem, lay_out
from .or_library import read_instances


class Source(NamedTuple):
    """An instance's name, resolved. It changes when the file does, so it can key a cache."""

    name: str
    file: Path | None = None
    number: int | None = None
    version: tuple[int, int] | None = None


def locate(name: str) -> Source:
    """`name` is a generated instance, a file, or `FILE#NUMBER`."""
    if re.fullmatch(r"mkp_[^/.]*", name, re.IGNORECASE):
        return Source(name)
    file, number = Path(name), None
    try:
        if (part := re.fullmatch(r"(.+)#(\d{1,9})", name)) and not file.exists():
            file, number = Path(part[1]), int(part[2])
        status = file.stat()
    except OSError as error:
        hint = "" if file.is_absolute() else " (generated ones have names such as mkp_5_100_25:7)"
        raise InputError(f"cannot read the instance: {error.strerror}{hint}", file) from None
    return Source(name, file, number, (status.st_mtime_ns, status.st_size))


def read(source: Source) -> Instance:
    if source.file is None:
        return generate(source.name)
    instances = _read_file(source.file, source.version)
    count, file = len(instances), source.file
    if source.number is None and count > 1:
        choices = f"{file.name}#1 to {file.name}#{count}"
        raise InputError(f"the file holds {count} instances; name them as {choices}", file)
    number = 1 if source.number is None else source.number
    if not 1 <= number <= count:
        raise InputError(f"there is no instance #{number}; they run from #1 to #{count}", file)
    return instances[number - 1]


@functools.lru_cache(maxsize=64)
def problem(source: Source) -> Problem:
    return lay_out(read(source))


def reference_profit(source: Source, best_known: object) -> float:
    """The value in the table `best_known` if there is one, else the file's, else the LP bound."""
    if best_known is None:
        return _own_reference(source)
    if not isinstance(best_known, Mapping):
        raise InputError(f"option 'best_known' must be a table of profits, not {best_known!r}")
    names = [source.name]
    if source.file:
        part = "" if source.number is None else f"#{source.number}"
        names = [source.file.stem + part, source.file.name + part]
    for name in names:
        if name in best_known:
            allowed = {name: Setting(1e-9, 1e18)}
            return float(read_settings({name: best_known[name]}, allowed, "best-known profit")[0])
    # A misspelt name must not quietly change what the gap means.
    raise InputError(f"option 'best_known' has no profit for '{names[0]}'")


@functools.lru_cache(maxsize=4)
def _read_file(file: Path, _version: object) -> list[Instance]:
    return read_instances(file)


@functools.lru_cache(maxsize=2**15)
def _own_reference(source: Source) -> float:
    instance = read(source)
    if source.file and not instance.best_known:
        logging.getLogger(__name__).warning(
            "%s states no best-known profit, so its gap is to the LP bound. "
            "The target's option 'best_known' can supply one.",
            source.name,
        )
    return instance.best_known or lp_bound(instance)
