"""Notices that runs made at the same time disturb each other, as through a file of a fixed name.

The proof is to make a few runs alone and then together, round after round. That idles the machine,
so it waits for a cause. A cost that is only worse in company proves nothing: a clock may stop the
runs, and company slows them down.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import count, cycle, islice

from cluster_tune.engine.guard.gate import Arrival, Check, Errands, Until
from cluster_tune.engine.guard.repeats import (
    FAR,
    FEW,
    SEVERAL,
    Anchor,
    crashed,
    distance,
    given_cost,
    in_words,
)
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.errors import Disturbed
from cluster_tune.runs import Result, Run

_PURPOSE = "a disturbance"
_WATCHED = 2000  # costs; a disturbance that has not shown by then is left to the controls
_ROUNDS = 12  # with an accident that never happens alone, which prove that company is its cause


class Disturbance:
    """Watches for signs of runs that disturb each other, and raises Disturbed if they do."""

    def __init__(self, session: Session) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._last: dict[float, Arrival] = {}  # the latest result with each cost
        self._twins: dict[float, Arrival | None] = {}  # None if the runs that share it were apart
        self._wild: Anchor | None = None  # its repeats differed about as much as any two runs do
        self._wildness = 0.0
        self._tested: set[str] = set()  # the signs that have been followed

    def watch(self, arrival: Arrival) -> None:
        measured = self._session.job.target.program.cost in ("cpu-time", "wall-time")
        cost = None if measured else given_cost(arrival.result)
        if cost is not None and len(self._last) < _WATCHED:
            if before := self._last.get(cost):
                together = before.sent != arrival.sent <= before.ended
                self._twins[cost] = self._twins.get(cost, before) if together else None
            self._last[cost] = arrival

    def differed(self, anchor: Anchor, repeat: Result) -> None:
        far = distance(anchor.result, repeat)
        if FAR * far > self._record.span or self._session.job.target.deterministic:
            self._wild, self._wildness = anchor, far

    def due(self, closing: bool) -> Check[None]:
        """Make the test, if there is a new cause for it. When `closing`, idling costs nothing."""
        session, record, slots = self._session, self._record, self._gate.slots
        cheap = FEW * record.usual + record.longest <= max(2 * BRIEF, session.elapsed / FAR)
        twins = [Anchor(*twin[:2]) for twin in self._twins.values() if twin]
        # Costs that are few by nature are shared by overlapping runs at first, and later by any.
        ripe = closing or record.results >= FEW * slots
        many = closing and (FEW + 1) * record.failures > record.results
        blips = session.blips > (0 if many else max(FEW, record.results / FAR / 2))
        signs = {
            "twins": ripe and 2 * len(twins) > max(0 if closing else FEW + 1, len(self._twins)),
            f"blips {session.blips.bit_length()} {many}": blips,
            "repeats": self._wild and (closing or cheap),
        }
        for sign in [s for s in signs if signs[s] and s not in self._tested and slots > 1]:
            self._tested.add(sign)
            if sign == "twins":  # they are honest if they repeat their costs
                results = yield from session.make((a.errand() for a in twins[:FEW]), _PURPOSE)
                if not any(
                    r and distance(a.result, r) for a, r in zip(twins, results, strict=False)
                ):
                    continue
            yield from self.test(
                self._wild, self._wildness / FAR if sign == "repeats" else math.inf
            )

    def test(self, suspect: Anchor | None, noise: float = math.inf) -> Check[None]:
        """Make some runs alone and together. It ends if they vary by more than `noise` alone."""
        session, gate, record = self._session, self._gate, self._record
        yield Until(lambda: gate.can_reserve(None) and gate.open_nodes)
        if not record.anchors or gate.slots < 2:
            return
        # Runs that read each other's parameters show it only if their calibrations differ.
        drawn = [suspect or record.quick(), *(record.quick() for _ in range(SEVERAL**2))]
        distinct = {a.run: a for a in (*{a.run.calibration: a for a in drawn}.values(), *drawn)}
        node = max(gate.open_nodes, key=lambda node: node.slots)
        errands = [anchor.errand(node) for anchor in islice(cycle(distinct.values()), FEW + 1)]
        first: dict[Run, Result] = {}
        innocent, rounds = set[str](), Counter[str]()
        with gate.reserving(None, _PURPOSE):
            yield from gate.drain(None, BRIEF + 2 * record.longest)
            for round_ in count(1):
                made = []
                for errand in [*errands[: round_ == 1], *errands]:
                    result = yield from session.make_one(errand, _PURPOSE)
                    if not result or distance(first.setdefault(errand.run, result), result) > noise:
                        return
                    made.append((errand.run, result))
                innocent.update(self._accidents(made, first))
                errands = [*errands[1:], errands[0]]
                anywhere = [errand._replace(node=None) for errand in errands[node.slots :]]
                arrivals = yield Errands([*errands[: node.slots], *anywhere], _PURPOSE)
                made = [(a.run, a.result) for a in arrivals if a and a.node is node]
                for kind, (run, result) in self._accidents(made, first).items():
                    rounds[kind] += 1
                    if rounds[kind] >= _ROUNDS and kind not in innocent:
                        self._stop(run, first[run], result)
                if (
                    all(FEW * n < round_ - 1 or k in innocent for k, n in rounds.items())
                    and round_ > 1
                ):
                    return

    def _accidents(
        self, made: Sequence[tuple[Run, Result]], first: dict[Run, Result]
    ) -> dict[str, tuple[Run, Result]]:
        """A run of one round that crashed, one that had another's cost, and one that did better."""
        sign, found = -1 if self._session.job.maximise else 1, {}
        for run, result in made:
            others = [r for other, r in made if distance(first[other], first[run])]
            if crashed(result):
                found["crash"] = run, result
            elif result.cost is not None and distance(result, first[run]):
                if not all(distance(result, other) for other in others):
                    found["twin"] = run, result
                if sign * result.cost < sign * (first[run].cost or 0):
                    found["better"] = run, result
        return found

    def _stop(self, run: Run, alone: Result, in_company: Result) -> None:
        session = self._session
        runs = [arrival.run for arrival in (*session.counting, *session.held.values())]
        session.take_back(runs, "runs disturbed each other")
        raise Disturbed(
            "Runs that are made at the same time disturb each other.\n"
            f"This one gives {in_words(alone)} alone, and {in_words(in_company)} among others:\n"
            f"  {session.command(run)}\nThe usual cause is a file with a fixed name. Let the "
            "target write its files under $TMPDIR, which is each run's own, or use --workers 1. "
            "None of these results was kept."
        )
