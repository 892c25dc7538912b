"""Earlier work as data: what a tuner is told of runs that it did not ask for itself."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from cluster_tune.engine.account import Account, left_of
from cluster_tune.job import Budget, Entry, Job
from cluster_tune.runs import EarlierRun, NamedValues, RepetitionId, Result, Run, portion
from cluster_tune.space import Calibration, Space
from cluster_tune.space.translation import Named, Translation
from cluster_tune.store.ledger import Ledger
from cluster_tune.store.stages import Stage, since_start
from cluster_tune.tuners.protocol import Capped, Cost, History, Partial, PastRun
from cluster_tune.tuners.ranking import ranked

_GOOD = 4  # calibrations from each source, besides its answers, that are offered as starts
_RUNS_A_START = 25  # one start is offered for so many runs of budget, as a source may mislead


def named_values(space: Space) -> Callable[[Calibration], NamedValues]:
    return cache(lambda calibration: tuple(space.named(calibration).items()))


def earlier(
    run: Run | EarlierRun,
    result: Result,
    comparable: bool,
    values: Callable[[Calibration], NamedValues],
) -> EarlierRun:
    if isinstance(run, EarlierRun):
        return run
    calibration, instance, seed, cap, _, fidelity, stop = run
    return EarlierRun(values(calibration), instance, seed, cap, result, comparable, fidelity, stop)


def used_by(runs: Iterable[tuple[Run | EarlierRun, Result]], job: Job) -> float:
    """What some runs take of a budget in runs."""
    return round(sum(portion(run, result, job.target.fidelity) for run, result in runs), 9)


class Source(NamedTuple):
    """The runs of one earlier tuning, oldest first, and its answers."""

    runs: Sequence[EarlierRun]
    answers: Sequence[Named] = ()
    maximise: bool = False


@dataclass(frozen=True)
class Past:
    """All that came before a tuner's present start. A new tuning has an empty one."""

    history: History = field(default_factory=History)
    starts: tuple[Calibration, ...] = ()  # the most promising first
    answer: Calibration | None = None  # by the evidence alone
    # What the same repetition has in the log. Its runs and seconds stay charged.
    spent: int = 0
    saved: float = 0.0  # by how many full runs those fall short, as some were partial
    seconds: float = 0.0
    events: int = 0
    proposals: int = 0
    outputs: Mapping[str, Any] = field(default_factory=dict)
    settled: bool = False  # it had ended, and only the release is new: its answer and outputs stand
    stopped: str | None = None  # why it ended, if nothing has changed that would make it go on
    finishing: str | None = None  # if only the final race is left: the reason to give after it


def cost_of(run: Run, result: Result, maximise: bool, failure_cost: float | None = None) -> Cost:
    """What a tuner is told of a result: lower is better."""
    if result.status == "capped":
        return Capped(run.cap or 0)
    if result.status == "rejected":
        return None
    if result.status == "partial":
        return Partial(result.progress[-1][1] * (-1 if maximise else 1))
    cost = failure_cost if result.failed else result.cost
    return -cost if cost is not None and maximise else cost


def recall(
    job: Job,
    entry: Entry,
    sources: Sequence[Source],
    budget: Budget | None = None,
    removed: Named | None = None,
) -> Past:
    """The history, starts and answer that earlier tunings give to one entry of a job.

    `budget` is what is left for it. `removed` has the present values of former parameters.
    """
    translation = Translation(entry.space or job.space, removed, job.starts)
    evidence: dict[Run, PastRun] = {}
    hints, offers, answers = [], [], []
    for source in sources:
        proven, hinted = _sorted_out(source, job, translation)
        for past in proven:
            evidence.setdefault(past.run, past)
        hints += [tuple(hinted)] if hinted else []
        answers += [translation.same(answer) for answer in source.answers]
        nearest = [translation.nearest(answer) for answer in source.answers]
        offers.append([*nearest, *ranked([*proven, *hinted])[:_GOOD]])
    barring = ("rejected",) if job.target.agree is None else ("rejected", "wrong")
    rejected = {run.calibration for run, p in evidence.items() if p.result.status in barring}
    worked = {run.calibration for run, p in evidence.items() if p.result.status == "ok"} - rejected
    answer = next((c for c in answers if c in worked), None)
    answer = answer or next((c for c in ranked(evidence.values()) if c in worked), None)
    in_turn = chain([answer], *zip_longest(*offers))
    starts = [c for c in dict.fromkeys(in_turn) if c is not None and c not in rejected]
    history = History(tuple(evidence.values()), tuple(hints))
    times = [run.result.target_seconds for source in sources for run in source.runs]
    runs = Account([budget or job.budget], pace=sum(times) / max(1, len(times))).total
    return Past(history, tuple(starts[: 1 + runs // _RUNS_A_START]), answer)


def _sorted_out(
    source: Source, job: Job, translation: Translation
) -> tuple[list[PastRun], list[PastRun]]:
    """A source's runs that are evidence, and those that are only hints."""

    @cache
    def same(values: NamedValues) -> Calibration | None:
        return translation.same(dict(values))

    @cache
    def within(values: NamedValues) -> Calibration | None:
        return translation.within(dict(values))

    train = {instance.name for instance in job.train}
    evidence, hints = [], []
    for values, instance, seed, cap, result, comparable, fidelity, stop in source.runs:
        if comparable and instance in train and (calibration := same(values)):
            run = Run(calibration, instance, seed, cap, 0, fidelity, stop)
            cost = cost_of(run, result, job.maximise, job.target.counted(result))
            evidence.append(PastRun(run, cost, result))
        elif calibration := within(values):
            run = Run(calibration, instance, seed, cap, 0, fidelity, stop)
            hints.append(PastRun(run, cost_of(run, result, source.maximise), result))
    return evidence, hints


class Pasts:
    """Gives each repetition its `Past`: its own runs before its start, and those inherited.

    Repetitions share none of their own runs, so they stay independent.
    """

    def __init__(self, log: Ledger, inherited: Sequence[Source] = ()) -> None:
        assert log.manifest
        self._log, self._inherited, space = log, inherited, log.manifest.job.space
        self._values = named_values(space)

    def stored(self, entry: Entry, repetition: int, outputs: dict[str, Any]) -> Past:
        """By the stages that the folder has now. Withdrawing a run may change them."""
        assert self._log.manifest
        stages = self._log.manifest.stages[entry.label][repetition]
        return self.of(entry, repetition, stages, outputs)

    def of(
        self, entry: Entry, repetition: int, stages: list[Stage], outputs: dict[str, Any]
    ) -> Past:
        assert self._log.manifest
        manifest, stages = self._log.manifest, since_start(stages)
        start = stages[0].start
        if not (start or manifest.origins):
            return Past()
        spent, events, proposals = start.place if start else (0, 0, 0)
        charged = self._log.history(RepetitionId(entry.label, repetition))[:spent]
        runs = [earlier(run, result, True, self._values) for run, result in charged]
        own = Source(runs, start.answers if start else (), manifest.job.maximise)
        seconds = sum(result.target_seconds for _, result in charged)
        used = used_by(charged, manifest.job)
        left = next(filter(None, (left_of(s.budget, used, seconds) for s in stages)), None)
        return replace(
            recall(manifest.job, entry, [own, *self._inherited], left, manifest.removed),
            spent=spent,
            saved=spent - used,
            seconds=seconds,
            events=events,
            proposals=proposals,
            outputs=outputs,
            settled=bool(start and start.why == "release" and (start.stopped or not left)),
            stopped=start.stopped if start else None,
            finishing=start.finishing if start else None,
        )
