"""What the target has done so far: the runs that can serve as controls, and what is usual."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from cluster_tune.engine.guard import repeats
from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, Anchor, Trial, given_cost, stopped
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, Random

_MEASURABLE = 0.02  # seconds below which a run's time is mostly that of starting it


class Record:
    """The results that have been kept, in this session and before it."""

    def __init__(self, job: Job, results: Mapping[Run, Result]) -> None:
        self.job, self.rng = job, Random(job.seed, "controls")
        self.stopped: Anchor | None = None  # a run that timed out or was capped
        self.answered = False  # whether any run has done something other than crash
        self.recall(results)

    def recall(self, results: Mapping[Run, Result]) -> None:
        """Begin anew, with these results."""
        self.anchors: list[Anchor] = []  # oldest first
        self.by_instance: dict[str, list[Anchor]] = defaultdict(list)
        self.by_cost: dict[float, list[Anchor]] = defaultdict(list)
        self.tied: list[Anchor] = []  # the largest of those groups
        self.results = self.failures = 0
        self.seconds = self.longest = 0.0  # of wall time
        self._shortest, self._cpu_seconds = math.inf, 0.0
        self._lowest, self._highest = math.inf, -math.inf
        self._unreliable: set[Calibration] = set()  # those that have failed
        for run, result in results.items():
            self.add(run, result)

    def add(self, run: Run, result: Result) -> None:
        wall, cost, present = result.wall_seconds, given_cost(result), self.job.instances
        self.results += 1
        self.answered = self.answered or not repeats.crashed(result)
        self.seconds += wall
        self._cpu_seconds += result.cpu_seconds or 0
        self.longest = max(self.longest, wall)
        if not self.stopped and stopped(result) and run.instance in present:
            self.stopped = Anchor(run, result)
        if result.failed:
            self.failures += 1
            self._unreliable.add(run.calibration)
        if cost is None:
            return
        self._lowest, self._highest = min(self._lowest, cost), max(self._highest, cost)
        # Where a `Stop` ends a run may depend on the clock, so such a run is no anchor.
        if run.instance in present and (result.status == "ok" or not run.stop):
            self.anchors.append(anchor := Anchor(run, result))
            self.by_instance[run.instance].append(anchor)
            self.by_cost[cost].append(anchor)
            self.tied = max(self.tied, self.by_cost[cost], key=len)
            self._shortest = min(self._shortest, wall)

    @property
    def usual(self) -> float:
        """The mean wall time of a run."""
        return self.seconds / max(1, self.results)

    @property
    def span(self) -> float:
        """From the lowest cost to the highest."""
        return max(0, self._highest - self._lowest)

    def quick(self, among: Sequence[Anchor] = ()) -> Anchor:
        """A cheap anchor drawn at random, if possible of a calibration that has never failed.

        The default's come last of those, since a rebuilt target often keeps their results.
        """

        def rank(anchor: Anchor) -> tuple[bool, bool, float]:
            own, seconds = anchor.run.calibration, anchor.result.wall_seconds
            return own in self._unreliable, own == self.job.space.default, seconds

        return min((self.rng.choice(among or self.anchors) for _ in range(SEVERAL)), key=rank)

    def sure_on(self, instance: str) -> list[Anchor]:
        """Some anchors on an instance, of those that are cheap and sure to work again."""
        most = min(2 * self.usual, (self.job.target.cutoff or math.inf) / FAR * 2)
        latest = self.by_instance.get(instance, [])[-(SEVERAL**2) :]
        sure = (anchor for anchor in latest if anchor.run.calibration not in self._unreliable)
        return [anchor for anchor in sure if anchor.result.wall_seconds <= most]

    def may_be_time_limited(self, anchors: Sequence[Anchor | Trial]) -> bool:
        """Whether a clock may have stopped some runs, by the times of others on their instances.

        Then most of those take as long, or hardly any takes longer.
        """
        pairs = [
            (own, other)
            for run, own, *_ in anchors
            for fellow, other in self.by_instance.get(run.instance, [])[: 2 * SEVERAL]
            if fellow != run and fellow.fidelity == run.fidelity
        ]
        pairs = pairs or list(combinations((anchor[1] for anchor in anchors), 2))
        unequal = [pair for pair in pairs if not repeats.take_equal_time(*pair)]
        longer = sum(other.wall_seconds > own.wall_seconds for own, other in unequal)
        return FEW * len(unequal) <= len(pairs) or FAR * longer < len(pairs) > FAR

    def is_strange(self, result: Result) -> bool:
        """Whether a result looks like that of a target that answered without doing its work.

        That is one far quicker than any before, or far outside the costs so far without having
        worked longer for it. While there are few to go by, it takes more.
        """
        if not self.anchors or result.status not in ("ok", "unsolved"):
            return False
        wall, cost, settled = result.wall_seconds, given_cost(result), len(self.by_cost) > SEVERAL
        if self._shortest > _MEASURABLE and wall * FAR * (0.5 if settled else 2) < self._shortest:
            return True
        if cost is None or self.job.target.timed or wall > self.longest:
            return False
        far = self.span if settled else FAR**2 * max(self.span, abs(self._highest))
        return max(self._lowest - cost, cost - self._highest) > far > 0

    def is_stalled(self, result: Result) -> bool:
        """Whether a run that was stopped had been asleep, where runs usually compute."""
        computes = self._cpu_seconds > self.seconds / 2
        return computes and stopped(result) and repeats.slept(result) and result.wall_seconds > 0.5
