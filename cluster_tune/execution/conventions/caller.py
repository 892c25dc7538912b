"""Spells out a command's runs, by its template or by its wrapper's convention."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from graphlib import TopologicalSorter

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.convention import (
    Call,
    PassedValue,
    Told,
    rounded_up,
    shortest,
)
from cluster_tune.execution.conventions.files import Anchored
from cluster_tune.execution.conventions.irace import evaluator_arguments
from cluster_tune.execution.conventions.template import Template
from cluster_tune.execution.supervisor.messages import MEASURED, CommandRun
from cluster_tune.job import Command, Instance, Target
from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Space, Value, text

_DIGITS = 3  # of a cap in seconds
_INPUTS = "cluster-tune-input"  # the folder, in a run's scratch folder, of the files made for it


class Caller:
    """Turns the runs of one command into arguments.

    In `command`, the words that name files are absolute. `files` are those files.
    """

    def __init__(
        self, command: Command, target: Target, space: Space, instances: Iterable[str]
    ) -> None:
        anchored = Anchored(command, target.folder)
        command = replace(command, words=anchored.words, evaluator=anchored.evaluator)
        self.command, self.files = command, anchored.files
        self._target, self._space, self._convention = target, space, CONVENTIONS[command.convention]
        self._template = None if command.is_wrapper else template_of(command, target, space)
        self._instance_numbers = {name: i for i, name in enumerate(instances, 1)}
        self._depths = _depths(space)
        passes_cap = command.has_placeholder("cap") and "cap" not in space.index
        # A target that is told its cutoff is expected to stop by itself.
        self.passes_cutoff = (
            self._convention.passes_cutoff(command.words)
            or command.has_placeholder("cutoff")
            or (target.timed and passes_cap)
        )
        whole = self._template and not passes_cap and not (target.cutoff or 0) % 1
        self._digits = 0 if whole else _DIGITS  # many solvers take whole seconds only
        if self._convention.of_irace:
            self._digits = command.bound_digits
            # A bound that the runner does not expect would shift its other arguments.
            self.passes_cutoff &= target.cutoff is not None

    def told(self, cap: float | None) -> Told:
        """The limits that a run's arguments hold. A cap is rounded up to what they can say."""
        seconds, length = self._target.cutoff, self.command.cutoff_length
        if cap is not None and self._target.timed:
            seconds = min(rounded_up(cap, self._digits), seconds or math.inf)
        elif cap is not None:
            length = min(math.ceil(cap), length or math.ceil(cap))
        return Told(seconds if self.passes_cutoff else None, length)

    def spell(self, run: Run, instance: Instance, scratch: str, slot: str = "0") -> CommandRun:
        told, command = self.told(run.cap), self.command
        calibration, fidelity = self._space.passed(run.calibration), self._target.told(run.fidelity)
        # Where we measure the time, giving up at this cap would look like a success.
        shown = "" if run.cap is None or command.cost in MEASURED else text(run.cap)
        variables = {"CLUSTER_TUNE_CAP": shown}
        variables |= {"CLUSTER_TUNE_FIDELITY": text(fidelity)} if fidelity else {}
        if template := self._template:
            # An instance may be a part of its file, as in `knapsacks.txt#3`.
            source = instance.file or instance.given
            file, copy, copied_instance = (
                f"{scratch}/{_INPUTS}/{path.rpartition('/')[2]}"
                for path in (command.params_file, source, instance.given)
            )
            facts = {
                "instance": (instance.given, *instance.extra),
                "instance_copy": (copied_instance, *instance.extra),
                "params_file": (file,),
                "seed": (str(run.seed),),
                "cutoff": _words(told.seconds),
                "cap": _words(told.seconds if self._target.timed else told.length),
                "fidelity": _words(fidelity),
                "slot": (slot,),
                "scratch": (scratch,),
            }
            has_file = "params_file" in template.facts
            texts = {file: self._lines(template, calibration)} if has_file else {}
            copies = {copy: source} if "instance_copy" in template.facts else {}
            return CommandRun(
                template.render(calibration, facts), [], texts, copies, scratch, variables
            )
        values = self._space.named(calibration)
        call = Call(
            [word.replace("{fidelity}", text(fidelity or "{fidelity}")) for word in command.words],
            [self._assignment(name, value) for name, value in values.items()],
            (instance.given, *instance.extra),
            self._instance_numbers[instance.name],
            run.seed,
            self._target.deterministic,
            text(float(told.seconds)) if told.seconds else None,
            str(told.length) if told.length else None,
            scratch,
            instance.features,
            command.shell,
            (command.workdir, command.environment),
        )
        evaluator = [*command.evaluator, *evaluator_arguments(call)] if command.evaluator else []
        return CommandRun(self._convention.arguments(call), evaluator, {}, {}, scratch, variables)

    def _lines(self, template: Template, calibration: Calibration) -> str:
        """The text of `{params_file}`."""
        parts = re.split(r"(\{name\}|\{value\})", f"{self.command.params_line}\n")
        given = template.unnamed(calibration, in_file=True)
        fields = ({"{name}": p.name, "{value}": text(value)} for p, value in given)
        return "".join(own.get(part, part) for own in fields for part in parts)

    def _assignment(self, name: str, value: Value) -> PassedValue:
        switch = self._space.parameters[self._space.index[name]].switch
        return PassedValue(name, switch, value, text(value), self._depths[name])

    def flag(self, name: str, value: Value) -> list[str]:
        """The arguments that pass one parameter."""
        parameter = self._space.parameters[self._space.index[name]]
        if parameter.unset and value == parameter.default:
            return []
        if self._template:
            return self._template.flag(name, value)
        return self._convention.spell(self._assignment(name, value), (self.command.workdir, {}))

    def keep_only(self, calibration: Calibration, names: Collection[str]) -> Calibration:
        """From now on, leave out the other parameters where that is possible."""
        if self._template:
            self._template.keep_only(names)
            return calibration
        pairs = zip(self._space.parameters, calibration, strict=True)
        return tuple(value if parameter.name in names else None for parameter, value in pairs)


def template_of(command: Command, target: Target, space: Space) -> Template:
    """A command's template, in which the limits that an uncapped run lacks may drop out."""
    if command.has_placeholder("cutoff") and not (target.cutoff or target.timed):
        raise InputError("the command has {cutoff}, but the job sets no cutoff")
    if command.has_placeholder("fidelity") and "fidelity" not in space.index:
        if not target.fidelity:
            raise InputError(
                "the command has {fidelity}, but the job sets no fidelity = [low, high]"
            )
    elif target.fidelity:
        raise InputError(
            "with 'fidelity', the command needs {fidelity}, and no parameter of that name"
        )
    limits = {"cutoff": target.cutoff, "cap": target.most_effort}
    return Template(command.words, space, [name for name in limits if limits[name] is None])


def _depths(space: Space) -> dict[str, int]:
    """The length of the longest chain of conditions above each parameter."""
    parents = {p.name: set(p.condition.names() if p.condition else ()) for p in space.parameters}
    depths: dict[str, int] = {}
    for name in TopologicalSorter(parents).static_order():
        depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=0)
    return depths


def _words(limit: float | None) -> list[str]:
    return [] if limit is None else [shortest(limit, text(limit))]
