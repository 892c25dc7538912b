"""Which calibrations look best, from runs that were not made on common instances."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from cluster_tune.space import Calibration
from cluster_tune.tuners.protocol import Capped, Partial, PastRun

_PRIOR_RUNS = 2  # each calibration is taken to have had this many middling runs as well


def ranked(runs: Iterable[PastRun]) -> list[Calibration]:
    """The calibrations that ever gave a cost, best first.

    A run counts by its place among the runs on its instance, so neither easy instances nor one
    lucky run can put a calibration first. A failure comes last, and a capped run half-way between
    its cap and the last. Among equal places, the lower mean cost comes first.
    """
    runs = [past for past in runs if not isinstance(past.cost, Partial)]
    costs: dict[str, list[float]] = defaultdict(list)
    for run, cost, _ in runs:
        costs[run.instance].append(math.inf if cost is None or isinstance(cost, Capped) else cost)
    for known in costs.values():
        known.sort()
    places: dict[Calibration, list[float]] = defaultdict(list)
    worked: dict[Calibration, list[float]] = defaultdict(list)
    for run, cost, result in runs:
        known, place = costs[run.instance], 1.0
        if cost is not None:
            place = (bisect_left(known, cost) + bisect_right(known, cost)) / 2 / len(known)
        places[run.calibration].append((place + 1) / 2 if isinstance(cost, Capped) else place)
        if result.status == "ok" and cost is not None:
            worked[run.calibration].append(cost)

    def mean_place(calibration: Calibration) -> float:
        own = places[calibration]
        return (math.fsum(own) + _PRIOR_RUNS / 2) / (len(own) + _PRIOR_RUNS)

    return sorted(worked, key=lambda c: (mean_place(c), fmean(worked[c])))
