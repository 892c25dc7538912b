"""Things that the user should hear of early: a cost that never changes, and a run that hangs."""

import math

from cluster_tune.engine.controls.baseline import given_cost
from cluster_tune.engine.controls.session import WorkerSession
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, text

# The cost is called constant after so many calibrations and results with one cost, or after so many
# comparisons of two calibrations on one instance and seed that show no difference.
_CALIBRATIONS, _RESULTS, _COMPARISONS = 4, 10, 20
# A run is slow once it has taken so many times as long as any other, and so many seconds.
_FAR_LONGER, _NOTICEABLE = 10, 5.0


class ConstantCost:
    """Says so if no calibration has made a difference to the cost, and takes that back later."""

    def __init__(self, session: WorkerSession) -> None:
        self._session = session
        self._varies = False
        self._first: dict[tuple[str, int], tuple[Calibration, float]] = {}  # by instance and seed
        self._calibrations: set[Calibration] = set()
        self._costs: set[float] = set()
        self._results = self._comparisons = 0

    def add(self, run: Run, result: Result) -> None:
        cost = given_cost(result)
        if self._varies or cost is None:
            return
        calibration, first = self._first.setdefault(
            (run.instance, run.seed), (run.calibration, cost)
        )
        self._varies = cost != first
        self._comparisons += calibration != run.calibration
        self._results += 1
        self._calibrations.add(run.calibration)
        self._costs.add(cost)

    def tell(self, closing: bool = False) -> None:
        session, said = self._session, "cost" in self._session.notices
        if self._varies and not said:
            return
        enough = len(self._calibrations) >= _CALIBRATIONS and self._results >= _RESULTS
        if len(self._costs) == 1 and (enough or (closing and len(self._calibrations) > 1)):
            session.notice(
                "cost",
                f"The cost never changes: every run has given {next(iter(self._costs)):.10g}. "
                "Check with `cluster-tune try` that the right number is read, and that the "
                "parameters reach the target.",
            )
        elif not self._varies and self._comparisons >= _COMPARISONS:
            session.notice(
                "cost",
                "The cost never changes with the calibration: on each instance, all have given "
                "the same cost. Check with `cluster-tune try` that the right number is read, and "
                "that the parameters reach the target.",
            )
        elif said:
            del session.notices["cost"]
            session.say("The cost has now changed after all.")


class SlowRuns:
    """Names a needed run that has taken far longer than every finished one."""

    def __init__(self, session: WorkerSession) -> None:
        self._session = session
        self._named_at = 0.0  # the age of the last one that was named in the log

    def look(self) -> None:
        session, gate, baseline = self._session, self._session.gate, self._session.baseline
        factor = _FAR_LONGER if baseline.results >= 5 else 5 * _FAR_LONGER
        long = max(_NOTICEABLE, factor * baseline.longest) if baseline.results else math.inf
        cutoff, named, session.slow_run = session.job.target.cutoff, session.slow_run, None
        if cutoff and cutoff < 2 * long:
            return
        for flight in gate.flights.values():
            age, run = gate.now - flight.since, flight.runs[0]
            if age < long:
                return
            if run in gate.needed:
                values = session.job.space.named(run.calibration).items()
                session.slow_run = (
                    f"A run on {flight.node} has taken {age:.0f} s so far, and the "
                    f"longest other took {baseline.longest:.3g} s: "
                    f"{' '.join(f'{name}={text(value)}' for name, value in values)} on instance "
                    f"{run.instance} with seed {run.seed}. "
                    + (f"The cutoff is {cutoff:g} s." if cutoff else "No `cutoff` will stop it.")
                )
                if not named or age > 10 * self._named_at:
                    self._named_at = age
                    session.say(f"{session.slow_run} Its command: {session.command(run)}")
                return
