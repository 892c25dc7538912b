"""The engine's log on disk. The caller holds the folder's lock."""

import json
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from cluster_tune.errors import StoreError
from cluster_tune.job import Job
from cluster_tune.runs import EarlierRun, Event, RepetitionId, Result, Run
from cluster_tune.space import Calibration, Value
from cluster_tune.store.files import exists
from cluster_tune.store.folder import holds_rows, tables_of
from cluster_tune.store.journal import Journal, Row, segment_files
from cluster_tune.store.layout import ASKED, RUN_TABLES
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.rows import RunReader, cells, row_of
from cluster_tune.store.stages import LogPlace, restarted, since_start

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster_tune.store.tables import Tables

_SYNC_SECONDS = 1
_COMPACT_SECONDS, _COMPACT_ROWS = 60, 20_000


@cache
def _load_arrow_meanwhile() -> None:
    """Import pyarrow while runs are under way, so that a compaction need not wait for it."""

    def load() -> None:
        import pyarrow.parquet

        pyarrow.array([0])  # its first array imports pandas too, where that is installed

    with suppress(RuntimeError):  # no thread is to be had, and the compaction will import it
        threading.Thread(target=load, name="imports").start()


class Diverged(StoreError):
    """A replayed tuner does something other than what the log holds."""


class Store:
    """Every run of a results folder, in memory, and the writer of its journal.

    `job` must be the one that the folder's rows were written for; `adopt` changes it.
    """

    def __init__(self, folder: Path, job: Job) -> None:
        self.folder = folder
        self.results: dict[Run, Result] = {}  # oldest first, and without outdated runs
        stored = holds_rows(folder) and exists(folder / "manifest.json")
        self.manifest = replace(Manifest.read(folder), job=job) if stored else Manifest(job)
        self._open()

    def _open(self) -> None:
        self.columns = self.manifest.columns
        self.results.clear()  # the engine holds on to it
        self.executed = self.failed = self.capped = 0
        self.tests: set[tuple[str, int | None, Run]] = set()  # candidate, repetition and run
        self._ids: dict[Run, int] = {}
        self._runs: dict[int, Run | EarlierRun] = {}
        self.held: dict[Run, Result] = {}
        self._held_ids: dict[Run, int] = {}
        self._next_id, self._dated = 0, False
        self._asked: set[int] = set()
        self._charged: dict[RepetitionId, list[int]] = defaultdict(list)
        self._ablated: set[int] = set()
        self._events: Counter[RepetitionId] = Counter()
        self._bests: dict[RepetitionId, tuple[int, dict[str, Value]]] = {}  # the last such events
        self._proposals: dict[RepetitionId, list[str]] = defaultdict(list)
        self._cells = lru_cache(1024)(self._calibration_cells)
        last = self._load(self.tables()) if holds_rows(self.folder) else 0
        self._journal = Journal(self.folder, last + 1)
        self._rows = 0  # since the last compaction
        self._synced = self._compacted = time.monotonic()

    def tables(self) -> "Tables":
        return tables_of(self.folder, self.manifest)

    def _load(self, tables: "Tables") -> int:
        read, found, self._dated = RunReader(tables), {}, tables.dated
        for name in RUN_TABLES:
            for run_id, result, run in read(name, "run_id"):
                if isinstance(run, Run) or run_id not in found:  # it counts if any table says so
                    found[run_id] = result, run
                if name in ASKED:
                    self._asked.add(run_id)
        for tuner, repetition, run_id in cells(
            tables, "evaluations", "tuner", "repetition", "run_id"
        ):
            self._charged[RepetitionId(tuner, repetition)].append(run_id)
        for candidate, repetition, _, run in read("tests", "candidate", "repetition"):
            if isinstance(run, Run):
                self.tests.add((candidate, repetition, run))
        self._ablated.update(run_id for (run_id,) in cells(tables, "ablation", "run_id"))
        for run_id in sorted(found):
            self._keep(run_id, *found[run_id])
        for run_id, result, run in read("held", "run_id"):
            if isinstance(run, Run):
                self.held[run], self._held_ids[run] = result, run_id
        aside = (
            i
            for name in ("controls", "withdrawn", "held", "progress")
            for (i,) in cells(tables, name, "run_id")
        )
        self._next_id = max([-1, *found, *aside]) + 1
        own = ("tuner", "repetition", "kind", "former_params", *self.columns.types)
        for tuner, repetition, kind, former, *params in cells(tables, "events", *own):
            who = RepetitionId(tuner, repetition)
            if kind == "best":
                self._bests[who] = self._events[who], self.columns.values(params, former)
            self._events[who] += 1
        for tuner, repetition, value in cells(tables, "proposals", "tuner", "repetition", "value"):
            self._proposals[RepetitionId(tuner, repetition)].append(value)
        return tables.last_segment

    def _keep(self, run_id: int, result: Result, run: Run | EarlierRun) -> None:
        self._runs[run_id] = run
        if isinstance(run, Run) and run not in self._ids:
            self.results[run], self._ids[run] = result, run_id
        self.executed += 1
        self.failed += result.failed
        self.capped += result.status == "capped"

    @property
    def unused(self) -> int:
        return self.executed - len(self._asked)

    def end(self, who: RepetitionId) -> LogPlace:
        """How much the log holds of a repetition."""
        return LogPlace(len(self._charged[who]), self._events[who], len(self._proposals[who]))

    def answers(self, who: RepetitionId) -> list[dict[str, Value]]:
        """The last best that a repetition has named since its start, else those it started with."""
        start = since_start(self.manifest.stages[who.tuner][who.repetition])[0].start
        order, best = self._bests.get(who, (-1, {}))
        return start.answers if start and order < start.place.events else [best] * bool(best)

    def charged(self, who: RepetitionId) -> list[tuple[Run | EarlierRun, Result]]:
        """A repetition's runs in order, with an `EarlierRun` for each that is outdated."""
        runs = (self._runs[run_id] for run_id in self._charged[who])
        return [(run, self.results[run] if isinstance(run, Run) else run.result) for run in runs]

    def failures(self) -> list[Run]:
        """The failed runs that a tuner, a test or an ablation has used."""
        asked = (run for run, run_id in self._ids.items() if run_id in self._asked)
        return [run for run in asked if self.results[run].failed]

    def _calibration_cells(self, calibration: Calibration | None) -> Row:
        if calibration is None:
            return {"params": None, "calibration_id": None}
        cells, key = self.columns.encode(calibration), self.columns.identify(calibration)
        return {"params": cells, "calibration_id": key}

    def _append(self, table: str, row: Row) -> None:
        self._journal.append(table, row)
        self._rows += 1

    def _append_run(self, table: str, place: Row, run: Run, result: Result, run_id: int) -> None:
        place |= {"instance": self.manifest.job.instances[run.instance].given, "run_id": run_id}
        self._append(table, place | row_of(run, result) | self._cells(run.calibration))

    def _use(self, table: str, place: Row, run: Run) -> int:
        """Put a known run into the table of whoever asked for it."""
        if run not in self._ids:  # it was inherited
            self.record(run, self.results[run])
        self._append_run(table, place, run, self.results[run], self._ids[run])
        self._asked.add(self._ids[run])
        return self._ids[run]

    def record(self, run: Run, result: Result) -> None:
        run_id = self._release(run) if run in self.held else self._new_id(result)
        self._append_run("unused", {}, run, result, run_id)
        self._keep(run_id, result, run)

    def hold(self, run: Run, result: Result) -> None:
        self.held[run], self._held_ids[run] = result, self._new_id(result)
        self._append_run("held", {}, run, result, self._held_ids[run])

    def discard(self, run: Run, why: str) -> None:
        result = self.held[run]
        self._append_run("withdrawn", {"why": why}, run, result, self._release(run))

    def _release(self, run: Run) -> int:
        """End a result's wait, and give the id that it was held under."""
        del self.held[run]
        return self._held_ids.pop(run)

    def _new_id(self, result: Result) -> int:
        """The id of a new execution. Its curve is stored first, so that no row lacks its curve."""
        run_id, self._next_id = self._next_id, self._next_id + 1
        if result.progress:
            points = ({"run_id": run_id, "effort": e, "cost": c} for e, c in result.progress)
            self._journal.append("progress", *points)
        return run_id

    def inherit(self, run: Run, result: Result) -> None:
        self.results.setdefault(run, result)

    def control(self, run: Run, result: Result, purpose: str) -> None:
        self._append_run("controls", {"purpose": purpose}, run, result, self._new_id(result))

    def charge(self, who: RepetitionId, order: int, run: Run, phase: str) -> None:
        charged = self._charged[who]
        if order == len(charged):
            place = who._asdict() | {"order": order, "phase": phase or None}
            charged.append(self._use("evaluations", place, run))
        elif self._runs[charged[order]] != run:
            raise self._diverged(who, order)

    def check_replayed(self, who: RepetitionId, spent: int) -> None:
        """A replay must reach the end of the log before it adds to it."""
        if spent < len(self._charged[who]):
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
        if index == self._events[who]:
            self.check_replayed(who, event.runs)
            detail = json.dumps(event.detail) if event.detail else None
            row = {"order": index, "kind": event.kind, "runs": event.runs, "detail": detail}
            self._append("events", who._asdict() | row | self._cells(event.calibration))
            if event.kind == "best" and event.calibration:
                self._bests[who] = index, self.manifest.job.space.named(event.calibration)
            self._events[who] += 1

    def proposals(self, who: RepetitionId) -> list[str]:
        return self._proposals[who]

    def propose(self, who: RepetitionId, value: str, spent: int) -> None:
        self.check_replayed(who, spent)
        known = self._proposals[who]
        row = {"order": len(known), "value": value, "runs": spent}
        self._append("proposals", who._asdict() | row)
        known.append(value)

    def withdraw(self, runs: Iterable[Run], why: str) -> None:
        # Only a tuner that gives one answer would ask for its later runs again.
        self.replace_results(dict.fromkeys(runs, why), {}, not self.manifest.job.one_answer)

    def replace_results(
        self, why: Mapping[Run, str], stand_ins: Mapping[Run, Run], keep_later: bool
    ) -> None:
        """Withdraw the runs of `why`. Each of `stand_ins` gets the result of a repeat of it.

        A tuner that had used one goes back to before it. With `keep_later` it starts afresh
        instead, and all its other runs stay charged, as its history.
        """
        from cluster_tune.store.withdrawing import withdrawn

        reasons = {self._ids[run]: reason for run, reason in why.items() if run in self._ids}
        repeats = {self._ids[again]: run.repeat or None for run, again in stand_ins.items()}
        manifest = self.manifest
        for who, stages in manifest.repetitions.items():
            if keep_later and not reasons.keys().isdisjoint(self._charged[who]):
                manifest = manifest.restaged(
                    who, restarted(stages, self.end(who), self.answers(who))
                )
        self.compact()
        manifest, new = withdrawn(self.tables(), manifest, self._charged, reasons, repeats)
        self.adopt(manifest, new.__getitem__)

    def adopt(self, manifest: Manifest, table: Callable[[str], "pa.Table"] | None = None) -> None:
        """Store a manifest. If the rows change with it, `table` gives each one after `compact`."""
        if table is None:
            self._journal.sync()  # the manifest may name a place in the log
            manifest.write(self.folder)
            self.manifest = manifest
            return
        from cluster_tune.store.rewriting import rewrite

        manifest = replace(manifest, edition=self.manifest.edition + 1)
        rewrite(self.folder, manifest, table, self._journal.number)
        self.manifest = manifest
        self._open()

    def maintain(self) -> None:
        """Call it often: it syncs and compacts when they are due."""
        now = time.monotonic()
        if self._rows >= _COMPACT_ROWS or (self._rows and now > self._compacted + _COMPACT_SECONDS):
            self.compact()
        elif now > self._synced + _SYNC_SECONDS:
            self._journal.sync()
            self._synced = now
            if self._rows:
                _load_arrow_meanwhile()

    def compact(self) -> None:
        self._journal.close()
        segments = segment_files(self.folder)
        # A reader takes a gap in the numbers for a missing segment.
        self._journal = Journal(
            self.folder, self._journal.number + (self._journal.number in segments)
        )
        if segments or self._dated:
            self.tables().compact()
        self._dated = False
        self._rows, self._compacted = 0, time.monotonic()

    def close(self) -> None:
        self._journal.close()
