"""Tells the machine's failures from the calibrations' own.

A result puts its node in doubt if it is a new kind of failure, a strange success, or part of a
*burst*: a streak of failures, or of equal costs, that is too long to be chance. It then counts only
if it recurs between two controls that work. Later ones of its kind are kept at once.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import groupby

from cluster_tune.engine.guard.gate import Arrival, Check, Errand, Node, Until
from cluster_tune.engine.guard.outages import Outages, Probe
from cluster_tune.engine.guard.repeats import (
    FAR,
    FEW,
    SEVERAL,
    Anchor,
    broke,
    crashed,
    given_cost,
    is_slowed,
    is_variant,
    slept,
    stopped,
    wording,
)
from cluster_tune.engine.guard.session import BRIEF, SHARE, Session
from cluster_tune.engine.guard.set_up import try_the_set_up
from cluster_tune.runs import Result, Run

_UNLIKELY, _LONG = 1e-3, 12  # a burst is less likely than this, or has so many failures
_REMEMBERED = 1000  # results of each node
_HABIT = 5  # lone failures that go away by themselves, after which they are the target's own
_PURPOSE, _WHY = "a failure", "they did not recur, or were made in an outage"

Kind = tuple[str, str]  # what results have in common if they have one reason: a cause, and more


class Health:
    """Sees every result first, and releases those that the machine is not to blame for."""

    def __init__(self, session: Session, release: Callable[[Arrival], None]) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self.outages, self._release = Outages(session), release
        self._trying = False  # the set-up
        self._doubts: dict[Node, list[Arrival]] = {}  # held, until they have been judged
        self._judging: dict[Node, set[Kind]] = {}
        self._recurred: Counter[Kind] = Counter()
        self._vanished: Counter[str] = Counter()  # lone failures, by cause
        self._false_bursts = 0  # each makes the next harder to see
        self._unaudited: deque[Arrival] = deque(maxlen=SEVERAL**2)  # kept without a repeat
        self._cleared: set[Run] = set()  # in a burst that was found to be real

    def _kind(self, result: Result) -> Kind:
        if stopped(result):
            return "stalled" if self._record.is_stalled(result) else result.status, ""
        if (cost := given_cost(result)) is not None:
            return "cost", f"{cost:.3g}"
        cause, last_line = wording(result)
        return f"{result.status} {cause}", last_line

    def _is_habit(self, cause: str) -> bool:
        return self._vanished[cause] >= _HABIT * (2 if cause in ("timeout", "stalled") else 1)

    def _is_expected(self, result: Result) -> bool:
        """Whether a repeat of a doubtful result is not worth making, so that a control must do.

        Where time is tuned, some runs time out, and each repeat would take a whole cutoff.
        """
        cause, timed = self._kind(result)[0], self._session.job.target.timed
        dear = timed and not (slept(result) and result.wall_seconds < FAR * BRIEF)
        return (cause == "timeout" and dear) or cause == "capped" or self._is_habit(cause)

    def _is_trusted(self, result: Result) -> bool:
        """Whether a doubtful result is of a kind that is known to be the calibrations' own."""
        kind = self._kind(result)
        if self._is_expected(result):
            return True
        varied = sum(cause == kind[0] for cause, _ in self._recurred) >= FEW
        doubts = self._vanished[kind[0]] + stopped(result)
        return self._recurred[kind] > doubts or varied or len(self._recurred) >= SEVERAL

    def _streak(self, arrival: Arrival, most: int = _REMEMBERED) -> list[Arrival]:
        """The runs sent to its node just before and after it that failed too, or had its cost."""
        streak, cost = deque([arrival]), given_cost(arrival.result)
        for step, extend in ((-1, streak.appendleft), (1, streak.append)):
            other: Arrival | None = arrival
            while other and other.serial is not None and len(streak) < most:
                other = arrival.node.recent.get(other.serial + step)
                other = other if other and given_cost(other.result) == cost else None
                if other:
                    extend(other)
        return list(streak)

    def _is_burst(self, arrival: Arrival) -> bool:
        streak, record = self._streak(arrival, SEVERAL**2), self._record
        if len(streak) < FEW:
            return False
        runs, calibrations = len(streak), len({a.run.calibration for a in streak})

        def unlikely(like: int, chances: float, usual: float = 1) -> bool:
            own = min(like, runs - 1)  # they must not make themselves look usual
            rate = (like - own + 1) / (record.results - own + 2)
            return rate < usual and rate**chances < _UNLIKELY / (FEW * FAR) ** self._false_bursts

        if given_cost(arrival.result) is None:  # a bad calibration fails on instance after instance
            chances = calibrations + math.log2(runs / calibrations)
            long = min(_LONG * 2**self._false_bursts, SEVERAL**2)
            return runs >= long or unlikely(record.failures, chances)
        # Costs that are few by nature come in streaks too.
        ties = len(record.anchors) - len(record.costs), record.ties
        some = zip(ties, (runs - 1, calibrations - 1), strict=True)
        return len(record.costs) > SEVERAL and any(unlikely(*each, 1 / FEW) for each in some)

    def admit(self, arrival: Arrival) -> None:
        session, node, result = self._session, arrival.node, arrival.result
        doubtful = broke(result) or self._record.is_stalled(result)
        doubtful = doubtful or self._record.is_strange(result)
        if self.outages.covers(arrival, doubtful):
            session.hold(arrival)
            return session.discard([arrival], _WHY)
        self._record.answered |= not crashed(result)
        if arrival.serial is not None and (doubtful or not result.failed):
            node.recent[arrival.serial] = arrival
            if len(node.recent) > _REMEMBERED:
                del node.recent[next(iter(node.recent))]
        new = doubtful and (node in self._doubts or not self._is_trusted(result))
        if not (new or (self._record.anchors and self._is_burst(arrival))):
            if doubtful:
                self._unaudited.append(arrival)
            return self._release(arrival)
        session.hold(arrival)
        if node not in self._doubts:
            node.state = "in doubt"
            session.start(self._examine(node))
        self._doubts.setdefault(node, []).append(arrival)

    def _examine(self, node: Node) -> Check[None]:
        """Settle all the doubts about one node's results."""
        session, waiting = self._session, self._doubts[node]
        if not self._record.answered:
            yield from self._await_a_sign()

        def is_judged_elsewhere() -> bool:
            elsewhere = any(self._kind(waiting[-1].result) in own for own in self._judging.values())
            return elsewhere and not self._is_burst(waiting[-1])

        while waiting:
            yield Until(lambda: not is_judged_elsewhere())
            doubts, waiting[:] = list(filter(session.is_held, waiting)), []
            burst = next(filter(self._is_burst, reversed(doubts)), None)
            streak = self._streak(burst) if burst else []
            suspects = list({each.run: each for each in (*streak, *doubts)}.values())
            if burst or not all(self._is_trusted(doubt.result) for doubt in doubts):
                self._judging[node] = {self._kind(doubt.result) for doubt in doubts}
                yield from self._judge(node, suspects, bool(burst))
                del self._judging[node]
            for doubt in filter(session.is_held, doubts):
                if self.outages.covers(doubt, True) or not node.slots:
                    session.discard([doubt], _WHY)
                else:
                    self._unaudited.append(doubt)
                    self._release(doubt)
        del self._doubts[node]
        node.state = "healthy" if node.state == "in doubt" else node.state

    def _await_a_sign(self) -> Check[None]:
        """Hold crashes until some run shows that the target can work, and look for one if stuck."""
        session, held = self._session, self._session.held

        def stuck() -> bool:
            return all(run in held for run in self._gate.needed) or len(held) >= FEW * FAR

        yield Until(lambda: self._record.answered or (stuck() and not self._trying))
        self._trying = True
        yield from try_the_set_up(session, self.admit)
        self._trying = False

    def works(self, probe: Probe, suspects: Sequence[Arrival] = ()) -> Check[bool]:
        """Make a control. If it fails, the node goes away, and results like it are withdrawn."""
        node, made = probe.node, None
        for _ in range(FEW if self.outages.erratic else 1):
            made = yield from self.outages.control(probe, _PURPOSE)
            if not (made and probe.is_failed_by(*made)):
                return node.is_open
        assert made
        cause = self._kind(made[1] if broke(made[1]) else probe.symptom or made[1])[0]
        late = [each for each in node.recent.values() if each.sent > node.worked]
        alike = [each for each in (*suspects, *late) if self._kind(each.result)[0] == cause]
        if len({each.run for each in alike}) >= FEW and not self._is_habit(cause):
            self._refute(alike)
        self._session.discard(suspects, _WHY)
        self.outages.send_away(probe, self._distrust)
        return False

    def _judge(self, node: Node, suspects: Sequence[Arrival], burst: bool) -> Check[None]:
        """Withdraw those of a node's results that are not the calibrations' own."""
        last, kinds = suspects[-1], defaultdict(list)
        probe = Probe(node, self._record.sure_on(last.run.instance), last.result)
        for suspect in suspects:
            kinds[self._kind(suspect.result)].append(suspect)
        if not (yield from self.works(probe, suspects)) or not self._record.anchors:
            return
        real = True
        for kind, alike in kinds.items():
            unsure = burst or not self._is_trusted(alike[0].result)
            if unsure and not self._is_expected(alike[0].result):
                real &= yield from self._recurs(alike, burst)
                if not (yield from self.works(probe, suspects)):
                    return
                if real:
                    self._recurred[kind] += FEW if self._is_quick(alike[0]) else 1
                    yield from self._try_elsewhere(alike[0])
        if burst and real:
            self._false_bursts += 1
            node.recent.clear()
            self._cleared.update(suspect.run for suspect in suspects)

    def _repeat(self, suspect: Arrival) -> Check[tuple[bool, bool]]:
        """Whether it recurs, and if not, whether that is more than a busier machine can explain."""
        first, errand = suspect.result, Errand(suspect.run, suspect.node)
        again = yield from self._session.make_one(errand, _PURPOSE)
        if again is None:
            return False, False
        if given_cost(first) is not None:
            strange = self._record.is_strange(first) and self._record.is_strange(again)
            recurs = strange or is_variant(first, again)
        else:
            recurs = self._kind(again)[0] == self._kind(first)[0]
        close = self._kind(first)[0] == "timeout" and is_slowed(first, again)
        recurs |= close and self._session.job.target.timed
        return recurs, not (recurs or close)

    def _recurs(self, alike: Sequence[Arrival], burst: bool) -> Check[bool]:
        """Repeat some results of one kind, and withdraw what that refutes.

        It takes more than one repeat to trust a kind that is quick to repeat or has vanished
        before, and to take back results that have been used.
        """
        first, cause = alike[0], self._kind(alike[0].result)[0]
        used = any(each.run in self._session.log.results for each in alike)
        again = self._vanished[cause] or (burst and not self._is_trusted(first.result))
        trials = FEW if self._is_quick(first) else 2 if again else 1
        found: list[tuple[bool, bool]] = []
        while len(found) < (trials if all(recurs for recurs, _ in found) else FEW * used):
            sample = alike[(len(alike) // 2 + len(found)) % len(alike)]
            found.append((yield from self._repeat(sample)))
        recurred, refuted = zip(*found, strict=True)
        if all(recurred):
            return True
        lone = len(self._streak(first)) == 1
        beyond_chance = used and all(refuted) and not self._vanished[cause]
        if beyond_chance or (stopped(first.result) and any(refuted)):
            self._refute(alike)
            self._distrust(first.result)
        self._session.blips += 1
        self._vanished[cause] += lone
        self.outages.erratic |= self._is_habit(cause) and cause != "cost"
        if not self._is_habit(cause):
            self._session.discard(alike, _WHY)
        return False

    def _try_elsewhere(self, failure: Arrival) -> Check[None]:
        """A node goes away if a crash that recurs there does not happen on another."""
        others = [node for node in self._gate.open_nodes if node is not failure.node]
        if others and broke(failure.result) and not stopped(failure.result):
            other = max(others, key=lambda node: node.worked)
            there = yield from self._session.make_one(Errand(failure.run, other), _PURPOSE)
            if there and not there.failed:
                self._recurred.pop(self._kind(failure.result), None)
                probe = Probe(failure.node, [Anchor(failure.run, there)])
                self.outages.send_away(probe)

    def _refute(self, arrivals: Sequence[Arrival]) -> None:
        for arrival in arrivals:
            arrival.node.recent.pop(-1 if arrival.serial is None else arrival.serial, None)
        self._session.take_back([arrival.run for arrival in arrivals], _WHY)

    def _distrust(self, symptom: Result) -> None:
        """Take back the results like one that was the machine's: they may have passed for real."""
        kind, cost = self._kind(symptom), given_cost(symptom)
        alike = [a for a in self._session.counting if given_cost(a.result) == cost]
        alike = [a for a in alike if self._kind(a.result) == kind]
        seconds = sum(arrival.result.wall_seconds for arrival in alike)
        cheap = len(alike) <= 2 * FAR or seconds <= 2 * SHARE * self._record.seconds
        if (cheap or cost is not None) and not self._is_habit(kind[0]):
            self._recurred.pop(kind, None)
            self._refute(alike)

    def _is_quick(self, arrival: Arrival) -> bool:
        return FAR * arrival.result.wall_seconds <= self._record.usual

    def audit(self) -> Check[None]:
        """Repeat quick failures that were kept at once, and those from before the first success.

        This finds an outage that was too short to make a burst, and looked like a known failure.
        """
        session, queue = self._session, self._unaudited
        while queue and (queue[0].node.worked > queue[0].ended or not queue[0].node.is_open):
            failure = queue.popleft()
            kind, counts = self._kind(failure.result), failure.run in session.log.results
            cheap = self._is_quick(failure) and failure.result.wall_seconds <= session.allowance
            unjudged = not (self._is_trusted(failure.result) or self._recurred[kind])
            testable = counts and failure.node.is_open and not self._vanished[kind[0]]
            if testable and (cheap or unjudged):
                recurs, refuted = yield from self._repeat(failure)
                if refuted and (self._recurred[kind] >= FEW or stopped(failure.result)):
                    self._refute([failure])
                    self._distrust(failure.result)
                elif recurs:
                    self._recurred[kind] += 1
                elif not stopped(failure.result):
                    self._vanished[kind[0]] += 1

    def look_back(self) -> Check[None]:
        """When the work is done: judge its longest stretches of like results, and its last one.

        An outage can pass for real if it came before any run had worked, or after the last.
        """
        session = self._session
        likeness = groupby(session.kept, lambda a: (broke(a.result), given_cost(a.result)))
        stretches = [list(alike) for like, alike in likeness if like != (False, None)]
        last = [s for s in stretches[-1:] if len(s) >= FEW and broke(s[0].result)]
        long = sorted((s for s in stretches if len(s) > SEVERAL), key=len, reverse=True)
        left = max(BRIEF, 2 * SHARE * self._record.seconds)
        for stretch in [*last, *long[:FEW]] if self._record.anchors else ():
            middle = stretch[len(stretch) // 2]
            known = middle.run in self._cleared or middle.run not in session.log.results
            known |= not (broke(middle.result) or self._is_burst(middle))
            if middle.node.is_open and not known and middle.result.wall_seconds <= left:
                left -= middle.result.wall_seconds
                yield from self._judge(middle.node, stretch, burst=True)
        yield from self.audit()
