"""What the target has done so far: what is usual, and the *anchors*, which controls repeat."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from cluster_tune.engine.guard import repeats
from cluster_tune.engine.guard.gate import Arrival
from cluster_tune.engine.guard.repeats import CRASHED, FAR, FEW, SEVERAL, STOPPED, Trial
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Random

_MEASURABLE = 0.02  # seconds below which a run's time is mostly that of starting it


class Record:
    """The results that have been kept, in this session and before it."""

    def __init__(self, job: Job, earlier: Mapping[Run, Result]) -> None:
        self.job, self.rng = job, Random(job.seed, "controls")
        self.answered = False  # whether any run has done something other than crash
        made = enumerate(earlier.items(), -len(earlier))
        self.recall([Arrival(run, result, sent=i, ended=i - 1) for i, (run, result) in made])

    def recall(self, kept: Sequence[Arrival]) -> None:
        """Begin anew, with these results."""
        self.results: list[Arrival] = []  # oldest first
        self.failed = False  # whether any of them has
        self.anchors: list[Arrival] = []  # those of them that have a cost
        self.by_instance: dict[str, list[Arrival]] = defaultdict(list)
        self.by_cost: dict[float, list[Arrival]] = defaultdict(list)
        self.tied: list[Arrival] = []  # the largest of those groups
        self.seconds = self.usual = self.longest = 0.0  # the runs' total, mean and most wall time
        self.span = 0.0  # from the lowest cost to the highest
        self._shortest, self._cpu_seconds = math.inf, 0.0
        self._lowest, self._highest = math.inf, -math.inf
        # Those that have failed, and the default, whose results a rebuilt target often keeps.
        self._shunned = {self.job.space.default}
        for arrival in kept:
            self.add(arrival)

    def add(self, arrival: Arrival) -> None:
        run, result, wall = arrival.run, arrival.result, arrival.result.wall_seconds
        self.results.append(arrival)
        self.answered = self.answered or result.status not in CRASHED
        self.seconds += wall
        self._cpu_seconds += result.cpu_seconds or 0
        self.usual, self.longest = self.seconds / len(self.results), max(self.longest, wall)
        if result.failed:
            self._shunned.add(run.calibration)
            self.failed = True
        if (cost := repeats.given_cost(result)) is not None and run.instance in self.job.instances:
            self._lowest, self._highest = min(self._lowest, cost), max(self._highest, cost)
            self.span = self._highest - self._lowest
            if result.status == "ok" or not run.stop:  # where that ends it may depend on the clock
                self.anchors.append(arrival)
                self.by_instance[run.instance].append(arrival)
                self.by_cost[cost].append(arrival)
                self.tied = max(self.tied, self.by_cost[cost], key=len)
                self._shortest = min(self._shortest, wall)

    def quick(self, among: Sequence[Arrival] = ()) -> Arrival:
        """A cheap anchor drawn at random, if possible of a calibration that is not shunned."""
        drawn = (self.rng.choice(among or self.anchors) for _ in range(SEVERAL))
        return min(drawn, key=lambda a: (a.run.calibration in self._shunned, a.result.wall_seconds))

    def may_be_time_limited(self, anchors: Sequence[Arrival | Trial]) -> bool:
        """Whether a clock may have stopped some runs, by the times of others on their instances.

        Then most of those take as long, or hardly any takes longer.
        """
        pairs = [
            (own, other)
            for run, own, *_ in anchors
            for fellow, other, *_ in self.by_instance.get(run.instance, [])[: 2 * SEVERAL]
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
        wall, cost = result.wall_seconds, repeats.given_cost(result)
        settled = len(self.by_cost) > SEVERAL
        if self._shortest > _MEASURABLE and wall * FAR * (0.5 if settled else 2) < self._shortest:
            return True
        if cost is None or self.job.target.timed or wall > self.longest:
            return False
        far = self.span if settled else FAR**2 * max(self.span, abs(self._highest))
        return max(self._lowest - cost, cost - self._highest) > far > 0

    def is_sound(self, trial: Trial) -> bool:
        """Whether a trial has two costs to compare, and the new one is not an outage's."""
        return bool(trial.costs) and not self.is_strange(trial.repeat)

    def is_stalled(self, result: Result) -> bool:
        """Whether a run that was stopped had been asleep, where runs usually compute."""
        asleep = result.status in STOPPED and repeats.slept(result) and result.wall_seconds > 0.5
        return asleep and self._cpu_seconds > self.seconds / 2
