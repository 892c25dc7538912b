"""The figures and sentences of an ablation, from the runs that confirm its path."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cluster_tune.analysis.ablation.record import Step, StoredInterval
from cluster_tune.analysis.calibrations import changes
from cluster_tune.analysis.evidence.verdict import caveats, default_in_words
from cluster_tune.analysis.evidence.wording import finding
from cluster_tune.analysis.statistics.arrays import Floats, Integers, mean
from cluster_tune.analysis.statistics.comparison import Comparison, Pairing, compare, in_one_unit
from cluster_tune.job import Job
from cluster_tune.space import Calibration


class Confirmation(NamedTuple):
    """Every calibration of a path, run to the end on the same pairs of instance and seed."""

    job: Job
    calibrations: Sequence[Calibration]
    costs: Sequence[Floats]  # in the target's sign, with NaN for a failure
    instances: Integers
    choices: int = 1  # how many answers the last one was picked from, against the default

    def _pairing(self, own: int, other: int) -> Pairing:
        choices = self.choices if other == 0 else 1
        return self.costs[own], self.costs[other], self.instances, self.job.maximise, choices

    def steps(self) -> tuple[list[Step], bool]:
        """And whether their changes are in per cent, which they all are or none."""
        pairs = [(i, other) for i in range(1, len(self.costs)) for other in (i - 1, 0)]
        found = dict(zip(pairs, in_one_unit([self._pairing(*p) for p in pairs]), strict=True))
        space = self.job.space
        made = [changes(space, space.named(c)).items() for c in self.calibrations]
        added = [{k: v for k, v in b if (k, v) not in a} for a, b in pairwise([made[0], *made])]
        steps = []
        for i, costs in enumerate(self.costs):
            worth, total = (_stored(found.get((i, other))) for other in (i - 1, 0))
            steps.append(Step(added[i], mean(costs), int(np.isnan(costs).sum()), worth, total))
        return steps, all(c.relative for c in found.values() if c.change)

    def verdicts(self, minimal: int) -> list[str]:
        """The calibration at that position against the default, and against the answer."""
        rivals = {default_in_words(self.job.space): 0, "tuned": len(self.costs) - 1}
        return [f"minimal against {name}: {self._said(minimal, i)}" for name, i in rivals.items()]

    def _said(self, own: int, other: int) -> str:
        if own == other:
            return "it is that same calibration"
        found = compare(*self._pairing(own, other))
        notes = list(caveats(self.job, found))
        if not self.job.test:
            notes = [*(n.replace(" test ", " ") for n in notes), "on training instances"]
        return "; ".join([finding(found), *notes])


def _stored(comparison: Comparison | None) -> StoredInterval | None:
    if comparison is None or comparison.change is None:
        return None
    estimate, low, high = comparison.change
    return (estimate, low, high) if math.isfinite(high - low) else (estimate, None, None)
