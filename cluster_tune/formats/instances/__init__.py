"""Instances, named the same wherever the job lies, and the checks on a job's sets of them."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

from cluster_tune.errors import InputError, shown, some
from cluster_tune.formats.source import absolute, is_file, is_folder
from cluster_tune.job import Instance

T = TypeVar("T")

MAX_INSTANCES = 200_000


def limited(instances: Iterable[T]) -> list[T]:
    taken = list(islice(instances, MAX_INSTANCES + 1))
    if len(taken) > MAX_INSTANCES:
        raise InputError(f"there are more instances than the limit of {MAX_INSTANCES:,}")
    return taken


def at_path(written: str, base: Path, extra: Sequence[str] = ()) -> Instance:
    path, name = absolute(base, written), posixpath.normpath(written)
    return Instance(line_name(name, extra), path, tuple(extra), path if is_file(path) else None)


def file_or_part(written: str, base: Path, extra: Sequence[str] = ()) -> Instance | None:
    """A file, or `file#3`: the third of the instances that a file holds."""
    if (instance := at_path(written, base, extra)).file:
        return instance
    whole = re.sub(r"#\d+$", "", instance.given)
    return replace(instance, file=whole) if is_file(whole) else None


def path_or_name(written: str, base: Path, extra: Sequence[str] = ()) -> Instance:
    """What is not a file is for the target to understand, and reaches it as written."""
    if instance := file_or_part(written, base, extra):
        return instance
    if "/" in written and is_folder(absolute(base, written)):
        return at_path(written, base, extra)
    return Instance(line_name(written, extra), written, tuple(extra))


def line_name(name: str, extra: Sequence[str]) -> str:
    """The name of an instance that has further arguments on its line."""
    return shlex.join([name, *extra]) if extra else name


def distinct_sets(
    train: Sequence[Instance], test: Sequence[Instance], notices: list[str]
) -> tuple[tuple[Instance, ...], tuple[Instance, ...]]:
    """Both sets without repeats. It tells of test instances that are not unseen.

    Raises InputError if two instances have one name.
    """
    train, test = _distinct(train, "training", notices), _distinct(test, "test", notices)
    by_name: dict[str, Instance] = {}
    for instance in (*train, *test):
        if by_name.setdefault(instance.name, instance).given != instance.given:
            raise InputError(f"two different instances are called {shown(instance.name)}")
    trained = {(instance.given, instance.extra) for instance in train}
    if seen := [instance.name for instance in test if (instance.given, instance.extra) in trained]:
        notices.append(
            f"{len(seen)} of the {len(test)} test instances are also training instances, "
            f"so the test will flatter the answer: {some(seen)}."
        )
    return train, test


def _distinct(instances: Iterable[Instance], what: str, notices: list[str]) -> tuple[Instance, ...]:
    kept: dict[str, Instance] = {}
    if repeated := [i.name for i in instances if kept.setdefault(i.name, i) is not i]:
        notices.append(f"Repeated {what} instances count once: {some(repeated)}.")
    return tuple(kept.values())
