"""Questions about a results folder that need no `Store`."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from cluster_tune.store.files import exists, newest_path, part_files, read_json, remove, writing
from cluster_tune.store.journal import read_journal, segment_files
from cluster_tune.store.layout import RUN_TABLES, TABLES
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.parts import Part
from cluster_tune.store.summary import summarised_runs
from cluster_tune.store.tables import Tables


def holds_rows(folder: Path) -> bool:
    """Whether any table has rows, or should have by another file's count."""
    counted = exists(newest_path(folder, "contents.json")) or summarised_runs(folder)
    return bool(counted or segment_files(folder) or _parts(folder, TABLES))


def holds_results(folder: Path) -> bool:
    """Whether any file shows that a result was kept. Until one is, any job may take the folder."""
    rows = (read_json(folder / "contents.json") or {}).get("rows", {})
    if any(rows.get(name) for name in RUN_TABLES) or summarised_runs(folder):
        return True
    if any("unused" in tables for tables in read_journal(folder).values()):
        return True
    return any(Part.read(path, ()).rows for path in _parts(folder, RUN_TABLES))


def _parts(folder: Path, tables: Iterable[str]) -> list[Path]:
    return [path for name in tables for path in part_files(folder / name)]


def clear(folder: Path) -> None:
    """Remove what a start that came to nothing has left. Withdrawn runs are put aside."""
    with writing(folder):
        if part_files(folder / "withdrawn"):
            aside = (folder / f"withdrawn-{number}" for number in count(1))
            (folder / "withdrawn").rename(next(path for path in aside if not path.exists()))
        for path in (*_parts(folder, TABLES), *segment_files(folder).values()):
            remove(path)
        for name in ("summary.json", "contents.json"):
            remove(folder / name)


def instances_run(folder: Path, manifest: Manifest) -> set[str]:
    """The names of the instances that have a result."""
    tables = Tables(folder, manifest.columns, manifest.edition)
    columns = (tables.read(name, ["instance_name"])[0] for name in (*RUN_TABLES, "held"))
    return {name for column in columns for name in column.unique().to_pylist()}
