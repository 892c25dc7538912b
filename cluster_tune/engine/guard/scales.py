"""Puts what an unequal node measures on the scale of the node where the tuning began."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cluster_tune.engine.guard.repeats import FEW
from cluster_tune.job import Job
from cluster_tune.job.goals import measurement_names
from cluster_tune.runs import MEASUREMENTS, Result, Run

ALIKE = 0.05  # times that differ by less than this share are left as they are
_CHANCE = 5e-4  # that noise alone shows a difference that is taken for real

Pair = tuple[Result, Result]  # of one run: on the tuning's scale, and on the node


class Shift(NamedTuple):
    """A node gives `factor` times a measurement's value, plus `offset`."""

    factor: float = 1.0
    offset: float = 0.0

    def applied(self, value: float) -> float:
        return value * self.factor + self.offset

    def undone(self, value: float) -> float:
        return (value - self.offset) / self.factor

    def __str__(self) -> str:
        return f"{self.offset:+.3g}" if self.offset else f"× {self.factor:.4g}"


def quantities(job: Job) -> dict[str, bool]:
    """The measurements that a node's speed may move, and whether each is known to be a time."""
    names = {"cost", *measurement_names(job.objectives, job.constraints)} - {"memory"}
    times = set(MEASUREMENTS) - {"cost"}
    if job.target.timed:
        names.add("time")
        times |= {"cost"} if job.train[0].reference is None else set()
    return {name: name in times for name in sorted(names)}


def _value(result: Result, name: str) -> float | None:
    reached = name == "cost" and result.status == "partial" and result.progress
    return result.progress[-1][1] if reached else result.measurement(name)


def _evidence(pairs: Sequence[Pair], name: str, is_time: bool) -> tuple[float, int, Shift]:
    """Student's t, the number of pairs, and the factor or the offset that fits them better."""
    values = [(_value(a, name), _value(b, name)) for a, b in pairs]
    known = [(x, y) for x, y in values if x is not None and y is not None]
    logs = [math.log(y / x) for x, y in known if x * y > 0]
    options = [(0.0, 0, Shift())]
    if logs and (abs(statistics.fmean(logs)) > ALIKE if is_time else len(logs) == len(known)):
        options.append((_t(logs), len(logs), Shift(math.exp(statistics.fmean(logs)))))
    if known and not is_time:
        gaps = [y - x for x, y in known]
        options.append((_t(gaps), len(gaps), Shift(offset=statistics.fmean(gaps))))
    equal = all(math.isclose(x, y) for x, y in known)
    return options[0] if equal else max(options, key=lambda option: option[0])


def _t(sample: Sequence[float]) -> float:
    error = statistics.stdev(sample) / math.sqrt(len(sample)) if len(sample) > 1 else 0
    return abs(statistics.fmean(sample)) / error if error else math.inf


def _is_clear(t: float, pairs: int) -> bool:
    if pairs <= FEW:
        return False
    from scipy.special import stdtrit  # slow to import

    return bool(t > stdtrit(pairs - 1, 1 - _CHANCE / 2))


class Scale(NamedTuple):
    """The shifts of a node's measurements. Timed tests keep what was measured."""

    shifts: dict[str, Shift]
    unclear: list[str]  # the measurements that look shifted, but not yet beyond doubt
    cutoff: float  # where the cost is a time; else infinite

    @classmethod
    def fitted(cls, job: Job, pairs: Sequence[Pair]) -> "Scale":
        found = {name: _evidence(pairs, name, is_time) for name, is_time in quantities(job).items()}
        shifts = {name: shift for name, (t, n, shift) in found.items() if _is_clear(t, n)}
        unclear = [name for name, (t, _, _) in found.items() if t > 1 and name not in shifts]
        return cls(shifts, unclear, (quantities(job)["cost"] and job.target.cutoff) or math.inf)

    def __str__(self) -> str:
        return ", ".join(f"{name} {shift}" for name, shift in self.shifts.items())

    @property
    def cost(self) -> Shift:
        return self.shifts.get("cost", Shift())

    def on_node(self, run: Run) -> Run:
        """A run with its limits in the node's own terms."""
        if "cost" not in self.shifts:
            return run
        cap, stop = run.cap and self.cost.applied(run.cap), run.stop
        stop = stop and stop._replace(curve=tuple((e, self.cost.applied(c)) for e, c in stop.curve))
        return run._replace(cap=cap if cap and cap < self.cutoff else None, stop=stop)

    def corrected(self, run: Run, result: Result) -> Result:
        """A result as the first node would have given it. `raw_cost` keeps the measured cost."""
        if not self.shifts or run.repeat > 0:
            return result
        raw = result.cost if result.raw_cost is None else result.raw_cost
        for name, shift in self.shifts.items():
            if (value := result.metrics.get(name)) is not None:
                result = replace(result, metrics={**result.metrics, name: shift.undone(value)})
            elif (value := result.measurement(name)) is not None:
                result = replace(result, **{MEASUREMENTS[name]: shift.undone(value)})  # type: ignore[arg-type]
        if "cost" not in self.shifts:
            return result
        progress = tuple((effort, self.cost.undone(cost)) for effort, cost in result.progress)
        result = replace(result, raw_cost=raw, progress=progress)
        least = self.cost.undone(self.cutoff) if result.status == "timeout" else result.cost
        if run.cap and least is not None and run.cap <= least < math.inf:
            return replace(result, cost=None, status="capped", stderr=None)
        if result.cost is not None and result.cost >= self.cutoff:
            why = f"it would have taken {result.cost:.3g} s where the tuning began"
            return replace(result, cost=None, status="timeout", stderr=why)
        return result
