"""The append-only journal: numbered segments of JSON lines, with one writer.

A writer never appends to a segment that another began, so damage from a kill or a power cut is
always at a segment's end.
"""

import os
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from cluster_tune.errors import StoreError
from cluster_tune.store.files import listing, patiently, retried, sync, writing

Row = dict[str, Any]
Segments = dict[int, dict[str, list[Row]]]  # by number, then by table


def segment_files(folder: Path) -> dict[int, Path]:
    files = (path for path in listing(folder / "journal") if path.suffix == ".jsonl")
    return dict(sorted((int(path.stem), path) for path in files if path.stem.isdigit()))


def read_journal(folder: Path, known: Segments | None = None) -> Segments:
    """Every segment. The writer gives those that it still has in memory as `known`."""
    segments: Segments = {}
    for number, path in segment_files(folder).items():
        with suppress(FileNotFoundError):  # a running tuning has just moved it to Parquet
            in_memory = (known or {}).get(number)
            segments[number] = in_memory or patiently(path, partial(_read_segment, path))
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
        self.number, self.count = number, 0  # of the calls of `append`
        self.rows: dict[str, list[Row]] = defaultdict(list)  # those written, by table
        self._path = folder / "journal" / f"{number:08}.jsonl"
        self._file: int | None = None
        self._opened = False
        self._synced, self._unsynced = 0, bytearray()  # the length on disk, and what follows it
        self._written = 0  # of the unsynced bytes, to the open file
        self._failure: OSError | None = None

    def append(self, table: str, *rows: Row) -> None:
        """Hand the rows to the operating system, so that they survive this process."""
        for row in rows:
            self._unsynced += orjson.dumps([table, row], float, orjson.OPT_APPEND_NEWLINE)
        self._flush(to_disk=False)
        self.rows[table] += rows
        self.count += 1

    def sync(self) -> None:
        """Make the rows survive the machine too."""
        if self._unsynced and not self._failure:
            self._flush(to_disk=True)

    def close(self) -> None:
        try:
            self.sync()
        finally:
            self._close_file()

    def _flush(self, to_disk: bool) -> None:
        """After a failure, nothing more is written: no line may follow a torn one."""
        with writing(self._path):
            if self._failure:
                raise self._failure
            try:
                retried(lambda: self._write(to_disk))
            except OSError as error:
                self._failure = error
                raise

    def _write(self, to_disk: bool) -> None:
        """After an error, the next call opens the file again and repeats what was not on disk."""
        try:
            if self._file is None:
                self._path.parent.mkdir(exist_ok=True)
                new = 0 if self._opened else os.O_CREAT | os.O_EXCL
                self._file, self._opened = os.open(self._path, os.O_WRONLY | new, 0o666), True
                os.lseek(self._file, self._synced, os.SEEK_SET)
                sync(self._path.parent)
            while self._written < len(self._unsynced):
                self._written += os.write(self._file, self._unsynced[self._written :])
            if to_disk:
                os.fsync(self._file)
                self._synced += self._written
                self._unsynced, self._written = bytearray(), 0
        except OSError:
            self._close_file()
            raise

    def _close_file(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                os.close(self._file)
        self._file, self._written = None, 0
