"""Notices that runs made at the same time disturb each other, as through a file of a fixed name.

The proof is to make a few runs alone and then together, round after round. That idles the machine,
so it waits for a cause. A cost that is only worse in company proves nothing: a clock may stop the
runs, and company slows them down.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import count, cycle, islice

from cluster_tune.engine.guard.gate import Arrival, Check
from cluster_tune.engine.guard.repeats import CRASHED, FAR, FEW, SEVERAL, Trial, distance
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.errors import Disturbed
from cluster_tune.runs import Result, Run

_PURPOSE = "a disturbance"
_ROUNDS = 12  # with an accident that never happens alone, which prove that company is its cause


def suspect(session: Session, trials: Sequence[Trial], tied: bool = False) -> None:
    """Plan a test if some repeat lay far off. Unless the runs were `tied`, it may be noise."""
    least = 0 if session.job.target.deterministic else session.record.span / FAR
    for trial in trials:
        if least < (far := max(distance(trial.original, r) for r in trial.repeats)) < math.inf:
            session.planned.setdefault(tied, test(session, trial, math.inf if tied else far / FAR))


def make_planned_tests(session: Session, closing: bool) -> Check[None]:
    """They wait until the tuning has gone on for long enough to pay for the idle slots."""
    record, results = session.record, len(session.record.results)
    many = closing and (FEW + 1) * sum(each.result.failed for each in record.results) > results
    if session.blips > (0 if many else max(FEW, results / FAR / 2)):
        session.planned.setdefault((session.blips.bit_length(), many), test(session, None))
    if closing or FEW * record.usual + record.longest <= max(2 * BRIEF, session.age / FAR):
        for planned in [*session.planned.values()]:
            yield from planned


def test(session: Session, first: Trial | None, noise: float = math.inf) -> Check[None]:
    """Raise Disturbed if runs do. It ends early if they vary by more than `noise` when alone."""
    record = session.record
    if record.anchors and session.gate.slots > 1:
        # Runs that read each other's parameters show it only if their calibrations differ.
        drawn = [first or record.quick(), *(record.quick() for _ in range(SEVERAL**2))]
        distinct = {a.run: a for a in (*{a.run.calibration: a for a in drawn}.values(), *drawn)}
        rounds = _rounds(session, [*islice(cycle(distinct.values()), FEW + 1)], noise)
        yield from session.gate.alone(None, _PURPOSE, BRIEF + 2 * record.longest, rounds)


def _rounds(session: Session, anchors: Sequence[Arrival | Trial], noise: float) -> Check[None]:
    nodes = sorted(session.gate.open_nodes, key=lambda node: -node.slots)
    slots = [node for node in nodes for _ in range(node.slots)]
    first: dict[Run, Result] = {}  # what each run first gave alone
    innocent, rounds = set[str](), Counter[str]()  # of each kind of accident
    for round_ in count(1) if nodes else ():
        alone = []
        for anchor in [*anchors[: round_ == 1], *anchors]:
            made = yield from session.test([(anchor, nodes[0])], _PURPOSE, 1)
            alone += [t._replace(original=first.setdefault(t.run, t.repeat)) for t in made]
            if not made or distance(alone[-1].original, alone[-1].repeat) > noise:
                return
        innocent.update(_accidents(session, alone))
        anchors = [*alone[-FEW:], alone[-FEW - 1]]  # each round has another order
        together = yield from session.test(zip(anchors, cycle(slots)), _PURPOSE, 1)
        here = [trial for trial in together if trial.node == nodes[0].name]
        for kind, trial in _accidents(session, here).items():
            rounds[kind] += kind not in innocent
            if rounds[kind] >= _ROUNDS:
                session.take_back(lambda each: each.sent >= 0, "runs disturbed each other")
                raise Disturbed(
                    "Runs that are made at the same time disturb each other.\n"
                    f"Alone, {session.show(trial, 'among others')}\nThe usual cause is a file with "
                    "a fixed name. Let the target write its files under $TMPDIR, which is each "
                    "run's own, or use --workers 1. None of these results was kept."
                )
        if round_ > 1 and all(FEW * rounds[kind] < round_ - 1 for kind in {*rounds} - innocent):
            return


def _accidents(session: Session, trials: Sequence[Trial]) -> dict[str, Trial]:
    """A run of one round that crashed, one that had another's cost, and one that did better."""
    found = {}
    for trial in trials:
        others = [other.repeat for other in trials if distance(other.original, trial.original)]
        if trial.repeat.status in CRASHED:
            found["crash"] = trial
        elif trial.costs and trial.verdict != "same":
            if not all(distance(trial.repeat, other) for other in others):
                found["twin"] = trial
            if (trial.costs[1] > trial.costs[0]) == session.job.target.maximise:
                found["better"] = trial
    return found
