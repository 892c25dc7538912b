"""The instances of a ParamILS or SMAC scenario."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path

from cluster_tune.formats.instances import line_name, lists
from cluster_tune.formats.instances.folders import in_folder
from cluster_tune.formats.instances.lists import find
from cluster_tune.formats.instances.tables import read_features
from cluster_tune.formats.node import Node
from cluster_tune.formats.paramils.settings import ParamIlsSettings
from cluster_tune.formats.source import is_file, is_folder, resolve
from cluster_tune.job import Instance

_QUOTED_CSV = re.compile(r'"(?>(?:[^"]|"")*)"(?:\s*,\s*"(?>(?:[^"]|"")*)")+')
_SEED = re.compile(r"-?\d+")


class InstanceReader:
    """Reads a scenario's lists. `root` is where the tool was started, `workdir` its `execdir`."""

    def __init__(
        self, settings: ParamIlsSettings, root: Path, workdir: Path, notices: list[str]
    ) -> None:
        self._settings, self._root, self._workdir, self._notices = settings, root, workdir, notices
        self.lists_seeds = False

    def listed(self, prefix: str, paramils: bool) -> list[Instance]:
        """The training instances or, with the prefix "test_", the test instances."""
        settings = self._settings
        seeded = settings[f"{prefix}instance_seed_file"]
        node = settings[f"{prefix}instance_file"] or seeded
        if not node:
            return []
        path = self._path(node)
        if is_folder(path):
            suffix = str(settings[f"{prefix}instance_suffix"].value or "")
            with node.blame():
                every = in_folder(node.text(), self._root, None if suffix else self._notices)
            found = [instance for instance in every if instance.name.endswith(suffix)]
        else:
            found = self._from_list(node.file(path), may_have_seeds=node is seeded or not paramils)
        if not found and prefix:  # ParamILS demands a test list, so its users give an empty one
            self._notices.append(f"'{node.name}' gives no instances, so there is no test on them.")
        elif not found:
            raise node.error(f"no instances: '{node.name}' gives none")
        return found

    def _path(self, node: Node) -> Path:
        """ParamILS has a list for each `numRun`, and SMAC 2 also looks for a file by name alone."""
        seed = self._settings["seed"]
        path = resolve(self._root, node.text().replace("<numRun>", str(seed.value or 0)))
        by_name = self._root / path.name
        return by_name if not os.access(path, os.F_OK) and is_file(by_name) else path

    def _from_list(self, file: Path, may_have_seeds: bool) -> list[Instance]:
        folders = [self._workdir, self._root]
        rows = lists.each_line(
            file, lists.listed_lines(file), lambda n, line: (n, _cells(line, folders))
        )
        if rows and may_have_seeds and all(len(r) > 1 and _SEED.fullmatch(r[0]) for _, r in rows):
            self.lists_seeds = True
            self._notices.append(f"The seeds in {file.name} are not used.")
            first = {tuple(row[1:]): number for number, row in reversed(rows)}
            rows = sorted((number, list(row)) for row, number in first.items())
        return lists.read_list(
            file, rows, lambda row: (row[0], self._instance(*row)), folders, self._notices
        )

    def _instance(self, name: str, *rest: str) -> Instance:
        """The rest of a line is one argument: the instance's information."""
        given = os.path.expanduser(os.path.expandvars(name))  # noqa: PTH111
        file, extra = find(given, [self._workdir, self._root]), (" ".join(rest),) if rest else ()
        if not os.access(resolve(self._workdir, given), os.F_OK):
            from_root = resolve(self._root, given)
            given = str(from_root) if file or ("/" in given and is_folder(from_root)) else given
        return Instance(line_name(name, extra), given, extra, file)

    def of_features(self) -> list[Instance]:
        """Without a list, SMAC trains on the instances of the feature file."""
        node = self._settings["feature_file"]
        return list(map(self._instance, read_features(node.file(self._path(node))) if node else ()))


def _cells(line: str, folders: Sequence[Path]) -> list[str]:
    """A line is `[seed] name [information]`, with spaces between them or as quoted CSV."""
    if _QUOTED_CSV.fullmatch(line):
        return [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
    words = lists.words_of(line, folders)
    match = re.fullmatch(r"(-?\d+),(\D.*)", line) if len(words) == 1 else None
    return [match[1], *match[2].split(",", 1)] if match else words
