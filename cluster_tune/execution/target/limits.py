"""A run's cap and its cutoff: where a supervisor stops it, and whether it has reached them."""

import math

from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.convention import Told
from cluster_tune.execution.supervisor.messages import MB, MEASURED, Limits, Outcome
from cluster_tune.job import Command, Target
from cluster_tune.runs import Result, Run

# A target that stops itself may do so a little early, by its own clock or its own count.
_NEARLY = 0.9
_LAST_ORDINARY_EXIT = 124  # GNU `timeout` ends with this; higher codes are a shell's errors


def job_limits(target: Target, stops_itself: bool) -> Limits:
    """A target that is told its cutoff gets time to stop and report before it is stopped."""
    program, cutoff = target.program, target.cutoff or math.inf
    memory = (target.memory_mb or math.inf) * MB
    if stops_itself and target.failure_formula and program.cost in MEASURED:
        cutoff = _lenient(cutoff)  # to print the measurements that its failure is judged by
    if program.cost == "cpu-time":
        return Limits(_hung(cutoff), cutoff, memory)
    if not stops_itself or program.cost == "wall-time":
        return Limits(cutoff, math.inf, memory)
    if target.template:
        return Limits(_lenient(cutoff), math.inf, memory)
    # Where the time is not the cost, a late answer is still an answer.
    cpu = _lenient(cutoff) + 1 if target.timed else math.inf
    return Limits(_hung(cutoff), cpu, memory, sums_threads=False)


def _lenient(seconds: float) -> float:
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
        self._cost, self._limits = target.program.cost, limits
        self._overheads: dict[str, float] = {}

    def of(self, instance: str, cap: float, told: Told) -> Limits:
        limits = self._limits._replace(grace=min(self._limits.grace, cap / 20))
        if self._cost == "cpu-time":
            return limits._replace(cpu=min(cap, limits.cpu))
        if self._cost == "runtime" and instance in self._overheads:
            cap = 1.2 * (told.seconds or cap) + 2 * self._overheads[instance] + 0.5
        elif self._cost == "runtime":
            cap = _hung(told.seconds or cap) + 2 * max(self._overheads.values(), default=5)
        return limits._replace(wall=min(cap, limits.wall))

    def note(self, run: Run, result: Result) -> None:
        overhead = max(0, result.wall_seconds - result.target_seconds)
        if result.status == "ok" or (result.status == "capped" and overhead):
            self._overheads[run.instance] = max(overhead, self._overheads.get(run.instance, 0))


def limited(target: Target, cap: float | None, outcome: Outcome, told: Told) -> tuple[str, str]:
    """A run's status and its cause, once its cap or its cutoff is taken into account.

    As in irace, ParamILS and SMAC, a success at the last step counts. So does the time that a
    wrapper reports where time-outs have no penalty, since it may be the wrapper's own penalty.
    """
    status, limit = outcome.status, target.most_effort if cap is None else cap
    if not limit or not _reached(limit, target, outcome, told):
        return status, outcome.detail
    if cap is not None:
        return "capped", ""
    is_penalty = status == "ok" and target.failure_cost == limit < (outcome.value or 0)
    stands = is_penalty if target.program.cost == "runtime" else target.program.cost == "runlength"
    if stands or status in ("timeout", "unsolved"):
        return status, outcome.detail
    return "timeout", f"it reached its cutoff of {limit:g}\n{outcome.detail}".strip()


def _reached(limit: float, target: Target, outcome: Outcome, told: Told) -> bool:
    """Whether a run's effort reached `limit`, its cap or its cutoff.

    `outcome.value` is the effort, if it is known. `told` holds the limits that the target was
    given, and so may have given up at.
    """
    spent = outcome.value is not None and outcome.value >= limit
    if outcome.status == "timeout":
        return spent or _timed_out_at_limit(target, outcome)
    if outcome.status == "ok" and spent:
        return True
    program = target.program
    if outcome.status == "memout" or (isinstance(program, Command) and _says_so(program, outcome)):
        return False
    if program.cost == "runtime":  # a function may give up with None
        return bool(told.seconds) and outcome.value is None and outcome.exit_code == 0
    if target.timed:
        return told.seconds is not None and (spent or _ran_out(told.seconds, target, outcome))
    if told.length is None or outcome.status == "ok" or outcome.exit_code is None:
        return False
    if outcome.exit_code == 0:  # a SAT solver's way of giving up
        return outcome.value is None or outcome.value >= _NEARLY * limit - 1
    return spent and 0 < outcome.exit_code <= _LAST_ORDINARY_EXIT


def _says_so(command: Command, outcome: Outcome) -> bool:
    """Whether its answer shows that it did not give up: by `success`, a status or its cost."""
    if command.success:
        return outcome.status == "ok"
    measured = command.cost in MEASURED
    return CONVENTIONS[command.convention].states_status or (command.is_wrapper and not measured)


def _timed_out_at_limit(target: Target, outcome: Outcome) -> bool:
    """Whether it was the effort's limit that ended a run, and not another clock's."""
    if outcome.stopped_by:
        hung = target.program.cost == "cpu-time" and outcome.stopped_by == "wall"
        return target.timed and not hung
    seconds = outcome.reported_seconds or outcome.wall
    return target.timed or seconds < _NEARLY * (target.cutoff or math.inf)


def _ran_out(seconds: float, target: Target, outcome: Outcome) -> bool:
    """Whether a target that was told `seconds` gave up on its wall clock, using less than that.

    One that is slightly early at a cap would look as good as the best. At the cutoff it would not.
    """
    earliest = seconds if seconds == target.cutoff else _NEARLY * seconds
    if outcome.exit_code not in range(_LAST_ORDINARY_EXIT + 1) or outcome.wall < earliest:
        return False
    # Where exit code 0 stands for both an answer and giving up, only the moment tells them apart.
    return outcome.status != "ok" or (outcome.exit_code == 0 and outcome.wall <= _lenient(seconds))
