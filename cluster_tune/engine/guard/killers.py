"""Finds the runs that take their worker down, and turns them into failures.

When a worker dies, nothing shows which of its runs was the cause, if any was. So a run that has
seen two deaths has a node to itself next time, and fails after two more deaths there. Three other
causes must not make it look guilty:

- A sick node. A new worker first repeats a run that worked before.
- Kills at random times, as by pre-emption. The deaths must come at about the same age of the run.
- Kills at a fixed time, as by a time limit. The worker must first outlive that age without the run.
"""

import time
from collections import Counter
from collections.abc import Callable

from cluster_tune.engine.guard.gate import Arrival, Check, Errand, Errands, Node, Until
from cluster_tune.engine.guard.repeats import FEW, broke
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.errors import ClusterError
from cluster_tune.execution.losses import Losses, key_of
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration

CAUSE = "it took its worker down again and again, as a run does that exhausts the node's memory"
_OUTLIVED = 1.5  # times a suspect's fatal age: the uptime that a worker needs before that run
_PURPOSE = "a lost worker"


class Killers:
    """Makes the suspect runs itself, each alone."""

    def __init__(self, session: Session, losses: Losses, admit: Callable[[Arrival], None]) -> None:
        self._session, self._gate, self._losses, self._admit = session, session.gate, losses, admit
        self._isolating: set[Run] = set()
        self._short_lives: Counter[Run] = Counter()  # of idle workers, before that uptime
        self._named: set[Calibration] = set()

    def takes(self, run: Run) -> bool:
        """Whether a run is suspect. If it is also needed, it is made here."""
        if not (self._losses.suspects and self._losses.suspect(key_of(run))):
            return False
        if run in self._gate.needed and run not in self._isolating:
            self._isolating.add(run)
            self._gate.start(self._make(run, key_of(run)), at_once=True)
        return True

    def _make(self, run: Run, key: str) -> Check[None]:
        session, gate, losses = self._session, self._gate, self._losses

        def everywhere() -> bool:  # it may take the whole tuning down
            return bool((suspicion := losses.suspect(key)) and suspicion.of_tuning)

        def nodes() -> list[Node]:
            return [n for n in gate.open_nodes if gate.can_reserve(None if everywhere() else n)]

        yield Until(lambda: nodes() or losses.guilty(key))
        if losses.guilty(key):
            if run.calibration not in self._named:
                self._named.add(run.calibration)
                session.say(f"A calibration fails on {run.instance}: {CAUSE}.")
            failure = Result(None, "crashed", started=time.time(), stderr=CAUSE)
            session.let_pass(Arrival(run, failure, Node("")))
        elif run in gate.needed:
            node = max(nodes(), key=lambda node: (node.proven, node.free / node.slots))
            emptied = None if everywhere() else node
            with gate.reserving(emptied, _PURPOSE):
                yield from gate.drain(emptied, BRIEF + 2 * session.record.longest)
                yield from self._make_alone(run, node, _OUTLIVED * losses.fatal_age(key))
        self._isolating.remove(run)

    def _make_alone(self, run: Run, node: Node, uptime: float) -> Check[None]:
        session, joined = self._session, node.joined
        if session.record.anchors and not node.proven:
            control = yield from session.make_one(session.record.quick().errand(node), _PURPOSE)
            if control is None or broke(control):
                return
        if (pause := joined + uptime - self._gate.now) > FEW * BRIEF:
            session.say(
                f"A run on {run.instance} keeps being cut off at the same point. "
                f"{node.name} first waits {pause:.0f} s, to see whether a time limit is the cause."
            )
        yield Until(lambda: node.joined != joined or not node.slots, joined + uptime)
        if node.joined == joined and node.slots:
            (arrival,) = yield Errands([Errand(run, node)], _PURPOSE, controls=False)
            if arrival:
                self._admit(arrival)
        elif pause > 0:
            self._short_lives[run] += 1
            if self._short_lives[run] >= FEW:
                raise ClusterError(
                    f"The workers keep ending before a run on {run.instance} can finish, which "
                    f"takes more than {uptime / _OUTLIVED:.0f} s. "
                    "Give them a longer time limit, or the target a cutoff."
                )
