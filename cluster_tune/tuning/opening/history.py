"""What a folder knows of earlier work, in the terms that the stages and the drivers need."""

from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from cluster_tune.engine.account import left_of
from cluster_tune.engine.charging import BUDGET_SPENT
from cluster_tune.engine.past import Past, Source, recall
from cluster_tune.job import Entry
from cluster_tune.runs import EarlierRun, RepetitionId, Result, Run
from cluster_tune.space import Value
from cluster_tune.store.rows import RunReader
from cluster_tune.store.stages import Stage, since_start
from cluster_tune.store.store import Store
from cluster_tune.store.summary import Answer, Summary
from cluster_tune.tuning.opening.repetition import Standing


def answers_in(answer: Answer) -> list[dict[str, Value]]:
    """An answer's values, then those of its front."""
    front = [member["calibration"] for member in answer.outputs.get("front", ())]
    return [values for values in (answer.calibration, *front) if values]


def standings(store: Store, summary: Summary) -> dict[RepetitionId, Standing]:
    """The summary's answer holds if it has seen every run. After a kill, the log's is newer."""
    summarised = {RepetitionId(a.tuner, a.repetition): a for a in summary.answers}
    found = {}
    for who in store.manifest.repetitions:
        end, answer = store.end(who), summarised.get(who) or Answer(*who, -1, 0, None)
        answers, stopped = answers_in(answer), answer.stopped
        stopped = None if stopped == BUDGET_SPENT else stopped  # the budget may be another now
        if answer.spent != end.spent:
            answers, stopped = store.answers(who) + answers, None
        seconds = sum(result.target_seconds for _, result in store.charged(who))
        found[who] = Standing(end, seconds, answers, stopped, answer.outputs)
    return found


class Pasts:
    """Gives each repetition its `Past`: its own runs before its start, and those inherited.

    Repetitions share none of their own runs, so they stay independent.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        space = store.manifest.job.space
        self._values = cache(lambda calibration: tuple(space.named(calibration).items()))

    def stored(self, entry: Entry, repetition: int, outputs: dict[str, Any]) -> Past:
        """By the stages that the folder has now. Withdrawing a run may change them."""
        stages = self._store.manifest.stages[entry.label][repetition]
        return self.of(entry, repetition, stages, outputs)

    def of(
        self, entry: Entry, repetition: int, stages: list[Stage], outputs: dict[str, Any]
    ) -> Past:
        manifest, stages = self._store.manifest, since_start(stages)
        start = stages[0].start
        if not (start or manifest.origins):
            return Past()
        spent, events, proposals = start.place if start else (0, 0, 0)
        charged = self._store.charged(RepetitionId(entry.label, repetition))[:spent]
        runs = [self._earlier(run, result, True) for run, result in charged]
        own = Source(runs, start.answers if start else (), manifest.job.maximise)
        seconds = sum(result.target_seconds for _, result in charged)
        left = next(filter(None, (left_of(s.budget, spent, seconds) for s in stages)), None)
        return replace(
            recall(manifest.job, entry, [own, *self._inherited], left, manifest.removed),
            spent=spent,
            seconds=seconds,
            events=events,
            proposals=proposals,
            outputs=outputs,
            settled=bool(start and start.why == "release" and (start.stopped or not left)),
            stopped=start.stopped if start else None,
            finishing=start.finishing if start else None,
        )

    def _earlier(self, run: Run | EarlierRun, result: Result, comparable: bool) -> EarlierRun:
        if isinstance(run, EarlierRun):
            return run
        values = self._values(run.calibration)
        return EarlierRun(
            values, run.instance, run.seed, run.cap, result, comparable, run.fidelity, run.stop
        )

    @cached_property
    def _inherited(self) -> list[Source]:
        origins, runs = self._store.manifest.origins, defaultdict(list)
        rows = (
            RunReader(self._store.tables())("inherited", "origin", "comparable") if origins else ()
        )
        for origin, comparable, result, run in rows:
            runs[origin].append(self._earlier(run, result, comparable))
        return [Source(runs[n], each.answers, each.maximise) for n, each in enumerate(origins)]
