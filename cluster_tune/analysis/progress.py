"""How far a tuning is, in words."""

from cluster_tune.store.summary import Answer, Summary

_FEW = 5  # runs, whose mean may be mostly luck


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 2 * 86400 else f"{seconds / 86400:,.1f} days"


def in_seconds(answer: Answer) -> bool:
    """Whether it is the budget in seconds that will end, or has ended, this tuning."""
    limit = answer.budget_seconds
    return limit is not None and answer.seconds / limit >= (answer.charged - 1) / answer.budget


def _unit(summary: Summary) -> str:
    """Of `counts`: runs, or seconds of target time."""
    tuning = summary.answers and not (summary.tests or summary.activity)
    return "s" if tuning and all(map(in_seconds, summary.answers)) else "runs"


def counts(summary: Summary) -> tuple[str, int, int]:
    """The activity, and how much of it is done and in all."""
    if summary.tests:
        return "Testing", summary.tested, summary.tests
    if activity := summary.activity:
        return activity.name, activity.done, activity.total
    seconds = _unit(summary) == "s"
    each = [(a, *_spent(a, seconds)) for a in summary.answers]
    total = sum(spent if a.stopped else budget for a, spent, budget in each)
    return "Tuning", round(sum(spent for _, spent, _ in each)), round(total)


def _spent(answer: Answer, seconds: bool) -> tuple[float, float]:
    return (
        (answer.seconds, answer.budget_seconds or 0) if seconds else (answer.charged, answer.budget)
    )


def outlook(summary: Summary) -> str:
    """What follows the counts: their unit, the best so far, and the time left."""
    best, left = summary.best, summary.seconds_left
    tuning = not (summary.tests or summary.activity)
    parts = []
    if tuning and best and best.cost is not None and len(summary.answers) == 1:
        few = f" (of only {best.runs} run{'s' * (best.runs > 1)})" * (best.runs < _FEW)
        parts.append(f"best training cost {best.cost:.6g}{few}")
    parts += [f"{summary.failed} failed"] if summary.failed and tuning else []
    parts += [f"{summary.workers} worker{'s' * (summary.workers > 1)}"] if summary.workers else []
    parts += [f"{duration(left)} left"] if left is not None else []
    return ", ".join([_unit(summary), *parts])


def line(summary: Summary) -> str:
    activity, done, total = counts(summary)
    return f"{activity}: {done}/{total} {outlook(summary)}"
