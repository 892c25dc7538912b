"""Measures each node against the one where the tuning began, and corrects its results.

A node's first results are held until it has repeated a few anchors.
"""

import math
from heapq import nsmallest

from cluster_tune.engine.guard.gate import Arrival, Check, Node, Until
from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, WORKED, cost_is_time
from cluster_tune.engine.guard.sameness import BATCHES, Sameness
from cluster_tune.engine.guard.scales import Scale
from cluster_tune.engine.guard.session import Session


class Speeds:
    """Lets results pass, on one scale."""

    def __init__(self, session: Session, sameness: Sameness) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._sameness, self._timed = sameness, session.job.target.timed
        self._first: Node | None = None  # its results stay as they are; None after a resume

    def admit(self, arrival: Arrival) -> None:
        session, (run, result, node, *_) = self._session, arrival
        if not self._record.anchors and result.status in WORKED:
            self._first, node.scale = node, Scale(session.job)
        if not self._record.anchors or (run.repeat > 0 and self._timed):
            session.let_pass(arrival)
        elif not (scale := node.scale):
            session.hold(arrival)
            node.waiting.append(arrival)
            if len(node.waiting) == 1:
                self._gate.start(self._meet(node))
        elif scale.cost.factor > 1 and self._deserves_more_time(arrival):
            session.reject(arrival, "it was stopped too early for a slow node")
        else:
            session.let_pass(arrival._replace(result=scale.corrected(run, result)))

    def _deserves_more_time(self, arrival: Arrival) -> bool:
        """Whether a stopped run can get its full time: by a higher cap, or on a quicker node."""
        quick = [n for n in self._gate.usable if n.scale and n.scale.cost.factor <= 1]
        if arrival.result.status == "timeout" and self._timed and quick:
            self._gate.homes[arrival.run] = self._record.rng.choice(quick)
            return True
        return arrival.result.status == "capped" and arrival.sent <= arrival.node.adapted

    def _meet(self, node: Node) -> Check[None]:
        """Make a node's first controls, admit the results that waited, and go on measuring it."""
        session, record, job = self._session, self._record, self._session.job
        early = record.quick(record.anchors[:SEVERAL])  # it shows a change, whenever that came
        anchors = [] if self._timed else [early] if self._first else [early, record.quick()]
        trials = yield from self._sameness.repeat(node, anchors)
        differs = any(trial.verdict != "same" for trial in trials)
        some = record.anchors[: SEVERAL**2] + node.waiting
        by_clock = cost_is_time(a.result for a in some) or record.may_be_time_limited(some)
        for size in BATCHES[1 : FEW + 2] if Scale(job).times or (differs and by_clock) else ():
            if node.is_open and (not node.trials or Scale(job, node.trials).unclear):
                yield from self._measure(node, size)
        if "cost" not in Scale(job, node.trials).shifts:
            yield from self._sameness.follow_up(node, trials)
        self._fit(node)
        waiting, node.waiting = node.waiting, []
        for arrival in filter(session.is_held, waiting):
            if node.state == "away":
                session.reject(arrival, "its node went away")
            else:
                self.admit(arrival)
        node.scale = node.scale if node.is_open else None  # it is measured when it returns
        while node.scale and 0 < len(node.trials) < FEW * FAR:
            later = len(record.results) + FAR**2 * len(self._gate.nodes)  # so that it costs little
            yield Until(lambda: len(record.results) > later and node.is_open)  # noqa: B023
            yield from self._measure(node, 1)
            self._fit(node)

    def _measure(self, node: Node, size: int) -> Check[None]:
        """Have a node repeat some runs of usual length, which must not time out on a slow one.

        If the first node is there it makes them too, since early results are the lucky ones.
        """
        session, record = self._session, self._record
        first = [self._first] if self._first and self._first.is_open else []
        used = set() if first else {trial.run for trial in node.trials}
        drawn = record.rng.sample(record.anchors, SEVERAL**2)
        fit = [anchor for anchor in drawn if anchor.run.repeat <= 0 and anchor.run not in used]
        aim = min(record.usual, (session.job.target.cutoff or math.inf) / FAR * 2)
        chosen = nsmallest(size, fit, key=lambda anchor: abs(anchor.result.wall_seconds - aim))
        wanted = [(anchor, each) for each in (node, *first) for anchor in chosen]
        trials = yield from session.test(wanted, "a node's speed", 1)
        there = {t.run: t.repeat for t in trials if t.node != node.name and record.is_sound(t)}
        own = [trial for trial in trials if trial.node == node.name and record.is_sound(trial)]
        node.trials += [t._replace(original=there.get(t.run, t.original)) for t in own]

    def _fit(self, node: Node) -> None:
        node.scale = Scale(self._session.job, node.trials)
        if node.scale.cost.factor > 1:
            node.adapted = min(node.adapted, self._gate.ticket)
        nodes = self._gate.nodes.values()
        if shifted := [f"{n.name} ({n.scale})" for n in nodes if n.scale and n.scale.shifts]:
            self._session.notice(
                "speed",
                f"The same runs give other results on {', '.join(shifted[:SEVERAL])} than where "
                "the tuning began, as on a slower or faster machine. They are corrected for that.",
            )
