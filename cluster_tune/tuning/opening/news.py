"""In words: what has changed in a job, what is kept, and what each tuner does next."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from cluster_tune.errors import some
from cluster_tune.job import Job
from cluster_tune.runs import EarlierRun, Run
from cluster_tune.space import Space, text
from cluster_tune.space.translation import Named, Translation
from cluster_tune.store.stages import Why
from cluster_tune.tuning.opening.repetition import Repetition, describe

_CAUSES: dict[Why, str] = {
    "release": "cannot be replayed with this release and these settings",
    "budget": "has another budget",
}


def job_news(was: Job, job: Job, constants: Named) -> Iterator[str]:
    """A phrase for each change that a tuner would notice. `constants` are `Translation`'s."""
    yield from _parameter_news(was.space, job.space, Translation(job.space, constants).constants)
    before, after = ({i.name: i.features for i in each.train} for each in (was, job))
    if added := len(after.keys() - before):
        yield f"{added} more training instance{'s' * (added > 1)}"
    if lost := len(before.keys() - after):
        yield f"{lost} training instance{'s' * (lost > 1)} gone"
    shared = was.space.index.keys() & job.space.index.keys()
    starts = [
        [{n: v for n, v in each.space.named(c).items() if n in shared} for c in each.starts]
        for each in (was, job)
    ]
    others = {
        "the order of the parameters": _reordered(was.space.index, job.space.index),
        "the order of the instances": _reordered(before, after),
        "the forbidden combinations": was.space.forbidden != job.space.forbidden,
        "the aggregate": was.aggregate != job.aggregate,
        "the starts": starts[0] != starts[1],
        "the cost of a failure": _penalty(was) != _penalty(job),
        "what must agree": was.target.agree != job.target.agree,
        "the features": not (added or lost) and before != after,
    }
    yield from (what for what, changed in others.items() if changed)


def _penalty(job: Job) -> object:
    return job.target.failure_cost, job.target.failure_formula


def _reordered(before: Mapping[str, object], after: Mapping[str, object]) -> bool:
    return before.keys() == after.keys() and [*before] != [*after]


def _parameter_news(old: Space, new: Space, untuned: Named) -> Iterator[str]:
    """It names the value that a parameter is taken to have while it is not tuned."""
    before = {p.name: p for p in old.parameters}
    for p in new.parameters:
        name, was = p.name, before.pop(p.name, None)
        if was is None:
            value = f", and taken to have been {text(untuned[name])}" if name in untuned else ""
            yield f"{name} is new{value}"
        elif p.describe() != was.describe():
            yield f"{name} now takes {p.describe()}"
        elif p.condition != was.condition:
            yield f"the condition of {name}"
        elif p != was:
            yield f"the {'default' if p.default != was.default else 'definition'} of {name}"
    for name in before:
        value = f"taken to be {text(untuned[name])}" if name in untuned else "had no default"
        yield f"{name} is gone, and {value}"


def what_is_kept(news: list[str], runs: Sequence[Run | EarlierRun]) -> str:
    kept = sum(isinstance(run, Run) for run in runs)
    rest = f" The other {len(runs) - kept} no longer count, but stay stored and charged."
    return (
        f"The job has changed ({some(news, 5, '; ')}). Kept {kept} of {len(runs)} earlier "
        f"runs, which still mean the same and are not run again.{rest * (kept < len(runs))}"
    )


def what_follows(repetitions: Iterable[tuple[Repetition, Repetition]]) -> Iterator[str]:
    """For each repetition, as it was and as it is now: a line, unless it simply carries on."""
    for was, now in repetitions:
        label, start = now.entry.label, now.start
        if now.finishing and was.finishing and (reason := now.standing.stopped):
            yield f"{label} has ended ({reason}). Another --budget makes it search on."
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
