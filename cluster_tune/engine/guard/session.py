"""What all the checks share, from one start of the workers to their end."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from cluster_tune.engine.guard.gate import Arrival, Check, Errand, Errands, Gate
from cluster_tune.engine.guard.record import Record
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.store.ledger import Ledger

SHARE = 0.01  # of the runs' time, for controls that nothing has prompted
BRIEF = 1.0  # seconds of controls that are worth making whatever that share


@dataclass
class Session:
    """A result is *held* while it is in doubt, has then *passed*, and is at last *kept*."""

    job: Job
    log: Ledger
    gate: Gate
    record: Record
    say: Callable[[str], None]
    withdraw: Callable[[Sequence[Run], str], None]  # from the log, and replays the tasks
    began: float
    held: dict[Run, Arrival] = field(default_factory=dict)
    passed: dict[Run, Arrival] = field(default_factory=dict)  # until a look at the target's files
    kept: list[Arrival] = field(default_factory=list)  # in this session
    allowance: float = 0.0  # seconds left for controls that nothing has prompted
    blips: int = 0  # how often failures have gone away as soon as they were looked into
    checks: int = 0  # under way, of those that must end before the work is finished
    notices: dict[str, str] = field(default_factory=dict)  # what the user should know, by topic
    slow_run: str | None = None  # on a run under way that has taken far longer than all others
    paused: str | None = None  # why the tuning cannot go on for now

    @property
    def elapsed(self) -> float:
        return self.gate.now - self.began

    def start(self, check: Check[object]) -> None:
        def counted() -> Check[None]:
            yield from check
            self.checks -= 1

        self.checks += 1
        self.gate.start(counted())

    def make(self, errands: Iterable[Errand], purpose: str) -> Check[list[Result | None]]:
        """Make controls side by side."""
        arrivals = yield Errands(list(errands), purpose)
        return [arrival and arrival.result for arrival in arrivals]

    def make_one(self, errand: Errand, purpose: str) -> Check[Result | None]:
        return (yield from self.make([errand], purpose))[0]

    def hold(self, arrival: Arrival) -> None:
        """The log has it meanwhile, so that a stop does not lose it."""
        self.held[arrival.run] = arrival
        if arrival.run not in self.log.held:
            self.log.hold(arrival.run, arrival.result)

    def is_held(self, arrival: Arrival) -> bool:
        return self.held.get(arrival.run) is arrival

    def let_pass(self, arrival: Arrival) -> None:
        self.held.pop(arrival.run, None)
        if arrival.run not in self.log.results and arrival.run not in self.passed:
            self.passed[arrival.run] = arrival
            self.record.add(arrival.run, arrival.result)

    def discard(self, arrivals: Iterable[Arrival], why: str) -> None:
        """Withdraw those that are still held, so that their runs are made again."""
        self.take_back([arrival.run for arrival in arrivals if self.is_held(arrival)], why)

    def take_back(self, runs: Iterable[Run], why: str) -> None:
        """Withdraw results wherever they are. Tuners go back to before those that they used."""
        counted = {}
        for run in runs:
            self.held.pop(run, None)
            if run in self.log.held:
                self.log.discard(run, why)
            if self.passed.pop(run, None) or run in self.log.results:
                counted[run] = run in self.log.results
        if logged := [run for run in counted if counted[run]]:
            self.withdraw(logged, why)
            self.kept = [arrival for arrival in self.kept if arrival.run not in counted]
        if counted:
            self.recall()

    @property
    def counting(self) -> list[Arrival]:
        """This session's results that have passed or been kept, oldest first."""
        return [*self.kept, *self.passed.values()]

    def recall(self) -> None:
        """Build the record anew from the results that count."""
        self.record.forget()
        passed = ((arrival.run, arrival.result) for arrival in self.passed.values())
        for run, result in chain(self.log.results.items(), passed):
            self.record.add(run, result)

    def notice(self, topic: str, sentence: str) -> None:
        """Say something once in the log, and keep its latest wording for the summary."""
        if topic not in self.notices:
            self.say(sentence)
        self.notices[topic] = sentence

    def command(self, run: Run) -> str:
        from cluster_tune.execution.target import command_line  # slow to import

        return command_line(
            self.job, run.calibration, run.instance, run.seed, fidelity=run.fidelity
        )
