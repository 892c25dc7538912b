"""What all the checks share during one session of a tuning."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from cluster_tune.engine.controls.baseline import Baseline, given_cost
from cluster_tune.engine.controls.gate import Arrival, Check, Errand, Errands, Gate
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run


@dataclass
class WorkerSession:
    """A session lasts from one start of the workers to their end."""

    job: Job
    results: Mapping[Run, Result]  # the log's
    gate: Gate
    baseline: Baseline
    say: Callable[[str], None]
    # Takes back results that were kept, and gives the reason. Their runs are then made again.
    withdraw: Callable[[Sequence[Run], str], None]
    began: float
    kept: list[Arrival] = field(default_factory=list)  # this session's results
    notices: dict[str, str] = field(default_factory=dict)  # what the user should know, by topic
    slow_run: str | None = None  # on a run under way that has taken far longer than all others
    embargoes: int = 0  # how many checks want no result kept until they are over
    paused: str | None = None  # why the tuning cannot go on for now

    @property
    def elapsed(self) -> float:
        return self.gate.now - self.began

    def notice(self, topic: str, sentence: str) -> None:
        """Say something in the log, and keep it for the summary."""
        if self.notices.get(topic) != sentence:
            self.notices[topic] = sentence
            self.say(sentence)

    def drop(self, node: str, why: str) -> None:
        self.gate.drop(node, why)
        self.notice(node, f"{node} was dropped: {why}")

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Start no run of the tuning, and keep no result."""
        self.embargoes += 1
        self.gate.shut += 1
        yield
        self.embargoes -= 1
        self.gate.shut -= 1

    def command(self, run: Run) -> str:
        from cluster_tune.execution.target import command_line  # slow to import

        return command_line(self.job, run.calibration, run.instance, run.seed)


class TimeShare:
    """The slots' time that some checks may use: a share of the time that runs have taken."""

    def __init__(self, share: float) -> None:
        self._share, self.left = share, 0.0

    def earn(self, seconds: float) -> None:
        self.left += self._share * seconds

    def make(self, errands: Iterable[Errand], purpose: str) -> Check[list[Result | None]]:
        """Make some runs side by side, and pay for them, on credit if need be."""
        results = yield Errands(list(errands), purpose)
        self.left -= sum(result.wall_seconds for result in results if result)
        return results

    def make_one(self, errand: Errand, purpose: str) -> Check[Result | None]:
        return (yield from self.make([errand], purpose))[0]


def in_words(result: Result) -> str:
    """A result in a few words, on one line."""
    if (cost := given_cost(result)) is not None:
        return f"the cost {cost:.10g}"
    cause, *rest = (result.stderr or "").strip().splitlines() or [result.status]
    return f"{cause.partition(';')[0]}: {rest[-1].strip()}"[:200] if rest else cause[:200]
