"""Where the target time went: to whom, and on runs that ended how."""

from collections import Counter, defaultdict
from typing import Any

import pyarrow as pa

from cluster_tune.analysis.search.activity import PURPOSES, executed
from cluster_tune.analysis.study import Study

ENDINGS = ("finished", "capped", "partial", "timed out", "failed otherwise")
_BY_STATUS = dict(zip(("ok", "capped", "partial", "timeout"), ENDINGS, strict=False))

Spending = dict[str, Counter[str]]  # seconds by purpose, and then by one of ENDINGS


def spending(study: Study) -> Spending:
    """A purpose is a tuner's phase, or something outside the budgets."""
    found: Spending = defaultdict(Counter)
    for results in study.folders:
        table = results.read(
            "evaluations", "tuner", "repetition", "phase", "status", "target_seconds"
        )
        table = table.append_column("owner", pa.array(study.owners(results, table)))
        for row in _summed(table, "owner", "phase"):
            if row["owner"] >= 0:
                purpose = ": ".join(filter(None, (study.tunings[row["owner"]].tuner, row["phase"])))
                found[purpose][_BY_STATUS.get(row["status"], ENDINGS[-1])] += row["seconds"]
    for results in study.folders:
        for row in _summed(executed(results, "status", "target_seconds"), "table"):
            if row["table"] != "evaluations":
                purpose = PURPOSES[row["table"]]
                found[purpose][_BY_STATUS.get(row["status"], ENDINGS[-1])] += row["seconds"]
    return dict(found)


def _summed(table: pa.Table, *keys: str) -> list[dict[str, Any]]:
    groups = table.group_by([*keys, "status"], use_threads=False)
    sums = groups.aggregate([("target_seconds", "sum")])
    rows: list[dict[str, Any]] = sums.rename_columns([*keys, "status", "seconds"]).to_pylist()
    return rows
