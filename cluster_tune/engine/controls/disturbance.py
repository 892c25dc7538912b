"""Notices that runs made at the same time disturb each other, as through a file of a fixed name.

The proof is to make a few runs alone and then together, round after round. That idles the machine,
so it waits for a cause: runs that overlap have the same costs, or repeats of one run differ.
"""

import math
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NoReturn

from cluster_tune.engine.controls.baseline import (
    APART,
    patience_for,
    same,
    spread,
    tracks_the_clock,
)
from cluster_tune.engine.controls.gate import Arrival, Check, Errand, Until
from cluster_tune.engine.controls.session import TimeShare, WorkerSession, in_words
from cluster_tune.errors import Disturbed
from cluster_tune.runs import Result, Run

_PURPOSE = "a disturbance"
# A test makes so many different runs, for at most so many rounds, and so many at the same time.
_RUNS, _ROUNDS, _MOST_TOGETHER = 4, 12, 32
_CHANCE = 1e-4  # that noise would show only in company, below which the runs disturb each other
_NOISY_ROUNDS = 5  # in which noisy runs must get each other's costs
_TWINS = 3  # costs shared only by runs that overlap, before they are looked into
_WATCHED = 2000  # results; a disturbance that has not shown by then is left to the controls
_BRIEF = 1.5  # seconds for which the machine may idle, whatever the allowance


def _is_disturbed(alone: Result, company: Result, noise: float) -> bool:
    """A run that is merely slower in company is not."""
    if same(alone, company) or "timeout" in (alone.status, company.status):
        return False
    if alone.status != company.status:
        return True
    slowed = company.wall_seconds > alone.wall_seconds and tracks_the_clock(alone, company)
    return not slowed and spread([alone, company]) > APART * noise


class Disturbance:
    """Watches for signs of runs that disturb each other, and raises Disturbed if they do."""

    def __init__(self, session: WorkerSession, allowance: TimeShare) -> None:
        self._session, self._gate, self._allowance = session, session.gate, allowance
        self._baseline = session.baseline
        self.suspect: Run | None = None  # a run whose repeats differed
        self._spread = 0.0  # the most by which repeats have differed
        self._sure = session.job.target.deterministic  # whether to test a suspect at any price
        self._agreed = False  # whether any two repeats have given one cost
        self._tested = False  # whether a test has been begun
        self._cleared = False  # whether a whole test has found nothing
        self._seen = 0  # results that were watched
        self._last: dict[float, Arrival] = {}  # the latest result with each cost
        self._twins: dict[float, tuple[Arrival, Arrival]] = {}  # overlapping runs, by their cost
        self._echoes: set[float] = set()  # costs that runs had at different times
        self._testing = False
        self._watching = session.job.target.program.cost not in ("cpu-time", "wall-time")

    def differed(self, run: Run, results: Sequence[Result]) -> None:
        """Note that the repeats of a run gave different costs."""
        self.suspect, self._spread = run, max(self._spread, spread(results))

    def agreed(self, result: Result) -> None:
        """Note that two repeats gave one cost. Noise seldom does, if the cost has many digits."""
        self._agreed = True
        self._sure |= result.cost is not None and float(f"{result.cost:.3g}") != result.cost

    def watch(self, arrival: Arrival) -> None:
        cost = arrival.result.cost
        if cost is None or not self._watching:
            return
        self._seen += 1
        self._watching = self._seen < max(_WATCHED, 4 * self._gate.slots)
        before, self._last[cost] = self._last.get(cost), arrival
        if before and (arrival.sent > before.ended or arrival.sent == before.sent):
            self._echoes.add(cost)
            self._twins.pop(cost, None)
        elif before and cost not in self._echoes:
            self._twins[cost] = before, arrival

    def due(self, closing: bool) -> Check[None] | None:
        """The test that is called for now, if any. When `closing`, the machine is idle anyway."""
        slots = self._gate.slots
        if slots < 2 or self._testing:
            return None
        # Costs that are few by nature have twins at first, and echoes only later.
        ripe = self._watching and (closing or self._seen >= 3 * slots)
        if ripe and len(self._twins) >= max(_TWINS, 2 * len(self._echoes)):
            self._watching = False
            return self._follow_twins()
        if self.suspect and closing and self._sure and not self._cleared:
            return self.test([self.suspect], at_once=True)
        # Repeats that differ as much as any two runs do may be other runs' costs.
        wild = self._spread > self._baseline.span / 4
        worth = self._agreed or (wild and self._baseline.usual < self._session.elapsed / 40)
        wanted = self._sure or (closing and worth) or self._is_cheap()
        if self.suspect and wanted and not self._tested:
            self._tested = True
            return self.test([self.suspect])
        return None

    def _is_cheap(self) -> bool:
        """Whether the machine may idle until its runs have ended and two are made alone."""
        idle = 2 * self._baseline.usual + (self._baseline.longest if self._gate.flights else 0)
        return idle <= _BRIEF or idle * self._gate.slots <= self._allowance.left

    def _differ_often(self, errands: Sequence[Errand]) -> Check[bool]:
        """A first test that idles no slot: whether most of these runs fail or differ in company."""
        anywhere = [errand._replace(node=None) for errand in errands]
        results = yield from self._allowance.make(anywhere, _PURPOSE)
        stored = (self._session.results.get(errand.run) for errand in errands)
        failed = sum(bool(result and result.failed) for result in results)
        differ = sum(bool(a and b and not same(a, b)) for a, b in zip(stored, results, strict=True))
        share = 0.5 if self._sure else 0.75  # coarse costs that are noisy often differ by chance
        return failed >= len(errands) / 2 or differ >= len(errands) * share

    def _follow_twins(self) -> Check[None]:
        """One of two runs with one cost has the other's, unless both repeat it."""
        twins = min(self._twins.values(), key=lambda pair: pair[0].result.wall_seconds)
        for twin in twins:
            again = yield from self._allowance.make_one(
                Errand(twin.run._replace(cap=None)), _PURPOSE
            )
            if again and not same(again, twin.result):
                self._tested = True
                yield from self.test([twin.run for twin in twins], twins=True)
                return

    def test(
        self, suspects: Sequence[Run], twins: bool = False, at_once: bool = False
    ) -> Check[None]:
        """Make some runs alone and together, after a cheaper test unless `at_once`.

        With `twins`, noise does not end the test.
        """
        baseline = self._baseline
        if (
            self._gate.slots < 2
            or self._testing
            or not (baseline.anchors and self._gate.open_nodes)
        ):
            return
        others = (baseline.quick().run for _ in range(8 * _RUNS))
        runs = [run._replace(cap=None) for run in (*suspects, *others)]
        # Runs that read each other's parameters show it only if their calibrations differ.
        distinct = dict.fromkeys([*{run.calibration: run for run in runs}.values(), *runs])
        limit = patience_for(baseline.longest)
        node = max(self._gate.open_nodes, key=self._gate.nodes.__getitem__)  # nodes may differ
        errands = [Errand(run, node, limit) for run in islice(distinct, _RUNS)]
        self._testing = True
        if not (at_once or self._is_cheap()) and not (yield from self._differ_often(errands)):
            self._testing = False
            return
        with self._session.suspended():
            self._gate.only = _PURPOSE
            yield from self._drain()
            noisy = self._session.job.target.timed or (yield from self._test_steady(errands))
            if noisy and twins:
                yield from self._test_noisy(errands)
        self._testing, self._cleared, self._gate.only = False, True, None

    def _drain(self) -> Check[None]:
        gate = self._gate
        for ticket, flight in list(gate.flights.items()):
            if not flight.errand and not any(run in gate.needed for run in flight.runs):
                gate.cancel(ticket)
        yield Until(gate.now + 1 + 2 * self._baseline.longest, lambda: not gate.flights)
        for ticket in list(gate.flights):
            gate.cancel(ticket)
        yield Until(math.inf, lambda: not gate.flights)

    def _test_steady(self, errands: Sequence[Errand]) -> Check[bool]:
        """Whether results vary as much alone. If they vary far more in company, it raises."""
        own: dict[Run, list[Result]] = {errand.run: [] for errand in errands}
        company: list[tuple[Run, Result]] = []
        noise = 0.0
        for round_ in range(_ROUNDS):
            for errand in [*errands[: round_ == 0], *errands]:
                result = yield from self._allowance.make_one(errand, _PURPOSE)
                if result is None:
                    return True
                repeats = own[errand.run]
                repeats.append(result)
                if not same(repeats[0], result):
                    noise = max(noise, spread(repeats))
                    if result.status != repeats[0].status or APART * noise >= self._spread:
                        return True
            size = min(max(self._gate.slots, len(errands)), _MOST_TOGETHER)
            company += yield from self._together([*islice(cycle(errands), round_, round_ + size)])
            wrong = [
                (own[run][0], run, r) for run, r in company if _is_disturbed(own[run][0], r, noise)
            ]
            if round_ > len(wrong):
                break
            alone, together = sum(map(len, own.values())) - len(own), len(company)
            chance = math.comb(together, len(wrong)) / math.comb(together + alone, len(wrong))
            # A busy machine may shift a noisy cost too, but always the same way.
            ways = {(first.cost or 0) < (r.cost or 0) for first, _, r in wrong}
            if chance < _CHANCE and (not noise or len(ways) > 1):
                first, run, result = wrong[-1]
                self._stop(run, f"{in_words(first)} alone, and {in_words(result)} among others")
        return noise > 0

    def _together(self, errands: Sequence[Errand]) -> Check[list[tuple[Run, Result]]]:
        """Make runs on all nodes at once. Gives the results of the node that `errands` name."""
        node, nodes = errands[0].node or "", self._gate.nodes
        here = len(errands) if len(nodes) == 1 else nodes.get(node, 0)
        placed = [*errands[:here], *(errand._replace(node=None) for errand in errands[here:])]
        results = yield from self._allowance.make(placed, _PURPOSE)
        return [
            (e.run, result) for e, result in zip(errands[:here], results, strict=False) if result
        ]

    def _test_noisy(self, errands: Sequence[Errand]) -> Check[None]:
        """Raise if no two costs are equal alone, and yet some are in every round together."""
        costs: set[float | None] = set()
        rounds = 0
        for round_ in range(_ROUNDS):
            for errand in errands:
                result = yield from self._allowance.make_one(errand, _PURPOSE)
                if result is None or result.failed or result.cost in costs:
                    return
                costs.add(result.cost)
            anywhere = [errand._replace(node=None) for errand in errands]
            results = yield from self._allowance.make(anywhere, _PURPOSE)
            good = [result.cost for result in results if result and not result.failed]
            rounds += len(set(good)) < len(good)
            if rounds >= _NOISY_ROUNDS:
                self._stop(errands[0].run, "its own cost alone, and shares one among others")
            if round_ > 2 * rounds:
                return

    def _stop(self, run: Run, gives: str) -> NoReturn:
        session = self._session
        session.withdraw([kept.run for kept in session.kept], "runs disturbed each other")
        raise Disturbed(
            "Runs that are made at the same time disturb each other.\n"
            f"This one gives {gives}:\n  {session.command(run)}\n"
            "The usual cause is a file with a fixed name. Let the "
            "target write its files under $TMPDIR, which is each run's own, or use --workers 1. "
            "None of these results was kept."
        )
