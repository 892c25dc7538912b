"""Which targets can be capped, and which runs have reached their cap or their cutoff."""

import math
from collections.abc import Callable

from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.convention import Told
from cluster_tune.execution.supervisor.messages import MEASURED, Outcome
from cluster_tune.execution.target.signature import signature_of
from cluster_tune.execution.target.stopping import lenient
from cluster_tune.job import Command, Function, Target

# A target that stops itself may do so a little early, by its own clock or its own count.
_NEARLY = 0.9
_LAST_ORDINARY_EXIT = 124  # GNU `timeout` ends with this; higher codes are a shell's errors


def counts_to_a_limit(target: Target) -> bool:
    """Whether the target can be told the count at which to give up."""
    program = target.program
    if isinstance(program, Function):
        return signature_of(program, target.folder).takes_cap
    return program.cost == "runlength" or program.has_placeholder("cap")


def limited(
    target: Target, cap: float | None, outcome: Outcome, told: Callable[[float | None], Told]
) -> tuple[str, str]:
    """A run's status and its cause, once its cap or its cutoff is taken into account.

    As in irace, ParamILS and SMAC, a success at the last step counts. So does the time that a
    wrapper reports where time-outs have no penalty, since it may be the wrapper's own penalty.
    """
    status, limit = outcome.status, target.most_effort if cap is None else cap
    if not limit or not _reached(limit, target, outcome, told(cap)):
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
    return outcome.status != "ok" or (outcome.exit_code == 0 and outcome.wall <= lenient(seconds))
