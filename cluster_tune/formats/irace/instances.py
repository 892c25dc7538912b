"""The instances of an irace scenario."""

import posixpath
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions import shell
from cluster_tune.formats.instances import at_path, limited, line_name, lists
from cluster_tune.formats.instances.folders import in_folder
from cluster_tune.formats.instances.lists import find
from cluster_tune.formats.irace.settings import IraceSettings
from cluster_tune.formats.source import is_folder, resolve
from cluster_tune.job import Instance
from cluster_tune.validation import Scalar

_IRACE_3_FOLDER = "Instances"


def read_instances(
    settings: IraceSettings, which: str, workdir: Path, notices: list[str]
) -> list[Instance]:
    """The "train" or "test" instances. `workdir` is where the runner runs."""
    inline = settings["instances" if which == "train" else "testInstances"]
    folder, listing = (settings[f"{which}Instances{end}"] for end in ("Dir", "File"))
    blamed, base = inline or listing or folder, settings.folder
    read = partial(_listed, base, workdir, settings.code("targetRunner") is not None)
    with blamed.blame():
        if inline:
            texts = (item.read(Scalar) for item in inline.items())
            lines = (f"{text:.15g}" if isinstance(text, float) else str(text) for text in texts)
            given = limited((None, line) for line in lines if line)
            listed = lists.read_list(None, given, partial(read, None), [workdir], notices)
            # R code often makes absolute paths, which would tie the results to this folder.
            found = [replace(i, name=i.name.removeprefix(f"{base}/")) for i in listed]
        elif listing:
            file = settings.named_file(f"{which}InstancesFile")
            rows = lists.listed_lines(file, comment="#")
            prefix = folder.text() if folder else _unstated_folder(rows, base, workdir)
            found = lists.read_list(file, rows, partial(read, prefix), [workdir], notices)
        elif folder or which == "train":
            written = folder.text() if folder else _IRACE_3_FOLDER
            if not folder and not is_folder(base / written):
                raise InputError("no instances: set 'trainInstancesDir' or 'trainInstancesFile'")
            found = _in_folder(written, settings, notices)
        else:
            return []
    if not found:
        place = resolve(base, str(blamed.value or _IRACE_3_FOLDER))
        empty = f"'{inline.name}' is empty" if inline else f"{place} is missing or empty"
        raise blamed.error(f"no instances: {empty}")
    return found


def _in_folder(written: str, settings: IraceSettings, notices: list[str]) -> list[Instance]:
    """The files in a folder. With "./" they include the scenario and its parameter file.

    Those two get no `file`, so that editing them does not count as changing an instance.
    """
    names = (settings.file.name, settings.peek("parameterFile").value or "parameters.txt")
    own = {str(resolve(settings.folder, name)) for name in names}
    found = in_folder(written, settings.folder, notices)
    return [replace(i, file=None) if i.file in own else i for i in found]


def _unstated_folder(rows: list[tuple[int, str]], base: Path, workdir: Path) -> str | None:
    """irace 3 looks in ./Instances unless told otherwise, and irace 4 does not."""
    names = [(line, line.split()[0]) for _, line in rows[:100]]
    old = sum(any(find(f"{_IRACE_3_FOLDER}/{name}", [base]) for name in both) for both in names)
    new = sum(any(find(name, [workdir]) for name in both) for both in names)
    return _IRACE_3_FOLDER if old and old >= new else None


def _listed(
    base: Path, workdir: Path, whole: bool, prefix: str | None, line: str
) -> tuple[str, Instance]:
    """A line's first word and instance. irace puts the folder before it, and a shell splits it.

    An R function gets the `whole` line instead.
    """
    if prefix is not None:
        line = line.lstrip("/")
    folder = workdir if prefix is None else resolve(base, prefix)
    first, *extra = [line] if whole else lists.words_of(line, [folder])
    name = first if prefix is None else at_path(posixpath.join(prefix, first), base).name
    if whole or (first == line and find(line, [folder])):
        given, rest = (line if prefix is None else str(resolve(folder, line))), list[str]()
    elif prefix is None:
        given, *rest = shell.expand(line, str(workdir)) or [""]
    else:
        given, *rest = shell.expand(f"{shlex.quote(str(folder))}/{line}", str(workdir))
        given = posixpath.normpath(given)
    if not given:
        raise InputError(f"the instance {first} is empty once its variables are expanded")
    return first, Instance(line_name(name, extra), given, tuple(rest), find(given, [workdir]))
