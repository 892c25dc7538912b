"""Replaces all of a folder's tables and its manifest in one step, whenever the writer is killed.

The new files are written into a draft folder. Renaming that to `.rewritten/` is the step: from then
on readers prefer its files (see `files.newest_path`), while the writer moves them into place.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from cluster_tune.errors import StoreError
from cluster_tune.store import tables
from cluster_tune.store.files import (
    REWRITTEN,
    exists,
    move_into_place,
    retried,
    sync,
    write_json,
    writing,
)
from cluster_tune.store.layout import LEFT_FOR, METRIC, OPTIONAL, TABLES
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.parts import conformed, part_path, write_part
from cluster_tune.store.summary import Answer, Summary


def rewrite(
    folder: Path, manifest: Manifest, table: Callable[[str], pa.Table], segment: int
) -> None:
    """`table` gives each new table. The journal must be empty, and `segment` an unused number."""
    draft = folder / f"{REWRITTEN}.tmp"
    made = {name: table(name) for name in TABLES}
    columns = dict.fromkeys(column for new in made.values() for column in new.column_names)
    metrics = [column.removeprefix(METRIC) for column in columns if column.startswith(METRIC)]
    marks = {"segment": segment, "edition": manifest.edition}
    with writing(folder):
        shutil.rmtree(draft, ignore_errors=True)
        retried(draft.mkdir)
        for name, new in made.items():
            if name in OPTIONAL and not (len(new) or exists(folder / name)):
                continue
            whole = conformed(new, len(new), tables.schema_of(name, manifest.columns, metrics))
            size = len(whole) + 1 if name in LEFT_FOR else tables.PART_ROWS  # that has one part
            for number, first in enumerate(range(0, len(whole) or 1, size)):
                write_part(part_path(draft / name, number), whole.slice(first, size), marks)
        rows = {name: len(new) for name, new in made.items()}
        write_json(draft / "contents.json", marks | {"rows": rows, "metrics": metrics})
        manifest.write(draft)
        with suppress(StoreError):  # its answers describe rows that may be gone
            summary = Summary.read(folder)
            blank = [
                Answer(a.tuner, a.repetition, 0, a.budget, None, outputs=a.outputs)
                for a in summary.answers
            ]
            replace(summary, answers=blank, verdict=None, complete=False).write(draft)
        retried(lambda: draft.rename(folder / REWRITTEN))
        sync(folder)
    move_into_place(folder)
