"""Runs and calibrations written out for a user to paste."""

import shlex
from collections.abc import Collection, Mapping

from cluster_tune.execution.conventions.caller import Caller
from cluster_tune.execution.target.workload import argument
from cluster_tune.job import Command, Function, Job
from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Value, text
from cluster_tune.variables import for_shell


def command_line(
    job: Job,
    calibration: Calibration,
    instance: str | None = None,
    seed: int = 1,
    *,
    cap: float | None = None,
    only: Collection[str] | None = None,
) -> str:
    """One run, to paste into a shell; for a Python target with no job file, the call.

    The instance defaults to the first for training. With `only`, the other parameters are left
    out wherever they can be.
    """
    run = Run(calibration, job.train[0].name if instance is None else instance, seed, cap)
    given, program = job.instances[run.instance], job.target.program
    if isinstance(program, Command):
        caller = Caller(program, job.target, job.space, job.instances)
        if only is not None:
            run = run._replace(calibration=caller.keep_only(calibration, only))
        return _in_shell(program, caller.arguments(run, given, "."))
    values = job.space.named(calibration)
    if not job.file:
        return _call(program, [job.space.native(values), argument(given), seed])
    kept = (f"{name}={text(v)}" for name, v in values.items() if only is None or name in only)
    words = [word for setting in kept for word in ("--set", setting)]
    words += ["--instance", run.instance, "--seed", str(seed)]
    words += [] if cap is None else ["--cap", text(cap)]
    return shlex.join(["cluster-tune", "try", job.file, *words])


def flags(job: Job, values: Mapping[str, Value]) -> str:
    """Some parameters as the target receives them; `name=value` for one that has no flag."""
    program = job.target.program
    if isinstance(program, Function):
        return shlex.join(f"{name}={text(value)}" for name, value in values.items())
    caller = Caller(program, job.target, job.space, ())
    return shlex.join(word for name, value in values.items() for word in caller.flag(name, value))


def _in_shell(command: Command, calls: tuple[list[str], list[str]]) -> str:
    settings = [f"{shlex.quote(k)}={for_shell(v)}" for k, v in command.environment.items()]
    start = ["env", *settings] if settings else []
    line = " && ".join(" ".join([*start, shlex.join(words)]) for words in calls if words)
    return f"(cd {shlex.quote(command.workdir)} && {line})" if command.workdir else line


def _call(function: Function, arguments: list[object]) -> str:
    module, colon, name = function.reference.partition(":")
    name = name if colon else f"{module.replace('-', '_')}.run"
    options = (f"{key}={value!r}" for key, value in function.options.items())
    return f"{name}({', '.join([*map(repr, arguments), *options])})"
