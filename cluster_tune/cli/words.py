"""A summary in words, for `run`, `best` and `status`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cluster_tune.space import Value, text
from cluster_tune.store.summary import Answer, Summary

_WIDTH = 100  # of a calibration in a table


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def number(cost: float | None) -> str:
    return "-" if cost is None else f"{cost:.6g}"


def assignments(calibration: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={text(value)}" for name, value in calibration.items())


def table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(str(c).ljust(width) for c, width in zip(row, widths, strict=True)).rstrip()


def counts(summary: Summary) -> tuple[str, int, int]:
    """The activity, and its runs done and in all."""
    if summary.tests:
        return "Testing", summary.tested, summary.tests
    spent = sum(answer.spent for answer in summary.answers)
    return "Tuning", spent, sum(a.spent if a.stopped else a.budget for a in summary.answers)


def outlook(summary: Summary) -> str:
    """The best so far, and the time left."""
    best, left = summary.best, summary.seconds_left
    parts = [f"best training cost {number(best.cost)}"] if best and not summary.tests else []
    parts += [f"{summary.failed} failed"] if summary.failed else []
    parts.append(f"{summary.workers} worker{'s' * (summary.workers != 1)}")
    return ", ".join(parts + ([f"{duration(left)} left"] if left is not None else []))


def progress(summary: Summary) -> str:
    activity, done, total = counts(summary)
    return f"{activity}: {done}/{total} runs, {outlook(summary)}"


def campaign(summary: Summary) -> Iterator[str]:
    tested = any(answer.test_runs for answer in summary.answers)
    rows = [
        ["tuner", "repetition", "runs", "training cost", *["test cost"] * tested, "calibration"]
    ]
    for a in summary.answers:
        values = assignments(a.calibration or {})
        values = values if len(values) <= _WIDTH else values[: _WIDTH - 1] + "…"
        costs = [_cost(a.cost, a.failures), *[_cost(a.test_cost, a.test_failures)] * tested]
        rows.append([a.tuner, str(a.repetition), f"{a.spent}/{a.budget}", *costs, values])
    return table(rows)


def _cost(mean: float | None, failures: int) -> str:
    return number(mean) + (f" ({failures} failed)" if failures else "")


def answer(summary: Summary) -> Iterator[str]:
    """Every tuner's answer if there are several, then the best one in full."""
    best = summary.best
    if best is None or best.calibration is None:
        yield "There is no answer yet: no run has been charged."
        return
    if len(summary.answers) > 1:
        yield from campaign(summary)
        yield ""
        basis = "test" if best.test_runs else "training"
        yield f"Best calibration, by {basis} cost ({best.tuner}, repetition {best.repetition}):"
    else:
        yield f"Best calibration ({best.tuner}):"
    yield from (f"  {name} = {text(value)}" for name, value in best.calibration.items())
    yield from _costs(best)
    yield from evidence(summary)
    yield f"Command:       {best.command}"


def evidence(summary: Summary) -> Iterator[str]:
    if summary.verdict:
        yield f"Evidence:      {summary.verdict}"
        yield from (f"               {sentence}" for sentence in summary.comparisons)


def _costs(best: Answer) -> Iterator[str]:
    if best.cost is None:
        yield f"Training cost: none. All its {best.runs} runs failed; `report` shows why."
    else:
        mean = _cost(best.cost, best.failures)
        yield f"Training cost: {mean}, the mean of {best.runs} runs (optimistic)"
    if best.test_runs:
        mean = _cost(best.test_cost, best.test_failures)
        yield f"Test cost:     {mean}, the mean of {best.test_runs} runs"


def outputs(given: Mapping[str, Any]) -> Iterator[str]:
    """What a tuner gives besides its best."""
    for kind, content in given.items():
        if kind == "tabu" and content:
            yield "Tabu insertions (value × count; the most frequent):"
            for name, values in content.items():
                often = ", ".join(f"{v} × {n}" for v, n in list(values.items())[:5])
                yield f"  {name}: {sum(values.values())} ({often})"
        elif kind == "population":
            yield "EvoCa's final population, best first:"
            yield from (f"  {assignments(member)}" for member in content)
        elif kind == "domains":
            yield "Domains that EvoCa found for ParamILS:"
            yield from (f"  {name}: {', '.join(map(text, vs))}" for name, vs in content.items())
        elif content:
            yield f"{kind}: {json.dumps(content)}"


def work(summary: Summary) -> Iterator[str]:
    yield (
        f"Runs:          {summary.executed} executed, {summary.failed} failed, "
        f"{summary.unused} made ahead and never used"
    )
    yield (
        f"Workers:       {summary.workers}, {summary.utilisation:.0%} utilisation "
        f"over {duration(summary.elapsed)}"
    )
