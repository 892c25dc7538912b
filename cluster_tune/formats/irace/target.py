"""An irace scenario's target: a runner that is a program, or an R function."""

import hashlib
import re
import shlex
import shutil
from pathlib import Path

from cluster_tune.errors import shown, suggestion
from cluster_tune.execution.conventions.shell import needs_shell
from cluster_tune.execution.r.rules import described
from cluster_tune.formats.irace.settings import IraceSettings
from cluster_tune.formats.source import is_file, resolve, split_words
from cluster_tune.job import Command, Function, Target
from cluster_tune.space import Space

_ARGUMENTS = "{configurationID} {instanceID} {seed} {instance} {bound} {targetRunnerArgs}"
_PLACEHOLDERS = (*_ARGUMENTS.split(), "{targetRunner}")


def read_target(settings: IraceSettings, workdir: Path, space: Space) -> Target:
    """The scenario's target. Its cost is taken for a time only under capping.

    Only then does a failure cost a multiple of `boundMax`: as a quality, that might be very good.
    """
    bound, folder = settings.seconds("boundMax"), str(settings.folder)
    capping = bound is not None and _capping(settings)
    bound = None if settings.of_crace and not capping else bound
    par = (settings.seconds("boundPar") or 1) if capping else 1
    digits = min(settings.count("boundDigits") or 0, 15)
    retries = settings.count("targetRunnerRetries") or 0
    runner, evaluator = (settings.code(key) for key in ("targetRunner", "targetEvaluator"))
    if settings["targetEvaluator"] and bool(runner) != bool(evaluator):
        raise settings["targetEvaluator"].error(
            "'targetRunner' and 'targetEvaluator' must both be programs, or both be R functions"
        )
    program: Command | Function
    if runner:
        cutoff = None  # as in irace, a function is told its bound and is not stopped
        told = {"boundMax": bound, "boundPar": par, "boundDigits": digits, "capping": capping}
        told |= {"targetRunnerRetries": retries}
        program = _function(settings, workdir, space, told)
    else:
        cutoff = bound or settings.seconds("targetRunnerTimeout")
        aclib = bool(settings.count("aclib"))
        words, shell = _call(settings, _bound_words(settings, bound, digits), aclib)
        program = Command(
            words,
            "irace-aclib" if aclib else "irace",
            workdir=str(workdir),
            cost="runtime" if capping else "reported",
            bound_digits=digits,
            retries=retries,
            shell=shell,
            evaluator=(_program(settings, "targetEvaluator"),)
            if settings["targetEvaluator"]
            else (),
        )
    return Target(
        program,
        folder,
        deterministic=bool(settings.count("deterministic")),
        cutoff=cutoff,
        failure_cost=par * bound if bound and capping else None,
        capping=capping,
        agree=None if settings["agree"].whole(0, 1, default=1) == 0 else {},
    )


def _capping(settings: IraceSettings) -> bool:
    if settings["capping"]:
        return bool(settings.count("capping"))
    by_default = not settings.of_crace and settings["elitist"].value != 0
    return by_default and settings.seconds("maxTime") is not None


def _bound_words(settings: IraceSettings, bound: float | None, digits: int) -> str:
    """What stands for {bound} in the call. crace passes `boundMax` after the run's own bound."""
    if bound is None:
        return ""
    return f"{{bound}} {bound:.{digits}f}" if settings.of_crace else "{bound}"


def _function(
    settings: IraceSettings, workdir: Path, space: Space, told: dict[str, float | None]
) -> Function:
    assert settings.session is not None
    settings.mark_used("targetRunnerData")  # the function reads it in R
    sources = settings.session.call("runner_source")
    code = repr((sources, told["boundMax"], told["boundPar"])).encode()
    setup = {
        "script": settings.session.script,
        "parameters": described(space.parameters),
        "settings": told
        | {"execDir": str(workdir), "debugLevel": settings.count("debugLevel") or 0}
        | {key: settings.count(key) or 0 for key in ("maxExperiments", "deterministic")}
        | {"maxTime": settings.seconds("maxTime") or 0},
    }
    options = {"code": hashlib.sha256(code).hexdigest()[:16], "setup": setup}
    return Function("cluster_tune.execution.r.runner:run", options, workdir=str(workdir))


def _program(settings: IraceSettings, key: str, default: str | None = None) -> str:
    """A file beside the scenario or, failing that, a command on the PATH."""
    name = settings[key].text() if settings[key] else "/"
    bare = "/" not in name and not is_file(resolve(settings.folder, name))
    if bare and (shutil.which(name) or key == "targetRunnerLauncher"):
        return name
    return str(settings.named_file(key, default))


def _call(settings: IraceSettings, bound: str, aclib: bool) -> tuple[tuple[str, ...], bool]:
    """The command's words, and whether they are one line for a shell."""
    runner = _program(settings, "targetRunner", "target-runner")
    node = settings["targetCmdline"] or settings["targetRunnerLauncherArgs"]
    line = node.text() if node else _ARGUMENTS
    if not settings["targetCmdline"] and node:  # irace 3's stands for all the arguments
        line = line.replace("{targetRunnerArgs}", _ARGUMENTS)
    for placeholder in re.findall(r"(?<!\$)\{\w+\}", line):
        if placeholder not in _PLACEHOLDERS:
            hint = suggestion(placeholder, _PLACEHOLDERS)
            raise node.error(f"unknown placeholder {shown(placeholder)}{hint}")
    if "{targetRunnerArgs}" not in line:
        raise node.error(f"'{node.name}' must hold {{targetRunnerArgs}}")
    line = "" if aclib else line.replace("{bound}", bound)
    first = runner
    if settings["targetRunnerLauncher"]:
        first = _program(settings, "targetRunnerLauncher")
        line = line if "{targetRunner}" in line else f"{{targetRunner}} {line}"
        if settings.of_crace:  # its launcher is a command, with arguments
            first, _, arguments = first.partition(" ")
            line = f"{arguments} {line}"
    elif not settings["targetCmdline"]:
        line = line.replace("{targetRunner}", "")
    if needs_shell(line) or re.search(r"[$*?~]", line):
        script = line.replace("{targetRunner}", shlex.quote(runner))
        return (f"{shlex.quote(first)} {script}",), True
    with node.blame():
        return (first, *(w.replace("{targetRunner}", runner) for w in split_words(line))), False
