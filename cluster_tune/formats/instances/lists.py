"""Files that list instances, one on each line."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from cluster_tune.errors import InputError, shown, some
from cluster_tune.formats import source
from cluster_tune.formats.instances import limited
from cluster_tune.formats.instances.folders import require_readable
from cluster_tune.formats.source import absolute, is_file, is_folder, located, resolve
from cluster_tune.job import Instance
from cluster_tune.side_by_side import side_by_side

T = TypeVar("T")
U = TypeVar("U")
Rows = Sequence[tuple[int | None, T]]  # each with its line, if it is from a file


class _Listed(NamedTuple):
    """An instance, with the line and the word that named it."""

    line: int | None
    written: str
    instance: Instance
    exists: bool


def listed_lines(file: Path, comment: str = r"\s#") -> list[tuple[int, str]]:
    with located(file):
        numbered = limited(source.lines(source.read_text(file)))
    return [(number, re.split(comment, line, maxsplit=1)[0].rstrip()) for number, line in numbered]


def each_line(file: Path | None, rows: Rows[T], read: Callable[[int | None, T], U]) -> list[U]:
    """What `read` makes of each numbered row. They are read side by side, as they name files."""

    def one(row: tuple[int | None, T]) -> U:
        with located(file, row[0]):
            return read(*row)

    return side_by_side(one, rows)


def words_of(line: str, folders: Sequence[Path]) -> list[str]:
    """A line that is a file's path is one word, whatever spaces and quotes it has."""
    if find(line, folders):
        return [line]
    for path in (line, line.split()[0]) if "\\" in line else ():
        if find(mended := path.replace("\\", "/"), folders) and not find(path, folders):
            raise InputError(f"a path takes forward slashes here: write {mended}")
    words = source.split_words(line)
    if not words or not words[0]:
        raise InputError("the instance's name is empty")
    return words


def find(written: str, folders: Sequence[Path]) -> str | None:
    """The file of that path in the first folder that has one."""
    return next((path for f in folders if is_file(path := absolute(f, written))), None)


def read_list(
    file: Path | None,
    rows: Rows[T],
    read: Callable[[T], tuple[str, Instance]],
    folders: Sequence[Path],
    notices: list[str],
    strict: bool = False,
) -> list[Instance]:
    """`read` gives a row's first word, and its instance. A path that leads nowhere is refused.

    A list may also hold names that only the target understands. So an entry counts as mistyped
    if it looks like those that are files or, if `strict`, like a file in a folder that exists.
    """

    def one(line: int | None, row: T) -> _Listed:
        written, instance = read(row)
        if instance.file:
            require_readable(instance.file)
        exists = instance.file or any(is_folder(resolve(f, instance.given)) for f in folders)
        return _Listed(line, written, instance, bool(exists))

    listed = each_line(file, rows, one)
    found, missing = ([e for e in listed if e.exists == there] for there in (True, False))
    endings = {_ending(entry.written) for entry in found}
    mostly_paths = len(found) > len(missing)
    for entry in missing:
        ending, path = _ending(entry.written), resolve(folders[0], entry.instance.given)
        if found:
            alike = ending in endings and (bool(ending) or mostly_paths)
            mistyped = alike or (_is_path(entry.written) and bool(ending or mostly_paths))
        else:
            mistyped = strict and _is_path(entry.written) and bool(ending) and _is_absent(path)
        if mistyped:
            message = f"there is no instance {shown(entry.written)}: {path} does not exist"
            raise InputError(message, file, entry.line)
    paths = [e.written for e in missing if _is_path(e.written) and _ending(e.written)]
    if paths and file:
        told = f"{file.name} lists paths that do not exist, and the target gets them"
        notices.append(f"{told}: {some(paths)}.")
    return [entry.instance for entry in listed]


def _is_path(written: str) -> bool:
    return "/" in written and "://" not in written


def _ending(written: str) -> str:
    match = re.search(r"\.[A-Za-z]\w*$", written.partition("#")[0])
    return match[0] if match else ""


def _is_absent(path: Path) -> bool:
    """Whether its folder exists, but has no such file even with a further ending, such as .gz."""
    longer = glob.iglob(glob.escape(os.fspath(path)) + ".*")  # noqa: PTH207
    return is_folder(path.parent) and next(longer, None) is None
