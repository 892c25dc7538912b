"""Tests whether a node works, and sends one that does not away until it works again.

If every node is away there is an outage, and the tuning pauses should it last.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from cluster_tune.engine.guard.gate import Arrival, Check, Node, Until
from cluster_tune.engine.guard.repeats import (
    FAR,
    FEW,
    Anchor,
    broke,
    crashed,
    distance,
    given_cost,
    in_words,
    is_instant,
    is_slowed,
    slept,
    stopped,
)
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.errors import Broken
from cluster_tune.runs import Result

PATIENCE, _MOST_PATIENCE = 120.0, 1800.0  # seconds of outage before a pause, in short and long work
_FIRST_DELAY = 0.02  # seconds between controls on a node that has just gone away


class Probe(NamedTuple):
    """How to test a node."""

    node: Node
    anchors: Sequence[Anchor] = ()  # those to draw controls from; any if there are none
    symptom: Result | None = None  # what the target may give there in place of a true result

    def is_failed_by(self, anchor: Anchor, result: Result) -> bool:
        if stopped(anchor.result):
            return crashed(result)
        if result.status == "timeout":
            return slept(result) or not is_slowed(result, anchor.result)
        if self.symptom and stopped(self.symptom) and result.wall_seconds > FEW * BRIEF:
            return broke(result) or is_instant(anchor.result, result)
        if broke(result) or not self.symptom or broke(self.symptom) or stopped(self.symptom):
            return broke(result)
        like_it = FAR * distance(result, self.symptom) < distance(result, anchor.result)
        return like_it or (
            is_instant(result, anchor.result) and distance(result, anchor.result) > 0
        )


class Outages:
    """Keeps the nodes that are away."""

    def __init__(self, session: Session) -> None:
        self._session, self._gate = session, session.gate
        self.erratic = False  # the target fails at random, so that controls may too
        self._probes: dict[Node, Probe] = {}  # the last that sent each node away
        self._troubles: dict[Node, str] = {}  # why the controls of a node that is away fail
        self._began: float | None = None  # an outage that the user was told of

    def covers(self, arrival: Arrival, doubtful: bool) -> bool:
        """Whether a run may have met the trouble that sent its node away."""
        node, result = arrival.node, arrival.result
        if node.state != "away" and arrival.sent > node.back:
            return False
        symptom = self._probes[node].symptom
        return (
            doubtful
            or node.alien
            or stopped(result)
            or bool(symptom and not distance(result, symptom))
        )

    def control(self, probe: Probe, purpose: str) -> Check[tuple[Anchor, Result] | None]:
        """A run whose stored cost is the one in doubt could not tell, and is not used."""
        record, doubted = self._session.record, probe.symptom and given_cost(probe.symptom)
        anchor = record.stopped
        for anchors in (probe.anchors, record.anchors):
            if doubted is not None:
                anchors = [a for a in anchors[:1000] if given_cost(a.result) != doubted]
            if anchors:
                anchor = record.quick(anchors)
                break
        if anchor is None:
            return None
        result = yield from self._session.make_one(anchor.errand(probe.node), purpose)
        return (anchor, result) if result else None

    def send_away(self, probe: Probe, proven: Callable[[Result], None] = lambda _: None) -> None:
        """`proven` is given a control's result, once so many have failed that it is no chance."""
        if probe.node.state != "away":
            probe.node.state, self._probes[probe.node] = "away", probe
            self._gate.start(self._wait_for(probe, proven))

    def _wait_for(self, probe: Probe, proven: Callable[[Result], None]) -> Check[None]:
        """Make controls, ever less often, until one works or the node's worker has gone."""
        gate, node, left = self._gate, probe.node, self._gate.now
        for failed in count(1):
            made = yield from self.control(probe, "an outage")
            if not made or not probe.is_failed_by(*made):
                break
            anchor, result = made
            sure = 2 if stopped(result) else 2 * FEW * (FEW if self.erratic else 1)
            if failed >= sure / FEW:
                self._troubles[node] = self._troubles.get(node) or in_words(result)
            if failed == sure:
                proven(result)
            if failed >= sure:
                self._persists(anchor, result, node, gate.now - left)
            deadline = gate.now + max(_FIRST_DELAY, (gate.now - left) / FEW)
            if failed > sure:
                yield Until(lambda: not gate.open_nodes, deadline)
            yield Until(deadline=min(deadline, gate.now + 2 * BRIEF))
        node.state, node.back = "healthy", gate.ticket
        self._session.blips += failed == 1
        self._troubles.pop(node, None)
        if made:
            self._recovered(node)
        node.scale, node.alien = None if node.alien else node.scale, False

    def name_the_absent(self) -> None:
        for node, trouble in self._troubles.items() if self._began is None else ():
            self._session.notice(
                node.name,
                f"{node.name} is dropped until it works again: a run that works elsewhere fails "
                f"there ({trouble}). Its failed runs are repeated on other nodes.",
            )

    def _persists(self, anchor: Anchor, result: Result, node: Node, seconds: float) -> None:
        session, gate = self._session, self._gate
        if gate.open_nodes:
            self.name_the_absent()
            if session.job.cluster.queue and seconds > PATIENCE / FAR:  # another can be had
                gate.workers.drop(node.name, in_words(result))
            return
        if self._began is None:
            self._began = gate.now - min(seconds, PATIENCE / FAR)
            session.notice(
                "outage",
                f"Outage: a run that worked before now fails ({in_words(result)}). "
                "Waiting for it to work again; no run that fails meanwhile is kept.",
            )
        lasted = gate.now - self._began
        if lasted > PATIENCE / FAR and all(each.worked < 0 for each in gate.nodes.values()):
            raise Broken(
                "Runs that worked before now fail, so the set-up looks broken. "
                f"None of these failures was kept.\nCommand: {session.command(anchor.run)}\n"
                f"Result:  {result.stderr or in_words(result)}"
            )
        patience = min(_MOST_PATIENCE, max(PATIENCE, session.elapsed / (2 * FAR)))
        if any(not flight.errand for flight in gate.flights.values()):  # they may yet succeed
            patience += 2 * session.record.longest
        if lasted > patience:
            session.paused = f"an outage has lasted {lasted:.0f} s ({in_words(result)})"
            session.notices["outage"] = (
                "No run that failed in this outage was kept. It is over when this works again: "
                + session.command(anchor.run)
            )

    def _recovered(self, node: Node) -> None:
        session = self._session
        if session.notices.pop(node.name, None):
            session.say(f"{node.name} works again.")
        if self._began is not None:
            del session.notices["outage"]
            lasted, self._began = self._gate.now - self._began, None
            session.say(f"The outage is over after {lasted:.0f} s. Its runs are being repeated.")
