"""In words: what has changed in a job, what is kept, and what each tuner does next."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cluster_tune.job import Job
from cluster_tune.runs import EarlierRun, Run
from cluster_tune.store.stages import Why
from cluster_tune.tuning.stages import Repetition, describe

_SHOWN = 5
_CAUSES: dict[Why, str] = {
    "release": "cannot be replayed with this release and these settings",
    "budget": "has another budget",
}


def some(items: list[str]) -> list[str]:
    """The first few, for a message."""
    return items[:_SHOWN] + [f"and {len(items) - _SHOWN} more"] * (len(items) > _SHOWN)


def job_news(was: Job, job: Job) -> Iterator[str]:
    before, after = ({p.name: p for p in each.space.parameters} for each in (was, job))
    for name, p in after.items():
        if name not in before:
            yield f"{name} is new"
        elif p.describe() != before[name].describe():
            yield f"{name} now takes {p.describe()}"
        elif p != before[name]:
            yield f"{'the default of ' * (p == replace(before[name], default=p.default))}{name}"
    yield from (f"{name} is gone" for name in before if name not in after)
    names = [[instance.name for instance in each.train] for each in (was, job)]
    if added := len(set(names[1]) - set(names[0])):
        yield f"{added} more training instance{'s' * (added > 1)}"
    if lost := len(set(names[0]) - set(names[1])):
        yield f"{lost} training instance{'s' * (lost > 1)} gone"
    others = {
        "the order of the parameters": before.keys() == after.keys() and [*before] != [*after],
        "the order of the instances": not (added or lost) and names[0] != names[1],
        "the forbidden combinations": was.space.forbidden != job.space.forbidden,
        "the starts": [*map(was.space.named, was.starts)] != [*map(job.space.named, job.starts)],
        "the cost of a failure": was.target.failure_cost != job.target.failure_cost,
        "the features": {i.features for i in was.train} != {i.features for i in job.train}
        and not (added or lost),
    }
    yield from (what for what, changed in others.items() if changed)


def what_is_kept(news: list[str], runs: Sequence[Run | EarlierRun]) -> str:
    kept = sum(isinstance(run, Run) for run in runs)
    rest = f" The other {len(runs) - kept} no longer count, but stay stored and charged."
    return (
        f"The job has changed ({'; '.join(some(news))}). Kept {kept} of {len(runs)} earlier "
        f"runs, which still mean the same and are not run again.{rest * (kept < len(runs))}"
    )


def what_follows(repetitions: Iterable[tuple[Repetition, Repetition]]) -> Iterator[str]:
    """For each repetition, as it was and as it is now: a line, unless it simply carries on."""
    for was, now in repetitions:
        label, start = now.entry.label, now.start
        if now.finishing and was.finishing and now.standing.stopped:
            yield f"{label} was finished on request. Another --budget makes it search on."
        elif start is None or start == was.start:
            continue
        elif now.finishing:
            yield f"{label} stops searching, and races its finalists"
        elif not now.goes_on and start.why != "release":
            yield f"{label} has spent its budget of {describe(now.budget)}. Raise it to search on."
        elif now.goes_on and start.why in _CAUSES:
            yield starts_afresh(label, start.why)


def starts_afresh(label: str, why: Why) -> str:
    return f"{label} {_CAUSES[why]}, so it starts afresh from what its earlier runs show"
