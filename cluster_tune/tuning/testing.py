"""The test runs: every candidate on the same unseen instances and seeds."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from cluster_tune.job import Job
from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.store.store import Store
from cluster_tune.tuners.protocol import Tally, runs_of

DEFAULT = "default"


class Candidate(NamedTuple):
    name: str
    repetition: int | None  # None unless it is a tuner's answer
    calibration: Calibration


class Tests:
    """A task for the engine."""

    eager = False

    def __init__(self, job: Job, store: Store, answers: Iterable[Candidate]) -> None:
        named = {DEFAULT: job.space.default, **job.compare}
        candidates = [*(Candidate(name, None, c) for name, c in named.items()), *answers]
        self._job, self._store, self._pairs = job, store, job.test_pairs
        # Pair by pair: an interrupted test is still paired, and a slot loads an instance once.
        self._open = [(c, Run(c.calibration, *pair)) for pair in self._pairs for c in candidates]
        self.total = len(self._open)
        self.missing: OrderedDict[Run, None] = OrderedDict()

    @property
    def done(self) -> int:
        return self.total - len(self._open)

    @property
    def share(self) -> float:
        return self.done / self.total

    def advance(self) -> None:
        results = self._store.results
        for candidate, run in self._open:
            if run in results:
                self._store.tested(candidate.name, candidate.repetition, run)
        self._open = [(candidate, run) for candidate, run in self._open if run not in results]
        self.missing = OrderedDict.fromkeys(run for _, run in self._open)

    def tally(self, calibration: Calibration) -> Tally:
        """In the target's own sign. Every run must be done."""
        results = (self._store.results[run] for run in runs_of(calibration, self._pairs))
        return reduce(Tally.plus, map(self._job.counted, results), Tally())
