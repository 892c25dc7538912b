"""The Parquet tables, and how the journal becomes part of them.

Each part records the last journal segment that it includes. So a table is its parts plus the
later segments, whenever a compaction is killed and while one is under way.
"""

import time
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.errors import StoreError
from cluster_tune.store.columns import Columns
from cluster_tune.store.files import listing, newest_path, read_json, remove, write_json
from cluster_tune.store.integrity import ADVICE, fault
from cluster_tune.store.journal import Row, Segments, read_journal, segment_files
from cluster_tune.store.layout import FORMAT, LAYOUTS, LEFT_FOR, METRIC, OPTIONAL, TABLES
from cluster_tune.store.parts import (
    TYPES,
    Part,
    conformed,
    part_path,
    read_parts,
    rows_of,
    without,
    write_part,
)
from cluster_tune.store.summary import summarised_runs

PART_ROWS = 50_000  # a part grows until it has this many: thousands of small files read slowly

_WAITS = (0, 0.05, 0.2, 0.5)  # seconds before each look at a folder that may be in mid-change


def schema_of(name: str, columns: Columns, metrics: Sequence[str]) -> pa.Schema:
    before, after = LAYOUTS[name]
    fields = before | (columns.types | after if after else {})
    if "status" in fields:
        fields |= {METRIC + metric: float for metric in metrics}
    return pa.schema({column: TYPES[kind] for column, kind in fields.items()})


class Tables:
    """A view of a folder at one moment. Reading takes no lock and writes nothing.

    `edition` is that of the manifest that `columns` come from, and `known` is `read_journal`'s.
    """

    def __init__(
        self,
        folder: Path,
        columns: Columns,
        edition: int | None = None,
        known: Segments | None = None,
    ) -> None:
        self._folder, self.columns, self._known = folder, columns, known
        for wait in _WAITS:
            time.sleep(wait)
            if not (wrong := self._look(edition)):
                break
        else:
            raise StoreError(f"{folder} is not whole: {wrong}. {ADVICE}")
        made = [row for name in ("unused", "controls", "held") for row in self._rows(name)]
        names = (name for row in made for name in row.get("metrics", ()))
        self.metrics = list(dict.fromkeys([*self._contents.get("metrics", ()), *names]))

    def _look(self, edition: int | None) -> str | None:
        # In this order: what leaves the journal has reached the parts before it does.
        folder, spent = self._folder, summarised_runs(self._folder)
        contents = read_json(newest_path(folder, "contents.json"))
        self._contents: dict[str, Any] = contents or {"segment": 0, "rows": {}}
        self._edition: int = self._contents.get("edition", 0)
        self._journal: Segments = read_journal(folder, self._known)
        try:
            parts = {name: read_parts(newest_path(folder, name), ()) for name in TABLES}
        except FileNotFoundError as error:
            return f"{error.filename or 'a part'} is missing"
        formats = (part.notes.get("format") for own in parts.values() for part in own)
        self.dated = any(number != FORMAT for number in formats)  # until the next compaction
        return fault(self._contents, self._journal, parts, spent, edition)

    @property
    def last_segment(self) -> int:
        return max([int(self._contents["segment"]), *self._journal])

    def read(
        self, name: str, columns: Sequence[str] | None = None, current: bool = False
    ) -> pa.Table:
        """A table's rows, from its parts and from the journal.

        `current` leaves out outdated rows, and test runs that have since been made again.
        """
        # Any measurement may be asked for: one that no run gave is null.
        asked = [c.removeprefix(METRIC) for c in columns or () if c.startswith(METRIC)]
        schema = schema_of(name, self.columns, [*self.metrics, *asked])
        wanted = list(columns or schema.names)
        needed = ["run_id"] * (name in LEFT_FOR)
        needed += ["outdated"] * (current and "outdated" in schema.names)
        needed += ["instance_name", "seed", "repeat"] * (current and name == "tests")
        schema = pa.schema(map(schema.field, dict.fromkeys(wanted + needed)))
        parts = self._parts(name, schema.names)
        stored = (conformed(part.table, part.rows, schema) for part in parts)
        left = {row["run_id"] for to in LEFT_FOR.get(name, ()) for row in self._rows(to)}
        table = pa.concat_tables([*stored, self._recent(name, schema, parts, left)])
        table = without(table, left) if left else table
        if "outdated" in needed:
            table = table.filter(pc.invert(table["outdated"]))
        if current and name == "tests" and table["repeat"].null_count < len(table):
            table = _last_repeats(table)
        return table.select(wanted)

    def run_ids(self, *names: str) -> list[int]:
        return [i for name in names for i in self.read(name, ["run_id"])[0].to_pylist()]

    def _parts(self, name: str, columns: Sequence[str]) -> list[Part]:
        with suppress(FileNotFoundError):
            parts = read_parts(newest_path(self._folder, name), columns)
            rows = sum(part.rows for part in parts)
            whole = name in LEFT_FOR or rows >= self._contents["rows"].get(name, 0)
            if whole and all(part.notes.get("edition", 0) == self._edition for part in parts):
                return parts
        raise StoreError(f"{self._folder} has changed since it was opened: open it again")

    def _rows(self, name: str, after: int | None = None) -> list[Row]:
        after = self._contents["segment"] if after is None else after
        segments = (tables for number, tables in self._journal.items() if number > after)
        return [row for tables in segments for row in tables.get(name, ())]

    def _recent(
        self, name: str, schema: pa.Schema, parts: Sequence[Part], left: Container[int] = ()
    ) -> pa.Table:
        """The journal's rows that the parts do not include, without the runs that have `left`."""
        rows = self._rows(name, parts[-1].segment if parts else None)
        rows = [row for row in rows if row.get("run_id") not in left]
        if not rows:  # with its first array of Python's values, pyarrow would load pandas
            return conformed(pa.table({}), 0, schema)
        found = pa.Table.from_struct_array(pa.array(rows, pa.struct(schema)))
        columns = dict(zip(schema.names, found.columns, strict=True))
        if not columns.keys().isdisjoint(params := self.columns.types):
            blank = [None] * len(params)
            values = zip(*(row["params"] or blank for row in rows), strict=True)
            columns |= {c: own for c, own in zip(params, values, strict=False) if c in columns}
        for metric in self.metrics:
            if METRIC + metric in columns:
                columns[METRIC + metric] = [row.get("metrics", {}).get(metric) for row in rows]
        return conformed(pa.table(columns, schema), len(rows), schema)

    def compact(self) -> None:
        """Move the journal into the parts. Only the writer may, with its segment closed."""
        rows = {name: self._compact(name) for name in TABLES}
        contents = {"segment": self.last_segment, "edition": self._edition, "rows": rows}
        write_json(self._folder / "contents.json", contents | {"metrics": self.metrics})
        for number, path in segment_files(self._folder).items():
            if number in self._journal:
                remove(path)

    def _compact(self, name: str) -> int:
        """One atomic rename, of a part that holds all that its predecessor held. Gives the rows."""
        schema, parts = schema_of(name, self.columns, self.metrics), self._parts(name, ())
        for draft in listing(self._folder / name):
            if draft.match(".part-*.tmp"):  # as a kill left it in format 2
                remove(draft)
        if name in OPTIONAL and not (parts or self._rows(name)):
            return 0
        if name in LEFT_FOR:
            table = self.read(name)
            self._write_part(name, 0, table)
            return len(table)
        # Other programs take a table's columns from its first part, so that one is widened last.
        for part in reversed(parts):
            if part.schema != schema or part.notes.get("format") != FORMAT:
                widened = conformed(Part.read(part.path).table, part.rows, schema)
                write_part(part.path, widened, part.notes)
        recent = self._recent(name, schema, parts)
        if not parts:
            self._write_part(name, 0, recent)
        elif len(recent) and parts[-1].rows >= PART_ROWS:
            self._write_part(name, len(parts), recent)
        elif len(recent):
            last = Part.read(parts[-1].path).table
            self._write_part(name, len(parts) - 1, pa.concat_tables([last, recent]))
        # Counted from the journal, so that a part that goes missing is not forgiven.
        return int(self._contents["rows"].get(name, 0) + len(self._rows(name)))

    def _write_part(self, name: str, number: int, table: pa.Table) -> None:
        lines = sum(map(len, self._journal.get(self.last_segment, {}).values()))
        notes = {"segment": self.last_segment, "lines": lines, "edition": self._edition}
        write_part(part_path(self._folder / name, number), table, notes)


def _last_repeats(tests: pa.Table) -> pa.Table:
    """For each instance and seed, the rows with the highest `repeat`."""
    cells = rows_of(tests.select(["instance_name", "seed", "repeat"]))
    rows = [((instance, seed), repeat or 0) for instance, seed, repeat in cells]
    last = dict(sorted(set(rows)))
    return tests.filter(pa.array([last[pair] == repeat for pair, repeat in rows], pa.bool_()))
