"""`--from`: copies what other results folders know into this one, which then needs them no more."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.errors import InputError, StoreError
from cluster_tune.identity.job import TRAINING, instance_differences
from cluster_tune.job import Budget
from cluster_tune.job.goals import measurement_names
from cluster_tune.runs import MEASUREMENTS
from cluster_tune.space import Value
from cluster_tune.store.layout import METRIC
from cluster_tune.store.manifest import Manifest, Origin
from cluster_tune.store.parts import once_each
from cluster_tune.store.summary import Summary
from cluster_tune.store.tables import Tables
from cluster_tune.store.translating import Translator
from cluster_tune.tuning.opening.changes import target_differences
from cluster_tune.tuning.opening.history import answers_in

_MOST_ANSWERS = 8  # of a campaign, or a front
_OWN_FOLDER = "--from needs another folder than --out. To carry on in this one, leave --from out."


Taken = list[tuple[pa.Table, pa.Table]]  # rows for `inherited`, and their folder's `progress`


def with_taken(runs: pa.Table, progress: pa.Table, taken: Taken) -> dict[str, pa.Table]:
    """The tables `inherited` and `progress`, with more runs. Those get ids below zero."""
    for rows, curves in taken:
        ids = pa.array(range(-1 - len(runs), -1 - len(runs) - len(rows), -1), pa.int64())
        owners = ids.take(pc.index_in(curves["run_id"], rows["run_id"].combine_chunks()))
        curves = curves.set_column(0, "run_id", owners).drop_null()
        rows = rows.set_column(rows.column_names.index("run_id"), "run_id", ids)
        runs = pa.concat_tables([runs, rows], promote_options="default")
        progress = pa.concat_tables([progress, curves])
    return {"inherited": runs, "progress": progress}


def take_in(
    named: Sequence[Path], folder: Path, manifest: Manifest, say: Callable[[str], None]
) -> tuple[Manifest, Taken]:
    """The manifest with the `named` folders as origins, and their runs.

    One that is an origin already is not read again, so it may since have moved or gone.
    """
    inherited: Taken = []
    for path in named:
        if path.resolve() == folder.resolve():
            raise InputError(_OWN_FOLDER, folder)
        known = {name for origin in manifest.origins for name in (origin.typed, origin.folder)}
        if known.isdisjoint((str(path), str(path.resolve()))):
            manifest, rows = _with_origin(path, manifest, say)
            inherited += rows
    return manifest, inherited


def _with_origin(
    path: Path, manifest: Manifest, say: Callable[[str], None]
) -> tuple[Manifest, Taken]:
    """The manifest with one more origin, and that one's own origins; and their runs."""
    job, other = manifest.job, Manifest.read(path)
    if not job.space.index.keys() & other.job.space.index.keys():
        raise InputError("--from: its job has no parameter in common with this one", path)
    tables = Tables(path, other.columns, other.edition)
    own = once_each(tables.read("evaluations"))
    own = own.append_column("comparable", pa.repeat(True, len(own)))
    inherited = tables.read("inherited")
    groups = [(Origin(str(path.resolve()), str(path), other.job.maximise, _answers(path)), own)]
    held = {origin.folder for origin in manifest.origins}
    for number, origin in enumerate(other.origins):
        if origin.folder not in held:
            rows = inherited.filter(pc.field("origin") == number)
            groups.append((replace(origin, typed=""), rows))
    if not any(len(rows) for _, rows in groups):
        raise InputError("--from: it holds no run of a tuner yet", path)
    differences, constants = target_differences(other, job)
    why = "its target is another" if differences else ""
    if not (why or replace(job, budget=Budget(1), reproducible=None).one_answer):
        why = "times are measured anew"
    changed = instance_differences(other.fingerprints, manifest.fingerprints)
    same = [] if why else [name for name in changed if not changed[name]]
    translate, made = Translator(other.columns, job, constants), []
    for number, (_, rows) in enumerate(groups, len(manifest.origins)):
        rows = translate(rows, manifest.fingerprints[TRAINING])
        comparable = pc.is_in(rows["instance_name"], pa.array(same, pa.string()))
        for name in measurement_names(job.objectives, job.constraints):
            if pc.any(lacking := _lacking(rows, name)).as_py():
                comparable = pc.and_not(comparable, lacking)
                why = why or f"they lack '{name}'"
        made.append(_inherited(rows, number, comparable))
    say(_line(path, made, why))
    manifest = replace(manifest, origins=manifest.origins + [origin for origin, _ in groups])
    return manifest, [(rows, tables.read("progress")) for rows in made]


def _lacking(rows: pa.Table, measurement: str) -> pa.ChunkedArray:
    """Which runs worked and did not give a measurement. As evidence, they would be failures."""
    lacking = pc.equal(rows["status"], "ok")
    for column in {METRIC + measurement, MEASUREMENTS.get(measurement)} & {*rows.column_names}:
        lacking = pc.and_(lacking, rows[column].is_null())
    return lacking


def _inherited(rows: pa.Table, origin: int, comparable: pa.ChunkedArray) -> pa.Table:
    columns = {name: rows[name] for name in rows.column_names} | {
        "origin": pa.repeat(pa.scalar(origin, pa.int64()), len(rows)),
        "comparable": pc.and_(rows["comparable"], comparable),
        # Where a run still means the same, the other job's own parameters are of no more concern.
        "former_params": pc.if_else(rows["outdated"], rows["former_params"], None),
    }
    return pa.table(columns).drop_columns(["stderr"])


def _answers(path: Path) -> list[dict[str, Value]]:
    with suppress(StoreError):  # the runs are enough
        summary = Summary.read(path)
        answers = [a for a in (summary.best, *summary.answers) if a]
        unique = {repr(values): values for answer in answers for values in answers_in(answer)}
        return list(unique.values())[:_MOST_ANSWERS]
    return []


def _line(path: Path, tables: Sequence[pa.Table], why: str) -> str:
    counts = pc.field("comparable") & ~pc.field("outdated")
    total, evidence = sum(map(len, tables)), sum(len(table.filter(counts)) for table in tables)
    parts = [f"{evidence} runs count as evidence and cost nothing"] * bool(evidence)
    if total > evidence:
        why = why or "they are on other instances or values"
        parts.append(f"{total - evidence} runs can only guide the search, since {why}")
    return f"From {path}: {', and '.join(parts)}"
