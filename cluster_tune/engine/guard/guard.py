"""The engine's one view of the guard."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence

from cluster_tune.engine.dispatch import Dispatcher
from cluster_tune.engine.guard.disturbance import Disturbance
from cluster_tune.engine.guard.gate import Arrival, Check, Gate, Until, node_of
from cluster_tune.engine.guard.health import Health
from cluster_tune.engine.guard.killers import Killers
from cluster_tune.engine.guard.record import Record
from cluster_tune.engine.guard.repeats import FEW, SEVERAL, Anchor, given_cost
from cluster_tune.engine.guard.sameness import Sameness
from cluster_tune.engine.guard.session import BRIEF, SHARE, Session
from cluster_tune.engine.guard.symptoms import ConstantCost, SlowRuns
from cluster_tune.execution.executor import Workers
from cluster_tune.execution.losses import Losses
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.store.ledger import Ledger

# Given some instances' names, it says which file of theirs or of the target has changed, if any.
Changed = Callable[[Iterable[str]], str | None]


class Guard:
    """Stands between the engine and the workers, and lets only trustworthy results through."""

    def __init__(
        self,
        job: Job,
        log: Ledger,
        workers: Workers,
        withdraw: Callable[[Sequence[Run], str], None],
        say: Callable[[str], None],
        changed: Changed | None = None,
        losses: Losses | None = None,
        enabled: bool = True,
    ) -> None:
        """If not `enabled`, no control is made, and every result passes."""
        self._changed, self._enabled = changed, enabled
        self._gate = gate = Gate(workers, losses, self._control_ended)
        gate.keeps_twins_apart = job.target.program.is_wrapper
        self.dispatcher, self.record = Dispatcher(gate), Record(job)
        self.session = session = Session(job, log, gate, self.record, say, withdraw, gate.now)
        session.recall()
        session.allowance = min(SHARE * self.record.seconds, SEVERAL * self.record.usual)
        self._disturbance = Disturbance(session)
        self._health = Health(session, lambda sound: self._sameness.admit(sound))
        self._sameness: Sameness = Sameness(session, self._health, self._disturbance)
        self._killers = losses and Killers(session, losses, self._admit)
        self._constant, self._slow_runs = ConstantCost(session), SlowRuns(session)
        self._next_round = self._next_look = 0.0
        self._in_round = False
        self._checked = 0  # the results of this session before the last routine control
        self._closed_at = -1  # and before the last checks at the end
        earlier = [
            Arrival(run, result, gate.node(node_of(result)))
            for run, result in log.held.items()
            if run.instance in job.instances
        ]
        if earlier and enabled:
            session.held.update((arrival.run, arrival) for arrival in earlier)
            session.start(self._take_up(earlier))

    def holds(self, run: Run) -> bool:
        """Whether a run must not be sent now: it has a result in doubt, or must wait."""
        if run in self.session.held or run in self.session.passed:
            return True
        home = self._gate.home(run)
        return bool((home and not home.free) or (self._killers and self._killers.takes(run)))

    def tend(self, needed: Collection[Run]) -> None:
        """Let the checks go on, and give them their slots."""
        session, gate = self.session, self._gate
        gate.needed = needed
        if self._enabled and self.record.anchors and needed:
            is_test = next(iter(needed)).repeat > 0 and session.job.target.timed
            for node in () if is_test else gate.open_nodes:
                if node.scale is None:
                    self._sameness.meet(node)
        if self._enabled and gate.now >= self._next_round:
            self._next_round = gate.now + BRIEF / 2
            self._slow_runs.look()
            self._constant.tell()
            if not self._in_round and len(session.kept) != self._closed_at:
                self._in_round = True
                session.start(self._round(closing=False))
        gate.tend()

    def collect(self, timeout: float) -> list[tuple[Run, Result]]:
        """Wait for results, and give those that may be kept now."""
        self._gate.tend()
        soon = min(timeout, BRIEF * SHARE) if self.session.passed else timeout
        for arrival in self.dispatcher.collect(soon):
            self._admit(arrival)
        self._gate.tend()
        return self.flush(when_due=bool(self._gate.flights))

    def flush(self, when_due: bool = False) -> list[tuple[Run, Result]]:
        """The results that have passed, if the target's files are still what they were."""
        session, began = self.session, time.monotonic()
        if self._changed and session.passed:
            if when_due and began < self._next_look:
                return []
            cpu = time.thread_time()
            if change := self._changed({run.instance for run in session.passed}):
                self._sameness.stop(f"{change}.")
            took = min(time.monotonic() - began, FEW * (time.thread_time() - cpu) + BRIEF * SHARE)
            self._next_look = began + min(BRIEF / 2, took / (2 * SHARE))
        passed, session.passed = session.passed.values(), {}
        session.kept += passed
        return [(arrival.run, arrival.result) for arrival in passed]

    def finish(self) -> bool:
        """Make the last checks, when no run is needed any more. True once they are over."""
        session = self.session
        self._gate.needed = ()
        self._gate.tend()
        if self._enabled and not session.checks and self._closed_at != len(session.kept):
            self._closed_at = len(session.kept)
            session.start(self._round(closing=True))
            self._gate.tend()
        return not session.checks

    def _admit(self, arrival: Arrival) -> None:
        if not self._enabled:
            return self.session.let_pass(arrival)
        self.session.allowance += SHARE * arrival.result.wall_seconds
        self._disturbance.watch(arrival)
        self._health.admit(arrival)

    def _control_ended(self, control: Arrival, purpose: str) -> None:
        self.session.log.control(control.run, control.result, purpose)
        self.dispatcher.busy_seconds += control.result.wall_seconds
        if purpose not in ("a failure", "an outage", "the set-up"):
            self.session.allowance -= control.result.wall_seconds

    def _round(self, closing: bool) -> Check[None]:
        """The checks that nothing has prompted, as far as the allowance pays for them."""
        session, record = self.session, self.record
        if closing:
            self._constant.tell(closing)
            self._health.outages.name_the_absent()
            session.slow_run = None
        yield from self._health.look_back() if closing else self._health.audit()
        yield from self._sameness.ask_again(closing)
        news = abs(len(session.kept) - self._checked)
        if closing:
            due = news > FEW and record.usual <= max(BRIEF, 2 * SHARE * session.elapsed)
        else:
            due = news > 0 and session.allowance >= record.usual / 2
        if due and record.anchors and self._gate.open_nodes:
            self._checked = len(session.kept)
            yield from self._sameness.routine()
        yield from self._disturbance.due(closing)
        self._in_round = False

    def _take_up(self, earlier: Sequence[Arrival]) -> Check[None]:
        """Admit the results that were held when the last session ended.

        The target may have been changed before they were made, and restored since.
        """
        session, timed = self.session, self.session.job.target.timed
        yield Until(lambda: self._gate.open_nodes)
        worked = [Anchor(a.run, a.result) for a in earlier if given_cost(a.result) is not None]
        anchors = [self.record.quick(worked)] if worked and not timed else []
        rows = yield from self._sameness.rows(self._gate.open_nodes[0], anchors)
        sound = len(rows) == len(anchors) and all(row.verdict != "odd" for row in rows)
        for arrival in filter(session.is_held, earlier):
            # A node that has gone can no longer be tested, nor its speed measured.
            testable = arrival.node.slots or not (timed or arrival.result.failed)
            if sound and testable:
                self._health.admit(arrival)
            else:
                session.discard([arrival], "the control runs did not clear it")
