"""The Parquet tables, and how the journal becomes part of them.

Each part records the last journal segment that it includes. So a table is its parts plus the
later segments, whenever a compaction is killed and while one is under way.
"""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.errors import StoreError
from cluster_tune.store.columns import Columns
from cluster_tune.store.files import read_json, write_json
from cluster_tune.store.journal import Row, Segments, read_journal, segment_files
from cluster_tune.store.layout import ASKED, LAYOUTS, METRIC, TABLES
from cluster_tune.store.parts import Part, part_path, read_parts, write_part

PART_ROWS = 50_000  # a part grows until it has this many: thousands of small files read slowly

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class Tables:
    """A view of a folder at one moment. Reading takes no lock and writes nothing."""

    def __init__(self, folder: Path, columns: Columns) -> None:
        self._folder, self._columns = folder, columns
        # In this order: what leaves the journal has reached the parts before it does.
        self._contents = read_json(folder / "contents.json") or {"segment": 0, "rows": {}}
        self._journal: Segments = read_journal(folder)
        made = self._rows("unused", 0) + self._rows("controls", 0)
        names = (name for row in made for name in row.get("metrics", ()))
        self.metrics = list(dict.fromkeys([*self._contents.get("metrics", ()), *names]))

    @property
    def last_segment(self) -> int:
        return max([int(self._contents["segment"]), *self._journal])

    def schema(self, name: str) -> pa.Schema:
        before, after = LAYOUTS[name]
        fields = before | (self._columns.types | after if after else {})
        if "run_id" in fields:
            fields |= {METRIC + metric: float for metric in self.metrics}
        return pa.schema({column: _TYPES[kind] for column, kind in fields.items()})

    def read(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """All of a table's rows, from its parts and from the journal."""
        schema = self.schema(name)
        if columns and name == "unused":
            schema = _selected(schema, list(dict.fromkeys([*columns, "run_id"])))
        elif columns:
            schema = _selected(schema, columns)
        parts = read_parts(self._folder / name, schema.names)
        stored, expected = sum(part.rows for part in parts), self._contents["rows"].get(name, 0)
        if stored < expected and (name != "unused" or not parts):
            raise StoreError(
                f"{self._folder / name} has {stored} of its {expected} rows: a part is missing"
            )
        recent = self._recent(name, schema, after=parts[-1].segment if parts else 0)
        table = pa.concat_tables([*(_conformed(part, schema) for part in parts), recent])
        if name == "unused":
            asked = [row["run_id"] for other in ASKED for row in self._rows(other, 0)]
            table = table.filter(pc.invert(pc.is_in(table["run_id"], pa.array(asked, pa.int64()))))
        return table.select(columns) if columns else table

    def _rows(self, name: str, after: int) -> list[Row]:
        segments = (tables for number, tables in self._journal.items() if number > after)
        return [row for tables in segments for row in tables.get(name, ())]

    def _recent(self, name: str, schema: pa.Schema, after: int) -> pa.Table:
        rows = self._rows(name, after)
        position = {column: i for i, column in enumerate(self._columns.types)}

        def cells(column: str) -> list[object]:
            if column in position:
                return [row["params"] and row["params"][position[column]] for row in rows]
            if column.startswith(METRIC):
                return [row.get("metrics", {}).get(column[len(METRIC) :]) for row in rows]
            return [row.get(column) for row in rows]

        return pa.table({column: cells(column) for column in schema.names}, schema)

    def compact(self) -> None:
        """Move the journal into the parts. Only the writer may, with its segment closed."""
        rows = {name: self._compact(name) for name in TABLES}
        contents = {"segment": self.last_segment, "rows": rows, "metrics": self.metrics}
        write_json(self._folder / "contents.json", contents)
        for number, path in segment_files(self._folder).items():
            if number in self._journal:
                path.unlink()

    def _compact(self, name: str) -> int:
        """One atomic rename, of a part that holds all that its predecessor held. Gives the rows."""
        if name == "unused":
            table = self.read(name)
            self._write_part(name, 0, table)
            return len(table)
        schema, parts = self.schema(name), read_parts(self._folder / name, ())
        # Other programs take a table's columns from its first part, so that one is widened last.
        for part in reversed(parts):
            if part.schema != schema:
                write_part(part.path, _conformed(Part.read(part.path), schema), part.notes)
        recent = self._recent(name, schema, after=parts[-1].segment if parts else 0)
        if not parts or (len(recent) and parts[-1].rows >= PART_ROWS):
            self._write_part(name, len(parts), recent)
        elif len(recent):
            last = Part.read(parts[-1].path).table
            self._write_part(name, len(parts) - 1, pa.concat_tables([last, recent]))
        # Counted from the journal, so that a part that goes missing is not forgiven.
        before = self._contents["rows"].get(name, 0)
        return int(before + len(self._rows(name, self._contents["segment"])))

    def _write_part(self, name: str, number: int, table: pa.Table) -> None:
        write_part(part_path(self._folder / name, number), table, {"segment": self.last_segment})


def _selected(schema: pa.Schema, columns: Sequence[str]) -> pa.Schema:
    """Any measurement may be asked for: one that no run gave is null."""
    return pa.schema(
        (c, pa.float64()) if c.startswith(METRIC) else schema.field(c) for c in columns
    )


def _conformed(part: Part, schema: pa.Schema) -> pa.Table:
    """A part with exactly these columns. One that it lacks is null."""
    held = set(part.table.column_names)
    columns = [
        part.table[f.name] if f.name in held else pa.nulls(part.rows, f.type) for f in schema
    ]
    return pa.table(columns, schema=schema)
