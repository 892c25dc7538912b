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


def counts(summary: Summary) -> tuple[str, int, int, str]:
    """The activity, how much of it is done and in all, and their unit: runs, or target seconds."""
    if summary.tests:
        return "Testing", summary.tested, summary.tests, "runs"
    if activity := summary.activity:
        return activity.name, activity.done, activity.total, "runs"
    seconds, done, total = bool(summary.answers) and all(map(in_seconds, summary.answers)), 0.0, 0.0
    for a in summary.answers:
        spent, budget = (a.seconds, a.budget_seconds or 0) if seconds else (a.charged, a.budget)
        done, total = done + spent, total + (spent if a.stopped else budget)
    return "Tuning", round(done), round(total), "s" if seconds else "runs"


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
    return ", ".join([counts(summary)[-1], *parts])


def line(summary: Summary) -> str:
    activity, done, total, _ = counts(summary)
    return f"{activity}: {done}/{total} {outlook(summary)}"
