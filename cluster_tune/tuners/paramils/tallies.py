"""What ParamILS knows: each calibration's runs on one list of pairs, and the incumbent.

With capping, a calibration's runs are made one by one, and stop when their sum passes a bound. The
bound is the rival's sum (trajectory-preserving), or `bm` times the incumbent's if that is less
(aggressive). The runs left out still count in n(x), and are made if a later comparison needs them.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from rpds import HashTrieMap

from cluster_tune.runs import Run
from cluster_tune.space import Calibration
from cluster_tune.tuners.capping import Caps
from cluster_tune.tuners.paramils.neighbours import Point
from cluster_tune.tuners.protocol import Capped, Cost, Evaluate, Lazy, Pair, Problem, Tally, runs_of

TIE = 1e-5
# After n runs, each further run of a challenger is DOUBT / n guesses less likely to be needed.
DOUBT = 6
_UNTRIED = (Tally(),)


def _sum(tally: Tally) -> float:
    return tally.mean * tally.runs if tally.successes == tally.runs else math.inf


@dataclass
class Tallies:
    """The runs so far. Every field's value is immutable, so a shallow copy is a snapshot."""

    problem: Problem
    pairs: Lazy[Pair]
    caps: Caps
    bm: float  # 0 is without aggressive capping
    limit: int = 0  # N
    # For each calibration, its tally after 0, 1, 2, … finished runs.
    finished: HashTrieMap[Calibration, tuple[Tally, ...]] = field(default_factory=HashTrieMap)
    counts: HashTrieMap[Calibration, int] = field(default_factory=HashTrieMap)  # n(x)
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
        return self.counts.get(x, 0)

    def _of(self, x: Calibration) -> tuple[Tally, ...]:
        return self.finished.get(x, _UNTRIED)

    def beats(self, x: Calibration, y: Calibration, k: int, evaluate: Evaluate) -> bool:
        """c(x, k) < c(y, k), beyond the tie tolerance, which is relative for costs below 1.

        Where either passes its bound, the one that gets through more runs is the better.
        """
        if self.caps.ceiling:
            first, second = (x, y) if len(self._of(x)) >= len(self._of(y)) else (y, x)
            reached = {first: self._run_within(first, k, (), evaluate)}
            reached[second] = self._run_within(second, k, first, evaluate)
            if min(reached.values()) < k:
                return reached[x] > reached[y]
        a, b = self.finished[x][k], self.finished[y][k]
        if a.successes != b.successes:
            return a.successes > b.successes
        return b.mean - a.mean > TIE * min(1, max(abs(a.mean), abs(b.mean)))

    def run_until(
        self, x: Calibration, n: int, evaluate: Evaluate, rival: Calibration = ()
    ) -> None:
        """Bring x to n runs, or N. The incumbent runs first wherever x would pass it."""
        n = min(n, self.limit)
        if not self.incumbent:
            self._run([x], n, rival, evaluate)
            self.crown(x, evaluate)
        while (have := self.n(x)) < n:
            most = self.n(self.incumbent)
            if x == self.incumbent:
                self._run([x], n, rival, evaluate)
                return
            if have < most:
                self._run([x], min(n, most), rival, evaluate)
            else:
                self._run([self.incumbent, x], have + 1, rival, evaluate)
            if n < most:
                return
            if self.beats(x, self.incumbent, max(most, have + 1), evaluate):
                self.crown(x, evaluate)

    def _run(
        self, level: list[Calibration], n: int, rival: Calibration, evaluate: Evaluate
    ) -> None:
        """Bring calibrations that have equally many runs to n."""
        if self.caps.ceiling:
            for x in level:
                self._run_within(x, n, rival, evaluate)
        else:
            pairs = self.pairs.between(self.n(level[0]), n)
            costs, each = evaluate([run for x in level for run in runs_of(x, pairs)]), len(pairs)
            for i, x in enumerate(level):
                self._add(x, costs[i * each : (i + 1) * each])
        self.counts = self.counts.update(dict.fromkeys(level, n))

    def _add(self, x: Calibration, costs: Sequence[Cost]) -> None:
        *earlier, last = self._of(x)
        tallies = (*earlier, *accumulate(costs, Tally.plus, initial=last))
        self.finished = self.finished.insert(x, tallies)

    def _bound(self, x: Calibration, k: int, rival: Calibration) -> float:
        """The sum of k runs past which x has lost. The incumbent has none."""
        bound = math.inf
        if x == self.incumbent or not self.caps.ceiling:
            return bound
        for other, factor in ((rival, 1), (self.incumbent, self.bm)):
            if factor and k < len(self._of(other)):
                bound = min(bound, factor * (_sum(self._of(other)[k]) * (1 + 1e-9) + k * TIE))
        return bound

    def _run_within(self, x: Calibration, k: int, rival: Calibration, evaluate: Evaluate) -> int:
        """How many of x's first k runs stay within its bound. Makes the runs that will tell."""
        bound = self._bound(x, k, rival)
        while (done := len(self._of(x)) - 1) < k and (spent := _sum(self._of(x)[-1])) <= bound:
            runs = runs_of(x, self.pairs.between(done, k if bound == math.inf else done + 1))
            if done + len(runs) < k:
                evaluate.expect(self.upcoming(x, done + 1, k, rival, k), doubt=DOUBT / k)
            limit = bound if bound == math.inf else bound - spent
            costs, self.caps = self.caps.costs(runs, [limit] * len(runs), evaluate)
            if isinstance(costs[0], Capped):
                break
            self._add(x, costs)
        return min(k, bisect_right(self._of(x), bound, key=_sum) - 1)

    def upcoming(
        self, x: Calibration, start: int, stop: int, rival: Calibration = (), k: int = 0
    ) -> Iterator[Run]:
        """x's runs on some pairs, with the caps that they get if it keeps its present pace.

        It is judged on k runs, or else after each run.
        """
        own, other = self._of(x), self._of(rival or self.incumbent)
        last = len(other) - 1
        level = _sum(other[min(len(own) - 1, last)])
        pace = _sum(own[-1]) / level if 0 < level < math.inf else 1
        for i in range(start, min(stop, self.limit)):
            limit = bound = self._bound(x, min(k or i + 1, last), rival)
            if bound < math.inf:
                limit -= pace * _sum(other[min(i, last)])
            if not limit >= 0:
                return
            yield self.caps.capped(Run(x, *self.pairs.between(i, i + 1)[0]), limit)

    def ranked(self) -> list[Calibration]:
        """The incumbent, then the others by their finished runs, and by their score on those."""
        ends = [(x, tallies[-1]) for x, tallies in self.finished.items()]
        ends.sort(key=lambda e: (e[0] != self.incumbent, -e[1].runs, e[1].score, repr(e[0])))
        return [x for x, _ in ends]

    def crown(self, x: Calibration, evaluate: Evaluate) -> None:
        self.incumbent = x
        evaluate.best(x)

    def give_bonus(self, x: Calibration, evaluate: Evaluate) -> None:
        until, self.bonus = self.n(x) + self.bonus, 0
        evaluate.expect(self.upcoming(x, self.n(x), until, k=until))
        self.run_until(x, until, evaluate)
