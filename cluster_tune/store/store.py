"""The ledger on disk. The caller holds the folder's lock."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import pyarrow as pa

from cluster_tune.errors import StoreError
from cluster_tune.job import Job
from cluster_tune.runs import EarlierRun, Event, RepetitionId, Result, Run
from cluster_tune.space import Calibration
from cluster_tune.store.files import exists
from cluster_tune.store.folder import holds_rows
from cluster_tune.store.journal import Journal, Row, Segments, segment_files
from cluster_tune.store.layout import ASKED, RUN_TABLES
from cluster_tune.store.ledger import Ledger
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.parts import rows_of
from cluster_tune.store.rewriting import rewrite
from cluster_tune.store.rows import RunReader, row_of
from cluster_tune.store.tables import Tables
from cluster_tune.store.withdrawing import overruled, withdrawn

_WHO = RepetitionId._fields
_ASIDE = ("controls", "withdrawn", "held", "progress")  # the other tables that use up ids
_SYNC_SECONDS = 1
_COMPACT_SECONDS, _COMPACT_ROWS = 60, 20_000


class Diverged(StoreError):
    """A replayed tuner does something other than what the log holds."""


class Store(Ledger):
    """Every run of a results folder, in memory, and the writer of its journal.

    `job` must be the one that the folder's rows were written for; `adopt` changes it.
    """

    manifest: Manifest

    def __init__(self, folder: Path, job: Job) -> None:
        self.folder = folder
        stored = holds_rows(folder) and exists(folder / "manifest.json")
        super().__init__(replace(Manifest.read(folder), job=job) if stored else Manifest(job))
        self._open()

    def _open(self) -> None:
        self.columns = self.manifest.columns
        self.results.clear()  # the engine holds on to it
        self.held.clear()
        self._forget_tuners()
        self.executed = self.failed = self.capped = 0
        self.tests: set[tuple[str, int | None, Run]] = set()  # candidate, repetition and run
        self._ids: dict[Run, int] = {}
        self._overruled: dict[int, Result] = {}  # by id, until the next compaction
        self._held_ids: dict[Run, int] = {}
        self._next_id, self._dated = 0, False
        self._asked: set[int] = set()
        self._ablated: set[int] = set()
        self._cells = lru_cache(1024)(self._calibration_cells)
        last = self._load(self.tables()) if holds_rows(self.folder) else 0
        self._journal = Journal(self.folder, last + 1)
        self._synced = self._compacted = time.monotonic()

    def tables(self, known: Segments | None = None) -> Tables:
        return Tables(self.folder, self.manifest.columns, self.manifest.edition, known)

    def _load(self, tables: Tables) -> int:
        read, found, self._dated = RunReader(tables), {}, tables.dated
        for name in RUN_TABLES:
            for run_id, result, run in read(name, "run_id"):
                if isinstance(run, Run) or run_id not in found:  # it counts if any table says so
                    found[run_id] = result, run
                if name in ASKED:
                    self._asked.add(run_id)
        for *who, run_id, phase in rows_of(tables.read("evaluations", [*_WHO, "run_id", "phase"])):
            self.charged[RepetitionId(*who)].append((found[run_id][1], phase or ""))
        for candidate, repetition, _, run in read("tests", "candidate", "repetition"):
            if isinstance(run, Run):
                self.tests.add((candidate, repetition, run))
        self._ablated.update(tables.run_ids("ablation"))
        for run_id in sorted(found):
            self._keep(run_id, *found[run_id])
        for run_id, result, run in read("held", "run_id"):
            if isinstance(run, Run):
                self.held[run], self._held_ids[run] = result, run_id
        self._next_id = max([-1, *found, *tables.run_ids(*_ASIDE)]) + 1
        own = (*_WHO, "kind", "runs", "detail", "calibration_id", "outdated", *self.columns.types)
        events = tables.read("events", own)
        for tuner, n, kind, runs, detail, key, outdated, *params in rows_of(events):
            calibration = self.columns.decode(params) if key and not outdated else None
            event = Event(kind, runs, calibration, json.loads(detail) if detail else {})
            self.events[RepetitionId(tuner, n)].append(event)
        for *who, value, runs in rows_of(tables.read("proposals", [*_WHO, "value", "runs"])):
            super().propose(RepetitionId(*who), value, runs)
        return tables.last_segment

    def _keep(self, run_id: int, result: Result, run: Run | EarlierRun) -> None:
        if isinstance(run, Run) and run not in self._ids:
            self.results[run], self._ids[run] = result, run_id
        self.executed += 1
        self.failed += result.failed
        self.capped += result.status == "capped"

    @property
    def unused(self) -> int:
        return self.executed - len(self._asked)

    def failures(self) -> list[Run]:
        """The failed runs that a tuner, a test or an ablation has used."""
        asked = (run for run, run_id in self._ids.items() if run_id in self._asked)
        return [run for run in asked if self.results[run].failed]

    def _calibration_cells(self, calibration: Calibration | None) -> Row:
        if calibration is None:
            return {"params": None, "calibration_id": None}
        cells, key = self.columns.encode(calibration), self.columns.identify(calibration)
        return {"params": cells, "calibration_id": key}

    def _append_run(self, table: str, place: Row, run: Run, result: Result, run_id: int) -> None:
        row, given = row_of(run, result), self.manifest.job.instances[run.instance].given
        row.update(self._cells(run.calibration), **place, instance=given, run_id=run_id)
        self._journal.append(table, row)

    def _use(self, table: str, place: Row, run: Run) -> int:
        """Put a known run into the table of whoever asked for it."""
        if run not in self._ids:  # it was inherited
            self.record(run, self.results[run])
        self._append_run(table, place, run, self.results[run], self._ids[run])
        self._asked.add(self._ids[run])
        return self._ids[run]

    def record(self, run: Run, result: Result) -> None:
        run_id = self._held_ids.pop(run) if self.held.pop(run, None) else self._new_id(result)
        self._append_run("unused", {}, run, result, run_id)
        self._keep(run_id, result, run)

    def overrule(self, run: Run, result: Result) -> None:
        """The tables follow at the next compaction. After a kill, a replay overrules it again."""
        if run in self._ids and result != self.results[run]:
            self.failed += result.failed - self.results[run].failed
            self._overruled[self._ids[run]] = result
        super().overrule(run, result)

    def hold(self, run: Run, result: Result) -> None:
        self.held[run], self._held_ids[run] = result, self._new_id(result)
        self._append_run("held", {}, run, result, self._held_ids[run])

    def discard(self, run: Run, why: str) -> None:
        self._append_run("withdrawn", {"why": why}, run, self.held[run], self._held_ids.pop(run))
        super().discard(run, why)

    def _new_id(self, result: Result) -> int:
        """The id of a new execution. Its curve is stored first, so that no row lacks its curve."""
        run_id, self._next_id = self._next_id, self._next_id + 1
        if result.progress:
            points = ({"run_id": run_id, "effort": e, "cost": c} for e, c in result.progress)
            self._journal.append("progress", *points)
        return run_id

    def control(self, run: Run, result: Result, purpose: str) -> None:
        self._append_run("controls", {"purpose": purpose}, run, result, self._new_id(result))
        super().control(run, result, purpose)

    def charge(self, who: RepetitionId, order: int, run: Run, phase: str) -> None:
        if order == len(self.charged[who]):
            self._use("evaluations", who._asdict() | {"order": order, "phase": phase or None}, run)
            super().charge(who, order, run, phase)
        elif self.charged[who][order][0] != run:
            raise self._diverged(who, order)

    def check_replayed(self, who: RepetitionId, spent: int) -> None:
        """A replay must reach the end of the log before it adds to it."""
        if spent < len(self.charged[who]):
            raise self._diverged(who, spent)

    def _diverged(self, who: RepetitionId, order: int) -> Diverged:
        return Diverged(
            f"{self.folder}: {who.tuner} now asks for another run at position {order} than the "
            "one logged. The same command carries on from what the log holds."
        )

    def tested(self, candidate: str, repetition: int | None, run: Run) -> None:
        if (candidate, repetition, run) not in self.tests:
            self._use("tests", {"candidate": candidate, "repetition": repetition}, run)
            self.tests.add((candidate, repetition, run))

    def ablated(self, run: Run) -> None:
        if self._ids.get(run) not in self._ablated:
            self._ablated.add(self._use("ablation", {"order": len(self._ablated)}, run))

    def event(self, who: RepetitionId, index: int, event: Event) -> None:
        if index == len(self.events[who]):
            self.check_replayed(who, event.runs)
            detail = json.dumps(event.detail) if event.detail else None
            row = {"order": index, "kind": event.kind, "runs": event.runs, "detail": detail}
            self._journal.append("events", who._asdict() | row | self._cells(event.calibration))
            super().event(who, index, event)

    def propose(self, who: RepetitionId, value: str, spent: int) -> None:
        self.check_replayed(who, spent)
        row = {"order": len(self.proposals(who)), "value": value, "runs": spent}
        self._journal.append("proposals", who._asdict() | row)
        super().propose(who, value, spent)

    def replace_results(
        self, why: Mapping[Run, str], stand_ins: Mapping[Run, Run], keep_later: bool
    ) -> None:
        """The tables then follow what the ledger has done."""
        self.compact()
        stored = self.manifest
        super().replace_results(why, stand_ins, keep_later)
        manifest, self.manifest = self.manifest, stored  # until the tables match it
        reasons = {self._ids[run]: reason for run, reason in why.items() if run in self._ids}
        repeats = {self._ids[again]: run.repeat or None for run, again in stand_ins.items()}
        self.adopt(manifest, withdrawn(self.tables(), self, reasons, repeats).__getitem__)

    def adopt(self, manifest: Manifest, table: Callable[[str], pa.Table] | None = None) -> None:
        """Store a manifest. If the rows change with it, `table` gives each one after `compact`."""
        if table is None:
            self._journal.sync()  # the manifest may name a place in the log
            manifest.write(self.folder)
            self.manifest = manifest
        else:
            self._rewrite(manifest, table)
            self._open()

    def _rewrite(self, manifest: Manifest, table: Callable[[str], pa.Table]) -> None:
        manifest = replace(manifest, edition=self.manifest.edition + 1)
        rewrite(self.folder, manifest, table, self._journal.number)
        self.manifest, self._journal = manifest, Journal(self.folder, self._journal.number + 1)

    def maintain(self) -> None:
        """Call it often: it syncs and compacts when they are due."""
        now, rows = time.monotonic(), self._journal.count
        if rows >= _COMPACT_ROWS or (rows and now > self._compacted + _COMPACT_SECONDS):
            self.compact()
        elif now > self._synced + _SYNC_SECONDS:
            self._journal.sync()
            self._synced = now

    def compact(self) -> None:
        self._journal.close()
        segments, written = segment_files(self.folder), {self._journal.number: self._journal.rows}
        # A reader takes a gap in the numbers for a missing segment.
        self._journal = Journal(
            self.folder, self._journal.number + (self._journal.number in segments)
        )
        if segments or self._dated:
            self.tables(written).compact()
        if self._overruled:
            self._rewrite(self.manifest, partial(overruled, self.tables(), results=self._overruled))
        self._dated, self._overruled, self._compacted = False, {}, time.monotonic()

    def close(self) -> None:
        self._journal.close()
