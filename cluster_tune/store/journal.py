"""The append-only journal: numbered segments of JSON lines, with one writer.

A writer never appends to a segment that another began, so damage from a kill or a power cut is
always at a segment's end.
"""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from cluster_tune.errors import StoreError
from cluster_tune.store.files import listing, patiently, sync, writing

Row = dict[str, Any]
Segments = dict[int, dict[str, list[Row]]]  # by number, then by table


def segment_files(folder: Path) -> dict[int, Path]:
    files = (path for path in listing(folder / "journal") if path.suffix == ".jsonl")
    return dict(sorted((int(path.stem), path) for path in files if path.stem.isdigit()))


def read_journal(folder: Path) -> Segments:
    segments: Segments = {}
    for number, path in segment_files(folder).items():
        try:
            segments[number] = patiently(path, partial(_read_segment, path))
        except FileNotFoundError:  # a running tuning has just moved it to Parquet
            continue
    return segments


def _read_segment(path: Path) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = defaultdict(list)
    torn = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                table, row = orjson.loads(line.rstrip(b"\0"))
            except (ValueError, TypeError):
                torn = torn or number
                if not line.endswith(b"\n"):  # the writer may be in the middle of it
                    break
                continue
            if torn:
                raise StoreError(
                    f"{path}:{torn}: this line is damaged, and the lines after it depend on it. "
                    "Delete it and them, and those runs are repeated."
                )
            tables[table].append(row)
    return tables


class Journal:
    """The writer of one segment. Its file is made with the first row."""

    def __init__(self, folder: Path, number: int) -> None:
        self.number = number
        self._path = folder / "journal" / f"{number:08}.jsonl"
        self._file: int | None = None
        self._unsynced = False
        self._failure: StoreError | None = None

    def append(self, table: str, *rows: Row) -> None:
        """Hand the rows to the operating system, so that they survive this process."""
        if self._failure:  # nothing may follow a torn line
            raise self._failure
        line = b"".join(orjson.dumps([table, row], default=float) + b"\n" for row in rows)
        try:
            with writing(self._path):
                if self._file is None:
                    self._path.parent.mkdir(exist_ok=True)
                    self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
                    sync(self._path.parent)
                while line:
                    line = line[os.write(self._file, line) :]
        except StoreError as error:
            self._failure = error
            raise
        self._unsynced = True

    def sync(self) -> None:
        """Make the rows survive the machine too."""
        if self._file is not None and self._unsynced:
            self._unsynced = False
            with writing(self._path):
                os.fsync(self._file)

    def close(self) -> None:
        try:
            self.sync()
        finally:
            if self._file is not None:
                os.close(self._file)
                self._file = None
