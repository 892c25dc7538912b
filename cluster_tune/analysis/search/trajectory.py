"""What each tuner did on its way: its successive best calibrations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from cluster_tune.analysis.results import Results
from cluster_tune.analysis.statistics.arrays import Floats, Integers
from cluster_tune.analysis.study import Study
from cluster_tune.space import Calibration

# An earlier answer: a name such as "model after 120 runs", its repetition and its calibration.
Milestone = tuple[str, int, Calibration]


class Trajectory(NamedTuple):
    """One tuning's successive best calibrations."""

    ids: list[str]  # empty text for one that the job's present space does not have
    rows: Integers  # in the table `events`
    runs: Floats  # spent when each was named, and then when the tuning ended
    seconds: Floats  # the same in target time


def trajectories(study: Study) -> Iterator[Trajectory]:
    """For each of the study's tunings."""
    events = study.rows("events", "kind", "runs", "calibration_id", "outdated")
    charged = study.rows("evaluations", "target_seconds")
    for tuning, own, paid in zip(study.tunings, events, charged, strict=True):
        bests = own.filter(pc.field("kind") == "best")
        ids = pc.if_else(bests["outdated"], "", bests["calibration_id"]).fill_null("")
        runs = np.append(bests["runs"], tuning.answer.spent).astype(int)
        seconds = np.append(0, np.cumsum(paid["target_seconds"])).take(runs, mode="clip")
        yield Trajectory(ids.to_pylist(), np.asarray(bests["row"]), runs * 1.0, seconds)


def milestones(results: Results, count: int) -> Iterator[Milestone]:
    """For each tuning, its answers at `count` even steps of its budget, without the last one."""
    study = results.study()
    for (*_, answer), (ids, rows, runs, seconds) in zip(
        study.tunings, trajectories(study), strict=True
    ):
        spent, known = seconds if answer.budget_seconds else runs, np.flatnonzero(ids)
        steps = np.linspace(0, spent[-1], count + 2)[1:-1]
        current = np.unique((np.searchsorted(spent[known], steps, "right") - 1).clip(0))
        chosen = [i for i in known[current[: len(known)]] if ids[i] != answer.calibration_id]
        for i, found in zip(chosen, results.calibrations("events", rows[chosen]), strict=True):
            yield f"{answer.tuner} after {runs[i]:.0f} runs", answer.repetition, found


def tested_milestones(results: Results) -> Iterator[Milestone]:
    """Those that have test runs."""
    names = list(results.columns.types)
    tests = results.read("tests", "candidate", "repetition", *names, current=True)
    tests = tests.filter(pc.match_substring_regex(tests["candidate"], r" after \d+ runs$"))
    for name, repetition, *cells in dict.fromkeys(zip(*tests.to_pydict().values(), strict=True)):
        if repetition is not None:
            yield name, repetition, results.columns.decode(cells)
