"""Finds bursts: streaks of failures that are too long to be chance."""

import math
from collections import defaultdict
from collections.abc import Sequence

from cluster_tune.engine.controls.gate import Arrival
from cluster_tune.engine.controls.kinds import Kinds
from cluster_tune.engine.controls.session import WorkerSession

_REMEMBERED = 1000  # failures for each node
_LONGEST = 64  # a streak is followed no further in judging it


class Streaks:
    """A streak is the failures that were sent to one node with no other run between them."""

    def __init__(self, session: WorkerSession, kinds: Kinds) -> None:
        self._session, self._baseline, self._kinds = session, session.baseline, kinds
        self._failed: dict[str, dict[int, Arrival]] = defaultdict(dict)  # by node and serial
        # A burst is less likely than this, or has this many runs. A false alarm raises both bars.
        self._unlikely, self._long = 1e-3, 12

    def add(self, failure: Arrival) -> None:
        failed = self._failed[failure.node]
        failed[failure.serial] = failure
        if len(failed) > _REMEMBERED:
            del failed[next(iter(failed))]

    def withdraw(self, failures: Sequence[Arrival], why: str) -> None:
        """Take back what was kept of their streak before it was long enough to be noticed."""
        if not failures:
            return
        causes = {self._kinds.of(failure.result).cause for failure in failures}
        streak = self.around(min(failures, key=lambda failure: failure.serial))
        streak = [f for f in streak if self._kinds.of(f.result).cause in causes]
        for failure in (*streak, *failures):
            self._failed[failure.node].pop(failure.serial, None)
        self._session.withdraw([failure.run for failure in streak], why)

    def on(self, node: str) -> list[Arrival]:
        """A node's recent failures, oldest first."""
        return list(self._failed[node].values())

    def around(self, failure: Arrival, most: int = _REMEMBERED) -> list[Arrival]:
        failed, streak = self._failed[failure.node], [failure]
        for step in (-1, 1):
            serial = failure.serial + step
            while serial in failed and len(streak) < most:
                streak.append(failed[serial])
                serial += step
        return streak

    def is_burst(self, failure: Arrival) -> bool:
        streak, baseline = self.around(failure, _LONGEST), self._baseline
        calibrations = len({failure.run.calibration for failure in streak})
        chances = calibrations + math.log2(len(streak) / calibrations)  # a bad one fails often
        own = min(baseline.failures, len(streak) - 1)  # they must not make themselves look usual
        rate = (baseline.failures - own + 1) / (baseline.results - own + 2)
        return len(streak) >= self._long or (len(streak) > 2 and rate**chances < self._unlikely)

    def was_real(self) -> None:
        """Note that a burst was the calibrations' own."""
        self._unlikely /= 30
        self._long *= 2
