"""Things that the user should hear of early: a cost that never changes, and a run that hangs."""

import math

from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, Anchor, distance
from cluster_tune.engine.guard.session import Session
from cluster_tune.space import text

_NOTICEABLE = 5.0  # seconds before which no run is called slow


class ConstantCost:
    """Says so if no calibration has made a difference to the cost, and takes that back later."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._varies, self._seen, self._comparisons = False, 0, 0
        self._first: dict[tuple[object, ...], Anchor] = {}  # by instance, seed and fidelity

    def tell(self, closing: bool = False) -> None:
        session, anchors = self._session, self._session.record.anchors
        for run, result in () if self._varies else anchors[self._seen :]:
            key = run.instance, run.seed, run.fidelity
            first = self._first.setdefault(key, Anchor(run, result))
            self._varies |= distance(result, first.result) > 0
            self._comparisons += first.run.calibration != run.calibration
        self._seen, costs, ties = len(anchors), session.record.costs, session.record.ties
        advice = (
            "Check with `cluster-tune try` that the right number is read, and that the "
            "parameters reach the target."
        )
        if len(costs) == 1 and ties >= (1 if closing else SEVERAL + FEW):
            given = f"every run has given {next(iter(costs)):.10g}"
            session.notice("cost", f"The cost never changes: {given}. {advice}")
        elif not self._varies and self._comparisons >= 2 * FAR:
            given = "on each instance, all have given the same cost"
            session.notice(
                "cost", f"The cost never changes with the calibration: {given}. {advice}"
            )
        elif session.notices.pop("cost", None):
            session.say("The cost has now changed after all.")


class SlowRuns:
    """Names a needed run that has taken far longer than every finished one."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._named_at = 0.0  # the age of the last one that was named in the log

    def look(self) -> None:
        session, gate, record = self._session, self._session.gate, self._session.record
        factor = FAR if record.results > FEW else FEW * FAR
        long = max(_NOTICEABLE, factor * record.longest) if record.results else math.inf
        cutoff, named, session.slow_run = session.job.target.cutoff, session.slow_run, None
        if cutoff and cutoff < 2 * long:
            return
        for flight in gate.flights.values():
            age, run = gate.now - flight.since, flight.runs[0]
            if age < long:
                return
            if run in gate.needed and not flight.errand:
                values = session.job.space.named(run.calibration).items()
                session.slow_run = (
                    f"A run on {flight.node.name} has taken {age:.0f} s so far, and the "
                    f"longest other took {record.longest:.3g} s: "
                    f"{' '.join(f'{name}={text(value)}' for name, value in values)} on instance "
                    f"{run.instance} with seed {run.seed}. "
                    + (f"The cutoff is {cutoff:g} s." if cutoff else "No `cutoff` will stop it.")
                )
                if not named or age > FAR * self._named_at:
                    self._named_at = age
                    session.say(f"{session.slow_run} Its command: {session.command(run)}")
                return
