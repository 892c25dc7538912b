"""A table's rows, in the columns of a changed space.

A row that still means the same gets the present values and `calibration_id`. Any other is marked
`outdated`. Either way, `former_params` keeps each value that the present columns cannot hold.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.job import Job
from cluster_tune.space import Value, text
from cluster_tune.space.translation import Named, Translation
from cluster_tune.store.columns import PREFIX, Columns
from cluster_tune.store.parts import TYPES, rows_of


def _sets_of_values(table: pa.Table, columns: Columns) -> tuple[Iterator[Named | None], pa.Array]:
    """Each set of values in a table once, and for each of its rows, which one that is.

    None stands for an event without a calibration.
    """
    cells = (pc.fill_null(table[column], "") for column in ("calibration_id", "former_params"))
    keys = pc.binary_join_element_wise(*cells, " ")
    unique = keys.unique()
    firsts = table.take(pc.index_in(unique, keys.combine_chunks()))
    rows = rows_of(firsts.select(["calibration_id", "former_params", *columns.types]))
    sets = (key and columns.values(cells, former) for key, former, *cells in rows)
    return sets, pc.index_in(keys, unique)


class Translator:
    """Rewrites rows that have the columns `old` for `job`. `constants` are `Translation`'s."""

    def __init__(self, old: Columns, job: Job, constants: Named) -> None:
        self._old, self._new = old, Columns(job.space)
        spaces = [job.space, *(entry.space for entry in job.entries if entry.space)]
        typed = (*job.starts, *job.compare.values())
        self._translations = [Translation(space, constants, typed) for space in spaces]
        known = self._translations[0].constants
        added = (p.name for p in job.space.parameters if PREFIX + p.name not in old.types)
        self._added = {name: known[name] for name in added if name in known}

    def unknown(self, table: pa.Table) -> list[str]:
        """The new parameters whose earlier value matters to some row, and is not known."""
        sets, _ = _sets_of_values(table, self._old)
        found = (self._translations[0].unknown(values) for values in sets if values)
        missed = {name for names in found for name in names}
        return [name for name in sorted(missed) if PREFIX + name not in self._old.types]

    def __call__(self, table: pa.Table, instances: Collection[str] | None = None) -> pa.Table:
        """A run on none of the `instances`, if they are given, is outdated too."""
        if "calibration_id" not in table.column_names:
            return table
        sets, which = _sets_of_values(table, self._old)
        cells = [self._cells(values) for values in sets]
        kinds = self._new.types | {"calibration_id": str, "former_params": str, "outdated": bool}
        made = {
            name: pa.array([row[i] for row in cells], TYPES[kind]).take(which)
            for i, (name, kind) in enumerate(kinds.items())
        }
        if instances is not None:
            listed = pc.is_in(table["instance_name"], pa.array(list(instances), pa.string()))
            made["outdated"] = pc.if_else(listed, made["outdated"], True)
        others = (name for name in table.column_names if name not in self._old.types)
        return pa.table({name: table[name] for name in others} | made)

    def _cells(self, values: Named | None) -> Sequence[Any]:
        new = self._new
        if values is None:
            return [None] * (len(new.types) + 2) + [False]
        same = next(filter(None, (each.same(values) for each in self._translations)), None)
        if same:
            cells, key = new.encode(same), new.identify(same)
        else:
            values = {**self._added, **values}
            cells = [_cell(values.get(n.removeprefix(PREFIX)), t) for n, t in new.types.items()]
            spelled = json.dumps(values, sort_keys=True).encode()
            key = hashlib.blake2b(spelled, digest_size=8).hexdigest()
        held = {name for name, cell in zip(new.types, cells, strict=True) if cell is not None}
        former = {name: value for name, value in values.items() if PREFIX + name not in held}
        return [*cells, key, json.dumps(former) if former else None, not same]


def _cell(value: Value | None, kind: type) -> Value | None:
    """A value in a column of that type. None if it does not fit."""
    if value is None or kind is str:
        return None if value is None else text(value)
    if kind is float and type(value) is int and abs(value) <= 2**53:
        return float(value)
    return value if type(value) is kind and (kind is not int or abs(int(value)) < 2**63) else None
