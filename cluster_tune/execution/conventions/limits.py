"""The limits that a target is told for one run."""

import math
from typing import NamedTuple

UNLIMITED = "2147483647"  # for an argument that cannot be left out


class Told(NamedTuple):
    """The job's cutoffs, with the run's cap in place of one of them. None is no limit."""

    seconds: float | None = None
    length: int | None = None  # of a counter


def rounded_up(seconds: float, digits: int) -> float:
    """The inner rounding keeps 0.07 from becoming 0.08, since 0.07 * 100 is above 7."""
    scale: int = 10**digits
    return max(1, math.ceil(round(seconds * scale, 9))) / scale
