"""Instances from folders, patterns and lists, named the same wherever the job lies."""

import glob
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.formats.source import (
    is_file,
    is_folder,
    lines,
    located,
    read_text,
    resolve,
    shown,
    split_words,
)
from cluster_tune.job import Instance

MAX_INSTANCES = 200_000


def limited(instances: Iterable[Instance]) -> list[Instance]:
    taken = list(islice(instances, MAX_INSTANCES + 1))
    if len(taken) > MAX_INSTANCES:
        raise InputError(f"there are more instances than the limit of {MAX_INSTANCES:,}")
    return taken


def at_path(written: str, base: Path, extra: Sequence[str] = ()) -> Instance:
    path, name = resolve(base, written), posixpath.normpath(written)
    file = str(path) if is_file(path) else None
    return Instance(_line(name, extra), str(path), tuple(extra), file)


def file_or_part(written: str, base: Path, extra: Sequence[str] = ()) -> Instance | None:
    """A file, or `file#3`: the third of the instances that a file holds."""
    if (instance := at_path(written, base, extra)).file:
        return instance
    whole = re.sub(r"#\d+$", "", instance.given)
    return replace(instance, file=whole) if is_file(Path(whole)) else None


def path_or_name(written: str, base: Path, extra: Sequence[str] = ()) -> Instance:
    """What is not a file is for the target to understand, and reaches it as written."""
    if instance := file_or_part(written, base, extra):
        return instance
    if "/" in written and is_folder(resolve(base, written)):
        return at_path(written, base, extra)
    return Instance(_line(written, extra), written, tuple(extra))


def _line(name: str, extra: Sequence[str]) -> str:
    return shlex.join([name, *extra]) if extra else name


def in_folder(written: str, base: Path) -> list[Instance]:
    """Every file in a folder or below it that is not hidden, as irace takes them."""
    return matching(posixpath.join(glob.escape(written), "**"), base)


def matching(pattern: str, base: Path) -> list[Instance]:
    found = glob.iglob(pattern, root_dir=base, recursive=True)  # noqa: PTH207
    try:
        files = limited(i for path in found if (i := at_path(path, base)).file)
    except UnicodeEncodeError:
        raise InputError(f"the path {shown(pattern)} needs a UTF-8 locale") from None
    return sorted(files, key=lambda instance: instance.name)


def as_written(words: Sequence[str], folders: Sequence[Path]) -> Instance:
    """A line of another tool's list, which its wrapper gets unchanged."""
    first, *extra = words
    given = os.path.expanduser(os.path.expandvars(first))  # noqa: PTH111
    file = next((str(path) for f in folders if is_file(path := resolve(f, given))), None)
    return Instance(_line(first, extra), given, tuple(extra), file)


def listed_words(file: Path, folders: Sequence[Path]) -> Iterator[list[str]]:
    """The words of each line of an instance list. A line that is a file's path is one word."""
    for count, (number, line) in enumerate(lines(read_text(file))):
        with located(file, number):
            if count == MAX_INSTANCES:
                raise InputError(f"there are more instances than the limit of {MAX_INSTANCES:,}")
            line = line.replace("\t#", " #").partition(" #")[0].rstrip()
            whole = any(is_file(resolve(folder, line)) for folder in folders)
            words = [line] if whole else split_words(line)
            if not words or not words[0]:
                raise InputError("the instance's name is empty")
        yield words


def distinct(instances: Iterable[Instance], what: str, notices: list[str]) -> tuple[Instance, ...]:
    kept: dict[str, Instance] = {}
    repeated = []
    for instance in instances:
        if instance.name in kept:
            repeated.append(instance.name)
        kept.setdefault(instance.name, instance)
    if repeated:
        notices.append(f"Repeated {what} instances count once: {some(repeated)}.")
    return tuple(kept.values())


def check_sets(train: Sequence[Instance], test: Sequence[Instance], notices: list[str]) -> None:
    """Refuse one name for two instances, and tell of test instances that are not unseen."""
    by_name: dict[str, Instance] = {}
    for instance in (*train, *test):
        if by_name.setdefault(instance.name, instance).given != instance.given:
            raise InputError(f"two different instances are called {shown(instance.name)}")
    trained = set(map(_identity, train)) if test else set()
    if seen := [instance.name for instance in test if _identity(instance) in trained]:
        notices.append(
            f"{len(seen)} of the {len(test)} test instances are also training instances, "
            f"so the test will flatter the answer: {some(seen)}."
        )


def _identity(instance: Instance) -> tuple[object, ...]:
    """The same for a file that is reached through a link or by another path."""
    if instance.file is None:
        return instance.given, instance.extra
    status = os.stat(instance.file)  # noqa: PTH116
    part = re.findall(r"#\d+$", instance.given)
    return status.st_dev, status.st_ino, *part, instance.extra


def some(names: Sequence[str]) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:3]) + (f" and {len(unique) - 3} more" if len(unique) > 3 else "")
