"""What the workers did: how many were busy, and which runs failed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import Floats, parameter_columns, positions
from cluster_tune.space import Value

PURPOSES = {
    "evaluations": "tuning",
    "tests": "testing",
    "ablation": "ablation",
    "unused": "run ahead, never used",
}
KINDS = 12
_BINS = 200
_PAUSE = 600  # seconds without any run, after which the tuning is taken to have been stopped
_CAUSE = 200  # characters of stderr that say what kind it is


class Usage(NamedTuple):
    """Mean numbers of busy workers between successive times. Pauses take no time."""

    seconds: Floats
    busy: dict[str, Floats]  # by what the runs were for
    pauses: list[float]


@dataclass(frozen=True)
class Failure:
    """Failed runs of one kind, and the first of them."""

    runs: int
    status: str
    instance: str
    seed: int
    stderr: str
    calibration: dict[str, Value]


def executed(results: Results, *columns: str) -> dict[str, pa.Table]:
    """Each run once, in the first table that holds it, with its row there."""
    seen, found = np.empty(0, np.int64), {}
    for name in PURPOSES:
        table = results.read(name, "run_id", *columns)
        ids, rows = np.unique(np.asarray(table["run_id"]), return_index=True)
        new = ~np.isin(ids, seen)
        found[name] = table.take(rows[new]).append_column("row", pa.array(rows[new]))
        seen = np.concatenate([seen, ids[new]])
    return found


def usage(results: Results) -> Usage | None:
    tables = executed(results, "started", "wall_seconds")
    starts = np.concatenate([np.asarray(table["started"]) for table in tables.values()])
    lengths = np.concatenate([np.asarray(table["wall_seconds"]) for table in tables.values()])
    if not lengths.any():
        return None
    starts, pauses = _without_pauses(starts - starts.min(), lengths)
    edges = np.linspace(0, (starts + lengths).max(), _BINS + 1)
    cuts = np.cumsum([len(table) for table in tables.values()])[:-1]
    busy = {
        name: np.diff(_elapsed(begun, edges) - _elapsed(begun + took, edges)) / edges[1]
        for name, begun, took in zip(
            PURPOSES.values(),
            np.split(starts, cuts),
            np.split(lengths, cuts),
            strict=True,
        )
        if len(begun)
    }
    return Usage(edges, busy, pauses)


def _without_pauses(starts: Floats, lengths: Floats) -> tuple[Floats, list[float]]:
    order = np.argsort(starts)
    gaps = starts[order][1:] - np.maximum.accumulate((starts + lengths)[order])[:-1]
    gaps = np.append(0, np.where(gaps > _PAUSE, gaps, 0))
    shifted = np.empty_like(starts)
    shifted[order] = starts[order] - np.cumsum(gaps)
    return shifted, shifted[order][gaps > 0].tolist()


def _elapsed(moments: Floats, times: Floats) -> Floats:
    """For each time, the sum of how long ago the moments before it were."""
    moments = np.sort(moments)
    before = np.searchsorted(moments, times)
    return np.asarray(before * times - np.append(0, np.cumsum(moments))[before])


def failures(results: Results) -> tuple[int, list[Failure]]:
    """How many runs failed, and the commonest kinds.

    A kind is a status, with the first and last lines of stderr but for their numbers.
    """
    parts = []
    for name, table in executed(results, "status", "instance_name", "seed", "stderr").items():
        failed = table.filter(positions(table["status"], ["ok", "capped"]) < 0)
        parts.append(failed.append_column("table", pa.repeat(name, len(failed))))
    failed = pa.concat_tables(parts)
    stderr = pc.utf8_trim_whitespace(failed["stderr"].fill_null(""))
    ends = pc.replace_substring_regex(stderr, r"(?s)\n.*\n", "\n")
    causes = pc.utf8_slice_codeunits(pc.replace_substring_regex(ends, r"[0-9.]+", "0"), 0, _CAUSE)
    kinds = pa.table({"status": failed["status"], "cause": causes, "at": np.arange(len(failed))})
    counted = kinds.group_by(["status", "cause"]).aggregate([("at", "min"), ("at", "count")])
    counted = counted.sort_by([("at_count", "descending"), ("at_min", "ascending")])
    examples = failed.take(counted["at_min"][:KINDS]).to_pylist()
    for name in {example["table"] for example in examples}:
        own = [example for example in examples if example["table"] == name]
        cells = parameter_columns(results, name, np.array([example["row"] for example in own]))
        for example, row in zip(own, cells.to_pylist(), strict=True):
            example["values"] = results.job.space.named(results.columns.decode(row.values()))
    return len(failed), [
        Failure(n, e["status"], e["instance_name"], e["seed"], e["stderr"] or "", e["values"])
        for n, e in zip(counted["at_count"][:KINDS].to_pylist(), examples, strict=True)
    ]
