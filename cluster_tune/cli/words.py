"""A summary in words, for `run`, `best` and `status`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cluster_tune.analysis import Results, units
from cluster_tune.analysis.ablation.record import Ablation
from cluster_tune.analysis.calibrations import assignments, baseline
from cluster_tune.analysis.evidence.notes import no_cost, saved, wrong_results
from cluster_tune.analysis.progress import duration, in_seconds
from cluster_tune.analysis.tables.table import Table
from cluster_tune.job import Job
from cluster_tune.space import Value, text
from cluster_tune.space.spelling import in_columns
from cluster_tune.store.summary import Answer, Summary

_GOALS = ("front", "feasible", "constraints", "means")  # outputs that `outcome` shows
_WIDTH = 100  # of a calibration in a table


def number(cost: float | None) -> str:
    return "-" if cost is None else f"{cost:.6g}"


def labelled(label: str, lines: Iterable[str]) -> Iterator[str]:
    """Lines in a column, with the label before the first."""
    for i, line in enumerate(lines):
        yield f"{label + ':' if i == 0 else '':<15}{line}"


def campaign(summary: Summary) -> Iterator[str]:
    tested = any(answer.test_runs for answer in summary.answers)
    rows = [
        ["tuner", "repetition", "runs", "training cost", *["test cost"] * tested, "calibration"]
    ]
    for a in summary.answers:
        values = _short(assignments(a.calibration or {}))
        costs = [_cost(a.cost, a.failures), *[_cost(a.test_cost, a.test_failures)] * tested]
        spent = f"{a.charged}/{a.budget}"
        if in_seconds(a):
            spent = f"{a.spent} in {a.seconds:.0f}/{a.budget_seconds:.0f} s"
        rows.append([a.tuner, str(a.repetition), spent, *costs, values])
    return in_columns(rows)


def _cost(mean: float | None, failures: int, cost_unit: str | None = None) -> str:
    named = f" {cost_unit}" if cost_unit and mean is not None else ""
    return number(mean) + named + (f" ({failures} failed)" if failures else "")


def command(results: Results, values: Mapping[str, Value]) -> str:
    from cluster_tune.execution.target import command_line

    return command_line(results.job, results.job.space.calibration(values))


def command_lines(results: Results, values: Mapping[str, Value]) -> Iterator[str]:
    """The labelled command, unless the tuning has no target to call."""
    return labelled("Command", [] if results.job.target.by_caller else [command(results, values)])


def outcome(results: Results) -> Iterator[str]:
    """What to use, and why: the end of `run` and `test`, and all of `best`."""
    job, summary = results.job, results.evidence
    if summary.keep_default:
        yield f"Keep the {baseline(job.space)}: the test speaks against the answer."
        yield from command_lines(results, job.space.named(job.space.default))
        yield ""
    elif summary.best and results.values_to_use is None:
        yield "Nothing can be recommended: the answer gave a wrong result."
    if summary.best and summary.best.outputs.get("feasible") is False:
        yield "Nothing was shown to meet the constraints. This is the nearest miss."
    yield from _answer(results) if job.entries else _tested(results)
    yield from labelled("Wrong", wrong_results(results))
    if summary.best and (job.objectives or job.constraints):
        yield from _goals(results, summary.best)
    yield from labelled("Ranges", results.range_ends)
    if results.ablation:
        yield from ("", *_minimal(results.ablation))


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
    return _shown(front_table(results.job, points, results.summary.best))


def ablation_path(results: Results) -> Iterator[str]:
    """The end of `ablate`."""
    from cluster_tune.analysis.tables.ablation import path_table

    if (found := results.ablation) is None:
        yield "The ablation is paused."
        return
    path = path_table(results.job, found)
    yield from (path.note, *_shown(path), "", *_minimal(found))
    search = [f"{found.search_runs} runs, {duration(found.search_seconds)} of target time"]
    more = ["Its budget ran out, so fewer changes may do. A larger one looks further."]
    yield from labelled("Search", search + more * found.cut_short)


def _shown(found: Table) -> Iterator[str]:
    rows = ([_short(found.shown(cell)) for cell in row] for row in found.rows)
    return in_columns([found.columns, *rows])


def _minimal(found: Ablation) -> Iterator[str]:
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


def _answer(results: Results) -> Iterator[str]:
    """Every tuner's answer if there are several, then the best one in full."""
    summary, best = results.evidence, results.summary.best
    if best is None or best.calibration is None:
        yield f"The tuning has {no_answer(summary)}"
        return
    rejected = results.values_to_use != best.calibration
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
    yield from _costs(results.job, best)
    yield from evidence(summary)
    if not summary.verdict:
        yield "Evidence:      not tested; `cluster-tune test DIR` compares it with the default"
    if not rejected:
        yield from command_lines(results, best.calibration)


def _tested(results: Results) -> Iterator[str]:
    """Of a folder that holds only a test: each calibration's cost, and the comparisons."""
    rows = [[tested.name, number(tested.mean)] for tested in results.study().candidates]
    if rows:
        yield from in_columns([["calibration", units.heading(results.job, "mean test")], *rows])
    yield from evidence(results.evidence)


def evidence(summary: Summary) -> Iterator[str]:
    verdict = [summary.verdict, *summary.remarks] if summary.verdict else []
    return labelled("Evidence", [*verdict, *summary.comparisons])


def _costs(job: Job, best: Answer) -> Iterator[str]:
    unit, penalty = units.unit(job), units.penalty(job)
    counted = f", with {penalty}" * bool(penalty)
    if best.cost is None:
        yield f"Training cost: none, as {no_cost(job, best)}"
    else:
        mean = _cost(best.cost, best.failures, unit)
        yield f"Training cost: {mean}, {_mean_of(best.runs)}{counted} (optimistic)"
    if best.test_runs:
        mean = _cost(best.test_cost, best.test_failures, unit)
        where = " with fresh seeds" * (not job.test)
        yield f"Test cost:     {mean}, {_mean_of(best.test_runs)}{where}{counted}"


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
    yield from labelled("Saved", filter(None, [saved(summary.answers)]))
    yield (
        f"Workers:       {summary.workers}, {summary.utilisation:.0%} utilisation "
        f"over {duration(summary.elapsed)}"
    )
    yield from labelled("Slow run", [summary.slow_run] if summary.slow_run else [])
    yield from labelled("Notices", summary.notices)
