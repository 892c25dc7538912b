"""What a supervisor is told of its target when it starts."""

import os
import pickle
import sys
from collections.abc import Collection
from pathlib import Path

from cluster_tune.errors import SetupError
from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.caller import Caller
from cluster_tune.execution.executor import CHUNK_SECONDS
from cluster_tune.execution.supervisor.messages import CommandPlan, FunctionPlan, Plan
from cluster_tune.execution.target.limits import job_limits
from cluster_tune.job import Command, Function, Target


def plan_of(target: Target, caller: Caller | None, names: Collection[str]) -> Plan:
    """`names` are the measurements that the job's goals go by."""
    program = target.program
    measured = frozenset({"cpu_time", "memory"}) & {*names, program.cost.replace("-", "_")}
    on_the_clock = program.cost in ("wall-time", "runtime") or target.progress_by_clock
    on_the_clock |= target.shows_progress and target.cutoff is not None
    limits = job_limits(target, caller.passes_cutoff if caller else program.cost == "runtime")
    own = (
        _function_plan(program, target, measured)
        if isinstance(program, Function)
        else _command_plan(caller.command if caller else program, program.secrets())
    )
    return Plan(own, limits, CHUNK_SECONDS, measured, on_the_clock)


def _command_plan(command: Command, secrets: dict[str, str]) -> CommandPlan:
    cost_file = CONVENTIONS[command.convention].cost_file or command.cost_file
    own = {"cost_file": cost_file and cost_file.removeprefix("{scratch}/"), "secrets": secrets}
    return CommandPlan._make((vars(command) | own)[name] for name in CommandPlan._fields)


def _function_plan(function: Function, target: Target, measured: frozenset[str]) -> FunctionPlan:
    import cloudpickle

    try:
        pickled = cloudpickle.dumps(function.callable) if function.callable else None
        options = cloudpickle.dumps(dict(function.options))
    except (pickle.PickleError, TypeError, ValueError, RuntimeError) as error:
        raise SetupError(
            f"the target or its options cannot be sent to the workers: {error}. "
            "Open files, locks and connections must be created inside the function"
        ) from None
    return FunctionPlan(
        function.reference,
        pickled,
        options,
        function.cost,
        target.folder,
        function.workdir,
        _own_folders(),
        counts=not target.timed and bool(target.capping or target.most_effort),
        fresh_forks="memory" in measured,
    )


def _own_folders() -> tuple[str, ...]:
    """Where this process finds the user's modules. A worker has its own Python installation."""
    entries = (Path(entry).absolute() for entry in sys.path)
    standard = Path(os.__file__).parent
    return tuple(
        str(entry)
        for entry in entries
        if not entry.is_relative_to(standard) and not entry.name.endswith("-packages")
    )
