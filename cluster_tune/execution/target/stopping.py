"""Where a supervisor stops a run: at the job's limits, or sooner at the run's cap."""

import math
from collections.abc import Sequence

from cluster_tune.execution.supervisor.messages import MB, MEASURED, Limits
from cluster_tune.job import Target
from cluster_tune.runs import Result, Run


def job_limits(target: Target, stops_itself: bool) -> Limits:
    """A target that is told its cutoff gets time to stop and report before it is stopped."""
    program, cutoff = target.program, target.cutoff or math.inf
    memory = (target.memory_mb or math.inf) * MB
    if stops_itself and target.failure_formula and program.cost in MEASURED:
        cutoff = lenient(cutoff)  # to print the measurements that its failure is judged by
    if program.cost == "cpu-time":
        return Limits(_hung(cutoff), cutoff, memory)
    if not stops_itself or program.cost == "wall-time":
        return Limits(cutoff, math.inf, memory)
    if target.template:
        return Limits(lenient(cutoff), math.inf, memory)
    # Where the time is not the cost, a late answer is still an answer.
    cpu = lenient(cutoff) + 1 if target.timed else math.inf
    return Limits(_hung(cutoff), cpu, memory, sums_threads=False)


def lenient(seconds: float) -> float:
    """The wall time in which a target that is told `seconds` starts, gives up and reports."""
    return 1.1 * seconds + 1


def _hung(seconds: float) -> float:
    """The wall time allowed for `seconds` of CPU time, since a run may wait for a busy CPU."""
    return 10 * seconds + 2


class CapLimits:
    """Gives one slot's capped runs their limits, where the cost is a time.

    A wrapper reports its solver's time, and its own work comes on top of that: starting,
    unpacking an instance, checking a solution. To stop it during that work would make a fast run
    look slow. So this keeps the longest overhead that it has seen on each instance, and allows
    for it.
    """

    def __init__(self, target: Target, limits: Limits) -> None:
        self._target, self._limits = target, limits
        self._overheads: dict[str, float] = {}
        self._longest = 0.0

    def of(self, instance: str, cap: float, told_seconds: float | None) -> Limits:
        limits = self._limits._replace(grace=min(self._limits.grace, cap / 20))
        if self._target.program.cost == "cpu-time":
            return limits._replace(cpu=min(cap, limits.cpu))
        if self._target.program.cost == "runtime":
            cap = self._for_wrapper(instance, told_seconds or cap)
        return limits._replace(wall=min(cap, limits.wall))

    def _for_wrapper(self, instance: str, seconds: float) -> float:
        if instance in self._overheads:
            return 1.2 * seconds + 2 * self._overheads[instance] + 0.5
        return _hung(seconds) + (2 * self._longest if self._overheads else 10)

    def note(self, runs: Sequence[Run], results: Sequence[Result]) -> None:
        if self._target.program.cost != "runtime":
            return
        for run, result in zip(runs, results, strict=False):
            overhead = max(0, result.wall_seconds - result.target_seconds)
            if result.status == "ok" or (result.status == "capped" and overhead):
                self._overheads[run.instance] = max(overhead, self._overheads.get(run.instance, 0))
                self._longest = max(self._longest, overhead)
