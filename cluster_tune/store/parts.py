"""A table's Parquet files, which are numbered from 0."""

import errno
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cluster_tune.errors import StoreError
from cluster_tune.store.files import part_files, patiently, write_whole
from cluster_tune.store.layout import FORMAT

TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
AT_ONCE = 10_000  # rows that are turned into Python's values


@dataclass(frozen=True)
class Part:
    """One Parquet file of a table, as it was when it was read."""

    path: Path
    rows: int
    schema: pa.Schema
    notes: dict[str, int]  # from the file's metadata
    table: pa.Table  # those of the wanted columns that the file has

    @property
    def segment(self) -> int:
        """The last journal segment that it includes."""
        return self.notes["segment"]

    @classmethod
    def read(cls, path: Path, columns: Sequence[str] | None = None) -> "Part":
        return patiently(path, lambda: _read(path, columns))


def _read(path: Path, columns: Sequence[str] | None) -> Part:
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            schema = file.schema_arrow
            notes = {key.decode(): int(value) for key, value in schema.metadata.items()}
            if "segment" not in notes:
                raise ValueError("it does not say what it includes")
            held = {(f.metadata or {}).get(b"name", b"").decode() or f.name: f for f in schema}
            wanted = [c for c in (held if columns is None else columns) if c in held]
            read = file.read([held[c].name for c in wanted], use_threads=False)
            table = pa.table({c: read[held[c].name] for c in wanted})
            schema = pa.schema({name: field.type for name, field in held.items()})
            return Part(path, file.metadata.num_rows, schema, notes, table)
    except (OSError, pa.ArrowException, AttributeError, ValueError) as error:
        if getattr(error, "errno", None):  # the system refused, and the file may be sound
            raise
        raise StoreError(f"{path} is damaged ({error}). Restore it from a copy.") from None


def part_path(table: Path, number: int) -> Path:
    return table / f"part-{number:05}.parquet"


def read_parts(table: Path, columns: Sequence[str] | None = None) -> list[Part]:
    paths = part_files(table)
    for number, path in enumerate(paths):
        if path != part_path(table, number):
            raise FileNotFoundError(errno.ENOENT, "missing", str(part_path(table, number)))
    return [Part.read(path, columns) for path in paths]


def conformed(table: pa.Table, rows: int, schema: pa.Schema) -> pa.Table:
    """A table with exactly these columns. One that it lacks is null, but `outdated` never is."""
    held = set(table.column_names)
    columns = {f.name: table[f.name] if f.name in held else pa.nulls(rows, f.type) for f in schema}
    if "outdated" in columns and columns["outdated"].null_count:
        columns["outdated"] = columns["outdated"].fill_null(False)
    return pa.table(columns, schema=schema)


def rows_of(table: pa.Table | pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(table), AT_ONCE):
        columns = table.slice(start, AT_ONCE).columns
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


def without(table: pa.Table, run_ids: Iterable[int]) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["run_id"], pa.array(list(run_ids), pa.int64()))))


def once_each(table: pa.Table) -> pa.Table:
    """The first row of each execution. A run that several tuners asked for has several."""
    return table.take(pc.index_in(table["run_id"].unique(), table["run_id"].combine_chunks()))


def distinct_names(names: Iterable[str]) -> list[str]:
    """Column names that differ by more than case, which DuckDB ignores: `t`, `T__2`."""
    taken: dict[str, str] = {}
    for name in names:
        options = chain([name], (f"{name}__{number}" for number in count(2)))
        free = next(option for option in options if option.casefold() not in taken)
        taken[free.casefold()] = free
    return list(taken.values())


def write_part(path: Path, table: pa.Table, notes: Mapping[str, int]) -> None:
    """A column that has another name in the file notes its own, for `Part.read`."""
    fields = [
        field if name == field.name else field.with_name(name).with_metadata({"name": field.name})
        for field, name in zip(table.schema, distinct_names(table.column_names), strict=True)
    ]
    noted = {key: str(value) for key, value in {**notes, "format": FORMAT}.items()}
    table = pa.table(table.columns, schema=pa.schema(fields, noted))
    options = {"compression": "zstd", "write_page_checksum": True}
    write_whole(path, lambda draft: pq.write_table(table, draft, **options))
