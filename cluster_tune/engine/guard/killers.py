"""Finds the runs that take their worker down, and turns them into failures.

When a worker dies, nothing shows which of its runs was the cause, if any was. So a run that has
seen two deaths has a node to itself next time, and fails after two more deaths there. Three other
causes must not make it look guilty:

- A sick node. A new worker first repeats a run that worked before.
- Kills at random times, as by pre-emption. The deaths must come at about the same age of the run.
- Kills at a fixed time, as by a time limit. The worker must first outlive that age without the run.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from cluster_tune.engine.guard.gate import Arrival, Check, Flight, Node, Until
from cluster_tune.engine.guard.repeats import FEW
from cluster_tune.engine.guard.session import BRIEF, Session
from cluster_tune.errors import ClusterError
from cluster_tune.execution.losses import Death, Losses, margin
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration

CAUSE = "it took its worker down again and again, as a run does that exhausts the node's memory"
_OUTLIVED = 1.5  # times the age of a suspect's deaths: the uptime that a worker needs before it
_PURPOSE = "a lost worker"


def _at_one_age(deaths: Sequence[Death], times: int) -> bool:
    """Whether so many of the last deaths came at one age; one more if the run has outlived that."""
    ages = [death.age for death in deaths]
    times += max(ages) > ages[-1] + margin(ages[-1])
    return sum(abs(age - ages[-1]) <= margin(ages[-1]) for age in ages[-times:]) == times


class Killers:
    """Makes the suspect runs itself, each alone. So it does all runs of a guilty calibration."""

    def __init__(self, session: Session, losses: Losses, admit: Callable[[Arrival], None]) -> None:
        self._session, self._gate, self._losses, self._admit = session, session.gate, losses, admit
        self._isolating: set[Run] = set()
        self._short_lives: Counter[Run] = Counter()  # of idle workers, before that uptime
        self._guilty: dict[Calibration, list[Run]] = defaultdict(list)
        for run, result in session.log.results.items():
            if result.stderr == CAUSE:
                self._guilty[run.calibration].append(run)

    def takes(self, run: Run) -> bool:
        """Whether a run is suspect. If it is also needed, it is made here."""
        suspect = len(self._losses.deaths(run)) >= 2 or run.calibration in self._guilty
        if suspect and run in self._gate.needed and run not in self._isolating:
            self._isolating.add(run)
            self._gate.start(self._make(run))
        return suspect

    def _restarts(self, runs: Sequence[Run]) -> int:
        """How many of these runs last died together with the whole tuning."""
        return sum(death.of_tuning for run in runs for death in self._losses.deaths(run)[-1:])

    def _is_guilty(self, run: Run) -> bool:
        """Each run of a guilty calibration gets one try, unless that costs the user a restart."""
        deaths, fellows = self._losses.deaths(run), self._guilty.get(run.calibration, [])
        alone = sum(death.alone for death in deaths)
        if fellows:
            return alone > 0 or self._restarts(fellows) >= 2
        return alone >= 2 and _at_one_age(deaths, FEW)

    def _make(self, run: Run) -> Check[None]:
        session, gate = self._session, self._gate

        def nodes() -> list[Node]:  # without a control, only a long life speaks for a worker
            eldest = sorted(gate.open_nodes, key=lambda node: node.joined)[:1]
            return [node for node in gate.usable if session.record.anchors or node in eldest]

        yield Until(lambda: nodes() or self._is_guilty(run))
        if self._is_guilty(run):
            if run.calibration not in self._guilty:
                session.say(f"A calibration fails on {run.instance}: {CAUSE}.")
            self._guilty[run.calibration].append(run)
            failure = Result(None, "crashed", started=time.time(), stderr=CAUSE)
            session.let_pass(Arrival(run, failure))
        elif run in gate.needed:
            node = max(nodes(), key=lambda node: (node.worked >= 0, node.free / node.slots))
            everywhere = self._restarts([run, *self._guilty.get(run.calibration, ())])
            emptied, patience = None if everywhere else node, BRIEF + 2 * session.record.longest
            yield from gate.alone(emptied, _PURPOSE, patience, self._alone(run, node))
        self._isolating.remove(run)

    def _alone(self, run: Run, node: Node) -> Check[None]:
        session, joined, deaths = self._session, node.joined, self._losses.deaths(run)
        if session.record.anchors and node.worked < 0:
            trials = yield from session.test([(session.record.quick(), node)], _PURPOSE, 1)
            if not (trials and trials[0].costs):
                return
        last_try = any(death.alone for death in deaths) and _at_one_age(deaths, 2)
        uptime = _OUTLIVED * deaths[-1].age if last_try else 0
        if (pause := joined + uptime - self._gate.now) > FEW * BRIEF:
            session.say(
                f"A run on {run.instance} keeps being cut off at the same point. "
                f"{node.name} first waits {pause:.0f} s, to see whether a time limit is the cause."
            )
        yield Until(lambda: node.joined != joined or not node.slots, joined + uptime)
        if node.joined == joined and node.slots:
            for arrival in (yield from self._gate.make([Flight([run], node, _PURPOSE)])):
                self._admit(arrival)
        elif pause > 0:
            self._short_lives[run] += 1
            if self._short_lives[run] >= FEW:
                raise ClusterError(
                    f"The workers keep ending before a run on {run.instance} can finish, which "
                    f"takes more than {deaths[-1].age:.0f} s. "
                    "Give them a longer time limit, or the target a cutoff."
                )
