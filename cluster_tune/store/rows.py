"""Runs and their results, as rows of the tables and back."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from typing import Any

import pyarrow as pa

from cluster_tune.runs import EarlierRun, Result, Run, Stop
from cluster_tune.store.journal import Row
from cluster_tune.store.layout import METRIC
from cluster_tune.store.parts import AT_ONCE, rows_of
from cluster_tune.store.tables import Tables

_RESULT = tuple(field.name for field in fields(Result) if field.name not in ("metrics", "progress"))
_result_cells = attrgetter(*_RESULT)
_KEY = ("calibration_id", "outdated")
_RUN = ("instance_name", "seed", "cap", "repeat", "fidelity", "stop")


def row_of(run: Run, result: Result) -> Row:
    """A journal row, but for the calibration and the run's place."""
    row: Row = dict(zip(_RESULT, _result_cells(result), strict=True))
    row["instance_name"], row["seed"] = run.instance, run.seed
    if run.cap is not None or run.repeat or run.fidelity is not None or run.stop:
        stop = run.stop and json.dumps(run.stop._asdict(), default=float)
        row.update(cap=run.cap, repeat=run.repeat or None, fidelity=run.fidelity, stop=stop)
    if result.metrics:
        row["metrics"] = {name: float(value) for name, value in result.metrics.items()}
    if result.stderr:  # an exception's text may hold what UTF-8 cannot
        row["stderr"] = result.stderr.encode(errors="backslashreplace").decode()
    return row


@lru_cache(1024)
def _stop(cell: str | None) -> Stop | None:
    stored = cell and json.loads(cell)
    return Stop(tuple(map(tuple, stored["curve"])), stored["full"]) if stored else None


class RunReader:
    """Reads runs from a folder's tables. Those of one calibration share it in memory."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        # By calibration_id and `outdated`: a calibration, or an outdated run's named values.
        self._known: dict[tuple[Any, ...], Any] = {}
        self._curves: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for run_id, effort, cost in rows_of(tables.read("progress")):
            self._curves[run_id].append((effort, cost))

    def __call__(self, name: str, *first: str) -> Iterator[tuple[Any, ...]]:
        """Each row's `first` cells, its result, and its run: an `EarlierRun` if it is outdated."""
        for batch in self._tables.read(name).to_batches(AT_ONCE):
            results = list(self._results(batch))
            own = (batch[column].to_pylist() for column in first)
            yield from zip(*own, results, self._runs(batch, results), strict=True)

    def _results(self, batch: pa.RecordBatch) -> Iterator[Result]:
        found = batch.select(_RESULT).to_pydict()
        found["progress"] = [tuple(self._curves.get(i, ())) for i in batch["run_id"].to_pylist()]
        found["metrics"] = [{} for _ in range(len(batch))]
        for name in self._tables.metrics:
            for own, value in zip(found["metrics"], batch[METRIC + name].to_pylist(), strict=True):
                if value is not None:
                    own[name] = value
        return map(Result, *(found[field.name] for field in fields(Result)))

    def _runs(self, batch: pa.RecordBatch, results: list[Result]) -> Iterator[Run | EarlierRun]:
        columns, keys = self._tables.columns, list(rows_of(batch.select(_KEY)))
        if new := {key: i for i, key in enumerate(keys) if key not in self._known}:
            values = batch.select(["former_params", *columns.types]).take([*new.values()])
            for (key, outdated), (former, *row) in zip(new, rows_of(values), strict=True):
                named = outdated and columns.values(row, former).items()
                self._known[key, outdated] = tuple(named) if outdated else columns.decode(row)
        for key, result, run in zip(keys, results, rows_of(batch.select(_RUN)), strict=True):
            instance, seed, cap, repeat, fidelity, stop = run
            own, stop = self._known[key], _stop(stop)
            if key[1]:
                yield EarlierRun(own, instance, seed, cap, result, False, fidelity, stop)
            else:
                yield Run(own, instance, seed, cap, repeat or 0, fidelity, stop)
