"""A comparison in words, such as "−31% (95% interval −36 to −25)"."""

import math

from cluster_tune.analysis.statistics.comparison import LEVEL, Comparison
from cluster_tune.analysis.statistics.intervals import Interval

_ROUNDING = 1e-9  # of a change: an interval this narrow is one of floating-point sums alone


def finding(found: Comparison, measurement: str = "cost", outcome: bool = True) -> str:
    """Without `outcome`, it leaves out the word that a table has in a column of its own."""
    failures = f"{found.failures[0]} against {found.failures[1]} of {found.runs} runs failed"
    if found.change is None or found.by_failures:
        word = "no difference was shown" if found.outcome == "not shown" else found.outcome
        rest = (
            f"; where both succeeded, {_size(found.change, found, measurement)}"
            if found.change
            else ""
        )
        return f"{word}, as {failures}{rest}"
    opening = {"better": "", "worse": "worse, ", "not shown": "no difference was shown, "}
    rest = f" where both succeeded; {failures}" if any(found.failures) else ""
    return opening[found.outcome] * outcome + _size(found.change, found, measurement) + rest


def _size(change: Interval, found: Comparison, measurement: str) -> str:
    estimate, low, high = spelled(change)
    ends = f"{LEVEL:.0%} interval {low} to {high}"
    unit = "%" if found.relative else f" in mean {measurement}"
    return f"{estimate}{unit} ({ends if change.bounded else 'too few runs for an interval'})"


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
