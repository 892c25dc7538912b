"""What the workers did: how many were busy, and which runs failed."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import Floats, numbered, positions
from cluster_tune.space import Value

PURPOSES = {  # by table
    "evaluations": "tuning",
    "tests": "testing",
    "ablation": "ablation",
    "unused": "made ahead, never used",
}
_KINDS = 12  # of failure that are shown
_BINS = 200
_PAUSE = 600  # seconds without any run, after which the tuning is taken to have been stopped
_CAUSE = 200  # characters of stderr that say what kind it is


class Usage(NamedTuple):
    """Mean numbers of busy workers between successive times. Pauses take no time."""

    seconds: Floats
    busy: dict[str, Floats]  # by what the runs were for
    pauses: list[float]


class Failure(NamedTuple):
    """Failed runs of one kind, and the first of them."""

    runs: int
    status: str
    instance: str
    seed: int
    stderr: str
    calibration: dict[str, Value]


def executed(results: Results, *columns: str) -> pa.Table:
    """Each run once, with the first `table` that holds it and its `row` there."""
    read = ((name, numbered(results.read(name, "run_id", *columns))) for name in PURPOSES)
    runs = pa.concat_tables(t.append_column("table", pa.repeat(n, len(t))) for n, t in read)
    return runs.take(np.sort(np.unique(np.asarray(runs["run_id"]), return_index=True)[1]))


def usage(results: Results) -> Usage | None:
    runs = executed(results, "started", "wall_seconds")
    starts, lengths = np.asarray(runs["started"]), np.asarray(runs["wall_seconds"])
    if not lengths.any():
        return None
    starts, pauses = _without_pauses(starts - starts.min(), lengths)
    ends = starts + lengths
    edges = np.linspace(0, ends.max(), _BINS + 1)
    busy = {
        purpose: np.diff(_elapsed(starts[own], edges) - _elapsed(ends[own], edges)) / edges[1]
        for name, purpose in PURPOSES.items()
        if (own := positions(runs["table"], [name]) == 0).any()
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
    runs = executed(results, "status", "instance_name", "seed", "stderr")
    failed = runs.filter(positions(runs["status"], ["ok", "capped", "partial"]) < 0)
    stderr = pc.utf8_trim_whitespace(failed["stderr"].fill_null(""))
    ends = pc.replace_substring_regex(stderr, r"(?s)\n.*\n", "\n")
    causes = pc.utf8_slice_codeunits(pc.replace_substring_regex(ends, r"[0-9.]+", "0"), 0, _CAUSE)
    kinds = pa.table({"status": failed["status"], "cause": causes, "at": np.arange(len(failed))})
    counted = kinds.group_by(["status", "cause"]).aggregate([("at", "min"), ("at", "count")])
    counted = counted.sort_by([("at_count", "descending"), ("at_min", "ascending")])
    examples = failed.take(counted["at_min"][:_KINDS]).to_pylist()
    for name in {example["table"] for example in examples}:
        own = [example for example in examples if example["table"] == name]
        for e, found in zip(own, results.calibrations(name, [e["row"] for e in own]), strict=True):
            e |= {"values": results.job.space.named(found), "stderr": results.quoted(e["stderr"])}
    return len(failed), [
        Failure(n, e["status"], e["instance_name"], e["seed"], e["stderr"] or "", e["values"])
        for n, e in zip(counted["at_count"][:_KINDS].to_pylist(), examples, strict=True)
    ]
