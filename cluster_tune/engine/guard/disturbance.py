"""Notices that runs made at the same time disturb each other, as through a file of a fixed name.

The proof is to make a few runs alone and then together, round after round. That idles the machine,
so it waits for a cause. A cost that is only worse in company proves nothing: a clock may stop the
runs, and company slows them down.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import count, cycle, islice

from cluster_tune.engine.guard.gate import Check, Until
from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, Anchor, Trial, crashed, distance
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.errors import Disturbed
from cluster_tune.runs import Result, Run

_PURPOSE = "a disturbance"
_ROUNDS = 12  # with an accident that never happens alone, which prove that company is its cause


class Disturbance:
    """Follows the signs of runs that disturb each other, and raises Disturbed if they do."""

    def __init__(self, session: Session) -> None:
        self._session, self._gate, self._record = session, session.gate, session.record
        self._signs: dict[str, tuple[Anchor, float]] = {}  # a run whose repeat lay so far off
        self._tested: set[object] = set()

    def differed(self, sign: str, trials: Sequence[Trial]) -> None:
        least = 0 if self._session.job.target.deterministic else self._record.span / FAR
        for run, original, _, repeats in trials:
            if least < (far := max(distance(original, repeat) for repeat in repeats)) < math.inf:
                self._signs[sign] = Anchor(run, original), far

    def due(self, closing: bool) -> Check[None]:
        """Make the test, if there is a new cause for it. When `closing`, idling costs nothing."""
        session, record = self._session, self._record
        many = closing and (FEW + 1) * record.failures > record.results
        blips = session.blips.bit_length(), many
        if session.blips > (0 if many else max(FEW, record.results / FAR / 2)):
            yield from self._test_once(blips, None, math.inf)
        spare = max(2 * BRIEF, (self._gate.now - session.began) / FAR)
        if closing or FEW * record.usual + record.longest <= spare:
            for sign, (suspect, far) in list(self._signs.items()):
                yield from self._test_once(sign, suspect, math.inf if sign == "ties" else far / FAR)

    def _test_once(self, sign: object, suspect: Anchor | None, noise: float) -> Check[None]:
        if sign not in self._tested:
            self._tested.add(sign)
            yield from self.test(suspect, noise)

    def test(self, suspect: Anchor | None, noise: float = math.inf) -> Check[None]:
        """Make some runs alone and together. It ends if they vary by more than `noise` alone."""
        record = self._record
        yield Until(lambda: self._gate.open_nodes)
        if record.anchors and self._gate.slots > 1:
            # Runs that read each other's parameters show it only if their calibrations differ.
            drawn = [suspect or record.quick(), *(record.quick() for _ in range(SEVERAL**2))]
            distinct = {a.run: a for a in (*{a.run.calibration: a for a in drawn}.values(), *drawn)}
            rounds = self._rounds([*islice(cycle(distinct.values()), FEW + 1)], noise)
            yield from self._gate.alone(None, _PURPOSE, BRIEF + 2 * record.longest, rounds)

    def _rounds(self, anchors: list[Anchor], noise: float) -> Check[None]:
        session, first = self._session, dict[Run, Result]()  # what each run first gave alone
        nodes = sorted(self._gate.open_nodes, key=lambda node: -node.slots)
        slots = [node for node in nodes for _ in range(node.slots)]
        innocent, rounds = set[str](), Counter[str]()
        for round_ in count(1) if nodes else ():
            trials = []
            for anchor in [*anchors[: round_ == 1], *anchors]:
                made = yield from session.test([(anchor, nodes[0])], _PURPOSE, 1)
                if (
                    not made
                    or distance(first.setdefault(anchor.run, made[0].repeat), made[0].repeat)
                    > noise
                ):
                    return
                trials += made
            innocent.update(self._accidents(trials, first))
            anchors = [*anchors[1:], anchors[0]]
            trials = yield from session.test(zip(anchors, cycle(slots)), _PURPOSE, 1)
            here = [trial for trial in trials if trial.node == nodes[0].name]
            for kind, trial in self._accidents(here, first).items():
                rounds[kind] += kind not in innocent
                if rounds[kind] >= _ROUNDS:
                    session.take_back(
                        [*session.counting, *session.held], "runs disturbed each other"
                    )
                    raise Disturbed(
                        "Runs that are made at the same time disturb each other.\n"
                        f"Alone, {session.show(trial, 'among others')}\n"
                        "The usual cause is a file with a fixed name. Let the target write its "
                        "files under $TMPDIR, which is each run's own, or use --workers 1. None "
                        "of these results was kept."
                    )
            if round_ > 1 and all(FEW * rounds[kind] < round_ - 1 for kind in {*rounds} - innocent):
                return

    def _accidents(self, trials: Sequence[Trial], first: dict[Run, Result]) -> dict[str, Trial]:
        """A run of one round that crashed, one that had another's cost, and one that did better."""
        trials, found = [trial._replace(original=first[trial.run]) for trial in trials], {}
        for trial in trials:
            others = [other.repeat for other in trials if distance(other.original, trial.original)]
            if crashed(trial.repeat):
                found["crash"] = trial
            elif trial.costs and trial.verdict != "same":
                if not all(distance(trial.repeat, other) for other in others):
                    found["twin"] = trial
                if (trial.costs[1] > trial.costs[0]) == self._session.job.target.maximise:
                    found["better"] = trial
        return found
