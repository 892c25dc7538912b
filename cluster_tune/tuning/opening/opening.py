"""Brings a results folder up to date with a job, and replays its tuners."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from cluster_tune.engine import Driver
from cluster_tune.engine.past import Pasts
from cluster_tune.engine.referee import reconsider
from cluster_tune.errors import InputError, StoreError
from cluster_tune.identity.target import Fingerprint, Watch
from cluster_tune.job import Job
from cluster_tune.runs import RepetitionId
from cluster_tune.store.files import move_into_place
from cluster_tune.store.folder import clear, holds_results
from cluster_tune.store.layout import LEFT_FOR
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.stages import LogPlace, since_start
from cluster_tune.store.store import Diverged, Store
from cluster_tune.store.summary import Summary
from cluster_tune.store.translating import Translator
from cluster_tune.tuning.opening.changes import (
    JobChange,
    change_to,
    first_manifest,
    without_written,
)
from cluster_tune.tuning.opening.history import inherited_by, standings
from cluster_tune.tuning.opening.news import starts_afresh, what_follows, what_is_kept
from cluster_tune.tuning.opening.origins import Taken, take_in, with_taken
from cluster_tune.tuning.opening.repetition import Repetition, Standing

_NOTHING = Standing(LogPlace(), 0, 0, [], None, {})


@dataclass(frozen=True)
class Request:
    """What `run` is asked to do in a folder, besides its job."""

    start_from: Sequence[Path] = ()
    finish: bool = False


class Opening:
    """A folder's store and stages. Without a `request`, it gains no tuner, budget or stage."""

    def __init__(
        self, job: Job, folder: Path, request: Request | None, say: Callable[[str], None]
    ) -> None:
        self._request, self._say = request, say
        move_into_place(folder)
        old = Manifest.find(folder)
        if old and request and not holds_results(folder):
            clear(folder)
            old = None
        if request and request.finish and not old:
            raise InputError("there is no tuning to finish here: it holds no run", folder)
        self.summary = Summary(job.name, job.maximise)  # as the last `run` left it
        with suppress(StoreError):  # the log has all that is needed
            self.summary = Summary.read(folder) if old else self.summary
        self.store = Store(folder, old.job if old else job)
        self.job = job = without_written(job, self.store, self.summary, say) if old else job
        change = change_to(folder, old, job) if old else JobChange(first_manifest(job))
        self._standings = standings(self.store, self.summary) if old else {}
        if request:
            self._carry_out(change, request)
        else:
            self.store.manifest = change.manifest

    def watch(self) -> Watch:
        """Of the target's files and the instances. The manifest notes those that the runs write."""
        stored = self.store.manifest.fingerprints["target"]

        def written(facts: dict[str, str]) -> None:
            self.store.manifest.fingerprints["target"] |= facts
            if self._request:
                self.store.adopt(self.store.manifest)

        instances = {name: i.file for name, i in self.job.instances.items() if i.file}
        return Watch(Fingerprint(self.job.target, stored), instances, written)

    def is_named(self, who: RepetitionId) -> bool:
        """Whether the job asks for this repetition. The folder may hold others."""
        labelled = any(entry.label == who.tuner for entry in self.job.entries)
        return labelled and who.repetition < self.job.repetitions

    def _repetitions(self, manifest: Manifest) -> dict[RepetitionId, Repetition]:
        """Those that the folder holds, and those that a request adds."""
        job, found = manifest.job, {}
        for entry in job.entries:
            held = manifest.stages.get(entry.label, [])
            named = self._request and self.is_named(RepetitionId(entry.label, 0))
            for n in range(max(len(held), self.job.repetitions if named else 0)):
                who, stages = RepetitionId(entry.label, n), held[n] if n < len(held) else []
                found[who] = Repetition(job, entry, stages, self._standings.get(who, _NOTHING))
        return found

    def _carry_out(self, change: JobChange, request: Request) -> None:
        """Store the job, with the stages and tables that follow from it, and say what changes."""
        folder = self.store.folder
        manifest, inherited = take_in(request.start_from, folder, change.manifest, self._say)
        before, after = self._repetitions(manifest), {}
        for who, now in before.items():
            if now.stages and (change.news or inherited or who.tuner in change.own_domains):
                now = now.afresh("job")
            if self.is_named(who):
                budget = self.job.budget.times(now.entry.budget_factor)
                now = now.reopened(budget) if change.stops and now.stages else now
                now = now if request.finish and now.stages else now.with_budget(budget)
                now = (now.finished(budget) if request.finish else now).under_todays_code()
            after[who], manifest = now, manifest.restaged(who, now.stages)
        if self.store.executed:
            self.store.compact()
        self.store.adopt(manifest, self._new_tables(change, inherited))
        if change.news or change.own_domains:
            self._say_what_is_kept(change)
        named = [who for who in before if self.is_named(who) and before[who].stages]
        for line in dict.fromkeys(what_follows((before[who], after[who]) for who in named)):
            self._say(line)

    def _new_tables(self, change: JobChange, inherited: Taken) -> Callable[[str], pa.Table] | None:
        """A function that gives each table for the changed job. None if no row changes."""
        if not (change.rows or inherited):
            return None
        job, tables = change.manifest.job, self.store.tables()
        translate = Translator(self.store.columns, job, change.constants)
        if unknown := translate.unknown(tables.read("evaluations")):
            raise StoreError(
                f"{self.store.folder}: the new parameter '{unknown[0]}' has no default, so it is "
                "not known which value the earlier runs had. Give it that value as its default. "
                "Or choose another folder with --out, and add "
                f"`--from {self.store.folder}` to be guided by those runs."
            )
        train = tuple(instance.name for instance in job.train)
        instances = dict.fromkeys(LEFT_FOR, tuple(job.instances))
        instances |= dict.fromkeys(("evaluations", "ablation"), train)

        more = with_taken(translate(tables.read("inherited")), tables.read("progress"), inherited)
        return lambda n: more[n] if n in more else translate(tables.read(n), instances.get(n))

    def _say_what_is_kept(self, change: JobChange) -> None:
        news = [*change.news, *(f"the domains of {label}" for label in sorted(change.own_domains))]
        runs = [run for who in self._standings for run, _ in self.store.history(who)]
        self._say(what_is_kept(news, runs))

    def finish(self, reasons: Mapping[RepetitionId, str], current: Summary) -> None:
        """End the search of some repetitions, as `--finish` does. They must then be replayed."""
        self._standings = standings(self.store, current)
        manifest = self.store.manifest
        for who, now in self._repetitions(manifest).items():
            if who in reasons:
                now = replace(now, standing=replace(now.standing, stopped=None))
                budget = self.job.budget.times(now.entry.budget_factor)
                manifest = manifest.restaged(who, now.finished(budget, reasons[who]).stages)
        self.store.adopt(manifest)

    def replay(self, ready: Mapping[RepetitionId, Driver] | None = None) -> list[Driver]:
        """A driver for every repetition, taken to the end of its log.

        After a withdrawal, `ready` has the drivers that have been replayed already.
        """
        reconsider(self.store.manifest.job, self.store)
        pasts, drivers = Pasts(self.store, inherited_by(self.store)), []
        if ready is not None:
            self._standings = standings(self.store, self.summary)
        for who, now in self._repetitions(self.store.manifest).items():
            stored, driver = now.stages, (ready or {}).get(who)
            if driver is None and (now := now.under_todays_code()).stages is stored:
                driver = self._tried(who, now, pasts)
                now = now if driver else now.afresh("release")
            if driver is None and self._request and self.is_named(who):
                self.store.adopt(self.store.manifest.restaged(who, now.stages))
                if now.goes_on:
                    self._say(starts_afresh(who.tuner, "release"))
                driver = self._replayed(who, now, pasts)
            elif driver is None:  # it only gives its answer, and the folder keeps its stages
                past = pasts.of(now.entry, who.repetition, now.stages, now.standing.outputs)
                driver = Driver(now.job, now.entry, who.repetition, [now.budget], self.store, past)
            drivers.append(driver)
        return drivers

    def _tried(self, who: RepetitionId, now: Repetition, pasts: Pasts) -> Driver | None:
        """None if the replay shows that other code wrote the log, though under this revision."""
        try:
            return self._replayed(who, now, pasts)
        except Diverged:
            return None
        except (LookupError, TypeError, ValueError, AttributeError):
            # This is how a tuner meets proposals of another shape. Without any, it is a bug.
            if now.has_proposed and self.store.end(who) == now.standing.end:
                return None
            raise

    def _replayed(self, who: RepetitionId, now: Repetition, pasts: Pasts) -> Driver:
        budgets = [stage.budget for stage in since_start(now.stages)]
        past = partial(pasts.stored, now.entry, who.repetition, now.standing.outputs)
        driver = Driver(now.job, now.entry, who.repetition, budgets, self.store, past)
        driver.advance()
        self.store.check_replayed(who, driver.spent)
        return driver
