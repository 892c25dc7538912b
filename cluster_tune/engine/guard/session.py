"""What all the checks share, from one start of the workers to their end."""

from collections.abc import Callable, Iterable, Sequence

from cluster_tune.engine.guard.gate import Arrival, Check, Flight, Gate, Node
from cluster_tune.engine.guard.record import Record
from cluster_tune.engine.guard.repeats import FEW, Trial, in_words
from cluster_tune.job import Job
from cluster_tune.runs import Run
from cluster_tune.store.ledger import Ledger

SHARE = 0.01  # of the runs' time, for controls that nothing has prompted
BRIEF = 1.0  # seconds of controls that are worth making whatever that share

Withdraw = Callable[[Sequence[Run], str], None]  # from the log, and replays the tasks


class Session:
    """A result is *held* while it is in doubt, has then *passed*, and is at last *kept*."""

    def __init__(
        self, job: Job, log: Ledger, gate: Gate, withdraw: Withdraw, say: Callable[[str], None]
    ) -> None:
        self.job, self.log, self.gate, self.say, self._withdraw = job, log, gate, say, withdraw
        self.record, self._began = Record(job, log.results), gate.now
        self.held: dict[Run, Arrival] = {}
        self.passed: dict[Run, Arrival] = {}  # until a look at the target's files
        self.blips = 0  # how often failures have gone away as soon as they were looked into
        self.planned: dict[object, Check[None]] = {}  # tests that can wait; each is made once
        self.notices: dict[str, str] = {}  # what the user should know, by topic
        self.slow_run: str | None = None  # on a run that has taken far longer than all others
        self.paused: str | None = None  # why the tuning cannot go on for now

    @property
    def age(self) -> float:
        return self.gate.now - self._began

    def test(
        self, wanted: Iterable[tuple[Arrival | Trial, Node]], purpose: str, most: int = FEW
    ) -> Check[list[Trial]]:
        """Repeat runs side by side, and those whose costs stay odd up to `most` times.

        A trial whose repeat is lost, as with its node, is left out.
        """
        trials = pending = [(Trial(made[0], made[1], node.name, []), node) for made, node in wanted]
        for _ in range(most):
            errands = [Flight([_whole(trial)], node, purpose) for trial, node in pending]
            yield from self.gate.make(errands)
            for (trial, _), errand in zip(pending, errands, strict=True):
                trial.repeats.extend(arrival.result for arrival in errand.arrivals or ())
            pending = [(t, n) for t, n in pending if t.repeats and t.costs and t.verdict == "odd"]
        return [trial for trial, _ in trials if trial.repeats]

    def hold(self, arrival: Arrival) -> None:
        """The log has it meanwhile, so that a stop does not lose it."""
        self.held[arrival.run] = arrival
        if arrival.run not in self.log.held:
            self.log.hold(arrival.run, arrival.result)

    def is_held(self, arrival: Arrival) -> bool:
        return self.held.get(arrival.run) is arrival

    def let_pass(self, arrival: Arrival) -> None:
        self.held.pop(run := arrival.run, None)
        if run not in self.log.results and run not in self.passed:
            self.passed[run] = arrival
            self.record.add(arrival)

    def reject(self, arrival: Arrival, why: str) -> None:
        """Store a result that has not passed as withdrawn, so that its run is made again."""
        self.hold(arrival)
        self.log.discard(self.held.pop(arrival.run).run, why)

    def take_back(self, is_wrong: Callable[[Arrival], bool], why: str) -> None:
        """Withdraw results wherever they are. Tuners go back to before those that they used."""
        for arrival in filter(is_wrong, [*self.held.values(), *self.passed.values()]):
            self.passed.pop(arrival.run, None)
            self.reject(arrival, why)
        if wrong := [each.run for each in self.record.results if is_wrong(each)]:
            self.record.recall([each for each in self.record.results if not is_wrong(each)])
        if kept := [run for run in wrong if run in self.log.results]:
            self._withdraw(kept, why)

    def notice(self, topic: str, sentence: str) -> None:
        """Say something once in the log, and keep its latest wording for the summary."""
        if topic not in self.notices:
            self.say(sentence)
        self.notices[topic] = sentence

    def retract(self, topic: str, sentence: str) -> None:
        """If there is a notice on a topic, remove it and say why."""
        if self.notices.pop(topic, None):
            self.say(sentence)

    def show(self, trial: Trial, when: str) -> str:
        old, new = in_words(trial.original), in_words(trial.repeat)
        return f"this one gave {old}, and {when} it gives {new}:\n  {self.command(trial.run)}"

    def command(self, run: Run) -> str:
        from cluster_tune.execution.target import command_line  # slow to import

        return command_line(self.job, *run[:3], fidelity=run.fidelity)


def _whole(trial: Trial) -> Run:
    """The repeat of a success has no cap, which it might reach by chance."""
    return trial.run._replace(cap=None, stop=None) if trial.original.status == "ok" else trial.run
