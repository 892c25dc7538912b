"""The sentence that says whether tuning helped."""

import math
from pathlib import Path
from typing import NamedTuple

from cluster_tune.analysis.calibrations import assignments, assumed_defaults, baseline
from cluster_tune.analysis.evidence.held_out import HeldOut, held_out
from cluster_tune.analysis.results import Results, load
from cluster_tune.analysis.statistics.comparison import LEVEL, Comparison, compare
from cluster_tune.analysis.statistics.intervals import Interval
from cluster_tune.space import Space
from cluster_tune.store.summary import Answer

_FEW = 6  # below this, no test that assumes nothing could tell instances from luck
_NAMED = 10  # assumed defaults


class Verdict(NamedTuple):
    sentence: str
    comparison: Comparison | None = None  # None if there is nothing to compare
    keep_default: bool = False


class Conclusions(NamedTuple):
    """What the tests say of a folder's best answer, as the summary keeps it."""

    verdict: str
    comparisons: list[str]
    remarks: list[str]
    keep_default: bool


def verdicts(folder: str | Path) -> list[str]:
    """The best answer against the default, then against each named calibration.

    Each reads like "tuned against default: −31% (95% interval −36 to −25)".
    """
    found = conclude(load(folder))
    return [found.verdict, *found.comparisons]


def conclude(results: Results) -> Conclusions:
    tests, best = held_out(results), results.summary.best
    choices = len({answer.calibration_id for answer in results.summary.answers} - {None})
    first, *rest = (judge(results, tests, best, choices, r) for r in (None, *results.job.compare))
    return Conclusions(first.sentence, [v.sentence for v in rest], [], first.keep_default)


def judge(
    results: Results, tests: HeldOut, answer: Answer | None, choices: int, rival: str | None = None
) -> Verdict:
    """The best of `choices` answers against the default, or against a named calibration."""
    job = results.job
    other = results.columns.identify(job.compare[rival] if rival else job.space.default)
    lead = f"tuned against {rival or _default_in_words(job.space)}: "
    if not job.test:
        return Verdict(lead + "not tested, as the job has no test instances")
    if answer is None or answer.calibration_id not in tests.costs or other not in tests.costs:
        return Verdict(lead + "not tested yet")
    if answer.calibration_id == other:
        return Verdict(lead + "no difference was shown, as the answer is that same calibration")
    costs = tests.costs[answer.calibration_id]
    found = compare(costs, tests.costs[other], tests.instances, job.maximise, choices)
    notes = [
        (job.maximise, "higher is better"),
        (found.instances == 1, "on one test instance only"),
        (1 < found.instances < _FEW, f"on only {found.instances} test instances"),
        (choices > 1, f"allowing for the choice among {choices} distinct answers"),
        (not answer.test_runs, "the tests are unfinished"),
    ]
    sentence = lead + "; ".join([_finding(found), *(n for due, n in notes if due)])
    keep = rival is None and found.outcome == "worse"
    return Verdict(f"keep the {baseline(job.space)}; " * keep + sentence, found, keep)


def _default_in_words(space: Space) -> str:
    """A value that the job does not state may not be the target's own, so it is named."""
    assumed = list(assumed_defaults(space).items())
    values = assignments(dict(assumed[:_NAMED]))
    values += f" and {len(assumed) - _NAMED} more" * (len(assumed) > _NAMED)
    if not assumed:
        return "default"
    if space.states_default:
        return f"default (assuming {values}, where the job states no default)"
    return f"the middle of the ranges (the job states no default; assuming {values})"


def _finding(found: Comparison) -> str:
    failures = f"{found.failures[0]} against {found.failures[1]} of {found.runs} runs failed"
    if found.change is None or found.by_failures:
        word = "no difference was shown" if found.outcome == "not shown" else found.outcome
        rest = f"; where both succeeded, {_size(found.change, found)}" if found.change else ""
        return f"{word}, as {failures}{rest}"
    opening = {"better": "", "worse": "worse, ", "not shown": "no difference was shown, "}
    rest = f" where both succeeded; {failures}" if any(found.failures) else ""
    return opening[found.outcome] + _size(found.change, found) + rest


def _size(change: Interval, found: Comparison) -> str:
    estimate, low, high = spelled(change)
    ends = f"{LEVEL:.0%} interval {low} to {high}"
    unit = "%" if found.relative else " in mean cost"
    return f"{estimate}{unit} ({ends if change.bounded else 'too few runs for an interval'})"


def spelled(change: Interval) -> list[str]:
    """The estimate and its ends, with signs, and as many digits as the interval's width merits."""
    width = change.high - change.low if change.bounded else 0
    size = max(abs(change.estimate), width)
    scale = min(size, max(10 * width, size / 1000)) if width else size
    decimals = max(0, 1 - math.floor(math.log10(scale))) if scale else 0
    return [_signed(x, decimals) for x in change]


def _signed(x: float, decimals: int) -> str:
    if x == 0:
        return "0"
    # Rounding must not turn a small change into none, or a large saving into all of the cost.
    while round(x, decimals) in (0, -100) and round(x, decimals) != x and decimals < 9:
        decimals += 1
    digits = f"{x:+.2e}" if decimals > 8 or abs(x) >= 1e12 else f"{x:+.{decimals}f}"
    return digits.replace("-", "−")
