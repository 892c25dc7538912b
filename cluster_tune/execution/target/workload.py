"""What a worker needs of a job: it turns runs into requests, and outcomes into results."""

import math
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from cluster_tune.errors import SetupError
from cluster_tune.execution.conventions.caller import Caller
from cluster_tune.execution.conventions.convention import Told
from cluster_tune.execution.supervisor.messages import (
    MB,
    MEASURED,
    FunctionPlan,
    Limits,
    Outcome,
    Plan,
)
from cluster_tune.execution.supervisor.returned import followed
from cluster_tune.execution.supervisor.trace import Course, Trace
from cluster_tune.execution.target.limits import limited
from cluster_tune.execution.target.plan import plan_of
from cluster_tune.execution.target.signature import signature_of
from cluster_tune.execution.ulimits import ulimit_advice
from cluster_tune.job import NO_INSTANCE, Function, Instance, Job, Target
from cluster_tune.job.goals import measurement_names
from cluster_tune.runs import MEASUREMENTS, Result, Run, Status
from cluster_tune.side_by_side import side_by_side
from cluster_tune.space import Space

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
        names = measurement_names(job.objectives, job.constraints)
        needed = tuple(name for name in names if name not in MEASUREMENTS)
        caller, is_told_time = None, False
        if isinstance(program, Function):
            is_told_time = target.timed and signature_of(program, target.folder).takes_cap
            target = replace(target, program=replace(program, callable=None, options={}))
        else:  # variables are expanded here, since a worker may lack them
            expanded = replace(program, environment=program.expanded_environment())
            caller = Caller(expanded, target, job.space, job.instances)
        plan = plan_of(job.target, caller, names)
        return cls(target, job.space, job.instances, plan, caller, needed, is_told_time)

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
        seen = side_by_side(lambda path: not path or os.access(path, os.R_OK), paths)
        missing += [path for path, there in zip(paths, seen, strict=True) if path and not there]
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
            return values, argument(instance), run.seed, cap, fidelity, limits, self.course(run)
        spelled = self.caller.spell(run, instance, scratch, slot)
        return spelled._replace(limits=limits, course=self.course(run))

    def course(self, run: Run) -> Course | None:
        """How to follow a run's progress, if the target shows any."""
        target, reference = self.target, self.instances[run.instance].reference
        if not target.shows_progress:
            return None
        sign = -1 if target.maximise else 1

        def own(cost: float) -> float:
            """A cost in the target's own values, with the sign that makes lower better."""
            return float(
                sign * reference + cost / 100 * abs(reference) if reference else sign * cost
            )

        def bound(cost: float) -> float:
            """A run that equals the curve is not behind it, whatever a gap's rounding does."""
            return own(cost) + 1e-12 * (abs(own(cost)) + abs(reference or 0))

        end = target.cutoff if target.progress_by_clock else target.program.cutoff_length
        curve, full = run.stop or ((), math.inf)
        return Course(
            sign,
            target.progress_by_clock,
            target.area,
            None if target.failure_cost is None else own(target.failure_cost),
            math.inf if end is None or self._is_short(run) else end,
            tuple((float(effort), bound(cost)) for effort, cost in curve),  # and not NumPy's
            float(full),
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

    def result(self, run: Run, outcome: Outcome, worker: str) -> Result:
        target, (raw, seconds) = self.target, self._cost_and_charge(outcome)
        status, detail = limited(target, run.cap, outcome._replace(value=raw), self.told(run.cap))
        reference, metrics = self.instances[run.instance].reference, outcome.metrics or {}
        cost = math.nan if raw is None else target.gap(raw, reference)
        if status == "ok" and (fault := self._fault(cost, metrics)):
            status, detail = "unreadable", fault
        if outcome.hidden and outcome.status == "ok":
            self._require_measurements(outcome.hidden, metrics)
        cpu = None if "cpu_time" in outcome.hidden else outcome.cpu
        memory = None if "memory" in outcome.hidden else outcome.memory / MB
        used = (outcome.wall, cpu, seconds, worker, outcome.started)
        if status == "capped":
            return Result(None, "capped", *used, None, None, memory)
        if status not in ("ok", "partial"):  # a formula for its cost may need what it printed
            if status != "timeout" and (advice := ulimit_advice(detail)):
                detail = re.sub("(?m)$", f". {advice}", detail, count=1)  # its cause is one line
            printed = raw if status == "unsolved" and math.isfinite(cost) else None
            return Result(None, cast(Status, status), *used, printed, detail, memory, metrics)
        curve = tuple((effort, target.gap(value, reference)) for effort, value in outcome.curve)
        if status == "ok" and run.fidelity is not None and self._is_short(run):
            status, curve = "partial", ((run.fidelity, cost),)
        if status == "partial":
            return Result(None, "partial", *used, raw, None, memory, metrics, curve)
        raw = None if reference is None else raw
        return Result(cost, "ok", *used, raw, None, memory, metrics, curve, outcome.verdict)

    def _require_measurements(
        self, hidden: Mapping[str, str], metrics: Mapping[str, float]
    ) -> None:
        """Refuse a job that goes by a hidden measurement, which the target does not report."""
        for name in self.plan.measured.intersection(hidden):
            is_cost = name == "cpu_time" and self.target.program.cost == "cpu-time"
            if is_cost or name not in metrics:
                own = 'print its own time, with cost = "runtime"' if is_cost else f"report '{name}'"
                what, other = (
                    (name, "") if name == "memory" else ("CPU time", "tune for the wall time, ")
                )
                raise SetupError(
                    f"the target {hidden[name]}, so its {what} cannot be measured. "
                    f"Start the solver directly, {other}or have the target {own}"
                )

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


def argument(instance: Instance) -> object:
    """What a Python target is given: a number, if the instance was listed as one."""
    if instance == NO_INSTANCE:
        return None
    return instance.given if instance.number is None else instance.number
