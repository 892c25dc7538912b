"""Runs and calibrations written out for a user to paste."""

import shlex
from collections.abc import Collection, Mapping

from cluster_tune.execution.conventions.caller import Caller
from cluster_tune.execution.supervisor.messages import FRESH_ID, CommandRun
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
    fidelity: float | None = None,
    only: Collection[str] | None = None,
    reveal: bool = False,
) -> str:
    """One run, to paste into a shell; for a Python target with no job file, the call.

    The instance defaults to the first for training. With `only`, the other parameters are left
    out wherever they can be. Unless asked to `reveal` them, it names the values of the target's
    environment by variables.
    """
    run = Run(
        calibration, job.train[0].name if instance is None else instance, seed, cap, 0, fidelity
    )
    given, program = job.instances[run.instance], job.target.program
    if isinstance(program, Command):
        caller = Caller(program, job.target, job.space, job.instances)
        if only is not None:
            run = run._replace(calibration=caller.keep_only(calibration, only))
        return _in_shell(program, caller.spell(run, given, "."), reveal)
    values = job.space.named(calibration)
    if not job.file:
        passed = job.space.native(job.space.named(job.space.passed(calibration)))
        return _call(program, [passed, argument(given), seed], job.target.told(fidelity))
    kept = (f"{name}={text(v)}" for name, v in values.items() if only is None or name in only)
    words = [word for setting in kept for word in ("--set", setting)]
    words += ["--instance", run.instance, "--seed", str(seed)]
    for option, limit in (("--cap", cap), ("--fidelity", fidelity)):
        words += [] if limit is None else [option, text(limit)]
    return shlex.join(["cluster-tune", "try", job.file, *words])


def flags(job: Job, values: Mapping[str, Value]) -> str:
    """Some parameters as the target receives them; `name=value` for one that has no flag."""
    program = job.target.program
    if isinstance(program, Function):
        return shlex.join(f"{name}={text(value)}" for name, value in values.items())
    caller = Caller(program, job.target, job.space, ())
    return shlex.join(word for name, value in values.items() for word in caller.flag(name, value))


def _in_shell(command: Command, run: CommandRun, reveal: bool) -> str:
    shown = command.environment if reveal else command.concealed().environment
    settings = [
        f"{shlex.quote(name)}={for_shell(value)}"
        if value == command.environment[name] and value != f"${{{name}}}"
        else f'{name}="${{{name}:?}}"'
        for name, value in shown.items()
    ]
    start = ["env", *settings] if settings else []
    folders = {path.rpartition("/")[0] for path in (*run.texts, *run.copies)}
    steps = [f"mkdir -p {shlex.quote(folder)}" for folder in folders]
    steps += [shlex.join(["cp", source, path]) for path, source in run.copies.items()]
    for path, lines in run.texts.items():
        printed = shlex.join(["printf", "%s\\n", *lines.splitlines()])
        steps.append(f"{printed} > {shlex.quote(path)}")
    calls = (words for words in (run.arguments, run.evaluator) if words)
    steps += [" ".join([*start, shlex.join(words).replace(FRESH_ID, "1")]) for words in calls]
    line = " && ".join(steps)
    return f"(cd {shlex.quote(command.workdir)} && {line})" if command.workdir else line


def _call(function: Function, arguments: list[object], fidelity: float | None) -> str:
    module, colon, name = function.reference.partition(":")
    name = name if colon else f"{module.replace('-', '_')}.run"
    given = {**function.options, **({"fidelity": fidelity} if fidelity else {})}
    options = (f"{key}={value!r}" for key, value in given.items())
    return f"{name}({', '.join([*map(repr, arguments), *options])})"
