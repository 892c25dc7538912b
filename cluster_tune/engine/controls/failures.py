"""Tells the machine's failures from the calibrations': outages, sick nodes, and a broken set-up.

A failure of a kind that has not been seen before is held back. If a control run then fails on the
same node, the node is closed until a control works again, and the failed runs are repeated. If the
control works and the failure recurs, it is the calibration's own, and so are later ones of its
kind. Those are kept at once, and withdrawn should they turn out to be the start of an outage.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cluster_tune.engine.controls.baseline import crashed, same
from cluster_tune.engine.controls.gate import Arrival, Check, Errand, Until
from cluster_tune.engine.controls.kinds import FailureKind, Kinds
from cluster_tune.engine.controls.outages import Outages, Probe
from cluster_tune.engine.controls.review import Review
from cluster_tune.engine.controls.sameness import REPEAT, Sameness
from cluster_tune.engine.controls.session import TimeShare, WorkerSession, in_words
from cluster_tune.engine.controls.set_up import SetUpCheck
from cluster_tune.engine.controls.streaks import Streaks
from cluster_tune.runs import Result, Run

_SHARE = 0.004  # the share of the time for repeating failures that were kept at once
# After so many closures of a node, it is tested whether runs cause each other's failures. The first
# number holds only where many runs have failed.
_FLAPS = (2, 4, 8)
_STRIKES = 2  # runs that fail on one node only, before it is dropped


@dataclass
class _NodeHealth:
    """What is known of one node."""

    doubts: list[Arrival] = field(default_factory=list)  # held, and under examination
    worked: int = 0  # when the last run that worked was sent
    strikes: int = 0  # runs that fail there, and work elsewhere


def _costs(doubts: Sequence[Arrival]) -> frozenset[float]:
    return frozenset(doubt.result.cost for doubt in doubts if doubt.result.cost is not None)


class Failures:
    """Sees every result first. It passes on those that the machine is not to blame for."""

    def __init__(
        self, session: WorkerSession, sameness: Sameness, release: Callable[[Arrival], None]
    ) -> None:
        self._session, self._sameness, self._release = session, sameness, release
        self._gate, self._baseline = session.gate, session.baseline
        self.held: set[Run] = set()
        self._set_up, self.outages = SetUpCheck(session, self.held, release), Outages(session)
        self._examinations = TimeShare(0)  # a doubt is examined whatever that costs
        self._nodes: dict[str, _NodeHealth] = defaultdict(_NodeHealth)
        self._kinds = Kinds(session)
        self.review = Review(session, self._kinds)
        self._judging: dict[str, set[FailureKind]] = {}  # the kinds under examination, by node
        self._streaks, self.audits = Streaks(session, self._kinds), TimeShare(_SHARE)
        self._bar = 1  # how strange a success must be to be doubted; each false alarm raises it
        self._unverified: deque[Arrival] = deque(maxlen=50)  # failures kept without a repeat
        self._closures = 0  # how often a node has been closed
        self._last_blip = 0  # the `Gate.tick` at which failures last went away by themselves
        self.auditing = False
        sameness.outage = lambda node, cost: self._look_into(Probe(node, (), frozenset([cost])))

    def admit(self, arrival: Arrival) -> None:
        result, baseline = arrival.result, self._baseline
        if result.status == "ok":
            doubtful = baseline.is_strange(result, self._bar) and not self._kinds.is_known(result)
        else:
            failed = result.failed and result.status != "rejected"
            doubtful = failed or baseline.is_stalled(result)
            if result.status == "capped" and baseline.anchors:  # no failure, unless all runs hang
                self._streaks.add(arrival)
                doubtful = doubtful or self._streaks.is_burst(arrival)
        if not doubtful:
            self._set_up.answered.add(arrival.node)
            self._release(arrival)
            if result.status == "ok" and self._kinds.was_strange(result):
                self._streaks.add(arrival)  # so it is no proof that its node works
            elif result.status == "ok":
                self._worked(arrival)
        elif not self.outages.covers(arrival):
            self._doubt(arrival, self._nodes[arrival.node])

    def _worked(self, arrival: Arrival) -> None:
        node = self._nodes[arrival.node]
        node.worked = max(node.worked, arrival.sent)
        self.outages.worked[arrival.node] = self._gate.now - arrival.result.wall_seconds
        if self._unverified and not self.auditing and self._can_audit(self._unverified[0]):
            self.auditing = True
            self._gate.start(self._audit())

    def _doubt(self, arrival: Arrival, node: _NodeHealth) -> None:
        self._streaks.add(arrival)
        if arrival.result.status == "timeout":
            self._set_up.answered.add(arrival.node)
        if (
            node.doubts
            or not self._kinds.is_known(arrival.result)
            or self._streaks.is_burst(arrival)
        ):
            if not node.doubts:
                self._gate.start(self._examine(arrival.node))
            node.doubts.append(arrival)
            self.held.add(arrival.run)
        else:
            self._unverified.append(arrival)
            self._release(arrival)

    def _examine(self, name: str) -> Check[None]:
        """Settle all the doubts about one node's results. Runs that are let go are sent again."""
        node = self._nodes[name]
        if not self._baseline.anchors:
            yield from self._set_up.await_a_sign(name)
        while node.doubts:
            yield Until(math.inf, lambda: not self._can_wait(node.doubts[-1]))
            stand = doubts = list(node.doubts)
            if not any(
                not self._kinds.is_known(d.result) or self._streaks.is_burst(d) for d in doubts
            ):
                self._unverified.extend(doubts)
            elif self._baseline.anchors or self._can_be_told_by_a_stop(doubts):
                self._judging[name] = {self._kinds.of(doubt.result) for doubt in doubts}
                stand = yield from self._judge(name, doubts)
                del self._judging[name]
            for doubt in stand:
                if not self.outages.covers(doubt):
                    self._release(doubt)
            settled = node.doubts if self.outages.covers(doubts[-1]) else doubts
            self.held.difference_update(doubt.run for doubt in settled)
            del node.doubts[: len(settled)]

    def _can_be_told_by_a_stop(self, doubts: Sequence[Arrival]) -> bool:
        """Before any success, a run that went on until it was stopped is a control for crashes."""
        return bool(self._baseline.stopped) and any(crashed(d.result) for d in doubts)

    def _can_wait(self, doubt: Arrival) -> bool:
        """Whether another node's examination will settle this doubt too."""
        if not self._judging or self._gate.closed or self._streaks.is_burst(doubt):
            return False
        return self._kinds.of(doubt.result) in set().union(*self._judging.values())

    def _judge(self, name: str, doubts: Sequence[Arrival]) -> Check[list[Arrival]]:
        """Those of a node's doubtful results that are the calibrations' own."""
        probe = Probe(name, self._baseline.sure_on(doubts[-1].run.instance), _costs(doubts))
        if (yield from self._is_down(probe, doubts)):
            return []
        kinds: dict[FailureKind, list[Arrival]] = defaultdict(list)
        for doubt in doubts:
            kinds[self._kinds.of(doubt.result)].append(doubt)
        stand = []
        for kind, alike in kinds.items():
            if (yield from self._is_real(kind, alike)):
                stand += alike
        return stand

    def _is_down(self, probe: Probe, doubts: Sequence[Arrival]) -> Check[bool]:
        """Make a control. If it fails, close the node, and take back the failures before it."""
        for _ in range(8 if self._kinds.random else 1):
            anchor = self.outages.anchor(probe)
            if anchor is None or probe.node not in self._gate.nodes:
                return True
            result = yield from self._examinations.make_one(anchor.errand(probe.node), "a failure")
            if result is None:
                return True
            if not self.outages.fails(probe, anchor, result):
                if probe.wrong:
                    yield from self._sameness.weigh(anchor, result, probe.node)
                return any(map(self.outages.covers, doubts))
        self._streaks.withdraw(doubts, "they were made during an outage")
        if probe.node not in self._gate.closed:
            self._gate.closed.add(probe.node)
            self._gate.start(self._wait_out(probe, doubts))
        return True

    def _wait_out(self, probe: Probe, doubts: Sequence[Arrival]) -> Check[None]:
        strictness = 3 if self._kinds.random else 1  # controls may then fail by chance
        lasted = yield from self.outages.wait_out(probe, self._kinds.distrust, strictness)
        # Failures that stop whenever the node empties may be caused by the other runs.
        self._closures += 1
        many = self._baseline.failures > self._baseline.results / 4
        if self._closures in _FLAPS[not many :]:
            yield from self._sameness.disturbance.test(())
        if doubts and not lasted:
            yield from self._count_blip(doubts)

    def _is_real(self, kind: FailureKind, alike: Sequence[Arrival]) -> Check[bool]:
        """Whether failures of one kind recur, now that their node is known to work."""
        burst, known = (
            any(map(self._streaks.is_burst, alike)),
            self._kinds.is_known(alike[0].result),
        )
        sample = min(alike, key=lambda doubt: doubt.result.wall_seconds)
        # A time-out takes a whole cutoff to repeat, and where time is tuned, some are expected.
        affordable = max(10, 5 * self._baseline.usual, self._baseline.seconds / 50)
        dear = kind.cause == "timeout" and (
            self._session.job.target.timed or sample.result.wall_seconds > affordable
        )
        if kind.cause == "capped":  # its repeat may just as well finish
            self._streaks.was_real()
            return True
        if burst or not (known or dear):
            # A second outage could strike one repeat, and so make a whole burst look real.
            for doubt in (sample, alike[-1])[: 1 + (burst and not known and not dear)]:
                errand = Errand(doubt.run, doubt.node)
                again = yield from self._examinations.make_one(errand, "a failure")
                if again is None:
                    return False
                if not self._recurs(doubt.result, again) and kind.cause not in self._kinds.random:
                    self._streaks.withdraw(alike, "they did not recur")
                    yield from self._count_blip(alike)
                    return kind.cause in self._kinds.random
            if not known and (yield from self._is_the_node_s(sample)):
                return False
            if burst:
                self._streaks.was_real()
        self._kinds.confirm(kind)
        self._bar *= 4 if kind.cause == "ok" else 1
        self._unverified.extend(alike)
        return True

    def _recurs(self, first: Result, again: Result) -> bool:
        if first.status != "ok":
            return self._kinds.of(again).cause == self._kinds.of(first).cause
        noisy = self._session.job.target.timed or self._sameness.noisy
        return same(first, again) or (noisy and again.wall_seconds < 5 * first.wall_seconds)

    def _is_the_node_s(self, failure: Arrival) -> Check[bool]:
        """Whether a failure that recurs on its node does not happen on another."""
        others = [node for node in self._gate.open_nodes if node != failure.node]
        if not others or failure.result.status in ("ok", "timeout", "capped"):
            return False
        other = max(others, key=lambda node: self._nodes[node].worked)
        there = yield from self._examinations.make_one(Errand(failure.run, other), "a failure")
        if there is None or there.failed:
            return False
        here = yield from self._examinations.make(
            [Errand(failure.run, failure.node)] * 3, "a failure"
        )
        if not all(result and result.failed for result in here):
            yield from self._count_blip([failure])
            return False
        node = self._nodes[failure.node]
        node.strikes += 1
        if node.strikes >= _STRIKES:
            self.outages.drop(failure.node, in_words(failure.result))
        return True

    def _count_blip(self, failures: Sequence[Arrival]) -> Check[None]:
        """Note that failures went away by themselves, which a target's own may do too."""
        cause = self._kinds.of(failures[0].result).cause
        if failures[0].sent <= self._last_blip:  # it is the same one, on another slot or node
            return
        self._last_blip = self._gate.tick
        if self._kinds.count_blip(failures[0].result):
            if self._kinds.is_frequent(cause) and cause != "timeout":
                recent = self._streaks.on(failures[0].node)[-4:]
                yield from self._sameness.disturbance.test([f.run for f in recent or failures])
            self._kinds.random.add(cause)

    def _can_audit(self, failure: Arrival) -> bool:
        gone = failure.node not in self._gate.nodes
        return gone or self._nodes[failure.node].worked > failure.ended

    def _audit(self) -> Check[None]:
        """Repeat quick failures that were kept at once, when a later run has worked.

        This finds an outage that was too short to make a burst, and looked like a known failure.
        """
        while self._unverified and self._can_audit(self._unverified[0]):
            failure = self._unverified.popleft()
            result, node = failure.result, failure.node
            cheap = result.wall_seconds <= min(self.audits.left, self._baseline.usual / 10)
            if cheap and self._kinds.of(result).cause not in self._kinds.random:
                again = yield from self.audits.make_one(Errand(failure.run, node), "a failure")
                if again and not again.failed and not self._recurs(result, again):
                    if not result.failed or len(self._streaks.around(failure)) > 3:
                        self._kinds.distrust(result)
                    self._streaks.withdraw([failure], "they did not recur")
                    yield from self._count_blip([failure])
        self.auditing = False

    def control_ended(self, control: Arrival, purpose: str) -> None:
        """Learn from any check's control whether its node works."""
        node = self._nodes[control.node]
        if control.result.status == "ok":
            self._worked(control)
        elif purpose == REPEAT and not node.doubts and control.node not in self._gate.closed:
            self._gate.start(self._look_into(Probe(control.node)))

    def _look_into(self, probe: Probe) -> Check[None]:
        yield from self._is_down(probe, self._since_it_worked(probe.node))

    def _since_it_worked(self, node: str) -> list[Arrival]:
        return [f for f in self._streaks.on(node) if f.sent > self._nodes[node].worked]

    def last_look(self) -> Check[None]:
        """Test the nodes whose last runs failed: no later success will show that they worked."""
        for node in self._gate.open_nodes:
            last = [f for f in self._since_it_worked(node) if f.result.status != "capped"]
            if len(last) > 2 and self._baseline.anchors:
                yield from self._look_into(Probe(node, (), _costs(last)))
        if self._closures and self._baseline.failures > self._baseline.results / 3:
            yield from self._sameness.disturbance.test((), at_once=bool(self._kinds.random))
