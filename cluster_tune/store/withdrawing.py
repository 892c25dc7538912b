"""The tables, as they are once the ledger has withdrawn or overruled some results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.runs import RepetitionId, Result
from cluster_tune.store.layout import ASKED, RUN_TABLES, TABLES
from cluster_tune.store.ledger import Ledger
from cluster_tune.store.parts import once_each, rows_of, without
from cluster_tune.store.tables import Tables


def withdrawn(
    tables: Tables, log: Ledger, why: Mapping[int, str], repeats: Mapping[int, int | None]
) -> dict[str, pa.Table]:
    """The tables without the runs whose ids are the keys of `why`, and gone back as `log` has.

    `repeats` gives some unused runs another `repeat`, so that they stand in for withdrawn ones.
    """
    new = {name: tables.read(name) for name in TABLES}
    shared = new["unused"].schema.names
    every = once_each(pa.concat_tables(new[name].select(shared) for name in RUN_TABLES))
    for name in ASKED:
        new[name] = without(new[name], why)
    orders = {who: range(len(own)) for who, own in log.charged.items()}
    times = {who: [event.runs for event in own] for who, own in log.events.items()}
    new["evaluations"] = _renumbered(new["evaluations"], "order", orders)
    new["events"] = _renumbered(new["events"], "runs", times)
    new["proposals"] = _renumbered(new["proposals"], "runs", log.proposed_at)
    asked = [run_id for name in ASKED for run_id in new[name]["run_id"].to_pylist()]
    new["unused"] = _amended(without(every, [*why, *asked]).sort_by("run_id"), "repeat", repeats)
    gone = every.filter(pc.is_in(every["run_id"], pa.array(list(why), pa.int64())))
    reasons = pa.array([why[run_id] for run_id in gone["run_id"].to_pylist()], pa.string())
    new["withdrawn"] = pa.concat_tables([new["withdrawn"], gone.add_column(0, "why", reasons)])
    return new


def overruled(tables: Tables, name: str, results: Mapping[int, Result]) -> pa.Table:
    """A table in which the runs with these ids have the status, costs and cause of `results`."""
    table = tables.read(name)
    for column in ("status", "cost", "raw_cost", "stderr") if name in RUN_TABLES else ():
        table = _amended(table, column, {i: getattr(r, column) for i, r in results.items()})
    return table


def _renumbered(table: pa.Table, counter: str, numbers: Mapping[Any, Iterable[int]]) -> pa.Table:
    """The first rows of each repetition, as far as there are `numbers` for their `counter`."""
    left = {who: iter(own) for who, own in numbers.items()}
    cells = [next(left[who], -1) or 0 for who in rows_of(table.select(RepetitionId._fields))]
    return _with(table, counter, cells).filter(pc.field(counter) >= 0)


def _amended(table: pa.Table, column: str, cells: Mapping[int, Any]) -> pa.Table:
    pairs = zip(table["run_id"].to_pylist(), table[column].to_pylist(), strict=True)
    return _with(table, column, [cells.get(*pair) for pair in pairs])


def _with(table: pa.Table, column: str, cells: Sequence[Any]) -> pa.Table:
    values = pa.array(cells, table[column].type)
    return table.set_column(table.column_names.index(column), column, values)
