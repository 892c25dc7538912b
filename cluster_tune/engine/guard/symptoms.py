"""Things that the user should hear of early: a cost that never changes, and a run that hangs."""

import math

from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, Anchor, distance
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.space import text


class Symptoms:
    def __init__(self, session: Session) -> None:
        self._session, self._record = session, session.record
        self._varies, self._seen, self._comparisons = False, 0, 0
        self._first: dict[tuple[object, ...], Anchor] = {}  # by instance, seed and fidelity
        self._named_at = 0.0  # the age of the last slow run that was named in the log

    def tell_constant_cost(self, closing: bool) -> None:
        """Say so if no calibration has made a difference to the cost, and take that back later."""
        session, record, given = self._session, self._record, None
        for run, result in record.anchors[self._seen :]:
            if self._varies:
                break
            first = self._first.setdefault((*run[1:3], run.fidelity), Anchor(run, result))
            self._varies |= distance(result, first.result) > 0
            self._comparisons += first.run.calibration != run.calibration
        self._seen = len(record.anchors)
        tied = {a.run.calibration for a in record.tied[:1000]} if len(record.by_cost) == 1 else ()
        if len(tied) > (1 if closing or self._comparisons >= 2 * FAR else SEVERAL + FEW):
            given = f": every run has given {next(iter(record.by_cost)):.10g}"
        elif not self._varies and self._comparisons >= 2 * FAR:
            given = " with the calibration: on each instance, all have given the same cost"
        if given:
            advice = "that the right number is read, and that the parameters reach the target"
            session.notice(
                "cost", f"The cost never changes{given}. Check with `cluster-tune try` {advice}."
            )
        elif session.notices.pop("cost", None):
            session.say("The cost has now changed after all.")

    def tell_slow_run(self) -> None:
        """Name a needed run that has taken far longer than every finished one."""
        session, gate, record = self._session, self._session.gate, self._record
        factor = FAR if record.results > FEW else FEW * FAR
        long = max(FAR * BRIEF / 2, factor * record.longest) if record.results else math.inf
        cutoff, named, session.slow_run = session.job.target.cutoff, session.slow_run, None
        needed = (f for f in gate.flights.values() if f.runs[0] in gate.needed and not f.purpose)
        flight = next(needed, None) if not cutoff or cutoff >= 2 * long else None
        if flight and (age := gate.now - flight.since) >= long:
            run = flight.runs[0]
            values = session.job.space.named(run.calibration).items()
            session.slow_run = (
                f"A run on {flight.node.name} has taken {age:.0f} s so far, and the longest other "
                f"took {record.longest:.3g} s: {' '.join(f'{k}={text(v)}' for k, v in values)} "
                f"on instance {run.instance} with seed {run.seed}. "
                + (f"The cutoff is {cutoff:g} s." if cutoff else "No `cutoff` will stop it.")
            )
            if not named or age > FAR * self._named_at:
                self._named_at = age
                session.say(f"{session.slow_run} Its command: {session.command(run)}")
