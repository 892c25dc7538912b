"""Runs and their results, as rows of the tables and back."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from cluster_tune.runs import EarlierRun, NamedValues, Result, Run, Stop
from cluster_tune.space import Calibration
from cluster_tune.store.journal import Row
from cluster_tune.store.layout import METRIC

if TYPE_CHECKING:
    from cluster_tune.store.tables import Tables

_RESULT = tuple(field.name for field in fields(Result) if field.name not in ("metrics", "progress"))
_result_cells = attrgetter(*_RESULT)
_RUN = (
    *("run_id", "calibration_id", "outdated", "former_params"),
    *("instance_name", "seed", "cap", "repeat", "fidelity", "stop"),
)


def row_of(run: Run, result: Result) -> Row:
    """A journal row, but for the calibration and the run's place."""
    row: Row = {"instance_name": run.instance, "seed": run.seed}
    row |= zip(_RESULT, _result_cells(result), strict=True)
    stop = run.stop and json.dumps(run.stop._asdict(), default=float)
    limits = {"cap": run.cap, "repeat": run.repeat or None, "fidelity": run.fidelity, "stop": stop}
    row |= {name: value for name, value in limits.items() if value is not None}
    if result.metrics:
        row["metrics"] = {name: float(value) for name, value in result.metrics.items()}
    if result.stderr:  # an exception's text may hold what UTF-8 cannot
        row["stderr"] = result.stderr.encode(errors="backslashreplace").decode()
    return row


def cells(tables: "Tables", name: str, *columns: str) -> Iterator[tuple[Any, ...]]:
    for batch in tables.read(name, columns).to_batches(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _stop(cell: str | None) -> Stop | None:
    stored = cell and json.loads(cell)
    return Stop(tuple(map(tuple, stored["curve"])), stored["full"]) if stored else None


class RunReader:
    """Reads runs from a folder's tables. Those of one calibration share it in memory."""

    def __init__(self, tables: "Tables") -> None:
        self._tables = tables
        self._calibrations: dict[str, Calibration] = {}
        self._values: dict[str, NamedValues] = {}
        self._stop = cache(_stop)
        self._curves: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for run_id, effort, cost in cells(tables, "progress", "run_id", "effort", "cost"):
            self._curves[run_id].append((effort, cost))

    def __call__(self, name: str, *first: str) -> Iterator[tuple[Any, ...]]:
        """Each row's `first` cells, its result, and its run: an `EarlierRun` if it is outdated."""
        tables, columns = self._tables, self._tables.columns
        metrics = [METRIC + metric for metric in tables.metrics]
        names = (*_RUN, *_RESULT, *metrics, *columns.types, *first)
        result_end, metrics_end = len(_RESULT), len(_RESULT) + len(metrics)
        params_end = metrics_end + len(columns.types)
        for row in cells(tables, name, *names):
            run_id, key, outdated, former, instance, seed, cap, repeat, fidelity, stop, *rest = row
            stop, curve = self._stop(stop), tuple(self._curves.get(run_id, ()))
            measured = zip(tables.metrics, rest[result_end:metrics_end], strict=True)
            own = {metric: value for metric, value in measured if value is not None}
            result = Result(**dict(zip(_RESULT, rest, strict=False)), metrics=own, progress=curve)
            run: Run | EarlierRun
            if outdated:
                if key not in self._values:
                    values = columns.values(rest[metrics_end:params_end], former)
                    self._values[key] = tuple(values.items())
                named = self._values[key]
                run = EarlierRun(named, instance, seed, cap, result, False, fidelity, stop)
            else:
                if key not in self._calibrations:
                    self._calibrations[key] = columns.decode(rest[metrics_end:params_end])
                run = Run(self._calibrations[key], instance, seed, cap, repeat or 0, fidelity, stop)
            yield *rest[params_end:], result, run
