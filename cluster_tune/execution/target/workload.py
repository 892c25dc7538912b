"""What a worker needs of a job: it turns runs into requests, and outcomes into results."""

import math
import os
import pickle
import shutil
import sys
from collections.abc import Mapping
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
from cluster_tune.execution.supervisor.returned import followed
from cluster_tune.execution.supervisor.trace import Course, Trace
from cluster_tune.execution.target.capping import reached
from cluster_tune.execution.target.signature import signature_of
from cluster_tune.execution.target.stopping import job_limits
from cluster_tune.job import NO_INSTANCE, Command, Function, Instance, Job, Target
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
        on_the_clock = program.cost in ("wall-time", "runtime")
        on_the_clock |= target.progress_by_clock or bool(target.shows_progress and target.cutoff)
        if isinstance(program, Function):
            limits = job_limits(target, stops_itself=program.cost == "runtime")
            plan = Plan(_function_plan(program, job), limits, CHUNK_SECONDS, measured, on_the_clock)
            is_told_time = target.timed and signature_of(program, target.folder).takes_cap
            target = replace(target, program=replace(program, callable=None, options={}))
            return cls(target, job.space, job.instances, plan, None, needed, is_told_time)
        environment = program.expanded_environment()  # here, since a worker may lack the variables
        caller = Caller(replace(program, environment=environment), target, job.space, job.instances)
        limits = job_limits(target, caller.passes_cutoff)
        plan = Plan(
            _command_plan(caller.command, program.secrets()),
            limits,
            CHUNK_SECONDS,
            measured,
            on_the_clock,
        )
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
        limits, fidelity = limits or self.plan.limits, self.target.told(run.fidelity)
        if not self.caller:
            cap = self.target.most_effort if cap is None else cap
            values = self.space.native(self.space.named(self.space.passed(run.calibration)))
            return values, argument(instance), run.seed, cap, limits, fidelity, self.course(run)
        spelled = self.caller.spell(run, instance, scratch, slot)
        # Where we measure the time, giving up at this cap would look like a success.
        shown = "" if cap is None or self.target.program.cost in MEASURED else text(cap)
        variables = {"CLUSTER_TUNE_CAP": shown}
        variables |= {"CLUSTER_TUNE_FIDELITY": text(fidelity)} if fidelity else {}
        return CommandRun(*spelled, scratch, variables, limits, self.course(run))

    def course(self, run: Run) -> Course | None:
        """How to follow a run's progress, if the target shows any."""
        target, reference = self.target, self.instances[run.instance].reference
        if not target.shows_progress:
            return None
        sign = -1 if target.maximise else 1

        def own(cost: float) -> float:
            """A cost in the target's own values, with the sign that makes lower better."""
            return sign * reference + cost / 100 * abs(reference) if reference else sign * cost

        end = target.cutoff if target.progress_by_clock else target.program.cutoff_length
        curve, full = run.stop or ((), math.inf)
        # A run that equals the curve is not behind it, whatever a gap's rounding does.
        bounds = (
            (e, own(cost) + 1e-12 * (abs(own(cost)) + abs(reference or 0))) for e, cost in curve
        )
        return Course(
            sign,
            target.progress_by_clock,
            target.area,
            None if target.failure_cost is None else own(target.failure_cost),
            math.inf if end is None or self._is_short(run) else end,
            tuple(bounds),
            full,
        )

    def _is_short(self, run: Run) -> bool:
        return self.target.told(run.fidelity) != self.target.told(None)

    def from_answer(
        self, run: Run, returned: object, seconds: float, trace: Trace | None = None
    ) -> Result:
        """The result of a run that the caller made, from what a function would return for it.

        `trace`, made from the run's `course`, holds any progress that it showed before.
        """
        if not trace and (course := self.course(run)):
            trace = Trace(course)
        outcome = followed(returned, self.target.program.cost, trace)
        return self.result(run, outcome._replace(wall=seconds, cpu=seconds), "")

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
        target, (raw, seconds) = self.target, self._cost_and_charge(outcome)
        status, detail = self._status(run, outcome, raw)
        reference, metrics = self.instances[run.instance].reference, outcome.metrics or {}
        cost = math.nan if raw is None else target.gap(raw, reference)
        if status == "ok" and (fault := self._fault(cost, metrics)):
            status, detail = "unreadable", fault
        used = (outcome.wall, outcome.cpu, seconds, worker, outcome.started)
        memory = outcome.memory / MB
        if status == "capped":
            return Result(None, "capped", *used, None, None, memory)
        if status not in ("ok", "partial"):  # a formula for its cost may need what it printed
            printed = raw if status == "unsolved" and math.isfinite(cost) else None
            return Result(None, cast(Status, status), *used, printed, detail, memory, metrics)
        curve = tuple((effort, target.gap(value, reference)) for effort, value in outcome.curve)
        if status == "ok" and run.fidelity is not None and self._is_short(run):
            status, curve = "partial", ((run.fidelity, cost),)
        if status == "partial":
            return Result(None, "partial", *used, raw, None, memory, metrics, curve)
        raw = None if reference is None else raw
        return Result(cost, "ok", *used, raw, None, memory, metrics, curve, outcome.verdict)

    def _fault(self, cost: float, metrics: Mapping[str, float]) -> str | None:
        """Why a run that went well cannot be used."""
        if not math.isfinite(cost):
            return f"the cost is {cost}, which is not a finite number"
        if cost < 0 and self.target.capping and not self.target.timed:
            return _NEGATIVE_COUNT.format(cost)
        lacked = next((name for name in self.needed if name not in metrics), None)
        return lacked and _LACKING.format(lacked, ", ".join(metrics) or "none")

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
            if status not in ("timeout", "unsolved") and not self._stands(status, cost, limit):
                return "timeout", f"it reached its cutoff of {limit:g}\n{outcome.detail}".strip()
        return status, outcome.detail


def argument(instance: Instance) -> object:
    """What a Python target is given: a number, if the instance was listed as one."""
    if instance == NO_INSTANCE:
        return None
    return instance.given if instance.number is None else instance.number


def _command_plan(command: Command, secrets: dict[str, str]) -> CommandPlan:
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
        command.progress,
        command.success,
        secrets,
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
        counts=not target.timed and bool(target.capping or target.most_effort),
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
