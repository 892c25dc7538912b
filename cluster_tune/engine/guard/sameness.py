"""Finds out whether a node still runs the target that made the earlier results.

If the stored costs are odd for run after run, and neither an outage, the machine's speed nor one
node explains that, the target has changed.
"""

from collections.abc import Sequence
from itertools import chain, combinations, count, islice, zip_longest
from typing import NoReturn

from cluster_tune.engine.guard.disturbance import Disturbance
from cluster_tune.engine.guard.gate import Check, Node, Until, node_of
from cluster_tune.engine.guard.outages import Outages
from cluster_tune.engine.guard.repeats import FEW, SEVERAL, Anchor, Trial, distance, in_words
from cluster_tune.engine.guard.session import Session
from cluster_tune.errors import TargetChanged
from cluster_tune.runs import Run
from cluster_tune.space import Calibration

BATCHES = (2, 2, 2, 4, 4, 8, 8, 8)  # the controls that a sequential test makes at a time


class Sameness:
    """Sets controls against the stored costs, and raises TargetChanged."""

    def __init__(self, session: Session, outages: Outages, disturbance: Disturbance) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._outages, self._disturbance = outages, disturbance
        self.by_speed = False  # the cost has been seen to move with the machine's speed
        self.undecided: tuple[Anchor, Node] | None = None  # odd, with too few others to go by
        self._inquiring, self._ties = False, 2  # so many results with one cost are looked at
        self._turns, self._asked = count(), set[Calibration]()  # of routine controls

    def routine(self, node: Node, size: int) -> Check[object]:
        """Controls that nothing has prompted. They take turns between instances and values."""
        record, anchors, instances = self._record, [], [*self._record.by_instance.values()]
        for turn in islice(self._turns, size):
            own = instances[turn % len(instances)]
            old = own[: len(own) // FEW + 1]
            unasked = (anchor for anchor in old if anchor.run.calibration not in self._asked)
            anchors.append(record.quick(list(islice(unasked, FEW)) or old))
            self._asked.add(anchors[-1].run.calibration)
        (anchors[0], node), self.undecided = self.undecided or (anchors[0], node), None
        return self.check(node, anchors)

    def look_at_ties(self, closing: bool) -> Check[None]:
        """Runs that share a cost may have met an outage, or read each other's file.

        Costs may also be few by nature. So the first needs other ties to be rare, and the second
        needs these runs to have overlapped.
        """
        session, record, tied = self._session, self._record, self._record.tied[:]
        varied = len(record.by_cost) > SEVERAL
        measured = session.job.target.program.cost in ("cpu-time", "wall-time")
        if measured or len(tied) < self._ties or not (varied or closing):
            return
        self._ties, symptom, early = (
            (FEW + 1) * len(tied),
            tied[-1].result,
            record.anchors[:SEVERAL],
        )
        others = [own for own in record.by_cost.values() if own is not record.tied]
        shared = sum(own[0].run.calibration != own[-1].run.calibration for own in others)
        rare = varied and FEW * shared < len(others)
        first, last = (session.counting.get(each.run) for each in (tied[0], tied[-1]))
        overlapped = first and last and first.sent != last.sent <= first.ended
        is_new = rare and all(distance(anchor.result, symptom) for anchor in early)
        if not (rare or overlapped):
            return
        while True:
            yield Until(lambda: self._gate.open_nodes)
            node = max(self._gate.open_nodes, key=lambda node: node.name == node_of(symptom))
            if not is_new or (yield from self._outages.works(node, symptom, early)):
                break
        trials = yield from session.test([(each, node) for each in tied[-2:]], "a tie")
        odd = [trial.verdict for trial in trials] == ["odd", "odd"]
        if rare and odd and not all(trial.is_variant for trial in trials):
            alike = [a.run for a in record.anchors if not distance(a.result, symptom)]
            session.take_back(alike, "they look like an outage's")
            self._ties = 2
        else:
            self._disturbance.differed("ties" if overlapped else "noise", trials)

    def check(self, node: Node, anchors: Sequence[Anchor]) -> Check[list[Trial]]:
        """Repeat some anchors, and follow up what that shows."""
        trials = yield from self._trials(node, anchors)
        if odd := [trial for trial in trials if trial.verdict == "odd"]:
            yield Until(lambda: not self._inquiring)
            if not (self.by_speed and node.scale is None):
                self._inquiring = True
                yield from self._inquire(node, odd[0])
                self._inquiring = False
        return trials

    def _trials(self, node: Node, anchors: Sequence[Anchor]) -> Check[list[Trial]]:
        trials = yield from self._session.test([(anchor, node) for anchor in anchors], "a change")
        self._disturbance.differed("noise", [t for t in trials if t.verdict == "noise"])
        return (yield from self._outages.screen(node, trials))

    def _inquire(self, node: Node, first: Trial) -> Check[None]:
        """A sequential test: each odd run speaks for a change, and each noisy one twice against.

        It repeats the runs most likely to share the first one's fate: on its instance, or early.
        """
        trials, record = [first], self._record
        own = record.by_instance.get(first.run.instance, [])[: 2 * SEVERAL]
        mixed = chain(*zip_longest(own[::2], own[1::2], record.anchors[: SEVERAL**2]))
        fellows = iter({a.run: a for a in mixed if a and a.run != first.run}.values())
        for size in BATCHES:
            trials += yield from self._trials(node, list(islice(fellows, size)))
            odd = [trial for trial in trials if trial.verdict == "odd"]
            score = len(odd) - 2 * sum(trial.verdict == "noise" for trial in trials)
            if score <= 0 or len(trials) >= SEVERAL * len(odd) or not node.is_open:
                return
            if score >= SEVERAL:
                break
        # With few anchors, fewer must do if the oldest on that instance are all odd.
        here = [trial.verdict for trial in trials if trial.run.instance == first.run.instance]
        whole = set(here[: FEW + 1]) == {"odd"} and (len(here) >= FEW or len(odd) == len(trials))
        if _agreements(odd) and (score >= SEVERAL or (whole and FEW <= len(odd) == score)):
            yield from self._explain(node, odd)
        else:
            self.undecided = Anchor(first.run, first.original), node

    def _is_speed(self, odd: Sequence[Trial]) -> bool:
        """Whether a slower, faster or busier machine may explain some runs' other costs.

        It moves all costs one way. Where a clock stops the runs, the load may have moved them both
        ways, but it does not also reverse their order. Elsewhere it must show in the runs' times.
        """
        one_way = len({old < new for old, new in (trial.costs for trial in odd)}) == 1
        if self._record.may_be_time_limited(odd):
            return one_way or sum(_agreements(odd)) >= 0
        slower = {trial.repeat.wall_seconds - trial.original.wall_seconds for trial in odd}
        return one_way and (min(slower) > 0 or max(slower) < 0)

    def _explain(self, node: Node, odd: Sequence[Trial]) -> Check[None]:
        """Stop the tuning, unless an outage, the machine's speed or one node explains odd runs."""
        session, first = self._session, odd[0]
        fewer, more = sorted(len({*costs}) for costs in zip(*(t.costs for t in odd), strict=True))
        if fewer == 1 and 2 * more > len(odd) and not all(trial.is_variant for trial in odd):
            self._ties = 2  # one cost stands in for many, as in an outage: then, or now
            yield from self._outages.works(node, first.repeat)
        elif self._is_speed(odd):
            self.by_speed = True
        elif not (yield from self._send_dissenters_away(first)):
            yield from self._disturbance.test(Anchor(first.run, first.original))
            since = yield from self._made_since(node, {trial.run.instance for trial in odd})
            self.stop(f"of {len(odd)} runs with other costs, {session.show(first, 'now')}", since)

    def _send_dissenters_away(self, odd: Trial) -> Check[bool]:
        """If the nodes disagree on a run, those go away that have another target than most."""
        session, nodes = self._session, self._gate.open_nodes
        everywhere = [(odd, node) for node in nodes if nodes[1:]]
        trials = yield from session.test(everywhere, "a change", 1)
        sides: dict[bool, list[Node]] = {True: [], False: []}  # by whether they give the old cost
        for trial in filter(lambda trial: trial.costs, trials):
            as_before = distance(trial.repeat, odd.original) < distance(trial.repeat, odd.repeat)
            sides[as_before].append(self._gate.nodes[trial.node])
        if not all(sides.values()):
            return False
        old, new = (sum(node.slots for node in sides[side]) for side in (True, False))
        # An earlier session's target is the target.
        most = old >= new or odd.run not in session.counting
        wrong, right = (odd.repeat, odd.original) if most else (odd.original, odd.repeat)
        why = f"a run gives {in_words(wrong)} there, and {in_words(right)} on other nodes"
        for node in sides[not most]:
            node.alien = True
            self._outages.send_away(node, wrong, [Anchor(odd.run, right)])
            session.notice(node.name, f"{node.name} is dropped, and its runs are repeated: {why}.")
        # The others may have been measured against such a node.
        spoilt = {n for n in nodes if n.alien or (n.scale and "cost" in n.scale.shifts)}
        made = chain(session.counting.values(), session.held.values())
        session.take_back([arrival.run for arrival in made if arrival.node in spoilt], why)
        for node in spoilt:
            node.scale, node.pairs = None, []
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
            trials = yield from self._trials(node, sample)
            runs = [*session.log.results, *session.passed]
            if odd := {trial.run for trial in trials if trial.verdict == "odd"}.intersection(runs):
                last = max(odd, key=runs.index)
                # Runs that ended before this one may have started after it.
                sent = session.counting[last].sent if last in session.counting else 0
                later = runs[runs.index(last) + 1 :] if back > 1 else []
                return [*(run for run, a in session.counting.items() if a.ended >= sent), *later]
        return list(session.counting)

    def stop(self, evidence: str, doubtful: Sequence[Run] = ()) -> NoReturn:
        """Withdraw some results and all that are not yet kept, and raise TargetChanged."""
        session = self._session
        session.take_back([*doubtful, *session.held, *session.passed], "the target has changed")
        raise TargetChanged(
            f"The target has changed: {evidence}\nNo result that may come from the changed target "
            "was kept. Restore it and the same command carries on, or tune the new one in another "
            "folder with --out."
        )


def _agreements(trials: Sequence[Trial]) -> list[float]:
    """For every two runs on one instance: the gap between their old costs, times the new gap."""
    pairs = [(a, b) for a, b in combinations(trials, 2) if a.run.instance == b.run.instance]
    costs = ((a.costs, b.costs) for a, b in pairs if a.run.fidelity == b.run.fidelity)
    return [(a[0] - b[0]) * (a[1] - b[1]) for a, b in costs]
