"""A summary in words, for `run`, `best` and `status`."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cluster_tune.analysis import Results, units
from cluster_tune.analysis.ablation.record import Ablation
from cluster_tune.analysis.calibrations import assignments, baseline
from cluster_tune.space import Value, text
from cluster_tune.store.summary import Answer, Summary

_GOALS = ("front", "feasible", "constraints", "means")  # outputs that `outcome` shows
_FEW = 5  # runs, whose mean may be mostly luck
_WIDTH = 100  # of a calibration in a table


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 2 * 86400 else f"{seconds / 86400:,.1f} days"


def number(cost: float | None) -> str:
    return "-" if cost is None else f"{cost:.6g}"


def table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(str(c).ljust(width) for c, width in zip(row, widths, strict=True)).rstrip()


def labelled(label: str, lines: Iterable[str]) -> Iterator[str]:
    """Lines in a column, with the label before the first."""
    for i, line in enumerate(lines):
        yield f"{label + ':' if i == 0 else '':<15}{line}"


def _in_seconds(answer: Answer) -> bool:
    """Whether it is the budget in seconds that will end, or has ended, this tuning."""
    limit = answer.budget_seconds
    return limit is not None and answer.seconds / limit >= (answer.spent - 1) / answer.budget


def unit(summary: Summary) -> str:
    """Of `counts`: runs, or seconds of target time."""
    tuning = summary.answers and not (summary.tests or summary.activity)
    return "s" if tuning and all(map(_in_seconds, summary.answers)) else "runs"


def counts(summary: Summary) -> tuple[str, int, int]:
    """The activity, and how much of it is done and in all."""
    if summary.tests:
        return "Testing", summary.tested, summary.tests
    if activity := summary.activity:
        return activity.name, activity.done, activity.total
    seconds = unit(summary) == "s"
    each = [(a, *_spent(a, seconds)) for a in summary.answers]
    total = sum(spent if a.stopped else budget for a, spent, budget in each)
    return "Tuning", round(sum(spent for _, spent, _ in each)), round(total)


def _spent(answer: Answer, seconds: bool) -> tuple[float, float]:
    return (
        (answer.seconds, answer.budget_seconds or 0) if seconds else (answer.spent, answer.budget)
    )


def outlook(summary: Summary) -> str:
    """What follows the counts: their unit, the best so far, and the time left."""
    best, left = summary.best, summary.seconds_left
    tuning = not (summary.tests or summary.activity)
    parts = [f"best training cost {number(best.cost)}"] if best and tuning else []
    if best and tuning and 0 < best.runs < _FEW:
        parts[0] += f" (of only {best.runs} run{'s' * (best.runs > 1)})"
    parts += [f"{summary.failed} failed"] if summary.failed and tuning else []
    parts += [f"{summary.workers} worker{'s' * (summary.workers > 1)}"] if summary.workers else []
    parts += [f"{duration(left)} left"] if left is not None else []
    return ", ".join([unit(summary), *parts])


def progress(summary: Summary) -> str:
    activity, done, total = counts(summary)
    return f"{activity}: {done}/{total} {outlook(summary)}"


def campaign(summary: Summary) -> Iterator[str]:
    tested = any(answer.test_runs for answer in summary.answers)
    rows = [
        ["tuner", "repetition", "runs", "training cost", *["test cost"] * tested, "calibration"]
    ]
    for a in summary.answers:
        values = _short(assignments(a.calibration or {}))
        costs = [_cost(a.cost, a.failures), *[_cost(a.test_cost, a.test_failures)] * tested]
        spent = f"{a.spent}/{a.budget}"
        if _in_seconds(a):
            spent = f"{a.spent} in {a.seconds:.0f}/{a.budget_seconds:.0f} s"
        rows.append([a.tuner, str(a.repetition), spent, *costs, values])
    return table(rows)


def _cost(mean: float | None, failures: int, cost_unit: str | None = None) -> str:
    named = f" {cost_unit}" if cost_unit and mean is not None else ""
    return number(mean) + named + (f" ({failures} failed)" if failures else "")


def command(results: Results, values: Mapping[str, Value]) -> str:
    from cluster_tune.execution.target import command_line

    return command_line(results.job, results.job.space.calibration(values))


def outcome(results: Results) -> Iterator[str]:
    """What to use, and why: the end of `run` and `test`, and all of `best`."""
    job, summary = results.job, results.summary
    if results.keep_default:
        yield f"Keep the {baseline(job.space)}: the test shows the answer to be worse."
        yield f"Command:       {command(results, job.space.named(job.space.default))}"
        yield ""
    if summary.best and summary.best.outputs.get("feasible") is False:
        yield "Nothing was shown to meet the constraints. This is the nearest miss."
    yield from answer(summary, results.keep_default, units.unit(job))
    if summary.best and (job.objectives or job.constraints):
        yield from _goals(results, summary.best)
    yield from labelled("Ranges", results.range_ends)
    if results.ablation:
        yield ""
        yield from minimal(results.ablation)


def _goals(results: Results, best: Answer) -> Iterator[str]:
    means = best.outputs.get("means", {}).items()
    figures = ", ".join(f"{name} {units.amount(results.job, name, x)}" for name, x in means)
    met = [
        f"{c['text']} is {'met' if c['met'] else 'not met'} with a margin for noise"
        for c in best.outputs.get("constraints", ())
    ]
    yield from labelled(
        "In training", [*[f"mean {figures}, corrected for the instances met"] * bool(means), *met]
    )
    if best.outputs.get("front"):
        yield ""
        yield "The front. `best --point N` gives a point's values and command line."
        yield from front(results)


def front(results: Results, only: str | None = None) -> Iterator[str]:
    """The points of the front, or `only` one of them, beside the default."""
    from cluster_tune.analysis.tables.goals import front_table

    points = [p for p in results.study().front if only is None or p.name in (only, "default")]
    found = front_table(results.job, points, results.summary.best)
    return table([found.columns, *([_short(found.shown(c)) for c in row] for row in found.rows)])


def minimal(found: Ablation) -> Iterator[str]:
    yield from labelled("Minimal", [assignments(found.minimal) or "no change"])
    yield from labelled("Evidence", found.verdicts)
    yield from labelled("Command", [found.command])


def _short(cell: str) -> str:
    return cell if len(cell) <= _WIDTH else cell[: _WIDTH - 1] + "…"


def no_answer(summary: Summary) -> str:
    if summary.nothing_succeeded:
        spent = sum(answer.spent for answer in summary.answers)
        if summary.failed + summary.capped < spent:
            return "no answer: no run that succeeded lies in the present space. Raise the budget."
        return f"no answer: none of its {spent} runs succeeded. `cluster-tune report` shows why."
    return "no answer yet: no run has been charged."


def answer(summary: Summary, rejected: bool = False, cost_unit: str | None = None) -> Iterator[str]:
    """Every tuner's answer if there are several, then the best one in full."""
    best = summary.best
    if best is None or best.calibration is None:
        yield f"The tuning has {no_answer(summary)}"
        return
    title = "The rejected answer" if rejected else "Best calibration"
    if len(summary.answers) > 1:
        yield from campaign(summary)
        yield ""
        tested = all(a.test_runs for a in summary.answers if a.calibration is not None)
        basis = "test" if tested else "training"
        yield f"{title}, by {basis} cost ({best.tuner}, repetition {best.repetition}):"
    else:
        yield f"{title} ({best.tuner}):"
    yield from (f"  {name} = {text(value)}" for name, value in best.calibration.items())
    yield from _costs(best, cost_unit)
    yield from evidence(summary)
    if not rejected:
        yield f"Command:       {best.command}"


def evidence(summary: Summary) -> Iterator[str]:
    if summary.verdict:
        yield from labelled("Evidence", [summary.verdict, *summary.remarks, *summary.comparisons])


def _costs(best: Answer, cost_unit: str | None) -> Iterator[str]:
    capped = f", leaving out {best.capped} capped run{'s' * (best.capped > 1)}" * bool(best.capped)
    if not best.runs:
        yield "Training cost: none. It has not finished a run in this budget."
    elif best.cost is None:
        yield f"Training cost: none. All its {best.runs} runs failed; `report` shows why."
    else:
        mean = _cost(best.cost, best.failures, cost_unit)
        yield f"Training cost: {mean}, {_mean_of(best.runs)} (optimistic){capped}"
    if best.test_runs:
        mean = _cost(best.test_cost, best.test_failures, cost_unit)
        yield f"Test cost:     {mean}, {_mean_of(best.test_runs)}"


def _mean_of(runs: int) -> str:
    return "from one run" if runs == 1 else f"the mean of {runs} runs"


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
        elif content and kind not in _GOALS:
            yield f"{kind}: {json.dumps(content)}"


def work(summary: Summary) -> Iterator[str]:
    yield (
        f"Runs:          {summary.executed} executed, {summary.failed} failed"
        + " (`cluster-tune report` shows why)" * bool(summary.failed)
        + f", {summary.capped} capped" * bool(summary.capped)
        + f", {summary.unused} made ahead and never used" * bool(summary.unused)
    )
    yield (
        f"Workers:       {summary.workers}, {summary.utilisation:.0%} utilisation "
        f"over {duration(summary.elapsed)}"
    )
    yield from labelled("Slow run", [summary.slow_run] if summary.slow_run else [])
    yield from labelled("Notices", summary.notices)
