"""What a worker needs of a job: it turns runs into requests, and outcomes into results."""

import math
import os
import pickle
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from cluster_tune.errors import InputError, SetupError
from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.caller import Caller
from cluster_tune.execution.conventions.convention import Told
from cluster_tune.execution.executor import CHUNK_SECONDS
from cluster_tune.execution.supervisor.messages import (
    MB,
    MEASURED,
    CommandPlan,
    CommandRun,
    FunctionPlan,
    Limits,
    Outcome,
    Plan,
)
from cluster_tune.execution.target.capping import reached, takes_cap
from cluster_tune.execution.target.stopping import job_limits
from cluster_tune.job import Command, Function, Instance, Job, Target
from cluster_tune.job.goals import measurement_names
from cluster_tune.runs import MEASUREMENTS, Result, Run, Status
from cluster_tune.space import Space, text

_LACKING = "it gave no finite number for the measurement '{}', which the job names; it gave {}"
_NEGATIVE_COUNT = (
    "the cost is {:g}, but a target that takes a cap must give the work that it did, which cannot "
    "be negative. If its cost is something else, set `capping = false`"
)


@dataclass(frozen=True)
class Workload:
    """It holds none of the user's objects, so unpickling it runs none of the user's code."""

    target: Target
    space: Space
    instances: dict[str, Instance]
    plan: Plan
    caller: Caller | None  # None for a Python target
    needed: tuple[str, ...]  # the target's own measurements that the job's goals name
    is_told_time: bool = False  # it is a Python target whose parameter `cap` is a time

    @classmethod
    def of(cls, job: Job) -> "Workload":
        target, program = job.target, job.target.program
        for instance in job.instances.values():
            if instance.reference == 0:
                raise InputError(
                    f"instance '{instance.name}': a gap to a reference of 0 is undefined"
                )
        names = measurement_names(job.objectives, job.constraints)
        needed = tuple(name for name in names if name not in MEASUREMENTS)
        measured = tuple({program.cost} & {"cpu-time"} | {*names} & {"cpu_time", "memory"})
        if isinstance(program, Function):
            limits = job_limits(target, stops_itself=program.cost == "runtime")
            plan = Plan(_function_plan(program, job), limits, CHUNK_SECONDS, measured)
            is_told_time = target.timed and takes_cap(program, target.folder)
            target = replace(target, program=replace(program, callable=None, options={}))
            return cls(target, job.space, job.instances, plan, None, needed, is_told_time)
        environment = program.expanded_environment()  # here, since a worker may lack the variables
        caller = Caller(replace(program, environment=environment), target, job.space, job.instances)
        limits = job_limits(target, caller.passes_cutoff)
        plan = Plan(_command_plan(caller.command), limits, CHUNK_SECONDS, measured)
        return cls(target, job.space, job.instances, plan, caller, needed)

    def unseen(self) -> list[str]:
        """The program, folders and instance files that this node cannot see."""
        program = self.plan.program
        paths = [program.workdir, *(instance.file for instance in self.instances.values())]
        missing = []
        if isinstance(program, FunctionPlan):
            if program.pickled is None and ":" in program.reference:
                paths.insert(0, program.folder)
        elif self.caller:
            name = "sh" if self.caller.command.shell else self.caller.command.words[0]
            paths[:0] = self.caller.files.values()
            found = shutil.which(name, os.F_OK, program.environment.get("PATH"))
            missing = [] if found or "{" in name else [name]
        missing += [path for path in paths if path and not os.access(path, os.R_OK)]
        return list(dict.fromkeys(missing))

    def without_preloading(self) -> "Workload":
        """For a Python target that cannot be forked once it is loaded."""
        program = cast(FunctionPlan, self.plan.program)._replace(preload=False)
        return replace(self, plan=self.plan._replace(program=program))

    def told(self, cap: float | None) -> Told:
        """The limits that the target is given for a run with this cap."""
        if self.caller:
            return self.caller.told(cap)
        limit = cap or self.target.most_effort
        if self.target.timed:
            return Told(limit if self.is_told_time else None)
        return Told(None, math.ceil(limit) if limit else None)

    def request(self, run: Run, scratch: str, slot: str = "0", limits: Limits | None = None) -> Any:
        """A run as its supervisor takes it."""
        instance, cap = self.instances[run.instance], run.cap
        limits = limits or self.plan.limits
        if not self.caller:
            cap = self.target.most_effort if cap is None else cap
            values = self.space.native(self.space.named(run.calibration))
            return values, argument(instance), run.seed, cap, limits
        arguments, evaluator = self.caller.arguments(run, instance, scratch, slot)
        # Where we measure the time, giving up at this cap would look like a success.
        shown = "" if cap is None or self.target.program.cost in MEASURED else text(cap)
        return CommandRun(arguments, scratch, shown, limits, evaluator)

    def _stands(self, status: str, cost: float | None, cutoff: float) -> bool:
        """Whether a cost that reached the cutoff is the run's cost all the same.

        As in irace, ParamILS and SMAC, a success at the last step counts. So does the time that a
        wrapper reports where time-outs have no penalty, since it may be the wrapper's own penalty.
        """
        target = self.target
        if target.program.cost == "runtime":
            return status == "ok" and target.failure_cost == cutoff < (cost or 0)
        return target.program.cost == "runlength"

    def result(self, run: Run, outcome: Outcome, worker: str) -> Result:
        target, (cost, seconds) = self.target, self._cost_and_charge(outcome)
        status, detail = self._status(run, outcome, cost)
        raw, reference = None, self.instances[run.instance].reference
        if status == "ok" and cost is not None and reference is not None:
            excess = reference - cost if target.maximise else cost - reference
            raw, cost = cost, 100 * (excess / abs(reference))
        if status == "ok" and (cost is None or not math.isfinite(cost)):
            status, detail = "unreadable", f"the cost is {cost}, which is not a finite number"
        if status == "ok" and (cost or 0) < 0 and target.capping and not target.timed:
            status, detail = "unreadable", _NEGATIVE_COUNT.format(cost)
        metrics = outcome.metrics or {}
        if status == "ok" and (lacked := [name for name in self.needed if name not in metrics]):
            status, detail = "unreadable", _LACKING.format(lacked[0], ", ".join(metrics) or "none")
        used = (outcome.wall, outcome.cpu, seconds, worker, outcome.started)
        if status == "ok":
            return Result(cost, "ok", *used, raw, None, outcome.memory / MB, metrics)
        cause = None if status == "capped" else detail
        return Result(None, cast(Status, status), *used, None, cause, outcome.memory / MB)

    def _cost_and_charge(self, outcome: Outcome) -> tuple[float | None, float]:
        """A run's own cost, and the seconds that a budget is charged for it."""
        source, seconds = self.target.program.cost, outcome.reported_seconds
        measured = outcome.cpu if source == "cpu-time" else outcome.wall
        if not self.caller and outcome.status == "ok":
            returned = outcome.value if source == "runtime" else None
            seconds = max(0, (outcome.metrics or {}).get("time", returned or 0))
        # A wrapper that always reports 0 would never spend a budget.
        return measured if source in MEASURED else outcome.value, seconds or measured

    def _status(self, run: Run, outcome: Outcome, cost: float | None) -> tuple[str, str]:
        """A run's status and its cause, once its cap or its cutoff is taken into account."""
        status, target = outcome.status, self.target
        limit = target.most_effort if run.cap is None else run.cap
        if limit and reached(limit, target, outcome._replace(value=cost), self.told(run.cap)):
            if run.cap is not None:
                return "capped", ""
            if status != "timeout" and not self._stands(status, cost, limit):
                return "timeout", f"it reached its cutoff of {limit:g}\n{outcome.detail}".strip()
        return status, outcome.detail


def argument(instance: Instance) -> object:
    """What a Python target is given: a number, if the instance was listed as one."""
    return instance.given if instance.number is None else instance.number


def _command_plan(command: Command) -> CommandPlan:
    cost_file = CONVENTIONS[command.convention].cost_file or command.cost_file
    if cost_file:
        cost_file = cost_file.removeprefix("{scratch}/")
        if cost_file.startswith("/") or "{" in cost_file or ".." in Path(cost_file).parts:
            raise InputError(
                f"cost_file '{command.cost_file}' must be a plain name within the run's scratch "
                "folder: anywhere else, runs at the same time would read each other's costs"
            )
    return CommandPlan(
        command.convention,
        command.cost,
        command.pattern,
        cost_file,
        command.exit_codes,
        command.retries,
        command.workdir,
        dict(command.environment),
        dict(command.metrics),
    )


def _function_plan(function: Function, job: Job) -> FunctionPlan:
    import cloudpickle

    target = job.target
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
        counts=not target.timed and bool(target.capping or function.cutoff_length),
        fresh_forks="memory" in measurement_names(job.objectives, job.constraints),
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
