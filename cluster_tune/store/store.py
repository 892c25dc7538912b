"""The engine's log on disk. The caller holds the folder's lock."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster_tune.errors import StoreError
from cluster_tune.job import Job
from cluster_tune.runs import Event, RepetitionId, Result, Run
from cluster_tune.space import Calibration
from cluster_tune.store.columns import Columns
from cluster_tune.store.journal import Journal, Row, read_journal, segment_files
from cluster_tune.store.layout import ASKED, METRIC

if TYPE_CHECKING:
    from cluster_tune.store.tables import Tables

_SYNC_SECONDS = 1
_COMPACT_SECONDS, _COMPACT_ROWS = 60, 20_000
_RUN_TABLES = (*ASKED, "unused")
_RESULT = tuple(field.name for field in fields(Result) if field.name != "metrics")
_result_cells = attrgetter(*_RESULT)


def holds_results(folder: Path) -> bool:
    """Until a run is kept, a folder is bound to no job: a mended set-up starts clean."""
    if (folder / "contents.json").exists() or any(folder.glob("*/part-*.parquet")):
        return True
    return any("unused" in tables for tables in read_journal(folder).values())


def instances_run(folder: Path, job: Job) -> set[str]:
    """The names of the instances that have a result."""
    from cluster_tune.store.tables import Tables

    tables = Tables(folder, Columns(job.space))
    columns = (tables.read(name, ["instance_name"])[0] for name in _RUN_TABLES)
    return {name for column in columns for name in column.unique().to_pylist()}


class Store:
    """Every run of a results folder, in memory, and the writer of its journal."""

    def __init__(self, folder: Path, job: Job) -> None:
        self.folder, self.columns = folder, Columns(job.space)
        self.results: dict[Run, Result] = {}
        self.failed = self.capped = 0
        self._instances = job.instances
        self._ids: dict[Run, int] = {}
        self._asked: set[int] = set()
        self._charged: dict[RepetitionId, list[int]] = defaultdict(list)
        self._tested: set[tuple[str, int | None, int]] = set()
        self._ablated: set[int] = set()
        self._next_id = 0
        self._events: Counter[RepetitionId] = Counter()
        self._proposals: dict[RepetitionId, list[str]] = defaultdict(list)
        self._cells = lru_cache(1024)(self._calibration_cells)
        if holds_results(folder):
            self._journal = Journal(folder, self._load() + 1)
        else:
            for path in segment_files(folder).values():  # events of a start that came to nothing
                path.unlink()
            self._journal = Journal(folder, 1)
        self._rows = 0  # since the last compaction
        self._synced = self._compacted = time.monotonic()

    def _tables(self) -> "Tables":
        from cluster_tune.store.tables import Tables  # pyarrow: a new tuning starts without it

        return Tables(self.folder, self.columns)

    def _load(self) -> int:
        tables = self._tables()

        def rows(name: str, *columns: str) -> Iterator[tuple[Any, ...]]:
            for batch in tables.read(name, columns).to_batches(10_000):
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

        calibrations: dict[str, Calibration] = {}
        columns = ("run_id", "calibration_id", "instance_name", "seed", "cap", "repeat", *_RESULT)
        columns += (*(METRIC + metric for metric in tables.metrics), *self.columns.types)
        metrics, params = len(_RESULT), len(_RESULT) + len(tables.metrics)
        for name in _RUN_TABLES:
            for run_id, key, instance, seed, cap, repeat, *rest in rows(name, *columns):
                if key not in calibrations:
                    calibrations[key] = self.columns.decode(rest[params:])
                run = Run(calibrations[key], instance, seed, cap, repeat or 0)
                if run not in self._ids:
                    measured = zip(tables.metrics, rest[metrics:params], strict=True)
                    own = {metric: value for metric, value in measured if value is not None}
                    self._keep(run, Result(*rest[:metrics], *[own]), run_id)
        ids = (run_id for (run_id,) in rows("controls", "run_id"))
        self._next_id = max([-1, *self._ids.values(), *ids]) + 1
        self._ablated.update(run_id for (run_id,) in rows("ablation", "run_id"))
        self._asked.update(self._ablated)
        for tuner, repetition, run_id in rows("evaluations", "tuner", "repetition", "run_id"):
            self._charged[RepetitionId(tuner, repetition)].append(run_id)
            self._asked.add(run_id)
        self._tested.update(rows("tests", "candidate", "repetition", "run_id"))
        self._asked.update(run_id for _, _, run_id in self._tested)
        self._events.update(RepetitionId(*who) for who in rows("events", "tuner", "repetition"))
        for tuner, repetition, value in rows("proposals", "tuner", "repetition", "value"):
            self._proposals[RepetitionId(tuner, repetition)].append(value)
        return tables.last_segment

    @property
    def unused(self) -> int:
        return len(self.results) - len(self._asked)

    def _keep(self, run: Run, result: Result, run_id: int) -> None:
        self.results[run], self._ids[run] = result, run_id
        self.failed += result.failed
        self.capped += result.status == "capped"

    def _calibration_cells(self, calibration: Calibration | None) -> Row:
        if calibration is None:
            return {"params": None, "calibration_id": None}
        columns = self.columns
        return {
            "params": columns.encode(calibration),
            "calibration_id": columns.identify(calibration),
        }

    def _row(self, run: Run, result: Result, run_id: int) -> Row:
        given = self._instances[run.instance].given
        row = {"instance": given, "instance_name": run.instance, "seed": run.seed, "run_id": run_id}
        row |= zip(_RESULT, _result_cells(result), strict=True)
        if run.cap is not None or run.repeat:
            row |= {"cap": run.cap, "repeat": run.repeat or None}
        if result.metrics:
            row["metrics"] = {name: float(value) for name, value in result.metrics.items()}
        if result.stderr:  # an exception's text may hold what UTF-8 cannot
            row["stderr"] = result.stderr.encode(errors="backslashreplace").decode()
        return row | self._cells(run.calibration)

    def _append(self, table: str, row: Row) -> None:
        self._journal.append(table, row)
        self._rows += 1

    def record(self, run: Run, result: Result) -> None:
        self._append("unused", self._row(run, result, self._next_id))
        self._keep(run, result, self._next_id)
        self._next_id += 1

    def control(self, run: Run, result: Result, purpose: str) -> None:
        self._append("controls", {"purpose": purpose} | self._row(run, result, self._next_id))
        self._next_id += 1

    def charge(self, who: RepetitionId, order: int, run: Run, phase: str) -> None:
        charged, run_id = self._charged[who], self._ids[run]
        if order == len(charged):
            place = who._asdict() | {"order": order, "phase": phase or None}
            self._append("evaluations", place | self._row(run, self.results[run], run_id))
            charged.append(run_id)
            self._asked.add(run_id)
        elif charged[order] != run_id:
            raise self._diverged(who, order)

    def check_replayed(self, who: RepetitionId, spent: int) -> None:
        """A replay must reach the end of the log, or it has asked for something else."""
        if spent < len(self._charged[who]):
            raise self._diverged(who, spent)

    def _diverged(self, who: RepetitionId, order: int) -> StoreError:
        return StoreError(
            f"{self.folder}: {who.tuner} now asks for another run at position {order} than the "
            "one logged. Resume with the versions in manifest.json, or choose another --out."
        )

    def tested(self, candidate: str, repetition: int | None, run: Run) -> None:
        run_id = self._ids[run]
        if (candidate, repetition, run_id) not in self._tested:
            who = {"candidate": candidate, "repetition": repetition}
            self._append("tests", who | self._row(run, self.results[run], run_id))
            self._tested.add((candidate, repetition, run_id))
            self._asked.add(run_id)

    def ablated(self, run: Run) -> None:
        run_id = self._ids[run]
        if run_id not in self._ablated:
            place = {"order": len(self._ablated)}
            self._append("ablation", place | self._row(run, self.results[run], run_id))
            self._ablated.add(run_id)
            self._asked.add(run_id)

    def event(self, who: RepetitionId, index: int, event: Event) -> None:
        if index == self._events[who]:
            detail = json.dumps(event.detail) if event.detail else None
            row = {"order": index, "kind": event.kind, "runs": event.runs, "detail": detail}
            self._append("events", who._asdict() | row | self._cells(event.calibration))
            self._events[who] += 1

    def proposals(self, who: RepetitionId) -> list[str]:
        return self._proposals[who]

    def propose(self, who: RepetitionId, value: str) -> None:
        known = self._proposals[who]
        self._append("proposals", who._asdict() | {"order": len(known), "value": value})
        known.append(value)

    def maintain(self) -> None:
        """Call it often: it syncs and compacts when they are due."""
        now = time.monotonic()
        if self._rows >= _COMPACT_ROWS or (self._rows and now > self._compacted + _COMPACT_SECONDS):
            self.compact()
        elif now > self._synced + _SYNC_SECONDS:
            self._journal.sync()
            self._synced = now

    def compact(self) -> None:
        self._journal.close()
        self._journal = Journal(self.folder, self._journal.number + 1)
        if self.results and segment_files(self.folder):
            self._tables().compact()
        self._rows, self._compacted = 0, time.monotonic()

    def close(self) -> None:
        self._journal.close()
