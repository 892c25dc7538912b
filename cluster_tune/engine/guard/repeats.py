"""The one test: what the repeats of a run say of its original result."""

import math
from collections.abc import Iterable
from itertools import combinations, islice
from statistics import correlation
from typing import Literal, NamedTuple

from cluster_tune.runs import Result, Run

FAR = 10  # so many times as much is another order of magnitude, which noise does not explain
FEW, SEVERAL = 3, 8  # the sizes of small samples
_EQUAL_TIMES = 1.2  # runs that a clock stops end within this factor of each other
_CORRELATED = 0.8

WORKED, CRASHED, STOPPED = ("ok", "partial"), ("crashed", "unreadable"), ("timeout", "capped")
BROKE = (*CRASHED, "timeout", "memout")  # the statuses that a machine could cause


class Trial(NamedTuple):
    """A run, its original result, and the results of its repeats, of which there is one or more."""

    run: Run
    original: Result
    node: str  # of the repeats
    repeats: list[Result]

    @property
    def repeat(self) -> Result:
        return self.repeats[0]

    @property
    def verdict(self) -> Literal["same", "noise", "odd"]:
        """This needs no model of the noise, and takes failures as it takes costs.

        If nothing has changed, the original is just one more draw, and is seldom the odd one out.
        """
        if not distance(self.original, self.repeat):
            return "same"
        if _is_slowed(self.original, self.repeat) or _is_slowed(self.repeat, self.original):
            return "noise"
        noise = max((distance(*pair) for pair in combinations(self.repeats, 2)), default=0)
        nearest = min(distance(self.original, repeat) for repeat in self.repeats)
        return "odd" if nearest > FAR * noise else "noise"

    @property
    def costs(self) -> tuple[float, ...]:
        """The original's and the first repeat's; none unless both have one."""
        old, new = given_cost(self.original), given_cost(self.repeat)
        return () if old is None or new is None else (old, new)

    @property
    def is_variant(self) -> bool:
        """Whether the repeat did as much work for a cost of the same size, as if a clock set it."""
        old, new = self.costs or (0, 0)
        absurd = abs(old - new) > FAR * min(abs(old), abs(new)) > 0
        return bool(self.costs) and take_equal_time(self.original, self.repeat) and not absurd


def distance(a: Result, b: Result) -> float:
    """How far two results lie apart. The rounding in which processors differ is no distance."""
    x, y = given_cost(a), given_cost(b)
    if x is None or y is None:
        return 0 if a.status == b.status else math.inf
    return 0 if math.isclose(x, y) else abs(x - y)


def _is_slowed(late: Result, finished: Result) -> bool:
    """Whether a run timed out as a busy or slow machine may explain, by the time that it needs."""
    most = finished.wall_seconds * (2 if slept(late) else FAR / 2)
    return late.status == "timeout" and finished.status not in BROKE and most > late.wall_seconds


def given_cost(result: Result) -> float | None:
    """The cost as the target gave it, before it was corrected or made a gap."""
    cost = result.cost if result.raw_cost is None else result.raw_cost
    return cost if result.status in WORKED else None


def slept(result: Result) -> bool:
    """Whether a run has hardly computed."""
    return result.cpu_seconds is not None and result.cpu_seconds * FAR**2 < result.wall_seconds


def take_equal_time(a: Result, b: Result) -> bool:
    """On the wall's clock, or on the processor's."""
    times = ((a.wall_seconds, b.wall_seconds), (a.cpu_seconds or 0, b.cpu_seconds or 0))
    return any(0 < max(pair) < _EQUAL_TIMES * min(pair) for pair in times)


def cost_is_time(results: Iterable[Result]) -> bool:
    """Whether the cost goes with the runs' wall time, as if the target timed itself."""
    pairs = ((given_cost(result) or 0, result.wall_seconds) for result in islice(results, 1000))
    logs = [*zip(*(map(math.log, pair) for pair in pairs if min(pair) > 0), strict=True)]
    varied = logs and len(logs[0]) > SEVERAL and all(len(set(each)) > 1 for each in logs)
    return bool(varied) and correlation(*logs) > _CORRELATED


def in_words(result: Result) -> str:
    """A result in a few words, on one line."""
    if (cost := given_cost(result)) is not None:
        return f"the cost {cost:.10g}"
    cause, *rest = (result.stderr or "").strip().splitlines() or [result.status]
    return (f"{cause.partition(';')[0]}: {rest[-1].strip()}" if rest else cause)[:200]
