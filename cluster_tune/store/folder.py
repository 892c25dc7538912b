"""Questions about a results folder that need no `Store`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from cluster_tune.store.files import exists, listing, located, read_json, writing
from cluster_tune.store.journal import segment_files
from cluster_tune.store.layout import RUN_TABLES, TABLES
from cluster_tune.store.manifest import Manifest

if TYPE_CHECKING:
    from cluster_tune.store.tables import Tables


def tables_of(folder: Path, manifest: Manifest) -> "Tables":
    from cluster_tune.store.tables import Tables  # pyarrow: a new tuning starts without it

    return Tables(folder, manifest.columns, manifest.edition)


def holds_rows(folder: Path) -> bool:
    if exists(located(folder, "contents.json")) or segment_files(folder):
        return True
    return any(listing(folder / name) for name in TABLES)


def holds_results(folder: Path, manifest: Manifest) -> bool:
    """Until a run is kept, a folder is bound to no job: a mended set-up starts clean."""
    rows = (read_json(located(folder, "contents.json")) or {}).get("rows", {})
    if any(rows.get(name) for name in RUN_TABLES):
        return True
    tables = tables_of(folder, manifest)
    return any(len(tables.read(name, ["run_id"])) for name in RUN_TABLES)


def clear(folder: Path) -> None:
    """Remove what a start that came to nothing has left. Withdrawn runs are put aside."""
    with writing(folder):
        if (read_json(folder / "contents.json") or {}).get("rows", {}).get("withdrawn"):
            aside = (folder / f"withdrawn-{number}" for number in count(1))
            (folder / "withdrawn").rename(next(path for path in aside if not path.exists()))
        for name in ("summary.json", "contents.json"):
            (folder / name).unlink(missing_ok=True)
        for name in (*TABLES, "journal"):
            for path in listing(folder / name):
                if path.match("part-*.parquet") or path.match("[0-9]*.jsonl"):
                    path.unlink()


def instances_run(folder: Path, manifest: Manifest) -> set[str]:
    """The names of the instances that have a result."""
    tables = tables_of(folder, manifest)
    columns = (tables.read(name, ["instance_name"])[0] for name in RUN_TABLES)
    return {name for column in columns for name in column.unique().to_pylist()}
