"""What a folder knows of earlier work, in the terms that the stages and the drivers need."""

from collections import defaultdict

from cluster_tune.engine.charging import BUDGET_SPENT
from cluster_tune.engine.past import Source, earlier, named_values, used_by
from cluster_tune.runs import RepetitionId
from cluster_tune.space import Value
from cluster_tune.store.rows import RunReader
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
        runs = store.history(who)
        seconds = sum(result.target_seconds for _, result in runs)
        found[who] = Standing(
            end, used_by(runs, store.manifest.job), seconds, answers, stopped, answer.outputs
        )
    return found


def inherited_by(store: Store) -> list[Source]:
    """The runs and answers of each folder that `--from` has named."""
    origins, runs = store.manifest.origins, defaultdict(list)
    values = named_values(store.manifest.job.space)
    rows = RunReader(store.tables())("inherited", "origin", "comparable") if origins else ()
    for origin, comparable, result, run in rows:
        runs[origin].append(earlier(run, result, comparable, values))
    return [Source(runs[n], each.answers, each.maximise) for n, each in enumerate(origins)]
