"""Waits for a node on which runs that worked before now fail.

If other nodes go on working, the node is sick, and is dropped. If none does, there is an outage,
and the tuning pauses should it last.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from cluster_tune.engine.controls.baseline import Anchor, crashed, same
from cluster_tune.engine.controls.gate import Arrival, Check, Errands, Until
from cluster_tune.engine.controls.session import WorkerSession, in_words
from cluster_tune.errors import Broken
from cluster_tune.runs import Result

PATIENCE = 120.0  # seconds of outage before a pause; more in a long tuning
_MOST_PATIENCE, _PATIENCE_SHARE = 1800.0, 0.05
_FIRST_PATIENCE = 12.0  # where nothing has worked since the tuning carried on
_SICK_SECONDS = 20.0  # a node may recover so much later than another
_FIRST_DELAY, _LAST_DELAY = 0.02, 2.0  # between controls; the delay doubles
_OTHER_SPEED = 20  # no machine is so many times as fast or as slow
_SURE = 6  # failed controls in a row, after which the user is told


class Probe(NamedTuple):
    """How to test a node."""

    node: str
    anchors: Sequence[Anchor] = ()  # those to draw controls from; any if there are none
    wrong: frozenset[float] = frozenset()  # costs that the target may give when it cannot work


class Outages:
    """Reopens or drops the nodes that have been closed."""

    def __init__(self, session: WorkerSession) -> None:
        self._session, self._gate = session, session.gate
        self.worked: dict[str, float] = {}  # when each node's latest success started
        self._reopened: dict[str, int] = {}  # by node, as a reading of `Gate.tick`
        self._causes: dict[str, str] = {}  # why each closed node's controls fail
        self._began: float | None = None  # an outage of every node, that the user was told of

    def covers(self, failure: Arrival) -> bool:
        """Whether a failed run may have met its node's trouble."""
        node = failure.node
        closed = node in self._gate.closed or node in self._gate.dropped
        return closed or failure.sent <= self._reopened.get(node, -1)

    def anchor(self, probe: Probe) -> Anchor | None:
        """A run to test a node with. One whose stored cost is in doubt could not tell."""
        baseline = self._session.baseline
        if not baseline.anchors:
            return baseline.stopped
        for anchors in (probe.anchors, baseline.anchors[:1000]) if probe.wrong else ():
            if sound := [anchor for anchor in anchors if anchor.result.cost not in probe.wrong]:
                return baseline.quick(sound)
        return baseline.quick(probe.anchors)

    def fails(self, probe: Probe, anchor: Anchor, result: Result) -> bool:
        if anchor.result.status != "ok":
            return crashed(result)
        before, now = anchor.result.wall_seconds, result.wall_seconds
        if self._session.job.target.timed:
            instant = bool(probe.wrong) and now < before / _OTHER_SPEED
            return (
                result.failed
                or instant
                or result.target_seconds > _OTHER_SPEED * (anchor.result.target_seconds + 0.1)
            )
        if result.failed or not probe.wrong:
            return result.failed
        strange = result.cost in probe.wrong or now < before / _OTHER_SPEED
        return strange and not same(result, anchor.result)

    def wait_out(
        self, probe: Probe, confirmed: Callable[[Result], None], strictness: int
    ) -> Check[bool]:
        """Make controls on a closed node until one works. False if that was almost at once.

        `confirmed` gets the result of the second that fails. `strictness` multiplies the number
        that must fail before the user is told.
        """
        gate, node, closed = self._gate, probe.node, self._gate.now
        for failed in count(1):
            anchor = self.anchor(probe)
            if anchor is None or node not in gate.nodes:
                break
            working = [n for n, since in self.worked.items() if since > closed + _SICK_SECONDS]
            (result,) = yield Errands([anchor.errand(node)], "an outage")
            if result and not self.fails(probe, anchor, result):
                self._recovered(node)
                break
            if result:
                self._causes[node] = in_words(result)
                sure = failed >= (_SURE / 2 if result.status == "timeout" else _SURE) * strictness
                if failed == 2:
                    confirmed(result)
                if sure and any(other in gate.open_nodes for other in working):
                    self.drop(node, in_words(result))
                elif sure:
                    self._persists(anchor, result, node, gate.now - closed)
            yield Until(gate.now + min(_LAST_DELAY, _FIRST_DELAY * 2 ** min(failed, 20)))
        gate.closed.discard(node)
        self._reopened[node] = gate.tick
        return failed > 2 or node not in gate.nodes

    def drop(self, node: str, cause: str) -> None:
        why = f"runs that work on other nodes fail there ({cause}). They were repeated elsewhere."
        self._session.drop(node, why)

    def name_the_closed(self) -> None:
        """Tell of the nodes that have not recovered, when the work is done without them."""
        for node in self._gate.closed & self._causes.keys():
            self._name(node)

    def _name(self, node: str) -> None:
        if node not in self._session.notices:
            self._session.notice(
                node,
                f"{node} is dropped until it works again: a run that worked before fails there "
                f"({self._causes[node]}). Its failed runs are repeated on other nodes.",
            )

    def _persists(self, anchor: Anchor, result: Result, node: str, seconds: float) -> None:
        session, gate = self._session, self._gate
        if gate.open_nodes:
            self._name(node)
            return
        if self._began is None:
            self._began = gate.now - min(seconds, _SICK_SECONDS)
            session.notice(
                "outage",
                f"Outage: a run that worked before now fails ({in_words(result)}). "
                "Waiting for it to work again; no run that fails meanwhile is kept.",
            )
        lasted = gate.now - self._began
        if not (self.worked or session.kept) and lasted > _FIRST_PATIENCE:
            raise Broken(
                "Runs that worked before now fail, so the set-up looks broken. "
                f"None of these failures was kept.\nCommand: {session.command(anchor.run)}\n"
                f"Result:  {result.stderr or in_words(result)}"
            )
        patience = min(_MOST_PATIENCE, max(PATIENCE, _PATIENCE_SHARE * session.elapsed))
        if any(not flight.errand for flight in gate.flights.values()):  # they may yet succeed
            patience += 2 * session.baseline.longest
        if lasted > patience:
            session.paused = f"an outage has lasted {lasted:.0f} s ({in_words(result)})"
            session.notices["outage"] = (
                "No run that failed in this outage was kept. It is over when this works again: "
                + session.command(anchor.run)
            )

    def _recovered(self, node: str) -> None:
        session = self._session
        self._causes.pop(node, None)
        if session.notices.pop(node, None):
            session.say(f"{node} works again.")
        if self._began is not None:
            del session.notices["outage"]
            lasted, self._began = self._gate.now - self._began, None
            session.say(f"The outage is over after {lasted:.0f} s. Its runs are being repeated.")
