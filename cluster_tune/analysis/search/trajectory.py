"""The calibrations that each tuner held to be its best, one after another."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from cluster_tune.analysis.results import Results
from cluster_tune.space import Calibration

# An earlier answer: a name such as "model after 120 runs", its repetition and its calibration.
Milestone = tuple[str, int, Calibration]


def milestones(results: Results, count: int) -> Iterator[Milestone]:
    """For each tuning, its answers at `count` even steps of its budget, without the last one."""
    events = results.read("events", current=True).filter(pc.field("kind") == "best")
    runs = results.read("evaluations", "tuner", "repetition", "target_seconds")
    for answer in results.summary.answers:
        own = (pc.field("tuner") == answer.tuner) & (pc.field("repetition") == answer.repetition)
        bests, seconds = events.filter(own), np.asarray(runs.filter(own)["target_seconds"])
        spent, whole = np.asarray(bests["runs"]), float(answer.spent)
        if answer.budget_seconds:
            spent, whole = np.append(0, np.cumsum(seconds)).take(spent, mode="clip"), answer.seconds
        current = np.searchsorted(spent, np.linspace(0, whole, count + 2)[1:-1], "right") - 1
        for row in bests.take(np.unique(current.clip(0))[: len(bests)]).to_pylist():
            if row["calibration_id"] not in (answer.calibration_id, None):
                calibration = results.columns.decode(row[name] for name in results.columns.types)
                yield f"{answer.tuner} after {row['runs']} runs", answer.repetition, calibration


def tested_milestones(results: Results) -> Iterator[Milestone]:
    """Those that have test runs."""
    names = list(results.columns.types)
    tests = results.read("tests", "candidate", "repetition", *names, current=True)
    tests = tests.filter(pc.match_substring_regex(tests["candidate"], r" after \d+ runs$"))
    for name, repetition, *cells in dict.fromkeys(zip(*tests.to_pydict().values(), strict=True)):
        if repetition is not None:
            yield name, repetition, results.columns.decode(cells)
