"""Puts what an unequal node measures on the scale of the node where the tuning began."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import NamedTuple

from cluster_tune.engine.guard.repeats import FEW, Trial
from cluster_tune.job import Job
from cluster_tune.job.goals import measurement_names
from cluster_tune.runs import MEASUREMENTS, Result, Run

_ALIKE = 0.05  # times that differ by less than this share are left as they are
_CHANCE = 5e-4  # that noise alone shows a difference that is taken for real


class Shift(NamedTuple):
    """A node gives `factor` times a measurement's value, plus `offset`."""

    factor: float = 1.0
    offset: float = 0.0

    def applied(self, value: float) -> float:
        return value * self.factor + self.offset

    def undone(self, value: float) -> float:
        return (value - self.offset) / self.factor


def _value(result: Result, name: str) -> float | None:
    reached = name == "cost" and result.status == "partial" and result.progress
    return result.progress[-1][1] if reached else result.measurement(name)


def _evidence(trials: Sequence[Trial], name: str, is_time: bool) -> tuple[float, Shift]:
    """The factor or the offset that fits some trials better, after the chance that it is noise."""
    values = [(_value(trial.original, name), _value(trial.repeat, name)) for trial in trials]
    known = [(x, y) for x, y in values if x is not None and y is not None]
    logs, gaps = [math.log(y / x) for x, y in known if x * y > 0], [y - x for x, y in known]
    options = [(1.0, Shift())]
    if not all(math.isclose(x, y) for x, y in known):
        if logs and (abs(fmean(logs)) > _ALIKE if is_time else len(logs) == len(known)):
            options.append((_chance(logs), Shift(math.exp(fmean(logs)))))
        if not is_time:
            options.append((_chance(gaps), Shift(offset=fmean(gaps))))
    return min(options, key=lambda option: option[0])


def _chance(sample: Sequence[float]) -> float:
    """Student's test that the mean is 0. A few values prove nothing."""
    from scipy.special import stdtr  # slow to import

    error = stdev(sample) / math.sqrt(len(sample)) if sample[1:] else 0
    chance: float = 2 * stdtr(len(sample) - 1, -abs(fmean(sample)) / error) if error else 0
    return chance if len(sample) > FEW else max(chance, _CHANCE)


class Scale:
    """The `shifts` of the measurements of the node that has made the repeats of some trials."""

    def __init__(self, job: Job, trials: Sequence[Trial] = ()) -> None:
        names = {"cost", *measurement_names(job.objectives, job.constraints)} - {"memory"}
        self.times = names & MEASUREMENTS.keys() - {"cost"}  # those that are known to be times
        if job.target.timed:
            self.times |= {"time", "cost"} if job.train[0].reference is None else {"time"}
        found = {n: _evidence(trials, n, n in self.times) for n in sorted(names | self.times)}
        self.shifts = {name: shift for name, (chance, shift) in found.items() if chance < _CHANCE}
        # These look shifted, but not yet beyond doubt.
        self.unclear = [name for name, (chance, _) in found.items() if _CHANCE <= chance < 1 / FEW]
        self.cost = self.shifts.get("cost", Shift())
        self._cutoff = ("cost" in self.times and job.target.cutoff) or math.inf

    def __str__(self) -> str:
        shifts = self.shifts.items()
        return ", ".join(f"{n} {b:+.3g}" if b else f"{n} × {a:.4g}" for n, (a, b) in shifts)

    def on_node(self, run: Run) -> Run:
        """A run with its limits in the node's own terms."""
        if "cost" not in self.shifts:
            return run
        cap, stop = run.cap and self.cost.applied(run.cap), run.stop
        stop = stop and stop._replace(curve=tuple((e, self.cost.applied(c)) for e, c in stop.curve))
        return run._replace(cap=cap if cap and cap < self._cutoff else None, stop=stop)

    def corrected(self, run: Run, result: Result) -> Result:
        """A result as the first node would have given it. Timed tests keep what was measured."""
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
        least = self.cost.undone(self._cutoff) if result.status == "timeout" else result.cost
        if run.cap and least is not None and run.cap <= least < math.inf:
            return replace(result, cost=None, status="capped", stderr=None)
        if result.cost is not None and result.cost >= self._cutoff:
            why = f"it would have taken {result.cost:.3g} s where the tuning began"
            return replace(result, cost=None, status="timeout", stderr=why)
        return result
