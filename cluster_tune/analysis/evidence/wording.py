"""A comparison in words, such as "−31% (95% interval −36 to −25)"."""

import math
from collections.abc import Iterator

from cluster_tune.analysis.statistics.comparison import LEVEL, Comparison
from cluster_tune.analysis.statistics.intervals import Interval
from cluster_tune.analysis.units import penalty
from cluster_tune.job import Job

_ROUNDING = 1e-9  # of a change: an interval this narrow is one of floating-point sums alone
_FEW = 6  # below this, no test that assumes nothing could tell instances from luck


def finding(
    found: Comparison, job: Job, name: str = "cost", outcome: bool = True, typical: bool = True
) -> str:
    """Without `outcome`, it leaves out the word that a table has in a column of its own."""
    word = "no difference was shown" if found.outcome == "not shown" else found.outcome
    where = "where both succeeded" if found.left_out else f"with {penalty(job)}"
    if found.change is None or found.by_failures:
        rest = f"; {where}, {_size(found.change, found, name)}" if found.change else ""
        return f"{word}, as {_failures(found)}{rest}"
    said = f"{word}, " * (outcome and found.worse >= 0) + _size(found.change, found, name)
    if any(found.failures):
        said += f" {where}; {_failures(found)}"
    if found.typical and typical:
        verb = "decides" if found.deciding == 1 else "decide"
        said += f"; {found.deciding} of {found.instances} instances {verb} the mean, "
        said += f"and a typical one has {_size(found.typical, found, name)}"
    return said


def _failures(found: Comparison) -> str:
    counts = "{} against {}".format
    said = f"{counts(*found.failures)} of {found.runs} runs"
    if any(found.timeouts) and found.timeouts == found.failures:
        return f"{said} timed out"
    return f"{said} failed" + f", {counts(*found.timeouts)} by time-out" * any(found.timeouts)


def _size(change: Interval, found: Comparison, name: str) -> str:
    estimate, low, high = spelled(change)
    ends = f"{LEVEL:.0%} interval {low} to {high}"
    unit = "%" if found.relative else f" in mean {name}"
    return f"{estimate}{unit} ({ends if change.bounded else 'too few runs for an interval'})"


def caveats(job: Job, found: Comparison) -> Iterator[str]:
    """What a reader of a comparison must also know."""
    if job.maximise and not job.objectives:
        yield "higher is better"
    if job.aggregate == "relative" and found.instances > 1:
        yield "each instance counts alike"
    if not job.has_instances:
        yield f"on {found.runs} fresh seeds"
    elif not job.test and job.target.deterministic:
        yield "on the training instances"
    elif not job.test:
        yield f"on {found.runs} runs with fresh seeds on the training instances, not on unseen ones"
    elif found.instances == 1:
        yield "on one test instance only"
    elif 1 < found.instances < _FEW:
        yield f"on only {found.instances} test instances"


def spelled(change: Interval) -> list[str]:
    """The estimate and its ends, with signs, and as many digits as the interval's width merits."""
    width = change.high - change.low if change.bounded else 0
    size = max(abs(change.estimate), width)
    scale = min(size, max(10 * width, size / 1000)) if width > _ROUNDING * size else size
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
