"""What a repeat of a run says of the original result."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, islice
from typing import Literal, NamedTuple

from cluster_tune.engine.guard.gate import Errand, Node
from cluster_tune.runs import Result, Run

FAR = 10  # so many times as much is another order of magnitude, which noise does not explain
FEW, SEVERAL = 3, 8  # the sizes of small samples
_EQUAL_TIMES = 1.2  # runs that a clock stops end within this factor of each other
_PATIENCE = 600  # seconds that a repeat may take longer, as its slot may have to load the target
_CORRELATED = 0.8
_PARTICULARS = re.compile(r"(?<!code )(?<!signal )(?<!\S)\S*[\d/]\S*|'.*'")  # numbers and names


class Anchor(NamedTuple):
    """A run that worked, and its result then. Most controls are repeats of an anchor."""

    run: Run
    result: Result

    def errand(self, node: Node | None = None) -> Errand:
        """A control. That of a success is never stopped early, and none may hang for ever."""
        run = self.run._replace(cap=None, stop=None) if self.result.status == "ok" else self.run
        return Errand(run, node, _PATIENCE + FAR * self.result.wall_seconds)


def broke(result: Result) -> bool:
    """Whether a run failed as the machine could make it fail."""
    return crashed(result) or result.status in ("timeout", "memout")


def crashed(result: Result) -> bool:
    return result.status in ("crashed", "unreadable")


def stopped(result: Result) -> bool:
    return result.status in ("timeout", "capped")


def slept(result: Result) -> bool:
    """Whether a run has hardly computed."""
    return result.cpu_seconds is not None and result.cpu_seconds * FAR**2 < result.wall_seconds


def is_slowed(time_out: Result, finished: Result) -> bool:
    """Whether a busy or slow machine may explain a time-out, given the time that the run needs."""
    return finished.wall_seconds * (2 if slept(time_out) else FAR / 2) > time_out.wall_seconds


def wording(failure: Result) -> tuple[str, str]:
    """A failure's cause and the last line of its output, without their particulars."""
    lines = (failure.stderr or "").strip().splitlines() or [""]
    return _PARTICULARS.sub("", lines[0][:200]), _PARTICULARS.sub("", lines[-1][:200])


def in_words(result: Result) -> str:
    """A result in a few words, on one line."""
    if (cost := given_cost(result)) is not None:
        return f"the cost {cost:.10g}"
    cause, *rest = (result.stderr or "").strip().splitlines() or [result.status]
    return (f"{cause.partition(';')[0]}: {rest[-1].strip()}" if rest else cause)[:200]


def given_cost(result: Result) -> float | None:
    """The cost as the target gave it, before it was corrected or made a gap."""
    if result.status not in ("ok", "partial"):
        return None
    return result.cost if result.raw_cost is None else result.raw_cost


def distance(a: Result, b: Result) -> float:
    """How far two results' costs lie apart. The rounding in which processors differ is none."""
    x, y = given_cost(a), given_cost(b)
    if x is None or y is None:
        return 0 if a.status == b.status else math.inf
    return 0 if math.isclose(x, y) else abs(x - y)


def compare(original: Result, repeats: Sequence[Result]) -> Literal["same", "noise", "odd", None]:
    """Set a success against its repeats. None if they cannot tell.

    This needs no model of the noise. If nothing has changed, the original is just one more draw,
    and is seldom the odd one out.
    """
    repeats = [repeat for repeat in repeats if given_cost(repeat) is not None]
    if repeats and not distance(original, repeats[0]):
        return "same"
    if len(repeats) < 2:
        return None
    noise = max(distance(*pair) for pair in combinations(repeats, 2))
    return "odd" if min(distance(original, r) for r in repeats) > FAR * noise else "noise"


def is_instant(result: Result, than: Result) -> bool:
    """Whether a run ended far too soon to have done the work of another."""
    return result.wall_seconds * 2 * FAR < than.wall_seconds


def take_equal_time(a: Result, b: Result) -> bool:
    """On the wall's clock, or on the processor's."""
    times = ((a.wall_seconds, b.wall_seconds), (a.cpu_seconds or 0, b.cpu_seconds or 0))
    return any(0 < max(pair) < _EQUAL_TIMES * min(pair) for pair in times)


def is_variant(original: Result, repeat: Result) -> bool:
    """Whether noise or the machine's speed may explain what a repeat of a success gave."""
    x, y = given_cost(original), given_cost(repeat)
    if x is None or y is None or not distance(original, repeat):
        return not distance(original, repeat)
    absurd = abs(x - y) > FAR * min(abs(x), abs(y)) > 0
    return take_equal_time(original, repeat) and not absurd


def on_one_instance(runs: Iterable[Run]) -> list[tuple[int, int]]:
    """The positions of every two runs that share their instance and fidelity."""
    groups = defaultdict(list)
    for i, run in enumerate(runs):
        groups[run.instance, run.fidelity].append(i)
    return [pair for group in groups.values() for pair in combinations(group, 2)]


def cost_is_time(results: Iterable[Result]) -> bool:
    """Whether the cost goes with the runs' wall time, as if the target timed itself."""
    pairs = ((given_cost(result) or 0, result.wall_seconds) for result in islice(results, 1000))
    logs = [(math.log(cost), math.log(wall)) for cost, wall in pairs if cost > 0 and wall > 0]
    try:
        return (
            len(logs) > SEVERAL and statistics.correlation(*zip(*logs, strict=True)) > _CORRELATED
        )
    except statistics.StatisticsError:  # one of the two is constant
        return False
