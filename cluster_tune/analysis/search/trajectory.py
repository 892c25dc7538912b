"""The calibrations that each tuner held to be its best, one after another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from cluster_tune.analysis.results import Results
from cluster_tune.space import Calibration
from cluster_tune.store.summary import Answer


class Milestone(NamedTuple):
    name: str  # such as "model after 120 runs"
    repetition: int
    calibration: Calibration


def milestones(results: Results, count: int) -> Iterator[Milestone]:
    """For each tuning, its answers at `count` even steps of its budget, without the last one."""
    events = results.read("events", current=True).filter(pc.field("kind") == "best")
    runs = results.read("evaluations", "tuner", "repetition", "target_seconds")
    for answer in results.summary.answers:
        own = (pc.field("tuner") == answer.tuner) & (pc.field("repetition") == answer.repetition)
        bests, seconds = events.filter(own), np.asarray(runs.filter(own)["target_seconds"])
        named = np.asarray(bests["runs"])
        if not len(named):
            continue
        spent = np.append(0, np.cumsum(seconds))[named] if answer.budget_seconds else named
        for row in bests.take(_spread(spent, _whole(answer), count)).to_pylist():
            if row["calibration_id"] not in (answer.calibration_id, None):
                calibration = results.columns.decode(row[name] for name in results.columns.types)
                name = f"{answer.tuner} after {row['runs']} runs"
                yield Milestone(name, answer.repetition, calibration)


def tested_milestones(results: Results) -> Iterator[Milestone]:
    """Those that have test runs."""
    names = list(results.columns.types)
    tests = results.read("tests", "candidate", "repetition", *names, current=True)
    tests = tests.filter(pc.match_substring_regex(tests["candidate"], r" after \d+ runs$"))
    for name, repetition, *cells in dict.fromkeys(zip(*tests.to_pydict().values(), strict=True)):
        if repetition is not None:
            yield Milestone(name, repetition, results.columns.decode(cells))


def _whole(answer: Answer) -> float:
    return answer.seconds if answer.budget_seconds else answer.spent


def _spread(spent: np.ndarray, whole: float, count: int) -> np.ndarray:
    """The positions of the answers that were current at even steps of the whole."""
    steps = np.linspace(0, whole, count + 2)[1:-1]
    return np.unique(np.maximum(np.searchsorted(spent, steps, "right") - 1, 0))
