"""The Parquet tables, and how the journal becomes part of them.

Each part records the last journal segment that it includes. So a table is its parts plus the
later segments, whenever a compaction is killed and while one is under way.
"""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cluster_tune.errors import StoreError
from cluster_tune.store.columns import Columns
from cluster_tune.store.files import read_json, replacing, write_json
from cluster_tune.store.journal import Row, Segments, read_journal, segment_files

PART_ROWS = 50_000  # a part grows until it has this many: thousands of small files read slowly

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_REPETITION = {"tuner": str, "repetition": int}
_RUN = {
    "instance": str,
    "seed": int,
    "cost": float,
    "status": str,
    "wall_seconds": float,
    "cpu_seconds": float,
    "worker": str,
    "started": float,
    "target_seconds": float,
    "raw_cost": float,
    "stderr": str,
    "instance_name": str,
    "calibration_id": str,
    "run_id": int,
}
# The columns before and after the parameters'; None where a table has no calibration.
_LAYOUT: dict[str, tuple[dict[str, type], dict[str, type] | None]] = {
    "evaluations": (_REPETITION | {"order": int, "phase": str}, _RUN),
    "tests": ({"candidate": str, "repetition": int}, _RUN),
    "events": (
        _REPETITION | {"order": int, "kind": str, "runs": int, "detail": str},
        {"calibration_id": str},
    ),
    "proposals": (_REPETITION | {"order": int, "value": str}, None),
    "unused": ({}, _RUN),  # last: a run leaves it only when another table holds it
}
TABLES = tuple(_LAYOUT)


class Tables:
    """A view of a folder at one moment. Reading takes no lock and writes nothing."""

    def __init__(self, folder: Path, columns: Columns) -> None:
        self._folder, self._columns = folder, columns
        # In this order: what leaves the journal has reached the parts before it does.
        self._contents = read_json(folder / "contents.json") or {"segment": 0, "rows": {}}
        self._journal: Segments = read_journal(folder)

    @property
    def last_segment(self) -> int:
        return max([int(self._contents["segment"]), *self._journal])

    def schema(self, name: str) -> pa.Schema:
        before, after = _LAYOUT[name]
        fields = before | (self._columns.types | after if after else {})
        return pa.schema({column: _TYPES[kind] for column, kind in fields.items()})

    def read(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """All of a table's rows, from its parts and from the journal."""
        wanted = None if name == "unused" else columns
        parts = [_read_part(path, wanted) for path in self._parts(name)]
        stored, expected = sum(len(part) for part, _ in parts), self._contents["rows"].get(name)
        if expected is not None and (not parts or (name != "unused" and stored < expected)):
            raise StoreError(
                f"{self._folder / name} has {stored} of its {expected} rows: a part is missing"
            )
        recent = self._recent(name, after=parts[-1][1] if parts else 0)
        tables = [part for part, _ in parts] + [recent.select(wanted) if wanted else recent]
        table = pa.concat_tables(tables)
        if name == "unused":
            asked = [r["run_id"] for t in ("evaluations", "tests") for r in self._rows(t, 0)]
            table = table.filter(pc.invert(pc.is_in(table["run_id"], pa.array(asked, pa.int64()))))
        return table.select(columns) if columns else table

    def _parts(self, name: str) -> list[Path]:
        parts = sorted((self._folder / name).glob("part-[0-9][0-9][0-9][0-9][0-9].parquet"))
        for number, path in enumerate(parts):
            if path.name != _part_name(number):
                raise StoreError(f"{path.with_name(_part_name(number))} is missing")
        return parts

    def _rows(self, name: str, after: int) -> list[Row]:
        segments = (tables for number, tables in self._journal.items() if number > after)
        return [row for tables in segments for row in tables.get(name, ())]

    def _recent(self, name: str, after: int) -> pa.Table:
        rows, schema = self._rows(name, after), self.schema(name)
        position = {column: i for i, column in enumerate(self._columns.types)}
        cells = {
            column: [row["params"] and row["params"][position[column]] for row in rows]
            if column in position
            else [row[column] for row in rows]
            for column in schema.names
        }
        return pa.table(cells, schema)

    def compact(self) -> None:
        """Move the journal into the parts. Only the writer may, with its segment closed."""
        rows = dict(self._contents["rows"])
        for name in TABLES:
            rows[name] = self._compact(name)
        write_json(self._folder / "contents.json", {"segment": self.last_segment, "rows": rows})
        for number, path in segment_files(self._folder).items():
            if number in self._journal:
                path.unlink()

    def _compact(self, name: str) -> int:
        """One atomic rename, of a part that holds all that its predecessor held. Gives the rows."""
        if name == "unused":
            table = self.read(name)
            self._write_part(name, 0, table)
            return len(table)
        parts = self._parts(name)
        last, segment = _read_part(parts[-1]) if parts else (self.schema(name).empty_table(), 0)
        recent = self._recent(name, after=segment)
        if len(recent) and len(last) >= PART_ROWS:
            self._write_part(name, len(parts), recent)
        elif len(recent) or not parts:
            self._write_part(name, max(0, len(parts) - 1), pa.concat_tables([last, recent]))
        # Counted from the journal, so that a part that goes missing is not forgiven.
        before = self._contents["rows"].get(name, 0)
        return int(before + len(self._rows(name, self._contents["segment"])))

    def _write_part(self, name: str, number: int, table: pa.Table) -> None:
        path = self._folder / name / _part_name(number)
        table = table.replace_schema_metadata({"segment": str(self.last_segment)})
        with replacing(path) as draft:
            pq.write_table(table, draft, compression="zstd", write_page_checksum=True)


def _part_name(number: int) -> str:
    return f"part-{number:05}.parquet"


def _read_part(path: Path, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
    """A part, and the last journal segment that it includes."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            segment = int(file.schema_arrow.metadata[b"segment"])
            return file.read(columns, use_threads=False).replace_schema_metadata(), segment
    except (OSError, pa.ArrowException, KeyError, TypeError, ValueError) as error:
        raise StoreError(f"{path} is damaged ({error}). Restore it from a copy.") from None
