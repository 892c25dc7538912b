"""The engine's one view of the control runs."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain

from cluster_tune.engine.controls.baseline import Anchor, Baseline
from cluster_tune.engine.controls.failures import Failures
from cluster_tune.engine.controls.gate import Arrival, Check, Gate, GatedDispatcher, Until
from cluster_tune.engine.controls.sameness import Sameness
from cluster_tune.engine.controls.session import WorkerSession
from cluster_tune.engine.controls.speeds import Speeds
from cluster_tune.engine.controls.symptoms import ConstantCost, SlowRuns
from cluster_tune.engine.controls.waiting_room import WaitingRoom
from cluster_tune.engine.log import Log
from cluster_tune.execution.executor import Executor
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run

# Given some instances' names, it says which file of theirs or of the target has changed, if any.
Changed = Callable[[Iterable[str]], str | None]

_BETWEEN = 0.5  # seconds, at least, from one routine control to the next
_BRIEF = 1.0  # seconds; a control this short is made at the end whatever the allowance
_EARLY_RUNS = 150  # from so many runs on, a tuning counts as long
_STAT_SHARE = 0.02  # of the client's time, at most, goes into looking at files


class Controls:
    """Stands between the engine and the executor, and lets only trustworthy results through."""

    def __init__(
        self,
        job: Job,
        log: Log,
        executor: Executor,
        withdraw: Callable[[Sequence[Run], str], None],
        say: Callable[[str], None],
        changed: Changed | None = None,
        enabled: bool = True,
    ) -> None:
        """If not `enabled`, no control is made, and every result passes."""
        self._log, self._on_withdrawal, self._changed = log, withdraw, changed
        self._enabled = enabled
        self._gate = gate = Gate(executor, self._control_ended)
        self.dispatcher, self.baseline = GatedDispatcher(gate), Baseline(job)
        self.session = session = WorkerSession(
            job, log.results, gate, self.baseline, say, self._withdraw, gate.now
        )
        self._sameness, self._constant = Sameness(session), ConstantCost(session)
        self._speeds = Speeds(session, self._sameness.allowance, self._pass)
        self._failures = Failures(session, self._sameness, self._speeds.admit)
        self._slow_runs = SlowRuns(session)
        self._room = WaitingRoom(session, log, self._sameness.allowance)
        gate.adapt = self._speeds.adapt
        self._passed: dict[Run, Arrival] = {}  # fit to keep, once nothing holds them back
        self._routines = 0  # checks under way that must end before the work is finished
        self._next_routine = self._next_stat = 0.0
        self._stat_seconds = deque([0.0], maxlen=5)  # the least of them leaves out hiccups
        self._turn = 0  # routine controls so far, which take turns between purposes and instances
        self._closed_at = -1  # the results of this session, when the last checks were begun
        self._learn()
        self._sameness.trusted = len(self.baseline.anchors)
        if enabled and self.baseline.anchors and not job.target.timed:
            self._begin(self._compare_with_the_past())
        if enabled:
            self._begin(self._room.take_up(self._failures.admit))

    def holds(self, run: Run) -> bool:
        """Whether a run has a result that is being looked into, so that it must not be sent."""
        held = (self._failures.held, self._speeds.held, self._passed, self._room.earlier)
        return any(run in runs for runs in held if runs)

    @property
    def holding(self) -> bool:
        return bool(self._failures.held or self._speeds.held or self._passed or self._room.earlier)

    def abandon(self) -> None:
        """Withdraw every result that waits, since the set-up that made it is not to be trusted."""
        self._room.keep_only(lambda run: False)

    def tend(self, needed: Collection[Run], share: float) -> None:
        """Give the controls their slots. `share` is how much of the work is done."""
        self._gate.needed = needed
        if self._enabled and self._gate.now >= self._next_routine:
            self._next_routine = self._gate.now + _BETWEEN
            self._slow_runs.look()
            self._constant.tell()
            if self.baseline.anchors and self._gate.open_nodes and not self._routines:
                self._begin(self._sameness.disturbance.due(closing=False) or self._routine(share))
        self._gate.tend()

    def collect(self, timeout: float) -> list[tuple[Run, Result]]:
        """Wait for results, and give those that may be kept now."""
        gate = self._gate
        ready = self._passed and not self.session.embargoes
        for _ in self.dispatcher.collect(min(timeout, 0.01) if ready else timeout):
            pass  # the gate has the same results, and knows where they were made
        arrivals, gate.arrivals = gate.arrivals, []
        if not self._enabled:
            for arrival in arrivals:
                self.baseline.add(arrival.run, arrival.result)
            return [(arrival.run, arrival.result) for arrival in arrivals]
        self._room.keep_only(self.holds)
        for arrival in arrivals:
            self._sameness.allowance.earn(arrival.result.wall_seconds)
            self._failures.audits.earn(arrival.result.wall_seconds)
            self._sameness.disturbance.watch(arrival)
            self._failures.admit(arrival)
        gate.tend()
        for arrival in arrivals if self.holding else ():
            # One that has passed usually waits only a moment, for a look at the target's files.
            briefly = arrival.run in self._passed and not self.session.embargoes
            if self.holds(arrival.run) and not briefly:
                self._room.enter(arrival)
        return self._keep()

    def flush(self) -> list[tuple[Run, Result]]:
        """The results that wait only for the next look at the target's files."""
        self._next_stat = 0
        self._room.keep_only(self.holds)
        return self._keep()

    def finish(self) -> bool:
        """Make the last checks, when no run is needed any more. True once they are over."""
        kept = len(self.session.kept)
        if self._enabled and not self._routines and self._closed_at != kept:
            self._closed_at = kept
            self._begin(self._close())
        self._gate.needed = ()
        self._gate.tend()
        return not (self._routines or self._failures.auditing or self.session.embargoes)

    def _learn(self) -> None:
        """Build the baseline anew from the results that count."""
        self.baseline.forget()
        passed = (arrival[:2] for arrival in self._passed.values())
        for run, result in chain(self._log.results.items(), passed):
            self.baseline.add(run, result)
            self._constant.add(run, result)

    def _pass(self, arrival: Arrival) -> None:
        if arrival.run not in self._log.results and arrival.run not in self._passed:
            self._passed[arrival.run] = arrival
            self.baseline.add(arrival.run, arrival.result)
            self._constant.add(arrival.run, arrival.result)

    def _keep(self) -> list[tuple[Run, Result]]:
        """The results that have passed, if the target's files are still what they were."""
        if self.session.embargoes or not self._passed:
            return []
        if self._changed:
            began = time.monotonic()
            if began < self._next_stat and self._gate.flights:  # an idle machine must not wait
                return []
            if change := self._changed({run.instance for run in self._passed}):
                self._sameness.stop(f"{change}.")
            self._stat_seconds.append(time.monotonic() - began)
            self._next_stat = began + min(_BETWEEN, min(self._stat_seconds) / _STAT_SHARE)
        passed, self._passed = self._passed.values(), {}
        kept = [arrival for arrival in passed if arrival.node not in self._gate.dropped]
        self.session.kept += kept
        return [(arrival.run, arrival.result) for arrival in kept]

    def _withdraw(self, runs: Sequence[Run], why: str) -> None:
        unkept = [self._passed.pop(run) for run in set(runs) if run in self._passed]
        logged = [run for run in dict.fromkeys(runs) if run in self._log.results]
        if logged:
            self._on_withdrawal(logged, why)
            self.session.kept = [a for a in self.session.kept if a.run in self._log.results]
            self._sameness.vouched = max(0, self._sameness.vouched - len(logged))
        if logged or unkept:
            self._learn()

    def _control_ended(self, control: Arrival, purpose: str) -> None:
        self._log.control(control.run, control.result, purpose)
        self.dispatcher.busy_seconds += control.result.wall_seconds
        self._failures.control_ended(control, purpose)

    def _begin(self, check: Check[object] | None) -> None:
        def routine(check: Check[object]) -> Check[None]:
            yield from check
            self._routines -= 1

        if check:
            self._routines += 1
            self._gate.start(routine(check))

    def _price(self, anchor: Anchor) -> float:
        return anchor.result.wall_seconds * (2 if self._sameness.noisy else 1)

    def _routine(self, share: float) -> Check[object] | None:
        """A control that nothing has prompted, if the allowance pays for it."""
        session, sameness, usual = self.session, self._sameness, self.baseline.usual
        unchecked = len(session.kept) - sameness.vouched
        # In a long tuning, the first control does not wait until the allowance can pay for it.
        early = not self._turn and unchecked >= self._gate.slots > 1
        on_credit = early and self.baseline.results >= _EARLY_RUNS * share
        if not unchecked or not (on_credit or sameness.allowance.left >= usual):
            return None
        self._turn += 1
        if session.job.target.timed:
            return self._speeds.due()
        nodes = self._gate.open_nodes
        speed = self._speeds.due() if self._turn % 2 else None
        return speed or sameness.compare(
            [sameness.anchor_in_turn(self._turn)], self.baseline.rng.choice(nodes)
        )

    def _compare_with_the_past(self) -> Check[None]:
        """On carrying on, keep nothing until some early and late runs have been repeated."""
        anchors = self.baseline.anchors
        chosen = [self._sameness.anchor(), self.baseline.quick(anchors[-3:])]
        for _ in range(6):
            extra = self.baseline.quick()
            price = sum(anchor.result.wall_seconds for anchor in (*chosen, extra))
            if price <= max(_BRIEF * (len(chosen) < 3), self.baseline.seconds / 200):
                chosen.append(extra)
        distinct = list({anchor.run.calibration: anchor for anchor in chosen}.values())
        self.session.embargoes += 1
        while self.baseline.anchors and not (yield from self._sameness.compare(distinct)):
            yield Until(self._gate.now + _BETWEEN)
            distinct = [self._sameness.anchor()]
        self.session.embargoes -= 1

    def _close(self) -> Check[None]:
        """The checks that are made when the work is done."""
        session, sameness = self.session, self._sameness
        self._constant.tell(closing=True)
        self._failures.outages.name_the_closed()
        session.slow_run = None
        yield from self._failures.last_look()
        if self.baseline.anchors and not session.job.target.timed:
            anchor = self._sameness.anchor()
            worth = len(session.kept) - sameness.vouched > 3
            # Made alone, it also shows whether repeats that differed did so only in company.
            doubt = sameness.disturbance.suspect is not None and self._gate.slots > 1
            most = max(_BRIEF, session.elapsed / (10 if doubt else 50))
            if (worth or doubt) and self._price(anchor) <= most:
                yield from sameness.compare([anchor])
        yield from sameness.disturbance.due(closing=True) or ()
        yield from self._failures.review.look_back()
