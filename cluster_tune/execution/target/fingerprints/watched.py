"""Notices when the target's files, or its instances, change while a tuning runs."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

from cluster_tune.execution.target.fingerprints.contents import Stamp, digest
from cluster_tune.execution.target.fingerprints.facts import target_files
from cluster_tune.execution.target.fingerprints.programs import is_code
from cluster_tune.job import Job

_MAX_LOG_BYTES = 2**26


class TargetFiles:
    """Remembers the files' contents as they were when it was made."""

    def __init__(self, job: Job) -> None:
        self._own = [str(path) for path in target_files(job.target)]
        self._instances = {name: i.file for name, i in job.instances.items() if i.file}
        self._data = {path for path in self._own if not is_code(Path(path))}
        self._data -= {*self._instances.values()}
        self._known: dict[str, tuple[Stamp, str]] = {}
        self._first_look = True
        for path in (*self._own, *self._instances.values()):
            with contextlib.suppress(OSError):
                if Path(path).is_file():
                    self._known[path] = (Stamp.of(path), digest(path))

    def changed(self, instances: Iterable[str]) -> str | None:
        """Say which of the target's files, or of these instances, now holds something else.

        It costs one `stat` for each. A file that is missing or unreadable has not changed.
        """
        paths = [*self._own, *filter(None, map(self._instances.get, set(instances)))]
        found = [path for path in paths if path in self._known and self._differs(path)]
        self._first_look = False
        return f"the content of {found[0]} has changed" if found else None

    def _differs(self, path: str) -> bool:
        before, content = self._known[path]
        try:
            if (stamp := Stamp.of(path)) == before:
                return False
            if digest(path) == content:
                self._known[path] = (stamp, content)
                return False
            # Data that the very first runs changed, or that only grew, is something they write.
            if path in self._data and (self._first_look or _starts_as(path, before.size, content)):
                del self._known[path]
                return False
        except OSError:
            return False
        return True


def _starts_as(path: str, size: int, content: str) -> bool:
    with Path(path).open("rb") as file:
        return hashlib.sha256(file.read(min(size, _MAX_LOG_BYTES))).hexdigest().startswith(content)
