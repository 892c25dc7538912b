"""Puts what an unequal node measures on the scale of the node where the tuning began."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev

from cluster_tune.engine.guard.repeats import FEW, Trial
from cluster_tune.job import Job
from cluster_tune.job.goals import measurement_names
from cluster_tune.runs import MEASUREMENTS, Result, Run

_ALIKE = 0.05  # times that differ by less than this share are left as they are
_CHANCE = 5e-4  # that noise alone shows a difference that is taken for real


def _value(result: Result, name: str) -> float | None:
    reached = name == "cost" and result.status == "partial" and result.progress
    return result.progress[-1][1] if reached else result.measurement(name)


def _evidence(trials: Sequence[Trial], name: str, is_time: bool) -> tuple[float, float]:
    """The chance that noise alone has moved a measurement, by Student's test, and the factor."""
    values = [(_value(trial.original, name), _value(trial.repeat, name)) for trial in trials]
    logs = [math.log(y / x) for x, y in values if x and y and x * y > 0]
    if not logs or abs(mean := fmean(logs)) <= (_ALIKE if is_time else 1e-9):
        return 1, 1
    from scipy.special import stdtr  # slow to import

    error = stdev(logs) / math.sqrt(len(logs)) if logs[1:] else 0
    chance = 2 * stdtr(len(logs) - 1, -abs(mean) / error) if error else 0
    return chance if len(logs) > FEW else max(chance, _CHANCE), math.exp(mean)  # few prove nothing


class Scale:
    """The `factors` on the measurements of the node that has made the repeats of some trials."""

    def __init__(self, job: Job, trials: Sequence[Trial] = ()) -> None:
        names = {"cost", *measurement_names(job.objectives, job.constraints)} - {"memory"}
        self.times = names & MEASUREMENTS.keys() - {"cost"}  # those that are known to be times
        if job.target.timed:
            self.times |= {"time", "cost"} if job.train[0].reference is None else {"time"}
        found = {n: _evidence(trials, n, n in self.times) for n in sorted(names | self.times)}
        self.factors = {name: each for name, (chance, each) in found.items() if chance < _CHANCE}
        # These look shifted, but not yet beyond doubt.
        self.unclear = [name for name, (chance, _) in found.items() if _CHANCE <= chance < 1 / FEW]
        self.cost = self.factors.get("cost", 1)
        self._cutoff = ("cost" in self.times and job.target.cutoff) or math.inf

    def __str__(self) -> str:
        return ", ".join(f"{name} × {factor:.4g}" for name, factor in self.factors.items())

    def on_node(self, run: Run) -> Run:
        """A run with its limits in the node's own terms."""
        if self.cost == 1:
            return run
        cap, stop = run.cap and run.cap * self.cost, run.stop
        stop = stop and stop._replace(curve=tuple((e, c * self.cost) for e, c in stop.curve))
        return run._replace(cap=cap if cap and cap < self._cutoff else None, stop=stop)

    def corrected(self, run: Run, result: Result) -> Result:
        """A result as the first node would have given it. Timed tests keep what was measured."""
        if not self.factors or run.repeat > 0:
            return result
        raw = result.cost if result.raw_cost is None else result.raw_cost
        for name, factor in self.factors.items():
            if (value := result.metrics.get(name)) is not None:
                result = replace(result, metrics={**result.metrics, name: value / factor})
            elif (value := result.measurement(name)) is not None:
                result = replace(result, **{MEASUREMENTS[name]: value / factor})  # type: ignore[arg-type]
        if self.cost == 1:
            return result
        progress = tuple((effort, cost / self.cost) for effort, cost in result.progress)
        result = replace(result, raw_cost=raw, progress=progress)
        least = self._cutoff / self.cost if result.status == "timeout" else result.cost
        if run.cap and least is not None and run.cap <= least < math.inf:
            return replace(result, cost=None, status="capped", stderr=None)
        if result.cost is not None and result.cost >= self._cutoff:
            why = f"it would have taken {result.cost:.3g} s where the tuning began"
            return replace(result, cost=None, status="timeout", stderr=why)
        return result
