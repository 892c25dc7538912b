"""What the target has done so far: the runs that can serve as controls, and what is usual."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from cluster_tune.engine.controls.gate import Errand
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, Random

APART = 10  # a cost this many times its repeats' spread away from them is more than noise
_SETTLED = 10  # successes, before any other is called strange
_ALIKE = 3  # runs with one cost, after which another is strange
_SAMPLE = 8  # a control is the quickest of this many runs


class Anchor(NamedTuple):
    """A run that worked, and its result then. A control run is a repeat of an anchor."""

    run: Run
    result: Result

    def errand(self, node: str | None = None) -> Errand:
        """A control. That of a success has no cap, and none may hang for ever."""
        run = self.run._replace(cap=None) if self.result.status == "ok" else self.run
        return Errand(run, node, patience_for(self.result.wall_seconds))


def patience_for(seconds: float) -> float:
    """How long a repeat of a run may take. Its slot may first have to load the target."""
    return 600 + 50 * seconds


def given_cost(result: Result) -> float | None:
    """The cost as the target gave it, before it was scaled or made a gap."""
    return result.cost if result.raw_cost is None else result.raw_cost


def same(a: Result, b: Result) -> bool:
    """Whether two results agree, but for the rounding in which processors differ."""
    x, y = given_cost(a), given_cost(b)
    return a.status == b.status if x is None or y is None else math.isclose(x, y, rel_tol=1e-9)


def spread(results: Iterable[Result]) -> float:
    """From the lowest cost to the highest."""
    costs = [cost for result in results if (cost := given_cost(result)) is not None]
    return max(costs, default=0) - min(costs, default=0)


def tracks_the_clock(a: Result, b: Result) -> bool:
    """Whether two costs differ about as their runs' times do, as if the target timed itself."""
    x, y = given_cost(a), given_cost(b)
    if not (x and y and x * y > 0 and a.wall_seconds and b.wall_seconds):
        return False
    costs, times = abs(math.log(x / y)), abs(math.log(a.wall_seconds / b.wall_seconds))
    return times > 0.05 and times / 2 <= costs <= 2 * times


def cost_per_second(results: Iterable[Result]) -> float | None:
    """The usual ratio of cost to wall time, if they go together so that the cost may be a time."""
    pairs = ((given_cost(result) or 0, result.wall_seconds) for result in islice(results, 1000))
    logs = [(math.log(cost), math.log(wall)) for cost, wall in pairs if cost > 0 and wall > 0]
    try:
        if len(logs) >= _SETTLED and statistics.correlation(*zip(*logs, strict=True)) > 0.8:
            return math.exp(statistics.median(cost - wall for cost, wall in logs))
    except statistics.StatisticsError:  # one of the two is constant
        pass
    return None


def crashed(result: Result) -> bool:
    return result.status in ("crashed", "unreadable")


def node_of(result: Result) -> str:
    return result.worker.rpartition("/")[0]


class Baseline:
    """The results that have been kept, in this session and before it."""

    def __init__(self, job: Job) -> None:
        self.job, self.rng = job, Random(job.seed, "controls")
        self.stopped: Anchor | None = None  # a run that timed out or was capped
        self.forget()

    def forget(self) -> None:
        self.anchors: list[Anchor] = []  # oldest first
        self.by_instance: dict[str, list[Anchor]] = defaultdict(list)
        self.results = self.failures = 0  # here, capped runs are among the failures
        self.seconds = self.longest = 0.0  # of wall time
        self._shortest, self._cpu_seconds = math.inf, 0.0
        self._lowest, self._highest = math.inf, -math.inf
        self.unreliable: set[Calibration] = set()  # those that have failed
        self._costs: Counter[float] = Counter()
        self._instance_runs: Counter[str] = Counter()
        self._instance_seconds: dict[str, float] = defaultdict(float)

    def add(self, run: Run, result: Result) -> None:
        wall, cost = result.wall_seconds, result.cost
        self.results += 1
        self.failures += result.status != "ok"
        self.seconds += wall
        self._cpu_seconds += result.cpu_seconds
        self._instance_runs[run.instance] += 1
        self._instance_seconds[run.instance] += wall
        self.longest = max(self.longest, wall)
        if result.status in ("timeout", "capped") and run.instance in self.job.instances:
            self.stopped = self.stopped or Anchor(run, result)
        if result.failed:
            self.unreliable.add(run.calibration)
        elif cost is not None and run.instance in self.job.instances:
            anchor = Anchor(run, result)
            self.anchors.append(anchor)
            self.by_instance[run.instance].append(anchor)
            self._shortest = min(self._shortest, wall)
            self._lowest, self._highest = min(self._lowest, cost), max(self._highest, cost)
            self._costs[cost] += 1

    @property
    def usual(self) -> float:
        """The mean wall time of a run."""
        return self.seconds / max(1, self.results)

    @property
    def span(self) -> float:
        """From the lowest cost to the highest."""
        return max(0, self._highest - self._lowest)

    def expected_seconds(self, run: Run) -> float:
        """The mean time of the runs on its instance; infinite while there is none."""
        runs = self._instance_runs[run.instance]
        return self._instance_seconds[run.instance] / runs if runs else math.inf

    def quick(self, among: Sequence[Anchor] = ()) -> Anchor:
        """A cheap anchor drawn at random, if possible of a calibration that has never failed."""
        drawn = [self.rng.choice(among or self.anchors) for _ in range(_SAMPLE)]
        return min(
            drawn, key=lambda a: (a.run.calibration in self.unreliable, a.result.wall_seconds)
        )

    def sure_on(self, instance: str) -> list[Anchor]:
        """Some anchors on an instance, of those that are cheap and sure to work again."""
        most = min(2 * self.usual, (self.job.target.cutoff or math.inf) / 3)
        return [
            anchor
            for anchor in self.by_instance.get(instance, [])[-50:]
            if anchor.result.wall_seconds <= most and anchor.run.calibration not in self.unreliable
        ]

    def is_strange(self, result: Result, bar: int) -> bool:
        """Whether a success looks like a target that printed some number without doing its work.

        That is one far quicker than any before, or far outside the costs so far without having
        worked longer for it, or with a cost that several runs had while costs otherwise differ.
        A `bar` above 1 asks that many times as much of the last two.
        """
        wall, cost = result.wall_seconds, result.cost
        if cost is None or not self.anchors:
            return False
        settled = len(self.anchors) >= _SETTLED  # until then, only the most glaring is strange
        if wall < self._shortest / (5 if settled else 30) and self._shortest > 0.02:
            return True
        if not self._lowest <= cost <= self._highest:
            far = self.span if settled else 100 * max(self.span, abs(self._highest))
            beyond = max(self._lowest - cost, cost - self._highest)
            return beyond > bar * far > 0 and wall <= self.longest and not self.job.target.timed
        streak = _ALIKE * bar
        varied = settled and len(self._costs) > 0.8 * (len(self.anchors) - streak)
        return varied and self._costs[cost] == streak

    def is_stalled(self, result: Result) -> bool:
        """Whether a run that was stopped had been asleep, where runs usually compute."""
        computes = self._cpu_seconds > self.seconds / 2
        stopped = result.status in ("timeout", "capped") and result.wall_seconds > 0.5
        return computes and stopped and result.cpu_seconds < result.wall_seconds / 50
