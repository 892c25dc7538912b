"""Spells out a command's runs, by its template or by its wrapper's convention."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from graphlib import TopologicalSorter

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.convention import Assignment, Call, Told, shortest
from cluster_tune.execution.conventions.files import Anchored
from cluster_tune.execution.conventions.template import Template
from cluster_tune.job import Command, Instance, Target
from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Space, Value, text


class Caller:
    """Turns the runs of one command into arguments. `files` are those that its words name."""

    def __init__(
        self, command: Command, target: Target, space: Space, instances: Iterable[str]
    ) -> None:
        self._command, self._space, self._timed = command, space, target.timed
        self._cutoff, self._deterministic = target.cutoff, target.deterministic
        self.convention = CONVENTIONS[command.convention]
        anchored = Anchored(command, target.folder)
        evaluator = Anchored(replace(command, words=command.evaluator, shell=False), target.folder)
        self.words, self._evaluator = anchored.words, evaluator.words
        self.program = "sh" if command.shell else self.words[0]
        self.files = anchored.files | evaluator.files
        located = replace(command, words=self.words)
        self._template = None if command.is_wrapper else template_of(located, target, space)
        self._instance_numbers = {name: i for i, name in enumerate(instances, 1)}
        self._depths = _depths(space)
        self._passes_cap = command.has_placeholder("cap") and "cap" not in space.index
        # A target that is told its cutoff is expected to stop by itself.
        self.passes_cutoff = (
            self.convention.passes_cutoff(self.words)
            or command.has_placeholder("cutoff")
            or (self._timed and self._passes_cap)
        )

    def told(self, cap: float | None) -> Told:
        """The limits that a run's arguments hold. A cap is rounded up to what they can say."""
        seconds, length = self._cutoff, self._command.cutoff_length
        digits = self._command.bound_digits
        if self.convention.of_irace:
            seconds = seconds and (round(seconds, digits) or seconds)
        else:  # many solvers take whole seconds only
            digits = 0 if self._template and not self._passes_cap and not (seconds or 0) % 1 else 3
        if cap is not None and self._timed:
            seconds = min(_rounded_up(cap, digits), seconds or math.inf)
        elif cap is not None:
            length = min(math.ceil(cap), length or math.ceil(cap))
        # A bound that an irace runner does not expect would shift its other arguments.
        unexpected = self.convention.of_irace and self._cutoff is None
        return Told(seconds if self.passes_cutoff and not unexpected else None, length)

    def arguments(
        self, run: Run, instance: Instance, scratch: str, slot: str = "0"
    ) -> tuple[list[str], list[str]]:
        """Those of the run, and those of its evaluator if there is one."""
        told = self.told(run.cap)
        if self._template:
            facts = {
                "instance": (instance.given, *instance.extra),
                "seed": (str(run.seed),),
                "cutoff": _words(told.seconds),
                "cap": _words(told.seconds if self._timed else told.length),
                "slot": (slot,),
                "scratch": (scratch,),
            }
            return self._template.render(run.calibration, facts), []
        # Runs that differ only in their caps may be under way together, and must not share files.
        identifying = [*run.calibration, *([] if run.cap is None else [run.cap])]
        call = Call(
            self.words,
            [
                self._assignment(name, value)
                for name, value in self._space.named(run.calibration).items()
            ],
            (instance.given, *instance.extra),
            self._instance_numbers[instance.name],
            run.seed,
            self._deterministic,
            text(float(told.seconds)) if told.seconds else None,
            str(told.length) if told.length else None,
            scratch,
            [None if value is None else shortest(value, text(value)) for value in identifying],
            instance.features,
            self._command.shell,
            (self._command.workdir, self._command.expanded_environment()),
        )
        evaluator = self._evaluator and (
            *self._evaluator,
            *self.convention.evaluator_arguments(call),
        )
        return self.convention.arguments(call), list(evaluator)

    def _assignment(self, name: str, value: Value) -> Assignment:
        switch = self._space.parameters[self._space.index[name]].switch
        return Assignment(name, switch, value, text(value), self._depths[name])

    def flag(self, name: str, value: Value) -> list[str]:
        """The arguments that pass one parameter."""
        if self._template:
            return self._template.flag(name, value)
        return self.convention.spell(self._assignment(name, value), (self._command.workdir, {}))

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


def _rounded_up(seconds: float, digits: int) -> float:
    """The inner rounding keeps 0.07 from becoming 0.08, since 0.07 * 100 is above 7."""
    scale: int = 10**digits
    return max(1, math.ceil(round(seconds * scale, 9))) / scale
