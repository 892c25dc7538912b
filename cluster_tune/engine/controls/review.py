"""A look back at a session's results when its work is done, for an outage that passed for real.

One can, if it came before any run had worked, or struck the repeat of its own first result too.
It leaves a stretch of results in a row that are all alike: one kind of failure, or one cost.
"""

from collections.abc import Sequence
from itertools import groupby

from cluster_tune.engine.controls.baseline import Anchor, same
from cluster_tune.engine.controls.gate import Arrival, Check, Errand
from cluster_tune.engine.controls.kinds import Kinds
from cluster_tune.engine.controls.session import TimeShare, WorkerSession
from cluster_tune.runs import Run

_PURPOSE = "a stretch of like results"
_LONG = 10  # results in a row, before they are looked into
_STRETCHES = 3  # the longest so many are
_SHARE, _BRIEF = 0.02, 1.0  # the repeats may take this share of the runs' time, or these seconds
_VARIED = 0.8  # the share of the other costs that must be unique, for equal ones to be a sign


class Review:
    """Repeats one run from the middle of each long stretch, and withdraws one that was not real."""

    def __init__(self, session: WorkerSession, kinds: Kinds) -> None:
        self._session, self._kinds = session, kinds
        self._repeats = TimeShare(0)
        self._seen: set[Run] = set()  # the runs of stretches that have been looked into

    def look_back(self) -> Check[None]:
        session = self._session
        stretches = (list(alike) for _, alike in groupby(session.kept, self._likeness))
        suspects = [stretch for stretch in stretches if self._is_suspect(stretch)]
        left = max(_BRIEF, _SHARE * session.baseline.seconds)
        for stretch in sorted(suspects, key=len, reverse=True)[:_STRETCHES]:
            sample = stretch[len(stretch) // 2]
            if sample.result.wall_seconds > left or not session.gate.open_nodes:
                continue
            left -= sample.result.wall_seconds
            self._seen.update(arrival.run for arrival in stretch)
            if (yield from self._was_false(sample)):
                session.withdraw([arrival.run for arrival in stretch], "they did not recur")
                self._kinds.distrust(sample.result)

    def _likeness(self, arrival: Arrival) -> object:
        return self._kinds.of(arrival.result) if arrival.result.failed else arrival.result.cost

    def _is_suspect(self, stretch: Sequence[Arrival]) -> bool:
        if len(stretch) < _LONG or self._seen.issuperset(arrival.run for arrival in stretch):
            return False
        result = stretch[0].result
        if result.failed:
            # Where time is tuned, a time-out may well finish when it is repeated.
            expected = result.status == "timeout" and self._session.job.target.timed
            return not expected and self._kinds.of(result).cause not in self._kinds.random
        costs = (anchor.result.cost for anchor in self._session.baseline.anchors)
        others = [cost for cost in costs if cost != result.cost]
        return result.cost is not None and len(set(others)) > _VARIED * len(others)

    def _was_false(self, sample: Arrival) -> Check[bool]:
        """Whether a run now gives another result, twice over."""
        errand = Errand(sample.run) if sample.result.failed else Anchor(*sample[:2]).errand()
        for _ in range(2):
            again = yield from self._repeats.make_one(errand, _PURPOSE)
            if again is None or same(again, sample.result):
                return False
        return True
