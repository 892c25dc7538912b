"""The test runs: every candidate on the same instances and seeds, which no tuner has seen.

Where the machine has a say in what is measured, an old result cannot be set against a new one. So
all candidates on one instance and seed are then run together, in one *sitting*: at the same time,
and on one node. A new candidate means a new sitting for all, and only the latest sitting counts.
A run's `repeat` is the number of its sitting.
"""

import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from cluster_tune.engine.guard.gate import node_of
from cluster_tune.engine.guard.repeats import cost_is_time
from cluster_tune.engine.referee import Referee
from cluster_tune.job import Job
from cluster_tune.job.goals import MACHINE_MEASUREMENTS, measurement_names
from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.store.store import Store
from cluster_tune.tuners.protocol import Pair

DEFAULT = "default"
_MOST_SITTINGS = 3  # in a row for one pair, in the hope of having all its runs on one node


class Candidate(NamedTuple):
    """A calibration under test."""

    name: str
    repetition: int | None  # None unless it is a tuner's answer
    calibration: Calibration


def is_timed(job: Job, store: Store) -> bool:
    """Whether the job measures time: by its own word, or with a cost that is the runs' seconds."""
    names = measurement_names(job.objectives, job.constraints)
    if job.target.timed or not MACHINE_MEASUREMENTS.isdisjoint(names):
        return True
    if job.target.deterministic or not cost_is_time(store.results.values()):
        return False
    # A counter goes with the seconds too, but control runs give it again exactly.
    stored = {(run.instance, run.seed, result.cost) for run, result in store.results.items()}
    table = store.tables().read("controls", ["instance_name", "seed", "cost"])
    controls = [tuple(row.values()) for row in table.to_pylist() if row["cost"] is not None]
    if controls:
        return not stored.issuperset(controls)
    return not all(cost is None or cost % 1 == 0 for *_, cost in stored)


class Tests:
    """A task for the engine: it makes the test runs, and enters them in the store."""

    eager = False

    def __init__(
        self, job: Job, store: Store, answers: Iterable[Candidate], pairs: Sequence[Pair]
    ) -> None:
        named = {DEFAULT: job.space.default, **job.compare}
        self._candidates = [*(Candidate(name, None, c) for name, c in named.items()), *answers]
        self._calibrations = list(dict.fromkeys(c.calibration for c in self._candidates))
        self._job, self._store = job, store
        train = set() if job.test else {instance.name for instance in job.train}
        held = sorted({(r.instance, r.seed) for _, _, r in store.tests if r.instance in train})
        self._pairs = list(dict.fromkeys([*pairs, *held]))  # a stand-in only ever grows
        self.total = len(self._candidates) * len(self._pairs)
        self.missing: OrderedDict[Run, None] = OrderedDict()
        self._begin()

    def _begin(self) -> None:
        latest: dict[Pair, int] = defaultdict(int)
        for _, _, run in self._store.tests:
            latest[run.instance, run.seed] = max(latest[run.instance, run.seed], run.repeat)
        self._timed = any(latest.values()) or is_timed(self._job, self._store)
        self._sittings = {pair: latest[pair] for pair in self._pairs}
        self._attempts: dict[Pair, int] = defaultdict(int)
        self._open = {pair: self._runs(pair) for pair in self._pairs}  # not yet whole
        self._referee = Referee(self._job, self._store)
        self.done, self._entered = 0, len(self._store.tests)
        if self._timed:
            tested = {run for _, _, run in self._store.tests}
            for pair, runs in self._open.items():
                if not tested.issuperset(runs):
                    self._new_sitting(pair)

    @property
    def share(self) -> float:
        return self.done / (self.total or 1)

    def _run(self, calibration: Calibration, pair: Pair) -> Run:
        return Run(calibration, *pair, repeat=self._sittings[pair])

    def _runs(self, pair: Pair) -> list[Run]:
        """Each pair starts with another candidate, so that none always finds the caches cold."""
        first = zlib.crc32(repr(pair).encode()) % len(self._calibrations)
        order = self._calibrations[first:] + self._calibrations[:first]
        return [self._run(calibration, pair) for calibration in order]

    def _new_sitting(self, pair: Pair) -> None:
        """Pass over any sitting that was begun and left unfinished."""
        self._attempts[pair] += 1
        self._sittings[pair] += 1
        while any(run in self._store.results for run in self._runs(pair)):
            self._sittings[pair] += 1
        self._open[pair] = self._runs(pair)

    def _is_unfair(self, pair: Pair) -> bool:
        """Whether a sitting just made was split between nodes, as when one of them left."""
        if not 0 < self._attempts[pair] < _MOST_SITTINGS:
            return False
        return len({node_of(self._store.results[run]) for run in self._open[pair]} - {""}) > 1

    def advance(self) -> None:
        if len(self._store.tests) < self._entered:  # results have been withdrawn
            self._begin()
        results, ready = self._store.results, 0
        for pair, runs in list(self._open.items()):
            made = {run.calibration: run for run in runs if run in results}
            whole = len(made) == len(runs)
            if whole and self._is_unfair(pair):
                self._new_sitting(pair)
                continue
            for name, repetition, calibration in self._candidates if made else ():
                ready += calibration in made and not whole
                if calibration in made and (whole or not self._timed):
                    self._store.tested(name, repetition, made[calibration])
            for run in self._open.pop(pair) if whole else ():
                self._referee.hear(run)
        self._entered = len(self._store.tests)
        self.done = self.total - len(self._candidates) * len(self._open) + ready
        # Pair by pair: an interrupted test is still paired, and a slot loads an instance once.
        wanted = chain.from_iterable(self._open.values())
        self.missing = OrderedDict.fromkeys(run for run in wanted if run not in results)
        self.missing.update(dict.fromkeys(self._referee.settle()))

    def costs(self, calibration: Calibration) -> list[float | None]:
        """A candidate's `Target.counted` on each instance and seed. Every run must be done."""
        runs = (self._run(calibration, pair) for pair in self._pairs)
        return [self._job.target.counted(self._store.results[run]) for run in runs]

    def relative_change(self, calibration: Calibration) -> float | None:
        """For `Answer.test_change`. A pair of runs with a failure counts as no change."""
        import numpy as np

        from cluster_tune.analysis.statistics.comparison import in_instances_sizes

        pair = np.array([self.costs(calibration), self.costs(self._job.space.default)], float)
        unit = np.unique([name for name, _ in self._pairs], return_inverse=True)[1]
        own, default = in_instances_sizes(pair, unit)
        return float(np.nan_to_num(own - default).mean()) if self._pairs else None
