"""The figures and sentences of an ablation, from the runs that confirm its path."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cluster_tune.analysis.ablation.record import Step, StoredInterval
from cluster_tune.analysis.calibrations import changes
from cluster_tune.analysis.evidence.held_out import HeldOut
from cluster_tune.analysis.evidence.verdict import default_in_words
from cluster_tune.analysis.evidence.wording import caveats, finding
from cluster_tune.analysis.statistics.arrays import mean
from cluster_tune.analysis.statistics.comparison import Comparison, in_one_unit
from cluster_tune.space import Calibration


class Confirmation(NamedTuple):
    """Every calibration of a path, run to the end on the same pairs of instance and seed."""

    tests: HeldOut
    calibrations: Sequence[Calibration]
    keys: Sequence[str]  # their calibration_ids
    choices: int  # how many answers the last one was picked from, against the default

    def _pending(self, own: int, other: int) -> Callable[..., Comparison]:
        choices = self.choices if other == 0 else 1
        return partial(self.tests.compare, self.keys[own], self.keys[other], choices)

    def steps(self) -> tuple[list[Step], bool]:
        """And whether their changes are in per cent, which they all are or none."""
        pairs = [(i, other) for i in range(1, len(self.keys)) for other in (i - 1, 0)]
        found = dict(zip(pairs, in_one_unit([self._pending(*p) for p in pairs]), strict=True))
        space = self.tests.job.space
        made = [changes(space, space.named(c)).items() for c in self.calibrations]
        added = [{k: v for k, v in b if (k, v) not in a} for a, b in pairwise([made[0], *made])]
        steps = []
        for i, costs in enumerate(self.tests.costs[key] for key in self.keys):
            worth, total = (_stored(found.get((i, other))) for other in (i - 1, 0))
            steps.append(Step(added[i], mean(costs), int(np.isnan(costs).sum()), worth, total))
        return steps, all(c.relative for c in found.values() if c.change)

    def verdicts(self, minimal: int) -> list[str]:
        """The calibration at that position against the default, and against the answer."""
        rivals = {default_in_words(self.tests.job.space): 0, "tuned": len(self.keys) - 1}
        return [f"minimal against {name}: {self._said(minimal, i)}" for name, i in rivals.items()]

    def _said(self, own: int, other: int) -> str:
        if own == other:
            return "it is that same calibration"
        job, found = self.tests.job, self._pending(own, other)()
        return "; ".join([finding(found, job, typical=False), *caveats(job, found)])


def _stored(comparison: Comparison | None) -> StoredInterval | None:
    if comparison is None or comparison.change is None:
        return None
    estimate, low, high = comparison.change
    return (estimate, low, high) if math.isfinite(high - low) else (estimate, None, None)
