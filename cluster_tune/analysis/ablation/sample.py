"""The training runs on which an ablation compares calibrations.

An instance is drawn more often the more the default and the answer differ on it, and its runs then
weigh less (Horvitz and Thompson). So a mean over the first few pairs estimates the mean over all
instances, though most of a set of instances may be easy for every calibration.
"""

import heapq
import math
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np

from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.protocol import Capped, Cost

T = TypeVar("T")
# Code that yields the runs that it needs, which can all be made at once, and is sent their costs.
Asking = Generator[list[Run], list[Cost], T]

_EVEN = 0.5  # of the mean difference, which every instance is taken to have besides its own
_HOPELESS = 5  # times the cost of the worse of the default and the answer


class BudgetSpent(Exception):
    """Ends a search, which then returns what it has. Whoever makes the runs may throw it in."""


@dataclass(frozen=True)
class AblationProblem:
    """All that an ablation's search is told of a job, besides its space."""

    instances: Sequence[str]
    budget: int  # runs
    seed: int = 1
    deterministic: bool = False
    capping: bool = False
    cutoff: float | None = None  # in the cost's unit
    # What the tuning knows of the default and the answer: by calibration, then by instance.
    known: Mapping[Calibration, Mapping[str, Sequence[Cost]]] = field(default_factory=dict)


class SampleMean(NamedTuple):
    mean: float
    error: float  # its standard error


class Sample:
    """An endless sequence of pairs of instance and seed; a finite one if seeds do nothing."""

    def __init__(self, problem: AblationProblem, default: Calibration, answer: Calibration) -> None:
        self._problem, self._rng = problem, Random(problem.seed, "ablation", "sample")
        self._instances = list(self._rng.shuffled(problem.instances))
        self._seen = {c: dict(problem.known.get(c, {})) for c in (default, answer)}
        self._made: dict[Run, float] = {}
        self.spent = 0  # runs

    def scout(self, count: int) -> Asking[None]:
        """Draw from `count` instances, on which the costs of both ends must first be known."""
        instances, seen = self._instances[:count], self._seen
        pairs = [(instance, self._seed()) for instance in instances]
        runs = [Run(c, i, seed) for i, seed in pairs for c in seen if not seen[c].get(i)]
        for run, cost in zip(runs, (yield from self._ask(runs)), strict=True):
            seen[run.calibration][run.instance] = [cost]
        costs = [x for own in seen.values() for i in instances for x in own[i] if x is not None]
        low, high = min(costs, default=0), max(costs, default=0)
        self._failure = high + (high - low or abs(high) or 1)  # worse than every success
        # By instance: the default's mean cost, and the answer's.
        self._ends = {i: [fmean(map(self._number, seen[c][i])) for c in seen] for i in instances}
        self._usual = fmean(answer for _, answer in self._ends.values())
        gaps = {i: abs(default - answer) for i, (default, answer) in self._ends.items()}
        even = _EVEN * fmean(gaps.values()) or 1
        self._rates = {i: gap + even for i, gap in gaps.items()}
        self.size = len(instances) if self._problem.deterministic else math.inf
        # An instance comes up at even intervals, after a random share of the first.
        self._due = [(self._rng.uniform() / rate, i) for i, rate in self._rates.items()]
        heapq.heapify(self._due)
        self._drawn: list[tuple[float, str, int]] = []

    def _ask(self, runs: list[Run]) -> Asking[list[Cost]]:
        if self.spent + len(runs) > self._problem.budget:
            raise BudgetSpent
        self.spent += len(runs)
        return (yield runs)

    def _seed(self) -> int:
        return 1 if self._problem.deterministic else self._rng.seed()

    def _number(self, cost: Cost) -> float:
        return self._failure if cost is None else cost

    def _cap(self, limit: float) -> float | None:
        cap = float(f"{limit:.3g}")
        return cap if 0 < cap < (self._problem.cutoff or math.inf) else None

    def _draw(self, count: int) -> None:
        while len(self._drawn) < count and self._due:
            time, instance = heapq.heappop(self._due)
            self._drawn.append((time, instance, self._seed()))
            if not self._problem.deterministic:
                heapq.heappush(self._due, (time + 1 / self._rates[instance], instance))

    def costs(self, wanted: Sequence[tuple[Calibration, int]], brief: bool) -> Asking[Floats]:
        """Of some calibrations, each on the pair at a position of the sequence.

        A capped run counts as its cap, or as the default's cost if that is more. `brief` caps stop
        every run that is not well on the way to the answer's cost, and serve only to rank.
        """
        self._draw(1 + max((position for _, position in wanted), default=0))
        runs = [self._run(c, *self._drawn[position][1:], brief) for c, position in wanted]
        new = [run for run in dict.fromkeys(runs) if run not in self._made]
        for run, cost in zip(new, (yield from self._ask(new)), strict=True):
            if isinstance(cost, Capped):
                self._made[run] = max(cost, self._ends[run.instance][0])
            else:  # it ended by itself, as it would under the longer cap
                self._made[run] = self._made[self._run(*run[:3], False)] = self._number(cost)
        return np.array([self._made[run] for run in runs])

    def _run(self, calibration: Calibration, instance: str, seed: int, brief: bool) -> Run:
        if not self._problem.capping:
            return Run(calibration, instance, seed)
        default, answer = self._ends[instance]
        limit = _HOPELESS * max(default, answer, self._usual)
        if brief and Run(calibration, instance, seed, self._cap(limit)) not in self._made:
            limit = max(_HOPELESS * answer, math.sqrt(abs(answer * default)))
        return Run(calibration, instance, seed, self._cap(limit))

    def table(self, calibrations: Sequence[Calibration], count: int, brief: bool) -> Asking[Floats]:
        """A row for each calibration, of its costs on the first `count` pairs."""
        costs = yield from self.costs([(c, j) for j in range(count) for c in calibrations], brief)
        return costs.reshape(count, -1).T

    def estimate(self, values: Floats) -> SampleMean:
        """The mean over all instances, from values on the first pairs."""
        self._draw(len(values) + 1)
        until = self._drawn[len(values)][0] if len(values) < len(self._drawn) else math.inf
        instances = [instance for _, instance, _ in self._drawn[: len(values)]]
        counts = Counter(instances)
        chances = np.array([min(1, until * self._rates[i]) for i in instances])
        terms = values / chances / np.array([counts[i] for i in instances]) / len(self._rates)
        # Where seeds do nothing, an instance that was sure to be drawn adds no doubt.
        doubt = 1 - chances if self._problem.deterministic else np.ones(len(values))
        spread = doubt @ (terms - terms.mean()) ** 2 * len(values) / max(1, len(values) - 1)
        return SampleMean(float(terms.sum()), math.sqrt(spread))
