"""The engine's one view of the guard."""

import math
import time
from collections.abc import Callable, Collection, Iterable

from cluster_tune.engine.dispatch import Dispatcher
from cluster_tune.engine.guard import disturbance, outages, symptoms
from cluster_tune.engine.guard.gate import Arrival, Check, Gate, Node, Until, node_of
from cluster_tune.engine.guard.health import Health
from cluster_tune.engine.guard.killers import Killers
from cluster_tune.engine.guard.repeats import FAR, FEW, SEVERAL, WORKED
from cluster_tune.engine.guard.sameness import Sameness
from cluster_tune.engine.guard.session import BRIEF, SHARE, Session, Withdraw
from cluster_tune.engine.guard.speeds import Speeds
from cluster_tune.execution.executor import Workers
from cluster_tune.execution.losses import Losses
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.store.ledger import Ledger

# Given some instances' names, it says which file of theirs or of the target has changed, if any.
Changed = Callable[[Iterable[str]], str | None]

_MOST_WAITING = 200


class Guard:
    """Stands between the engine and the workers, and lets only trustworthy results through."""

    def __init__(
        self,
        job: Job,
        log: Ledger,
        workers: Workers,
        withdraw: Withdraw,
        say: Callable[[str], None],
        changed: Changed | None = None,
        losses: Losses | None = None,
        enabled: bool = True,
    ) -> None:
        """If not `enabled`, no control is made, and every result passes."""
        self._changed, self._enabled, self._timed = changed, enabled, job.target.timed
        self._gate = gate = Gate(workers, losses, twins_apart=job.target.program.is_wrapper)
        self.session = session = Session(job, log, gate, withdraw, say)
        self.dispatcher, self._record = Dispatcher(gate), session.record
        # The seconds that are left for controls which nothing has prompted.
        self._allowance = min(SHARE * self._record.seconds, SEVERAL * self._record.usual)
        self._sameness = Sameness(session)
        self._health = Health(session, Speeds(session, self._sameness).admit)
        self._admit = self._health.admit if enabled else session.let_pass
        self._killers = losses and Killers(session, losses, self._admit)
        self._next_round = self._next_look = 0.0
        self._news = 0  # the results since the last checks at an end
        if enabled:
            gate.start(self._take_up())
            gate.start(outages.try_the_set_up(session, self._admit))

    def holds(self, run: Run) -> bool:
        """Whether a run must not be sent now: it has a result in doubt, or must wait."""
        if run in self.session.held or run in self.session.passed:
            return True
        home = self._gate.home(run)
        return bool((home and not home.free) or (self._killers and self._killers.takes(run)))

    def tend(self, needed: Collection[Run]) -> None:
        """Let the checks go on, and give them their slots."""
        gate = self._gate
        gate.needed = needed
        if self._enabled:
            symptoms.tell_slow_run(self.session)
            if needed and gate.now >= self._next_round:
                gate.start(self._round(closing=False))
        gate.tend()

    def collect(self, timeout: float) -> list[tuple[Run, Result]]:
        """Wait for results, and give those that may be kept now."""
        session = self.session
        self._gate.tend()
        soon = min(timeout, BRIEF * SHARE) if session.passed else timeout
        for arrival, purpose in self.dispatcher.collect(soon):
            if purpose:
                session.log.control(arrival.run, arrival.result, purpose)
                self._allowance -= arrival.result.wall_seconds * (purpose == "a change")
            else:
                self._allowance += SHARE * arrival.result.wall_seconds
                self._news += 1
                self._admit(arrival)
        self._gate.tend()
        # The engine passes over each waiting result whenever it sends runs, so few may wait.
        due = time.monotonic() >= self._next_look or len(session.passed) > _MOST_WAITING
        return self.flush() if due or not self._gate.flights else []

    def flush(self) -> list[tuple[Run, Result]]:
        """The results that have passed, if the target's files are still what they were."""
        session, began, cpu = self.session, time.monotonic(), time.thread_time()
        if self._changed and session.passed:
            if change := self._changed({run.instance for run in session.passed}):
                self._sameness.stop(f"{change}.")
            # A look on a busy machine may take long by chance, so mostly its CPU time counts.
            rest = (time.thread_time() - cpu) / (2 * SHARE) + FEW * (time.monotonic() - began)
            self._next_look = began + min(BRIEF / 2, rest)
        passed, session.passed = session.passed.values(), {}
        return [(arrival.run, arrival.result) for arrival in passed]

    def finish(self) -> bool:
        """Make the last checks, when no run is needed any more. True once they are over."""
        self.tend(())
        if self._enabled and self._news and self._is_settled():
            self._gate.start(self._round(closing=True))
            self._gate.tend()
        return self._is_settled()

    def _is_settled(self) -> bool:
        in_doubt = any(node.state == "in doubt" for node in self._gate.nodes.values())
        return not (self.session.held or in_doubt or self._next_round == math.inf)

    def _round(self, closing: bool) -> Check[None]:
        """The checks that nothing has prompted, as far as the allowance pays for them."""
        session, gate, record = self.session, self._gate, self._record
        self._next_round, size = math.inf, int(self._allowance >= record.usual / 2)
        symptoms.tell_constant_cost(session, closing)
        for node in gate.nodes.values():
            self._health.examine(node, closing)
        if closing:  # idle slots cost nothing, but time does
            room = gate.slots * int(max(BRIEF, 2 * SHARE * session.age) / (record.usual or BRIEF))
            size = min(SEVERAL, room, self._news // (SEVERAL * FAR) + (self._news > FEW))
            self._news = 0
        if record.anchors and gate.usable:
            node = gate.usable[len(session.log.controls) % len(gate.usable)]
            yield from self._sameness.look_at_ties(node, closing)
            if size and record.anchors and not self._timed:
                yield from self._sameness.routine(node, size)
        yield from disturbance.make_planned_tests(session, closing)
        self._next_round = gate.now + BRIEF / 2

    def _take_up(self) -> Check[None]:
        """Admit the results that were held when the last session ended.

        The target may have been changed before they were made, and restored since.
        """
        session, gate = self.session, self._gate
        earlier = [Arrival(run, r, Node(node_of(r))) for run, r in session.log.held.items()]
        session.held.update((a.run, a) for a in earlier if a.run.instance in session.job.instances)
        yield Until(lambda: gate.open_nodes or not earlier)
        worked = [a for a in session.held.values() if a.result.status in WORKED]
        sample = [] if self._timed else worked[:1]
        trials = yield from session.test([(a, gate.open_nodes[0]) for a in sample], "a change")
        sound = sum(trial.verdict != "odd" for trial in trials) == len(sample)
        for arrival in filter(session.is_held, earlier):
            node = gate.nodes.get(arrival.node.name, arrival.node)
            # A node that has gone can no longer be tested, nor its speed measured.
            if sound and (node.slots or not (self._timed or arrival.result.failed)):
                self._admit(arrival._replace(node=node))
            else:
                session.reject(arrival, "the control runs did not clear it")
