"""The table of where the target time went: to whom, and on runs that ended how."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from cluster_tune.analysis.search.activity import PURPOSES, executed
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import Table

_ENDINGS = {"ok": "Finished", "capped": "Capped", "partial": "Partial", "timeout": "Timed out"}
_OTHER = "Failed otherwise"


def seconds(study: Study) -> Iterator[Table]:
    """Only for a job in which time is tuned, budgeted or saved."""
    job, target = study.job, study.job.target
    partial = target.fidelity or target.shows_progress
    if not (target.timed or target.capping or partial or job.budget.seconds):
        return
    spent: dict[str, Counter[str]] = defaultdict(Counter)
    for purpose, row in _by_purpose(study):
        spent[purpose][_ENDINGS.get(row["status"], _OTHER)] += row["target_seconds_sum"]
    endings = [e for e in (*_ENDINGS.values(), _OTHER) if any(own[e] for own in spent.values())]
    yield Table(
        "seconds",
        "Target time by purpose",
        "Seconds, summed over repetitions, by how the runs ended.",
        ["Purpose", *(f"{ending} (s)" for ending in endings)],
        [[purpose, *(float(own[e]) for e in endings)] for purpose, own in spent.items()],
    )


def _by_purpose(study: Study) -> Iterator[tuple[str, dict[str, Any]]]:
    """Sums of seconds: for each phase of each tuner, and then for what no budget pays."""
    for results in study.folders:
        columns = ("tuner", "repetition", "phase", "status", "target_seconds")
        table = results.read("evaluations", *columns)
        table = table.append_column("owner", pa.array(study.owners(results, table)))
        for row in _summed(table, "owner", "phase"):
            if row["owner"] >= 0:
                tuner = study.tunings[row["owner"]].tuner
                yield f"{tuner}: {row['phase']}" if row["phase"] else tuner, row
    for results in study.folders:
        for row in _summed(executed(results, "status", "target_seconds"), "table"):
            if row["table"] != "evaluations":
                yield PURPOSES[row["table"]], row


def _summed(table: pa.Table, *keys: str) -> Any:
    groups = table.group_by([*keys, "status"], use_threads=False)
    return groups.aggregate([("target_seconds", "sum")]).to_pylist()
