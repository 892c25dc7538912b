"""One repetition of one tuner, advanced on true results only.

A step that meets an unknown run is abandoned, and executed again when the run is known. Resuming
is the same thing, with a log that already knows many runs.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from cluster_tune.engine.account import Account, left_of
from cluster_tune.engine.charging import BUDGET_SPENT, Charging, Position, Stopped, Waiting
from cluster_tune.engine.past import Past, cost_of
from cluster_tune.engine.referee import Referee, as_given
from cluster_tune.job import Budget, Entry, Job
from cluster_tune.runs import RepetitionId, Result, Run, portion
from cluster_tune.space import Calibration, Random
from cluster_tune.store.ledger import Ledger
from cluster_tune.tuners import make_tuner
from cluster_tune.tuners.model.tuner import Finish
from cluster_tune.tuners.protocol import Cost, Evaluate, PastRun, Problem, Tuner
from cluster_tune.tuners.ranking import ranked


def problem_of(job: Job, entry: Entry) -> Problem:
    target = job.target
    return Problem(
        space=entry.space or job.space,
        instances=tuple(instance.name for instance in job.train),
        deterministic=target.deterministic,
        starts=job.starts,
        reproducible=job.one_answer,
        timed=target.timed and not job.maximise and job.train[0].reference is None,
        maximise=job.maximise,
        capping=target.capping,
        cutoff=target.most_effort,
        failure_cost=target.failure_cost and target.failure_cost * (-1 if job.maximise else 1),
        objectives=job.objectives,
        constraints=job.constraints,
        relative=job.aggregate == "relative",
        fidelity=target.fidelity,
        shows_progress=target.shows_progress,
    )


def tuner_of(job: Job, entry: Entry, finishing: bool = False) -> Tuner[Any]:
    """The tuner that does an entry's work."""
    if finishing:
        return Finish()
    return make_tuner(entry.tuner, entry.settings).suited_to(problem_of(job, entry))


class Machine(NamedTuple):
    """What the engine shows of the workers. A reproducible tuner sees only `background`."""

    slots: int = 0  # this tuner's share
    age: Callable[[Run], float] = lambda run: 0.0
    background: Executor | None = None  # computes proposals while the engine goes on sending runs


class Driver:
    """Takes one repetition of one tuner through its steps, and charges their runs.

    `budgets` are the successive budgets since the tuner's start, and include what `past` has spent.
    `past` may be a function, which `restart` calls again.
    """

    def __init__(
        self,
        job: Job,
        entry: Entry,
        repetition: int,
        budgets: Sequence[Budget],
        log: Ledger,
        past: Past | Callable[[], Past] = Past,
    ) -> None:
        self.id, self.job, self.log = RepetitionId(entry.label, repetition), job, log
        self._entry, self._budgets, self._past = entry, budgets, past
        self.limit = budgets[-1]  # what `spent` and `seconds` may reach
        # The label is no part of the key, so two settings of one tuner share their random numbers.
        self._key = (job.seed, entry.tuner, repetition)
        self.machine = Machine()
        self.until: Callable[[], str | None] = lambda: None  # a reason to stop between two steps
        self.missing: OrderedDict[Run, None] = OrderedDict()  # the runs needed now
        self.restart()

    def restart(self) -> None:
        """Go back to the tuner's start. The next `advance` replays the log from there."""
        self.past = past = self._past if isinstance(self._past, Past) else self._past()
        self._open_account(past)
        # For a tuner that takes runs as they end: it goes on once no more than these are missing.
        self.goes_on_at: int | None = None
        self.proposal: Future[Any] | None = None  # being computed in the background
        self.lowest, self.highest = float("inf"), float("-inf")  # of the full runs' costs
        # For each calibration that is rejected or wrong: the order of the run after which that was
        # known, and the result that shows it.
        self.rejected: dict[Calibration, tuple[int, Result]] = {}
        self._referee = Referee(self.job, self.log)
        for run, _, result in past.history.evidence:
            self.log.inherit(run, result)
            self._count(run, result, self.cost(run, result), order=-1)
        self.events = past.events
        self.best: Calibration | None = None
        self.missing.clear()
        starts = dict.fromkeys((*past.starts[:1], *self.job.starts, *past.starts))
        problem = problem_of(self.job, self._entry)
        if past.starts or any(past.history):
            problem = replace(problem, starts=tuple(starts), history=past.history)
        self.tuner = tuner_of(self.job, self._entry, past.finishing is not None)
        state = self.tuner.start(problem, Random(*self._key, "start"))
        part = self.tuner.part(state)
        self.position = Position(state, part, events=past.events, proposals=past.proposals)
        self._concluded = cache(partial(self.tuner.conclusion, state))

    def _open_account(self, past: Past) -> None:
        left = [left_of(budget, past.spent - past.saved, past.seconds) for budget in self._budgets]
        budgets = [budget for budget in left if budget]
        known = {run: result.target_seconds for run, _, result in past.history.evidence}
        pace = past.seconds / past.spent if past.spent else sum(known.values()) / (len(known) or 1)
        self.account = Account(budgets or [self.limit], known, pace)
        self.stopped = past.stopped or (None if budgets else BUDGET_SPENT)

    @property
    def spent(self) -> int:
        """The runs charged to this repetition, also before the tuner's present start."""
        return self.past.spent + self.account.spent

    @property
    def used(self) -> float:
        """`spent` as a budget in runs counts it: a partial run by its share of a full one."""
        return self.past.spent - self.past.saved + self.account.used_after[self.account.spent]

    @property
    def seconds(self) -> float:
        """The target time of those runs."""
        return self.past.seconds + self.account.seconds

    @property
    def total(self) -> int:
        """`limit` in runs: an estimate if it is given in seconds."""
        if left_of(self.limit, self.past.spent - self.past.saved, self.past.seconds):
            return self.past.spent + self.account.total
        return self.limit.runs or self.spent

    @property
    def runs(self) -> list[Run]:
        """The runs that are evidence: those from before the tuner's start, then its own."""
        return [*(past.run for past in self.past.history.evidence), *self.account.order]

    @property
    def _unstarted(self) -> bool:
        """Whether the tuner has neither made a run nor named a best, as without budget left."""
        return self.best is None and not self.account.spent

    @property
    def _conclusion(self) -> tuple[Calibration | None, dict[str, Any]] | None:
        return self._concluded() if self._unstarted and not self.past.settled else None

    @property
    def outputs(self) -> dict[str, Any]:
        """What the tuner gives besides its answer: its earlier outputs, until it has new ones."""
        if self._conclusion:
            return self._conclusion[1]
        own, earlier = self.tuner.outputs(self.position.state), dict(self.past.outputs)
        return earlier if earlier and (self._unstarted or not own) else own

    @property
    def share(self) -> float:
        return 1 if self.stopped else self.account.share

    @property
    def eager(self) -> bool:
        """Target time can run out at any result, so each one is charged as soon as it can be."""
        if self.goes_on_at is not None:
            return len(self.missing) <= self.goes_on_at
        return self.limit.seconds is not None and not self.proposal

    @property
    def answer(self) -> Calibration | None:
        """The tuner's best; failing that, the earlier answer or the best that was run."""
        if self._conclusion and self._conclusion[0] not in self.rejected:
            return self._conclusion[0]
        earlier = None if self.past.answer in self.rejected else self.past.answer
        if self.best is not None and self.best not in self.rejected:
            return self.best
        if earlier:
            return earlier
        runs = ((run, self.log.results[run]) for run in self.runs)
        known = (PastRun(run, self.cost(run, result), result) for run, result in runs)
        return next((c for c in ranked(known) if c not in self.rejected), None)

    def show(self, machine: Machine) -> bool:
        """Returns whether the tuner can now go on, though none of its runs has ended."""
        changed, self.machine = machine.slots != self.machine.slots, machine
        return self.proposal.done() if self.proposal else changed and self.goes_on_at is not None

    def cost(self, run: Run, result: Result) -> Cost:
        """A replay must not know of an overruling before its time, so `rejected` alone has that."""
        result = as_given(self.job, run, result)
        return cost_of(run, result, self.job.maximise, self.job.target.counted(result))

    def take_step(self, at: Position, evaluate: Evaluate) -> tuple[Any, int, int]:
        """The state, part and step number that follow a position."""
        state = self.tuner.step(at.state, evaluate, Random(*self._key, at.part, at.step))
        part = self.tuner.part(state)
        return state, part, at.step + 1 if part == at.part else 0

    def advance(self) -> None:
        """Go as far as the known results allow."""
        self.missing.clear()
        self.goes_on_at = None
        try:
            if not (self.stopped or self.account.spent or self.judge()):
                return
            while not self.stopped:
                self.position = Charging(self, self.position).finish()
                self.stopped = self.until()
        except Waiting:
            pass
        except Stopped as stop:
            self.stopped = self.past.finishing or stop.args[0]

    def charge(self, run: Run, result: Result, cost: Cost, phase: str) -> None:
        self.log.charge(self.id, self.spent, run, phase)
        self._count(run, as_given(self.job, run, result), cost, self.account.spent)
        self.account.charge(
            run, result.target_seconds, portion(run, result, self.job.target.fidelity)
        )

    def judge(self) -> bool:
        """Have the runs so far compared. False if that needs more runs, which are then missing."""
        if jury := self._referee.settle():
            self.missing.update(dict.fromkeys(jury))
        while self._referee.news:
            calibration, result = self._referee.news.popleft()
            self.rejected.setdefault(calibration, (self.account.spent - 1, result))
        return not jury

    def _count(self, run: Run, result: Result, cost: Cost, order: int) -> None:
        """Note what a run shows of its calibration. A capped or partial one shows nothing."""
        if result.status in ("capped", "partial"):
            return
        self._referee.hear(run)
        if result.bars:
            self.rejected.setdefault(run.calibration, (order, result))
        if cost is not None:
            self.lowest, self.highest = min(self.lowest, cost), max(self.highest, cost)
