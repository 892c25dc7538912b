"""Notices that the target is no longer the one that made the earlier results.

The test needs no model of the noise. Repeat a stored run a few times: if nothing has changed, the
stored cost is just one more draw, and is seldom the odd one out. A target has changed when the
stored cost is the odd one out for run after run, and no run's repeats speak against that.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NoReturn

from cluster_tune.engine.controls.baseline import (
    APART,
    Anchor,
    node_of,
    same,
    spread,
    tracks_the_clock,
)
from cluster_tune.engine.controls.disturbance import Disturbance
from cluster_tune.engine.controls.gate import Check
from cluster_tune.engine.controls.session import TimeShare, WorkerSession, in_words
from cluster_tune.errors import TargetChanged
from cluster_tune.runs import Result, Run

REPEAT = "a change"  # the purpose of these controls, as the log gives it
_SHARE = 0.008  # the share of the time for controls that nothing prompted
_ODD = 8  # runs with an odd stored cost that prove a change; three do if no other run agrees


def is_odd(stored: Result, repeats: Sequence[Result]) -> bool:
    """Whether a stored result is the odd one out among its run's repeats."""
    distance = min(spread([stored, repeat]) for repeat in repeats)
    return not any(same(stored, r) for r in repeats) and distance > APART * spread(repeats)


class Sameness:
    """Compares controls with their anchors, and learns whether the target repeats exactly."""

    def __init__(self, session: WorkerSession) -> None:
        self._session, self._gate, self._baseline = session, session.gate, session.baseline
        self.allowance = TimeShare(_SHARE)
        self.disturbance = Disturbance(session, self.allowance)
        # Looks into a node on which every run has one cost. `Failures` sets it.
        self.outage: Callable[[str, float], Check[None]]
        self.noisy = False  # whether repeats of one run have differed
        # How many of this session's results, and of all anchors, came before a control that agreed.
        self.vouched = self.trusted = 0

    def _old(self) -> list[Anchor]:
        return self._baseline.anchors[: self.trusted or 2 * _ODD]

    def anchor(self) -> Anchor:
        """An anchor from before any change.

        If possible it is not the default's, whose results a rebuilt target often keeps.
        """
        old, default = self._old(), self._session.job.space.default
        drawn = (self._baseline.rng.choice(old) for _ in range(2 * _ODD))
        return self._baseline.quick([a for a in drawn if a.run.calibration != default] or old)

    def anchor_in_turn(self, turn: int) -> Anchor:
        """As `anchor`, but every other time one of the first on an instance, each in its turn."""
        instances = list(self._baseline.by_instance.values())
        if turn % 2 or not instances:
            return self.anchor()
        return self._baseline.quick(instances[turn // 2 % len(instances)][:_ODD])

    def compare(self, anchors: Sequence[Anchor], node: str | None = None) -> Check[bool]:
        """Repeat some anchors. False if that told nothing, as in an outage."""
        kept, known = len(self._session.kept), len(self._baseline.anchors)
        results = yield from self.allowance.make([a.errand(node) for a in anchors], REPEAT)
        good = [(a, r) for a, r in zip(anchors, results, strict=True) if r and not r.failed]
        for anchor, result in good:
            yield from self.weigh(anchor, result, node or node_of(result))
        if good:
            self.vouched, self.trusted = kept, known
        return bool(good)

    def weigh(self, anchor: Anchor, result: Result, node: str) -> Check[None]:
        """Follow up a control that worked. Raises TargetChanged, or Disturbed."""
        if self._session.job.target.timed:
            return
        if same(anchor.result, result):
            self.disturbance.agreed(result)
            return
        again = yield from self.allowance.make_one(anchor.errand(node), REPEAT)
        if again is None or again.failed:
            return
        if same(again, result) or same(again, anchor.result):
            self.disturbance.agreed(again)
        timing = not same(again, result) and tracks_the_clock(anchor.result, result)
        if is_odd(anchor.result, [result, again]) and not timing:
            odd = yield from self._odd_ones(anchor, node)
            if odd is None:
                return
            if odd:
                with self._session.suspended():
                    yield from self._act_on(odd, node)
                return
        # A strange cost is more likely that of a brief outage than a sign of noise.
        self.noisy |= not self._baseline.is_strange(result, bar=1)
        self.disturbance.differed(anchor.run, [anchor.result, result, again])

    def _neighbours(self, anchor: Anchor) -> Iterator[Anchor]:
        """The anchors most likely to share its fate: on its instance, or made at about its time."""
        anchors = self._old()
        on_its_instance = self._baseline.by_instance[anchor.run.instance][:_ODD]
        at = next((i for i, other in enumerate(anchors) if other is anchor), 0)
        near = chain(
            *zip_longest(reversed(anchors[max(0, at - 99) : at]), anchors[at + 1 : at + 99])
        )
        alike = (a for a in on_its_instance if self._session.kept or a in anchors)
        ordered = (other for other in (anchor, *alike, *near) if other)
        return iter({other.run._replace(cap=None): other for other in ordered}.values())

    def _odd_ones(self, first: Anchor, node: str) -> Check[list[tuple[Anchor, Result]] | None]:
        """Repeat more runs. Gives those that prove a change, with their new results.

        That is none if the target is merely noisy, and None if a later control must decide.
        """
        odd: list[tuple[Anchor, Result]] = []
        agreed: list[Anchor] = []
        others, seen = self._neighbours(first), 0
        while len(odd) < _ODD and seen < _ODD * max(1, len(odd)):
            batch = list(islice(others, min(max(1, seen), _ODD)))
            if not batch:
                break
            seen += len(batch)
            firsts = yield from self.allowance.make([a.errand(node) for a in batch], REPEAT)
            pairs = [(a, r) for a, r in zip(batch, firsts, strict=True) if r and not r.failed]
            agreed += [a for a, r in pairs if same(a.result, r)]
            differ = [(a, r) for a, r in pairs if not same(a.result, r)]
            if not odd and agreed:  # the first one gave its stored cost after all
                return []
            more = yield from self.allowance.make([a.errand(node) for a, _ in differ] * 2, REPEAT)
            for i, (anchor, result) in enumerate(differ):
                repeats = [result, *(r for r in more[i :: len(differ)] if r and not r.failed)]
                if len(repeats) > 1 and not is_odd(anchor.result, repeats):
                    return []
                exact = all(same(result, repeat) for repeat in repeats)
                if len(repeats) > 1 and (exact or not tracks_the_clock(anchor.result, result)):
                    odd.append((anchor, result))
        whole = not any(anchor.run.instance == first.run.instance for anchor in agreed)
        alike = sum(anchor.run.instance == first.run.instance for anchor, _ in odd)
        if len(odd) < _ODD and not (len(odd) >= 3 and (not agreed or (whole and alike >= 3))):
            return [] if len(odd) < 2 else None
        return odd

    def _act_on(self, odd: Sequence[tuple[Anchor, Result]], node: str) -> Check[None]:
        """Stop the tuning, unless an outage or one node explains the change."""
        costs = {result.cost or 0 for _, result in odd}
        stored = {anchor.result.cost for anchor, _ in odd}
        if len(stored) == 1 and len(costs) > len(odd) / 2:  # the outage was then, and is over
            alike = [a.run for a in self._baseline.anchors if a.result.cost in stored]
            self._session.withdraw(alike, "they look like an outage's")
            return
        if len(costs) == 1 and len(stored) > 1:
            yield from self.outage(node, *costs)
            if node in self._gate.closed:
                return
        if len(costs) <= len(odd) / 2:
            yield from self.disturbance.test([anchor.run for anchor, _ in odd])
        if not (yield from self._drop_dissenters(*odd[0])):
            doubtful = yield from self._made_since_the_change(
                node, {a.run.instance for a, _ in odd}
            )
            anchor, result = odd[0]
            self.stop(
                f"{len(odd)} earlier runs now give other costs.\nThis one gave "
                f"{in_words(anchor.result)}, and now gives {in_words(result)}:\n"
                f"  {self._session.command(anchor.run)}",
                doubtful,
            )

    def _made_since_the_change(self, node: str, instances: set[str]) -> Check[list[Run]]:
        """The runs whose results may be the new target's.

        It steps back ever further, until it meets a result that the new target does not repeat.
        A control that agreed would prove nothing, since a change may spare some runs.
        """
        kept, results = self._session.kept, self._session.results
        late = [a for a in self._baseline.anchors if a.run.instance in instances]
        late, back = [anchor for anchor in reversed(late) if anchor.run in results], 1
        while back <= len(late):
            sample = self._baseline.rng.sample(late[back - 1 : 2 * back - 1], _ODD // 2)
            firsts = yield from self.allowance.make([a.errand(node) for a in sample], REPEAT)
            for anchor, result in zip(sample, firsts, strict=True):
                if result and not result.failed and not same(result, anchor.result):
                    again = yield from self.allowance.make_one(anchor.errand(node), REPEAT)
                    if again and not again.failed and is_odd(anchor.result, [result, again]):
                        # Runs that ended before this one may have started after it.
                        sent = next((a.sent for a in kept if a.run == anchor.run), 0)
                        runs = [a.run for a in kept if a.ended >= sent]
                        later = [*results][[*results].index(anchor.run) + 1 :]
                        return runs + later * (back > 1)
            back *= 2
        return [arrival.run for arrival in kept]

    def _drop_dissenters(self, anchor: Anchor, result: Result) -> Check[bool]:
        """Drop the nodes that have another target than most have, if the nodes do not agree."""
        session, nodes = self._session, self._gate.open_nodes
        if len(nodes) < 2:
            return False
        results = yield from self.allowance.make([anchor.errand(n) for n in nodes], REPEAT)
        sides = {
            node: same(there, anchor.result)
            for node, there in zip(nodes, results, strict=True)
            if there and (same(there, anchor.result) or same(there, result))
        }
        if len(set(sides.values())) < 2:
            return False
        slots: Counter[bool] = Counter()
        for node, side in sides.items():
            slots[side] += self._gate.nodes.get(node, 0)
        earlier = all(arrival.run != anchor.run for arrival in session.kept)
        most = earlier or slots[True] >= slots[False]  # an earlier session's target is the target
        there, here = (result, anchor.result) if most else (anchor.result, result)
        for node in (node for node, side in sides.items() if side != most):
            why = (
                f"a run gives {in_words(there)} there, and {in_words(here)} on other nodes. "
                "Its runs were repeated elsewhere."
            )
            session.drop(node, why)
            session.withdraw([a.run for a in session.kept if a.node == node], f"{node}: {why}")
        return True

    def stop(self, evidence: str, doubtful: Sequence[Run] = ()) -> NoReturn:
        """Withdraw some results, and raise TargetChanged."""
        self._session.withdraw(doubtful, "the target has changed")
        raise TargetChanged(
            f"The target has changed: {evidence}\nNo result that may come from the changed target "
            "was kept. Restore it and the same command carries on, or tune the new one in another "
            "folder with --out."
        )
