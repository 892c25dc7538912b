"""Finds out whether every node, at every time, runs the target that made the earlier results.

A node's first results are held until it has repeated a few anchors. If its times or costs are
shifted, they are corrected. If the stored costs are odd for run after run, and the machine's speed
does not explain that, the target has changed. Later controls keep asking the same.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice, zip_longest
from typing import NamedTuple, NoReturn

from cluster_tune.engine.guard.disturbance import Disturbance
from cluster_tune.engine.guard.gate import Arrival, Check, Errand, Errands, Node, Until
from cluster_tune.engine.guard.health import Health
from cluster_tune.engine.guard.outages import Probe
from cluster_tune.engine.guard.record import Record
from cluster_tune.engine.guard.repeats import (
    FAR,
    FEW,
    SEVERAL,
    Anchor,
    broke,
    compare,
    cost_is_time,
    distance,
    given_cost,
    in_words,
    is_variant,
    on_one_instance,
)
from cluster_tune.engine.guard.scales import ALIKE, Pair, Scale, evidence, is_clear, quantities
from cluster_tune.engine.guard.session import Session
from cluster_tune.errors import TargetChanged
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration

_CHANGE, _SPEED = "a change", "a node's speed"  # the purposes of these controls
_BATCHES = (2, 2, 2, 4, 4, 8, 8, 8)  # the controls that a sequential test makes at a time


class Row(NamedTuple):
    """An anchor, its first repeat, and what its repeats say."""

    anchor: Anchor
    repeat: Result
    verdict: str | None

    @property
    def shift(self) -> float:
        return (given_cost(self.repeat) or 0) - (given_cost(self.anchor.result) or 0)


def is_speed(odd: Sequence[Row], record: Record) -> bool:
    """Whether a slower, faster or busier machine may explain some runs' other costs.

    It moves all costs one way. Where a clock stops the runs, the load may have moved them both
    ways, but it does not also reverse their order. Elsewhere it must show in the runs' times.
    """
    one_way = len({row.shift > 0 for row in odd}) == 1
    if not record.may_be_time_limited([row.anchor for row in odd]):
        slower = {row.repeat.wall_seconds - row.anchor.result.wall_seconds for row in odd}
        return one_way and (min(slower) > 0 or max(slower) < 0)
    old = [given_cost(row.anchor.result) or 0 for row in odd]
    new = [given_cost(row.repeat) or 0 for row in odd]
    pairs = on_one_instance(row.anchor.run for row in odd)
    return one_way or sum((old[i] - old[j]) * (new[i] - new[j]) for i, j in pairs) >= 0


class Sameness:
    """Measures each node, corrects its results, and raises TargetChanged."""

    def __init__(self, session: Session, health: Health, disturbance: Disturbance) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._health, self._disturbance = health, disturbance
        self._quantities = quantities(session.job)
        self._timed = session.job.target.timed
        self._resumed = bool(self._record.anchors)
        self._first: Node | None = None  # the node whose results stay as they are
        self._waiting: dict[Node, list[Arrival]] = {}  # for their node's first controls
        self._pairs: dict[Node, list[Pair]] = defaultdict(list)
        self._used: dict[Node, set[Run]] = defaultdict(set)  # in those pairs
        self._by_speed = False  # the cost has been seen to move with the machine's speed
        self._inquiring = False
        self._undecided: tuple[Node, Anchor, int] | None = None  # with the anchors that there were
        self._turns, self._asked = count(), set[Calibration]()  # of routine controls

    def admit(self, arrival: Arrival) -> None:
        node = arrival.node
        if not self._record.anchors and given_cost(arrival.result) is not None:
            self._first, node.scale = node, Scale.fitted(self._session.job, ())
        if not self._record.anchors or (arrival.run.repeat > 0 and self._timed):
            self._session.let_pass(arrival)
        elif node.scale:
            self._correct(arrival, node.scale)
        else:
            self._session.hold(arrival)
            self.meet(node).append(arrival)

    def meet(self, node: Node) -> list[Arrival]:
        """Begin a new node's first controls. Gives the list of the results that wait for them."""
        if node not in self._waiting:
            self._waiting[node] = []
            self._session.start(self._measure_first(node))
        return self._waiting[node]

    def _correct(self, arrival: Arrival, scale: Scale) -> None:
        """Let a result pass on the tuning's scale, unless it must be made again to tell that."""
        session, run, slowness = self._session, arrival.run, scale.cost.factor
        result, cap = scale.corrected(run, arrival.result), scale.on_node(run).cap or scale.cutoff
        if arrival.result.status == "capped" and cap > (1 + ALIKE) * (arrival.cap or cap):
            session.hold(arrival)
            return session.discard([arrival], "its cap was too low for its node")
        if result.status == "timeout" and self._timed and slowness > 1:
            quick = [n for n in self._gate.open_nodes if n.scale and n.scale.cost.factor <= 1]
            if quick:
                session.hold(arrival)
                return session.start(self._retry(arrival, max(quick, key=lambda n: n.free)))
        session.let_pass(arrival._replace(result=result))

    def _retry(self, arrival: Arrival, node: Node) -> Check[None]:
        """A run that met the cutoff on a slow node gets its full time on a quicker one."""
        (again,) = yield Errands([Errand(arrival.run, node)], _SPEED, controls=False)
        self._session.discard([arrival], "it met the cutoff on a slow node")
        if again and (again.result.status == "timeout" or not broke(again.result)):
            self.admit(again)

    def _measure_first(self, node: Node) -> Check[None]:
        record, unchecked = self._record, not self._timed
        for size in _BATCHES[self._timed : FEW + 2]:
            if not (node.is_open and record.anchors):
                break
            if unchecked:  # an early run shows a change, whenever that came
                anchors = [record.quick(record.anchors[:SEVERAL]), record.quick()]
                rows = yield from self._check(node, anchors[: 1 + self._resumed])
                unchecked = not rows
                if not any(self._quantities.values()):  # the time of a quick one would be lucky
                    self._pairs[node] += {a.run: (a.result, r) for a, r, _ in rows}.values()
            elif self._is_open_question(node):
                yield from self._measure(node, size)
        waiting = self._waiting.pop(node)
        if node.state == "away":
            return self._session.discard(waiting, "its node went away")
        self._fit(node)
        for arrival in filter(self._session.is_held, waiting):
            self.admit(arrival)
        if not node.slots:  # it is measured when it returns
            node.scale = None

    def _is_open_question(self, node: Node) -> bool:
        """Whether more controls may well show that some measurement is shifted on a node."""
        pairs, some = self._pairs[node], self._record.anchors[: SEVERAL**2]
        found = {name: evidence(pairs, name, is_time) for name, is_time in self._quantities.items()}
        unclear = [name for name, (t, n, _) in found.items() if t > 1 and not is_clear(t, n)]
        if unclear != ["cost"] or self._timed or self._by_speed:
            return bool(unclear or not pairs)
        some += [Anchor(*arrival[:2]) for arrival in self._waiting.get(node, ())]
        return cost_is_time(a.result for a in some) or self._record.may_be_time_limited(some)

    def _measure(self, node: Node, size: int) -> Check[None]:
        """Have a node repeat some runs of usual length, which must not time out on a slow one.

        If the first node is there it makes them too, since early results are the lucky ones.
        """
        record, first = self._record, self._first if self._first and self._first.is_open else None
        drawn = record.rng.sample(record.anchors, SEVERAL**2)
        fit = [a for a in drawn if a.run.repeat <= 0 and (first or a.run not in self._used[node])]
        most = (self._session.job.target.cutoff or 0) / FEW
        fit = [anchor for anchor in fit if anchor.result.wall_seconds <= most] or fit
        fit.sort(key=lambda anchor: anchor.result.wall_seconds)
        chosen = fit[max(0, len(fit) - size) // 2 :][:size]
        self._used[node].update(anchor.run for anchor in chosen)
        errands = [a.errand(each) for each in (node, first) if each for a in chosen]
        results = yield from self._session.make(errands, _SPEED)
        originals = results[len(chosen) :] or [anchor.result for anchor in chosen]
        for original, repeat in zip(originals, results, strict=False):
            if original and repeat and not (broke(original) or broke(repeat)):
                self._pairs[node].append((original, repeat))
        yield from self._look_into(node, results[: len(chosen)])

    def _look_into(self, node: Node, controls: Sequence[Result | None]) -> Check[None]:
        for result in controls:
            if result and (broke(result) or self._record.is_strange(result)):
                yield from self._health.works(Probe(node, symptom=result))
                return

    def _fit(self, node: Node) -> None:
        node.scale = Scale.fitted(self._session.job, self._pairs[node])
        nodes = self._gate.nodes.values()
        shifted = [f"{n.name} ({n.scale})" for n in nodes if n.scale and n.scale.shifts]
        if shifted:
            self._session.notice(
                "speed",
                f"The same runs give other results on {', '.join(shifted[:SEVERAL])} than where "
                "the tuning began, as on a slower or faster machine. They are corrected for that.",
            )

    def ask_again(self, closing: bool) -> Check[None]:
        """Take up a test that had too few anchors, once there are twice as many."""
        if self._undecided:
            node, anchor, known = self._undecided
            if len(self._record.anchors) > known * (1 if closing else 2):
                self._undecided = None
                yield from self._check(node, [anchor])

    def routine(self) -> Check[None]:
        """One control that nothing has prompted. They take turns between instances and values."""
        record, nodes, turn = self._record, self._gate.open_nodes, next(self._turns)
        node = record.rng.choice(nodes)
        unsettled = node.scale and node is not self._first and len(self._pairs[node]) < FEW * FAR
        if unsettled and (self._timed or (turn % 2 and self._is_open_question(node))):
            yield from self._measure(node, 1)
            self._fit(node)
        elif not self._timed:
            instances = list(record.by_instance.values())
            among = instances[turn // 2 % len(instances)] if turn % 2 else record.anchors
            old = among[: len(among) // FEW + 1]
            anchor = record.quick([a for a in old if a.run.calibration not in self._asked] or old)
            self._asked.add(anchor.run.calibration)
            yield from self._check(node, [anchor])

    def rows(self, node: Node, anchors: Sequence[Anchor]) -> Check[list[Row]]:
        """Repeat some anchors, and those that look odd up to three times."""
        repeats: list[list[Result]] = [[] for _ in anchors]
        pending = list(zip(anchors, repeats, strict=True))
        for _ in range(FEW):
            results = yield from self._session.make((a.errand(node) for a, _ in pending), _CHANGE)
            yield from self._look_into(node, results)
            for (_, own), result in zip(pending, results, strict=True):
                own += [result] if result and given_cost(result) is not None else []
            pending = [(a, r) for a, r in pending if r and compare(a.result, r) in (None, "odd")]
        made = zip(anchors, repeats, strict=True) if node.is_open else ()
        return [Row(anchor, own[0], compare(anchor.result, own)) for anchor, own in made if own]

    def _check(self, node: Node, anchors: Sequence[Anchor]) -> Check[list[Row]]:
        rows = yield from self.rows(node, anchors)
        for row in rows:
            if row.verdict == "noise":
                self._disturbance.differed(row.anchor, row.repeat)
        if odd := [row for row in rows if row.verdict == "odd"]:
            yield Until(lambda: not self._inquiring)
            if not (self._by_speed and node.scale is None):
                self._inquiring = True
                yield from self._inquire(node, odd[0])
                self._inquiring = False
        return rows

    def _fellows(self, run: Run) -> Iterator[Anchor]:
        """The anchors most likely to share a run's fate: on its instance, or among the first."""
        own = self._record.by_instance[run.instance][: 2 * SEVERAL]
        mixed = chain(*zip_longest(own[::2], own[1::2], self._record.anchors[: SEVERAL**2]))
        return iter({a.run: a for a in mixed if a and a.run != run}.values())

    def _inquire(self, node: Node, first: Row) -> Check[None]:
        """A sequential test: each odd run speaks for a change, and each noisy one twice against."""
        run, rows = first.anchor.run, [first]
        instance, fellows = run.instance, self._fellows(run)
        costs = [given_cost(a.result) or 0 for a in self._record.by_instance[instance]] or [0]
        for size in _BATCHES:
            rows += yield from self.rows(node, list(islice(fellows, size)))
            odd = [row for row in rows if row.verdict == "odd"]
            score = len(odd) - 2 * sum(row.verdict == "noise" for row in rows)
            if score <= 0 or len(rows) >= SEVERAL * len(odd) or not node.is_open:
                return
            slight = FEW * max(abs(row.shift) for row in odd) < max(costs) - min(costs)
            if score >= SEVERAL or (len(odd) > FEW and slight and is_speed(odd, self._record)):
                break
        else:  # there are few anchors, so fewer must do if none on that instance speaks against it
            own = [row.verdict for row in rows if row.anchor.run.instance == instance]
            whole = set(own) == {"odd"} and (len(own) >= FEW or len(odd) == len(rows))
            odd = odd if whole and FEW <= len(odd) == score else []
        if on_one_instance(row.anchor.run for row in odd):
            yield from self._explain(odd, node)
        else:
            self._undecided = node, first.anchor, len(self._record.anchors)

    def _explain(self, odd: Sequence[Row], node: Node) -> Check[None]:
        """Stop the tuning, unless an outage, the machine's speed or one node explains odd runs."""
        session, (anchor, result, _) = self._session, odd[0]
        stored = {given_cost(row.anchor.result) for row in odd}
        costs = {given_cost(row.repeat) for row in odd}
        unlike = not all(is_variant(row.anchor.result, row.repeat) for row in odd)
        if len(stored) == 1 and 2 * len(costs) > len(odd) and unlike:  # an outage that is over
            alike = [a.run for a in self._record.anchors if given_cost(a.result) in stored]
            return session.take_back(alike, "they look like an outage's")
        if len(costs) == 1 and 2 * len(stored) > len(odd) and unlike:
            return self._health.outages.send_away(Probe(node, symptom=result))
        if is_speed(odd, self._record):
            self._by_speed = True
            return None
        if (yield from self._send_dissenters_away(anchor, result)):
            return None
        yield from self._disturbance.test(anchor)
        self.stop(
            f"{len(odd)} earlier runs now give other costs.\nThis one gave "
            f"{in_words(anchor.result)}, and now gives {in_words(result)}:\n"
            f"  {session.command(anchor.run)}",
            (yield from self._made_since(node, {row.anchor.run.instance for row in odd})),
        )

    def _send_dissenters_away(self, anchor: Anchor, result: Result) -> Check[bool]:
        """If the nodes disagree on a run, those go away that have another target than most."""
        session, nodes = self._session, self._gate.open_nodes
        results = yield from session.make((anchor.errand(n) for n in nodes if nodes[1:]), _CHANGE)
        sides: dict[bool, list[Node]] = {True: [], False: []}  # by whether they give the old cost
        for node, there in zip(nodes, results, strict=False):
            if there and given_cost(there) is not None:
                sides[distance(there, anchor.result) < distance(there, result)].append(node)
        if not all(sides.values()):
            return False
        earlier = all(arrival.run != anchor.run for arrival in session.counting)
        old, new = (sum(node.slots for node in sides[side]) for side in (True, False))
        most = earlier or old >= new  # an earlier session's target is the target
        wrong, right = (result, anchor.result) if most else (anchor.result, result)
        why = f"a run gives {in_words(wrong)} there, and {in_words(right)} on other nodes"
        for node in sides[not most]:
            self._health.outages.send_away(Probe(node, [Anchor(anchor.run, right)], wrong))
            node.alien = True
            session.notice(node.name, f"{node.name} is dropped, and its runs are repeated: {why}.")
            made = chain(session.counting, session.held.values())
            session.take_back([a.run for a in made if a.node is node], f"{node.name}: {why}")
        if self._first in sides[not most]:  # the others were measured against it
            corrected = [a.run for a in session.counting if a.node.scale and a.node.scale.shifts]
            session.take_back(corrected, why)
            self._first, self._pairs = None, defaultdict(list)
            for node in sides[most]:
                self._fit(node)
        return True

    def _made_since(self, node: Node, instances: set[str]) -> Check[list[Run]]:
        """The runs whose results may be the new target's.

        It steps back ever further, until it meets a result that the new target does not repeat.
        A control that agreed would prove nothing, since a change may spare some runs.
        """
        session = self._session
        late = [a for a in reversed(self._record.anchors) if a.run.instance in instances]
        for back in (2**n for n in range(len(late).bit_length())):
            sample = self._record.rng.sample(late[back - 1 : 2 * back - 1], FEW + 1)
            rows = yield from self.rows(node, sample)
            runs = [*session.log.results, *session.passed]
            if odd := {row.anchor.run for row in rows if row.verdict == "odd"}.intersection(runs):
                last = max(odd, key=runs.index)
                # Runs that ended before this one may have started after it.
                sent = next((a.sent for a in session.counting if a.run == last), 0)
                later = runs[runs.index(last) + 1 :] if back > 1 else []
                return [*(a.run for a in session.counting if a.ended >= sent), *later]
        return [arrival.run for arrival in session.counting]

    def stop(self, evidence: str, doubtful: Sequence[Run] = ()) -> NoReturn:
        """Withdraw some results and all that are not yet kept, and raise TargetChanged."""
        session = self._session
        session.take_back([*doubtful, *session.held, *session.passed], "the target has changed")
        raise TargetChanged(
            f"The target has changed: {evidence}\nNo result that may come from the changed target "
            "was kept. Restore it and the same command carries on, or tune the new one in another "
            "folder with --out."
        )
