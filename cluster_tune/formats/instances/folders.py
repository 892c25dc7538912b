"""The instances in a folder, or that match a pattern."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from cluster_tune.errors import InputError, shown, some
from cluster_tune.formats.instances import MAX_INSTANCES, at_path, limited
from cluster_tune.formats.source import is_file, is_folder, resolve
from cluster_tune.job import Instance
from cluster_tune.side_by_side import side_by_side

_ADDED_ENDING = re.compile(r"(.+\.[A-Za-z]\w*)\.[A-Za-z_]+")


def in_folder(written: str, base: Path, notices: list[str] | None = None) -> list[Instance]:
    """Every file in a folder or below it that is not hidden, as irace takes them."""
    return matching(posixpath.join(glob.escape(written), "**", "*"), base, notices)


def matching(pattern: str, base: Path, notices: list[str] | None = None) -> list[Instance]:
    """The files that match, by name. Our own results are left out.

    So is `a.tsp.cache` beside `a.tsp`, which a run may have written, if `notices` can tell of it.
    """
    try:
        _require_readable_folders(pattern, base)
        found = {instance.name: instance for instance in limited(_files(pattern, base))}
    except UnicodeEncodeError:
        raise InputError(f"the path {shown(pattern)} needs a UTF-8 locale") from None
    added = {name for name in found if (m := _ADDED_ENDING.fullmatch(name)) and m[1] in found}
    if added and notices is not None:
        notices.append(
            "Files that add an ending to an instance's name, as caches do, are left out: "
            f"{some(sorted(added))}. To use them, give a pattern for them alone, or a list."
        )
    return [found[name] for name in sorted(found) if notices is None or name not in added]


def _glob(pattern: str, base: Path) -> Iterator[str]:
    return glob.iglob(os.path.expanduser(pattern), root_dir=base, recursive=True)  # noqa: PTH207, PTH111


def _files(pattern: str, base: Path) -> Iterator[Instance]:
    @cache
    def among_results(folder: str) -> bool:
        above = posixpath.dirname(folder)
        if folder == above or (path := resolve(base, folder)) in (base, *base.parents):
            return False
        return _holds_results(path) or among_results(above)

    def looked_at(written: str) -> Instance | None:
        path = (instance := at_path(written, base)).given
        if instance.file:
            require_readable(path)
        elif os.path.islink(path) and not os.path.exists(path):  # noqa: PTH110, PTH114
            raise InputError(f"the instance {path} is a link to nothing")
        return instance if instance.file else None

    found = (name for name in _glob(pattern, base) if not among_results(posixpath.dirname(name)))
    while some := list(islice(found, MAX_INSTANCES)):
        yield from filter(None, side_by_side(looked_at, some))


def _holds_results(folder: Path) -> bool:
    ours = ("journal", "evaluations", "lock")
    return is_file(folder / "manifest.json") and any(is_folder(folder / name) for name in ours)


def require_readable(path: str | Path) -> None:
    if not os.access(path, os.R_OK):
        raise InputError(f"the instance {path} cannot be read: permission denied")


def _require_readable_folders(pattern: str, base: Path) -> None:
    """`glob` passes over a folder that it cannot look into, without a word."""
    parts = pattern.split("/")
    for i, part in enumerate(parts):
        searched = "/".join([*parts[: i + (part == "**")], ""])
        needed = os.R_OK | os.X_OK if glob.has_magic(part) else os.X_OK
        for written in _glob(searched, base) if searched else ():
            if not os.access(folder := resolve(base, written), needed):
                raise InputError(f"the folder {folder} cannot be read: permission denied")
