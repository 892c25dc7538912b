"""Measures each node against the one where the tuning began, and corrects its results.

A node's first results are held until it has repeated a few anchors.
"""

from cluster_tune.engine.guard import scales
from cluster_tune.engine.guard.gate import Arrival, Check, Flight, Node, Until
from cluster_tune.engine.guard.outages import Outages
from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, Anchor, broke, cost_is_time
from cluster_tune.engine.guard.sameness import BATCHES, Sameness
from cluster_tune.engine.guard.session import Session


class Speeds:
    """Lets results pass, on one scale."""

    def __init__(self, session: Session, outages: Outages, sameness: Sameness) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._outages, self._sameness, self._timed = outages, sameness, session.job.target.timed
        self._first: Node | None = None  # its results stay as they are; None after a resume
        self._waiting: dict[Node, list[Arrival]] = {}  # for their node's first controls

    def admit(self, arrival: Arrival) -> None:
        session, node = self._session, arrival.node
        if not self._record.anchors and arrival.result.status in ("ok", "partial"):
            self._first, node.scale = node, scales.Scale.fitted(session.job, ())
        as_measured = (node.scale and not node.scale.shifts) or (
            arrival.run.repeat > 0 and self._timed
        )
        if as_measured or not self._record.anchors:
            session.let_pass(arrival)
        elif node.scale:
            self._correct(arrival, node.scale)
        else:
            session.hold(arrival)
            self.meet(node, arrival)

    def _correct(self, arrival: Arrival, scale: scales.Scale) -> None:
        """Let a result pass on the tuning's scale, unless it must be made again to tell that."""
        session, run = self._session, arrival.run
        result, cap = scale.corrected(run, arrival.result), scale.on_node(run).cap or scale.cutoff
        if arrival.result.status == "capped" and cap > (1 + scales.ALIKE) * (arrival.cap or cap):
            return session.reject(arrival, "its cap was too low for its node")
        if result.status == "timeout" and self._timed and scale.cost.factor > 1:
            quick = [n for n in self._gate.open_nodes if n.scale and n.scale.cost.factor <= 1]
            if quick:
                session.hold(arrival)
                return session.start(self._retry(arrival, max(quick, key=lambda n: n.free)))
        session.let_pass(arrival._replace(result=result))

    def _retry(self, arrival: Arrival, node: Node) -> Check[None]:
        """A run that met the cutoff on a slow node gets its full time on a quicker one."""
        (again,) = yield from self._gate.make([Flight([arrival.run], node, "a slow node")])
        if self._session.is_held(arrival):
            self._session.reject(arrival, "it met the cutoff on a slow node")
            if again and (again.result.status == "timeout" or not broke(again.result)):
                self.admit(again)

    def meet(self, node: Node, *waiting: Arrival) -> None:
        """Begin a new node's first controls, unless they are under way."""
        new = node not in self._waiting
        self._waiting.setdefault(node, []).extend(waiting)
        if new:
            self._session.start(self._measure_first(node))

    def _measure_first(self, node: Node) -> Check[None]:
        record, checked = self._record, self._timed
        for size in BATCHES[self._timed : FEW + 2]:
            if not (node.is_open and record.anchors):
                break
            if not checked:  # an early run shows a change, whenever that came
                anchors = [record.quick(record.anchors[:SEVERAL]), record.quick()]
                trials = yield from self._sameness.check(node, anchors[: 1 if self._first else 2])
                checked = bool(trials)
                if not any(scales.quantities(self._session.job).values()):  # quick times are lucky
                    node.pairs += {t.run: (t.original, t.repeat) for t in trials}.values()
            elif self._is_open_question(node):
                yield from self._measure(node, size)
        self._fit(node)
        for arrival in filter(self._session.is_held, self._waiting.pop(node)):
            if node.state == "away":
                self._session.reject(arrival, "its node went away")
            else:
                self.admit(arrival)
        if not node.is_open:  # it is measured when it returns
            node.scale = None
        self._gate.start(self._refine(node))

    def _is_open_question(self, node: Node) -> bool:
        """Whether more controls may well show that some measurement is shifted on a node."""
        unclear = scales.Scale.fitted(self._session.job, node.pairs).unclear
        if unclear != ["cost"] or self._timed or self._sameness.by_speed:
            return bool(unclear or not node.pairs)
        some = self._record.anchors[: SEVERAL**2]
        some += [Anchor(*arrival[:2]) for arrival in self._waiting.get(node, ())]
        return cost_is_time(a.result for a in some) or self._record.may_be_time_limited(some)

    def _measure(self, node: Node, size: int) -> Check[None]:
        """Have a node repeat some runs of usual length, which must not time out on a slow one.

        If the first node is there it makes them too, since early results are the lucky ones.
        """
        record, used = self._record, [original for original, _ in node.pairs]
        first = [self._first] if self._first and self._first.is_open else []
        drawn = record.rng.sample(record.anchors, SEVERAL**2)
        fit = [a for a in drawn if a.run.repeat <= 0 and (first or a.result not in used)]
        most = (self._session.job.target.cutoff or 0) / FEW
        fit = [anchor for anchor in fit if anchor.result.wall_seconds <= most] or fit
        fit.sort(key=lambda anchor: anchor.result.wall_seconds)
        chosen = fit[max(0, len(fit) - size) // 2 :][:size]
        wanted = [(anchor, each) for each in (node, *first) for anchor in chosen]
        trials = yield from self._session.test(wanted, "a node's speed", 1)
        there = {t.run: t.repeat for t in trials if t.node != node.name and t.costs}
        own = yield from self._outages.screen(node, [t for t in trials if t.node == node.name])
        node.pairs += [(there.get(trial.run, trial.original), trial.repeat) for trial in own]

    def _refine(self, node: Node) -> Check[None]:
        """Go on measuring a node, whenever the allowance has time to spare."""
        session = self._session
        for _ in range(FEW * FAR - len(node.pairs)):
            yield Until(lambda: session.allowance >= self._record.usual / 2 and self._gate.needed)
            if not (node.is_open and node.scale and (self._timed or self._is_open_question(node))):
                return
            yield from self._measure(node, 1)
            self._fit(node)

    def _fit(self, node: Node) -> None:
        node.scale = scales.Scale.fitted(self._session.job, node.pairs)
        nodes = self._gate.nodes.values()
        if shifted := [f"{n.name} ({n.scale})" for n in nodes if n.scale and n.scale.shifts]:
            self._session.notice(
                "speed",
                f"The same runs give other results on {', '.join(shifted[:SEVERAL])} than where "
                "the tuning began, as on a slower or faster machine. They are corrected for that.",
            )
