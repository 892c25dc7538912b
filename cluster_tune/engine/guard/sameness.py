"""Finds out whether a node still runs the target that made the earlier results.

If the stored costs are odd for run after run, and neither an outage, the machine's speed nor one
node explains that, the target has changed.
"""

import math
from collections.abc import Sequence
from itertools import chain, combinations, count, islice, zip_longest
from typing import NoReturn

from cluster_tune.engine.guard import disturbance, outages
from cluster_tune.engine.guard.gate import Arrival, Check, Node
from cluster_tune.engine.guard.repeats import FEW, SEVERAL, Trial, distance, in_words
from cluster_tune.engine.guard.session import Session
from cluster_tune.errors import TargetChanged

BATCHES = (2, 2, 2, 4, 4, 8, 8, 8)  # the controls that a sequential test makes at a time


class Sameness:
    """Sets controls against the stored costs, and raises TargetChanged."""

    def __init__(self, session: Session) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._ties = 2  # so many results with one cost are looked at
        self._turns = count()

    def routine(self, node: Node, size: int) -> Check[None]:
        """Controls that nothing has prompted: of early runs, on one instance after another."""
        instances = [*self._record.by_instance.values()]
        chosen = [instances[turn % len(instances)] for turn in islice(self._turns, size)]
        anchors = [self._record.quick(own[: len(own) // FEW + 1]) for own in chosen]
        yield from self.follow_up(node, (yield from self.repeat(node, anchors)))

    def look_at_ties(self, node: Node, closing: bool) -> Check[None]:
        """Runs that share a cost may have met an outage, or read each other's file.

        Costs may also be few by nature. So the first needs other ties to be rare, and the second
        needs these runs to have overlapped.
        """
        session, record, tied = self._session, self._record, self._record.tied[:]
        varied, early = len(record.by_cost) > SEVERAL, record.anchors[:SEVERAL]
        measured = session.job.target.program.cost in ("cpu-time", "wall-time")
        if measured or len(tied) < self._ties or not (varied or closing):
            return
        first, last, groups = tied[0], tied[-1], record.by_cost.values()
        shared = sum(own[0].run.calibration != own[-1].run.calibration for own in groups)
        rare = varied and FEW * (shared - 1) < len(groups)
        overlapped = first.sent != last.sent <= first.ended
        node = last.node if last.node.is_open else node
        self._ties, trials = (FEW + 1) * len(tied), list[Trial]()
        is_new = rare and first not in early
        lasts = is_new and (yield from outages.fails(session, node, last.result, early))
        if not lasts and (rare or overlapped):
            trials = yield from session.test([(anchor, node) for anchor in tied[-2:]], "a tie")
        odd = [trial.verdict for trial in trials] == ["odd", "odd"]
        if lasts or (rare and odd and not all(trial.is_variant for trial in trials)):
            session.take_back(lambda a: not distance(a.result, last.result), "an outage's cost")
            self._ties = 2
        else:
            disturbance.suspect(session, trials, tied=overlapped)

    def repeat(self, node: Node, anchors: Sequence[Arrival]) -> Check[list[Trial]]:
        """Repeat some anchors on a node, and give the trials that say something of its costs."""
        trials = yield from self._session.test([(anchor, node) for anchor in anchors], "a change")
        disturbance.suspect(self._session, [trial for trial in trials if trial.verdict == "noise"])
        return [trial for trial in trials if self._record.is_sound(trial) and node.is_open]

    def follow_up(self, node: Node, made: Sequence[Trial]) -> Check[None]:
        """A sequential test: each odd run speaks for a change, and each noisy one twice against.

        It repeats the runs most likely to share an odd one's fate: on its instance, or early.
        """
        if not (first := next((trial for trial in made if trial.verdict == "odd"), None)):
            return
        trials, record = [first], self._record
        own = record.by_instance.get(first.run.instance, [])[: 2 * SEVERAL]
        mixed = chain(*zip_longest(own[::2], own[1::2], record.anchors[: SEVERAL**2]))
        fellows = iter({a.run: a for a in mixed if a and a.run != first.run}.values())
        for size in BATCHES:
            trials += yield from self.repeat(node, list(islice(fellows, size)))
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
            self._session.planned.setdefault(node, self.follow_up(node, [first]))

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
            yield from outages.fails(session, node, first.repeat)
        elif not self._is_speed(odd) and not (yield from self._send_dissenters_away(first)):
            yield from disturbance.test(session, first)
            since = yield from self._changed_at(node, {trial.run.instance for trial in odd})
            self.stop(f"of {len(odd)} runs with other costs, {session.show(first, 'now')}", since)

    def _send_dissenters_away(self, odd: Trial) -> Check[bool]:
        """If the nodes disagree on a run, those go away that have another target than most."""
        session, nodes = self._session, self._gate.open_nodes
        everywhere = [(odd, node) for node in nodes if nodes[1:]]
        trials = yield from session.test(everywhere, "a change", 1)
        votes = {t.node: t.repeat for t in trials if t.costs}
        old = {n for n, r in votes.items() if distance(r, odd.original) < distance(r, odd.repeat)}
        origin = next((a for a in self._record.anchors if a.result is odd.original), None)
        if not (origin and old and votes.keys() - old):
            return not origin  # another check has settled it meanwhile
        as_before = sum(node.slots * (node.name in old) for node in nodes)
        # An earlier session's target is the target.
        most = origin.sent < 0 or 2 * as_before >= sum(node.slots for node in nodes)
        wrong, right = (odd.repeat, odd.original) if most else (odd.original, odd.repeat)
        why = f"a run gives {in_words(wrong)} there, and {in_words(right)} on other nodes"
        for node in (node for node in nodes if node.name in votes and (node.name in old) != most):
            node.alien, node.scale, node.trials = True, None, []
            outages.send_away(session, node, wrong, [Arrival(odd.run, right)])
            session.notice(node.name, f"{node.name} is dropped, and its runs are repeated: {why}.")
        session.take_back(lambda arrival: arrival.node.alien, why)
        return True

    def _changed_at(self, node: Node, instances: set[str]) -> Check[int]:
        """The ticket from which on results may be the new target's.

        It steps back ever further, until it meets a result that the new target does not repeat.
        A control that agreed would prove nothing, since a change may spare some runs.
        """
        late = [a for a in reversed(self._record.anchors) if a.run.instance in instances]
        for back in (2**n for n in range(len(late).bit_length())):
            sample = self._record.rng.sample(late[back - 1 : 2 * back - 1], FEW + 1)
            trials = yield from self.repeat(node, sample)
            odd = {trial.run for trial in trials if trial.verdict == "odd"}
            if last := next((anchor for anchor in late if anchor.run in odd), None):
                # If even the newest is old, the change came after the earlier sessions.
                return last.sent if back > 1 else max(0, last.sent)
        return 0

    def stop(self, evidence: str, since: float = math.inf) -> NoReturn:
        """Withdraw the results `since` a ticket and all not yet kept, and raise TargetChanged."""
        kept = self._session.log.results
        self._session.take_back(
            lambda a: a.ended >= since or a.run not in kept, "the target has changed"
        )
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
