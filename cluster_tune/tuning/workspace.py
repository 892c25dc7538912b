"""A results folder, held for work: from taking its lock to the last Parquet part."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cluster_tune.analysis import load
from cluster_tune.engine import Driver, Engine
from cluster_tune.engine.agenda import Task
from cluster_tune.errors import ClusterTuneError
from cluster_tune.execution.dask import start_cluster
from cluster_tune.execution.losses import Losses
from cluster_tune.job import Job
from cluster_tune.store.files import exists
from cluster_tune.store.lock import Lock
from cluster_tune.store.summary import Summary
from cluster_tune.tuning.answers import answer_of, candidates_of, record_tests, wrong_results
from cluster_tune.tuning.display import Observer
from cluster_tune.tuning.opening.opening import Opening, Request
from cluster_tune.tuning.pairs import affordable_pairs, pairs_to_test
from cluster_tune.tuning.retrying import Retries
from cluster_tune.tuning.stopping import Stopping
from cluster_tune.tuning.testing import Candidate, Tests

WALL_LIMIT = "the wall-clock limit is reached"
_REPORT_SECONDS = 1.0
_REPORT_SHARE = 0.02  # the largest share of the time that reporting may take
_CARRIED_OVER = ("workers", "elapsed", "busy_seconds", "slot_seconds", "notices")  # by a resume


class Workspace:
    """Holds a folder's lock, store and drivers, and starts the workers when a run is needed."""

    def __init__(
        self, job: Job, folder: Path, observer: Observer, stack: ExitStack, request: Request | None
    ) -> None:
        self.folder, self._observer, self._stack = folder, observer, stack
        self._began = time.monotonic()
        self._lock = Lock(folder)
        stack.callback(self._lock.release)
        self._opening = Opening(job, folder, request, observer.say)
        self.job, self.store = self._opening.job, self._opening.store
        stack.callback(self.store.close)
        self._tuning = request is not None  # and not only testing or ablating
        self.summary = self._before = self._opening.summary
        self.replayed = self.store.executed  # the runs that the folder held already
        self._engine: Engine | None = None
        self._tasks: Sequence[Task] = ()
        self._tests: Tests | None = None
        self._reason: str | None = None  # why the work is paused
        self._next_report = 0.0
        self._pace = (self._began, 0.0)  # when the tasks began, and their share done then
        self.drivers = self._opening.replay()
        self._driven: set[Driver] = set()  # the engine replays these when it withdraws results
        self._edition = self.store.manifest.edition

    @property
    def _named(self) -> list[Driver]:
        return [driver for driver in self.drivers if self._opening.is_named(driver.id)]

    @property
    def _halted(self) -> bool:
        """Whether the engine has paused of its own accord, as in an outage."""
        return bool(self._engine and self._engine.session.paused)

    def _follow_withdrawals(self) -> None:
        """If results have been withdrawn, replay the drivers that the engine has not replayed."""
        if self._edition != self.store.manifest.edition:
            self._edition = self.store.manifest.edition
            self._before = replace(self._before, complete=False)
            driven = {driver.id: driver for driver in self._driven}
            self.drivers = self._opening.replay(driven)

    def stages(self, test: bool, retry_failures: bool) -> Iterator[Sequence[Task]]:
        """The tasks of a tuning, and then its tests. Each must be complete before the next."""
        if retry_failures:
            yield [retries := Retries(self.store)]
            self._observer.say(retries.settle())
            self._follow_withdrawals()
        if self.job.patience or self.job.good_enough is not None:
            for driver in self._named:
                driver.until = driver.until if driver.past.finishing else Stopping(driver)
        yield self._named
        if self._finish_early():
            yield self._named
        if test and self.job.test_seeds != 0 and candidates_of(self.drivers):
            yield [self.tests()]

    def _finish_early(self) -> bool:
        """Leave only the race for the tuners that `Stopping` has ended. False if there are none."""
        checks = ((d.id, d.until) for d in self.drivers if d.stopped)
        reasons = {who: c.reason for who, c in checks if isinstance(c, Stopping) and c.reason}
        if reasons:
            self._opening.finish(reasons, self._summarise())
            self._driven = {driver for driver in self._driven if driver.id not in reasons}
            others = {driver.id: driver for driver in self.drivers if driver.id not in reasons}
            self.drivers = self._opening.replay(others)
        return bool(reasons)

    def tests(self, extra: Sequence[Candidate] = (), fewest: int = 0) -> Tests:
        """Of every answer that the folder holds, and of the `extra` candidates.

        Without test instances there are `fewest` pairs of runs, or more where they show something.
        """
        self._follow_withdrawals()
        job, candidates = self.store.manifest.job, [*candidates_of(self.drivers), *extra]
        others = {*job.compare.values(), *(c.calibration for c in candidates)} - {job.space.default}
        useful = (others or job.constraints) and not job.target.deterministic
        pairs = pairs_to_test(job, max(fewest, affordable_pairs(job, self.drivers) * bool(useful)))
        self._tests = Tests(job, self.store, candidates, pairs)
        self._tests.advance()
        return self._tests

    def begin(self, tasks: Sequence[Task]) -> None:
        """Make these the tasks that the summary follows."""
        self._tasks = tasks
        self._pace = (time.monotonic(), self._share())

    def complete(self, tasks: Sequence[Task]) -> bool:
        """Make the runs that the tasks miss. False if paused."""
        self.begin(tasks)
        if not any(task.missing for task in tasks):
            return True
        engine = self._engine or self._start_engine()
        self._pace = (time.monotonic(), self._share())
        self._driven.update(task for task in tasks if isinstance(task, Driver))
        finished = engine.complete(tasks, lambda: self.tend(engine.settle))
        self._reason = self._reason or engine.session.paused
        return finished

    def _start_engine(self) -> Engine:
        say, files = self._observer.say, self._opening.watch()
        self._before = replace(self._before, workers=0, notices=[])
        self.report()
        executor = self._stack.enter_context(start_cluster(self.job, self.folder, say))
        losses = self._stack.enter_context(closing(Losses(self.folder)))
        self._engine = Engine(
            self.job,
            self.store,
            executor,
            background=True,
            say=say,
            changed=files.changed,
            losses=losses,
        )
        return self._engine

    def tend(self, settle: Callable[[], None]) -> bool:
        """Call it often: it reports, after `settle`, and syncs when due. True is a pause."""
        now, limit = time.monotonic(), self.job.wall_limit
        late = limit is not None and now > self._began + limit
        self._reason = self._observer.interruption() or (WALL_LIMIT if late else None)
        if self._reason or now > self._next_report:
            self._lock.check()
            settle()
            self.report()
            took = time.monotonic() - now
            self._next_report = now + max(_REPORT_SECONDS, took / _REPORT_SHARE)
        self.store.maintain()
        return self._reason is not None

    def _share(self) -> float:
        return sum(task.share for task in self._tasks) / max(1, len(self._tasks))

    def _summarise(self) -> Summary:
        self._follow_withdrawals()
        before, store, tests, now = self._before, self.store, self._tests, time.monotonic()
        tested = {run.calibration for _, _, run in store.tests}
        compared = [*self.job.compare.values(), *(driver.answer for driver in self.drivers)]
        summary = Summary(
            self.job.name,
            before.maximise,
            [answer_of(driver, store.columns) for driver in self.drivers],
            wrong=(wrong := wrong_results(self.job, store.results, store.columns)),
            judged=not wrong and tested.isdisjoint(compared),
            updated=time.time(),
            tested=tests.done if tests else 0,
            tests=tests.total if tests else 0,
            **{name: getattr(before, name) for name in _CARRIED_OVER},
            **{name: getattr(store, name) for name in ("executed", "failed", "capped", "unused")},
        )
        if self._engine:
            dispatcher, session = self._engine.dispatcher, self._engine.session
            summary.slow_run, summary.notices = session.slow_run, [*session.notices.values()]
            summary.workers = dispatcher.gate.slots or self.summary.workers
            summary.elapsed += now - self._began
            summary.busy_seconds += dispatcher.busy_seconds
            summary.slot_seconds += dispatcher.slot_seconds
        since, share = self._pace
        if (gained := self._share() - share) > 0:
            summary.seconds_left = (1 - self._share()) * (now - since) / gained
        if tests and not (tests.missing or self._halted):
            record_tests(summary, self.drivers, tests)
        elif not self._tuning:
            self._keep_findings(summary)
        if self._tasks and hasattr(task := self._tasks[0], "annotate"):  # it names its activity
            task.annotate(summary)
        return summary

    def _keep_findings(self, summary: Summary) -> None:
        """An ablation, or a test that is not finished, takes nothing away from a tuning."""
        if self._before.complete:
            summary.complete, summary.reason = True, self._before.reason
            # The commands are spelled anew: an older release put the environment's values in them.
            pairs = zip(self._before.answers, summary.answers, strict=False)
            summary.answers = [replace(was, command=now.command) for was, now in pairs]

    def report(self) -> None:
        self.summary = self._summarise()
        self.summary.write(self.folder)
        self._observer.progress(self.summary)

    def close(self, failure: str | None = None) -> None:
        """Write Parquet and the summary."""
        self._lock.check()
        if not failure:
            self._finish_early()  # or a later command would search on
        self.store.compact()
        self.summary = summary = self._summarise()
        reasons = sorted({driver.stopped for driver in self._named if driver.stopped})
        finished = not (failure or self._halted or any(task.missing for task in self._tasks))
        otherwise = "paused" if self.drivers or not finished else "the tests are complete"
        summary.reason = failure or self._reason or " and ".join(reasons) or otherwise
        summary.complete = finished and all(driver.stopped for driver in self._named)
        summary.seconds_left = summary.activity = summary.slow_run = None
        if not self._tuning and finished and self._tests:
            self.store.manifest.write(self.folder)
        elif not self._tuning:
            self._keep_findings(summary)
        summary.write(self.folder)
        if not failure:
            self._conclude(finished)

    def _conclude(self, finished: bool) -> None:
        """Add to the summary what takes statistics, from the folder as it has just been written."""
        results = load(self.folder)
        summary = results.summary
        if finished and len(summary.answers) > 1 and not any(a.test_runs for a in summary.answers):
            from cluster_tune.analysis.search.convergence import record_cautious_costs

            record_cautious_costs(results.study())
        summary.judged &= not self._tests
        results.evidence.write(self.folder)


@contextmanager
def open_workspace(
    job: Job, folder: Path, observer: Observer, request: Request | None = None
) -> Iterator[Workspace]:
    """Without a `request`, the folder gains no tuner or budget, and only finished tests."""
    new = [path for path in (folder / "lock", folder, *folder.parents) if not exists(path)]
    with ExitStack() as stack:
        stack.callback(_remove_empty, new)
        workspace = Workspace(job, folder, observer, stack, request)
        try:
            yield workspace
        except BaseException as error:
            with suppress(ClusterTuneError):  # the first error is the one to show
                workspace.close(str(error).partition("\n")[0] or type(error).__name__)
            raise
        workspace.close()


def _remove_empty(folders: Sequence[Path]) -> None:
    """A refused command leaves none of the folders that taking the lock has made."""
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
