"""What ParamILS knows: each calibration's runs on one list of pairs, and the incumbent."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate

from rpds import HashTrieMap

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.paramils.neighbours import Point
from cluster_tune.tuners.protocol import Evaluate, Lazy, Pair, Problem, Tally, runs_of

TIE = 1e-5
_UNTRIED = (Tally(),)


@dataclass
class History:
    """Every field's value is immutable, so a shallow copy is a snapshot."""

    problem: Problem
    pairs: Lazy[Pair]
    limit: int = 0  # N
    # For each calibration, its tally after 0, 1, 2, … runs.
    tallies: HashTrieMap[Calibration, tuple[Tally, ...]] = field(default_factory=HashTrieMap)
    points: HashTrieMap[Calibration, Point] = field(default_factory=HashTrieMap)
    incumbent: Calibration = ()
    bonus: int = 0  # FocusedILS's counter B

    def known(self, point: Point) -> Point:
        """Inactive parameters keep the values with which a calibration was first seen."""
        if first := self.points.get(point.calibration):
            return first
        self.points = self.points.insert(point.calibration, point)
        return point

    def n(self, x: Calibration) -> int:
        return len(self.tallies.get(x) or _UNTRIED) - 1

    def beats(self, x: Calibration, y: Calibration, k: int) -> bool:
        """c(x, k) < c(y, k), beyond the tie tolerance, which is relative for costs below 1."""
        a, b = self.tallies[x][k], self.tallies[y][k]
        if a.successes != b.successes:
            return a.successes > b.successes
        return b.mean - a.mean > TIE * min(1, max(abs(a.mean), abs(b.mean)))

    def next_runs(self, x: Calibration, until: int) -> list[Run]:
        return runs_of(x, self.pairs.between(self.n(x), min(until, self.limit)))

    def run_until(self, x: Calibration, n: int, evaluate: Evaluate) -> None:
        """Bring x to n runs, or N. The incumbent runs first wherever x would pass it."""
        n = min(n, self.limit)
        if not self.incumbent:
            self._run([x], n, evaluate)
            self.crown(x, evaluate)
        while (have := self.n(x)) < n:
            most = self.n(self.incumbent)
            if x == self.incumbent:
                self._run([x], n, evaluate)
                return
            if have < most:
                self._run([x], min(n, most), evaluate)
            else:
                self._run([self.incumbent, x], have + 1, evaluate)
            if n < most:
                return
            if self.beats(x, self.incumbent, max(most, have + 1)):
                self.crown(x, evaluate)

    def _run(self, level: list[Calibration], n: int, evaluate: Evaluate) -> None:
        """Bring calibrations that have equally many runs to n."""
        olds = [self.tallies.get(x) or _UNTRIED for x in level]
        pairs = self.pairs.between(len(olds[0]) - 1, n)
        costs, each = evaluate([run for x in level for run in runs_of(x, pairs)]), len(pairs)
        for i, (x, old) in enumerate(zip(level, olds, strict=True)):
            new = accumulate(costs[i * each : (i + 1) * each], Tally.plus, initial=old[-1])
            self.tallies = self.tallies.insert(x, (*old[:-1], *new))

    def crown(self, x: Calibration, evaluate: Evaluate) -> None:
        self.incumbent = x
        evaluate.best(x)

    def give_bonus(self, x: Calibration, evaluate: Evaluate) -> None:
        until, self.bonus = self.n(x) + self.bonus, 0
        evaluate.expect(self.next_runs(x, until))
        self.run_until(x, until, evaluate)
