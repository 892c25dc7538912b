"""Spells out a command's runs, by its template or by its wrapper's convention."""

import math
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
from cluster_tune.execution.conventions.template import Template
from cluster_tune.job import Command, Instance, Target
from cluster_tune.runs import Run
from cluster_tune.space import Calibration, Space, Value, text

_DIGITS = 3  # of a cap in seconds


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
                "cap": _words(told.seconds if self._target.timed else told.length),
                "slot": (slot,),
                "scratch": (scratch,),
            }
            return self._template.render(run.calibration, facts), []
        command, values = self.command, self._space.named(run.calibration)
        # Runs that differ only in their caps may be under way together, and must not share files.
        identifying = [*run.calibration, *([] if run.cap is None else [run.cap])]
        call = Call(
            command.words,
            [self._assignment(name, value) for name, value in values.items()],
            (instance.given, *instance.extra),
            self._instance_numbers[instance.name],
            run.seed,
            self._target.deterministic,
            text(float(told.seconds)) if told.seconds else None,
            str(told.length) if told.length else None,
            scratch,
            [None if value is None else shortest(value, text(value)) for value in identifying],
            instance.features,
            command.shell,
            (command.workdir, command.environment),
        )
        evaluator = self._convention.evaluator_arguments(call) if command.evaluator else []
        return self._convention.arguments(call), [*command.evaluator, *evaluator]

    def _assignment(self, name: str, value: Value) -> PassedValue:
        switch = self._space.parameters[self._space.index[name]].switch
        return PassedValue(name, switch, value, text(value), self._depths[name])

    def flag(self, name: str, value: Value) -> list[str]:
        """The arguments that pass one parameter."""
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
