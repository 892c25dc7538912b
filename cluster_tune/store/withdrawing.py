"""Takes results out of the tables, because the machine and not the calibration caused them."""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.runs import RepetitionId
from cluster_tune.store.layout import ASKED, RUN_TABLES, TABLES
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.parts import once_each, without
from cluster_tune.store.stages import LogPlace, Stage, since_start
from cluster_tune.store.tables import Tables


class _Cut:
    """What one repetition keeps of its log.

    The tuner's decisions rest on its results, so it goes back to before the first that is
    withdrawn. History is not replayed, so it loses only those runs, and their charge.
    """

    def __init__(self, charged: Sequence[int], gone: Collection[int], stages: list[Stage]) -> None:
        start = since_start(stages)[0].start if stages else None
        began = start.place if start else LogPlace()
        self._orders = [order for order, run_id in enumerate(charged) if run_id in gone]
        first = self._orders[0] if self._orders else None
        self._in_history = first is not None and first < began.spent
        self._began, self._end = began, None if first is None else max(first, began.spent)

    def renumbered(self, spent: int) -> int:
        return spent - bisect_left(self._orders, spent)

    def keeps(self, table: str, order: int, spent: int | None) -> bool:
        if self._end is None:
            return True
        if table == "evaluations":
            return order < self._end
        if self._in_history:
            return order < (self._began.events if table == "events" else self._began.proposals)
        return (spent or 0) <= self._end

    def stage(self, stage: Stage) -> Stage:
        if not (self._in_history and stage.start):
            return stage
        place = stage.start.place._replace(spent=self.renumbered(stage.start.place.spent))
        return replace(stage, start=replace(stage.start, place=place, stopped=None))


def withdrawn(
    tables: Tables,
    manifest: Manifest,
    charged: Mapping[RepetitionId, Sequence[int]],
    why: Mapping[int, str],
    repeats: Mapping[int, int | None],
) -> tuple[Manifest, dict[str, pa.Table]]:
    """The manifest and the tables without the runs whose ids are the keys of `why`.

    `repeats` gives some unused runs another `repeat`, so that they stand in for withdrawn ones.
    """
    stages = manifest.repetitions
    cuts = {
        who: _Cut(charged.get(who, ()), why, stages.get(who, [])) for who in {*stages, *charged}
    }
    new = {name: tables.read(name) for name in TABLES}
    shared = new["unused"].schema.names
    every = once_each(pa.concat_tables(new[name].select(shared) for name in RUN_TABLES))
    for name in ("evaluations", "events", "proposals"):
        new[name] = _rolled_back(name, new[name], cuts)
    for name in ASKED:
        new[name] = without(new[name], why)
    asked = [run_id for name in ASKED for run_id in new[name]["run_id"].to_pylist()]
    new["unused"] = without(every, [*why, *asked]).sort_by("run_id")
    pairs = zip(*new["unused"].select(["run_id", "repeat"]).to_pydict().values(), strict=True)
    new["unused"] = _with(new["unused"], "repeat", [repeats.get(*pair) for pair in pairs])
    gone = every.filter(pc.is_in(every["run_id"], pa.array(list(why), pa.int64())))
    reasons = pa.array([why[run_id] for run_id in gone["run_id"].to_pylist()], pa.string())
    new["withdrawn"] = pa.concat_tables([new["withdrawn"], gone.add_column(0, "why", reasons)])
    for who, own in stages.items():
        manifest = manifest.restaged(who, [*map(cuts[who].stage, own)])
    return manifest, new


def _rolled_back(name: str, table: pa.Table, cuts: Mapping[RepetitionId, _Cut]) -> pa.Table:
    counter = "order" if name == "evaluations" else "runs"
    columns = (table[column].to_pylist() for column in ("tuner", "repetition", "order", counter))
    kept, numbers = [], []
    for tuner, repetition, order, spent in zip(*columns, strict=True):
        cut = cuts.get(RepetitionId(tuner, repetition))
        kept.append(cut is None or cut.keeps(name, order, spent))
        numbers.append(cut.renumbered(spent) if cut and spent else spent)
    return _with(table, counter, numbers).filter(pa.array(kept, pa.bool_()))


def _with(table: pa.Table, column: str, numbers: Sequence[int | None]) -> pa.Table:
    return table.set_column(table.column_names.index(column), column, pa.array(numbers, pa.int64()))
