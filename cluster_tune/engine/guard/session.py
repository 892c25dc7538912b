"""What all the checks share, from one start of the workers to their end."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from cluster_tune.engine.guard.gate import Arrival, Check, Flight, Gate, Node
from cluster_tune.engine.guard.record import Record
from cluster_tune.engine.guard.repeats import FAR, FEW, Anchor, Trial, in_words
from cluster_tune.job import Job
from cluster_tune.runs import Run
from cluster_tune.store.ledger import Ledger

SHARE = 0.01  # of the runs' time, for controls that nothing has prompted
BRIEF = 1.0  # seconds of controls that are worth making whatever that share
_LOADING = 600  # seconds that a repeat may take longer, as its slot may have to load the target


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
    counting: dict[Run, Arrival] = field(default_factory=dict)  # passed or kept, in this session
    allowance: float = 0.0  # seconds left for controls that nothing has prompted
    blips: int = 0  # how often failures have gone away as soon as they were looked into
    checks: int = 0  # under way, of those that must end before the work is finished
    notices: dict[str, str] = field(default_factory=dict)  # what the user should know, by topic
    slow_run: str | None = None  # on a run under way that has taken far longer than all others
    paused: str | None = None  # why the tuning cannot go on for now

    def start(self, check: Check[object]) -> None:
        def counted() -> Check[None]:
            self.checks += 1
            yield from check
            self.checks -= 1

        self.gate.start(counted())

    def test(
        self, wanted: Iterable[tuple[Anchor | Arrival | Trial, Node]], purpose: str, most: int = FEW
    ) -> Check[list[Trial]]:
        """Repeat runs side by side, and those whose costs stay odd up to `most` times.

        The repeat of a success has no cap, and none may hang for ever. A lost one is left out.
        """
        trials = pending = [(Trial(made[0], made[1], node.name, []), node) for made, node in wanted]
        for _ in range(most):
            errands = []
            for (run, result, *_), node in pending:
                whole = run._replace(cap=None, stop=None) if result.status == "ok" else run
                errands.append(Flight([whole], node, purpose, _LOADING + FAR * result.wall_seconds))
            arrivals = yield from self.gate.make(errands)
            for (trial, _), arrival in zip(pending, arrivals, strict=True):
                trial.repeats.extend([arrival.result] if arrival else [])
            pending = [(t, n) for t, n in pending if t.repeats and t.costs and t.verdict == "odd"]
        return [trial for trial, _ in trials if trial.repeats]

    def hold(self, arrival: Arrival) -> None:
        """The log has it meanwhile, so that a stop does not lose it."""
        self.held[arrival.run] = arrival
        if arrival.run not in self.log.held:
            self.log.hold(arrival.run, arrival.result)

    def is_held(self, arrival: Arrival) -> bool:
        return self.held.get(arrival.run) is arrival

    def has(self, arrival: Arrival) -> bool:
        """Whether its run still has this result, held or not."""
        present = self.held.get(arrival.run) or self.counting.get(arrival.run)
        return bool(present and present.sent == arrival.sent)

    def let_pass(self, arrival: Arrival) -> None:
        self.held.pop(run := arrival.run, None)
        if run not in self.log.results and run not in self.passed:
            self.passed[run] = self.counting[run] = arrival
            self.record.add(run, arrival.result)

    def reject(self, arrival: Arrival, why: str) -> None:
        """Store a result that has not passed as withdrawn, so that its run is made again."""
        self.hold(arrival)
        self.log.discard(self.held.pop(arrival.run).run, why)

    def take_back(self, runs: Iterable[Run], why: str) -> None:
        """Withdraw results wherever they are. Tuners go back to before those that they used."""
        runs = list(dict.fromkeys(runs))
        counted = [run for run in runs if run in self.passed or run in self.log.results]
        for run in runs:
            self.counting.pop(run, None)
            if arrival := self.passed.pop(run, None) or self.held.get(run):
                self.reject(arrival, why)
        if logged := [run for run in counted if run in self.log.results]:
            self.withdraw(logged, why)
        if counted:
            passed = {run: arrival.result for run, arrival in self.passed.items()}
            self.record.recall(self.log.results | passed)

    def notice(self, topic: str, sentence: str) -> None:
        """Say something once in the log, and keep its latest wording for the summary."""
        if topic not in self.notices:
            self.say(sentence)
        self.notices[topic] = sentence

    def show(self, trial: Trial, when: str) -> str:
        old, new = in_words(trial.original), in_words(trial.repeat)
        return f"this one gave {old}, and {when} it gives {new}:\n  {self.command(trial.run)}"

    def command(self, run: Run) -> str:
        from cluster_tune.execution.target import command_line  # slow to import

        return command_line(self.job, *run[:3], fidelity=run.fidelity)
