"""Spells out a command's runs, by its template or by its wrapper's convention."""

import math
from collections.abc import Iterable

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.conventions.convention import Call, Setting, Told, shortest
from cluster_tune.execution.conventions.files import Anchored
from cluster_tune.execution.conventions.irace import Irace
from cluster_tune.execution.conventions.template import Template
from cluster_tune.job import Command, Instance, Target
from cluster_tune.space import Calibration, Space, text


class Caller:
    """Spells out the runs of one command."""

    def __init__(
        self, command: Command, target: Target, space: Space, instances: Iterable[str]
    ) -> None:
        self._command, self._space, self._timed = command, space, target.timed
        self._cutoff, self._deterministic = target.cutoff, target.deterministic
        self._convention = CONVENTIONS[command.convention]
        anchored = Anchored(command, target.folder)
        self.words, self.files = anchored.words, anchored.files
        optional = optional_limits(target)
        self._template = None if command.is_wrapper else Template(self.words, space, optional)
        self._instance_ids = {name: i for i, name in enumerate(instances, 1)}
        if self._template and self.passes_cutoff and not (target.cutoff or target.timed):
            raise InputError("the command has {cutoff}, but the job sets no cutoff")

    @property
    def passes_cutoff(self) -> bool:
        """Whether the target is told its cutoff, and so is expected to stop by itself."""
        if self._template:
            return "cutoff" in self._template.names or (self._timed and self._passes_cap)
        return self._convention.passes_cutoff(self.words)

    @property
    def _passes_cap(self) -> bool:
        return self._command.has_placeholder("cap") and "cap" not in self._space.index

    def told(self, cap: float | None) -> Told:
        """The limits that a run's arguments hold. A cap is rounded up to what they can say."""
        seconds, length = self._cutoff, self._command.cutoff_length
        if cap is not None and self._timed:
            digits = 3
            if isinstance(self._convention, Irace):
                digits = self._command.bound_digits
            elif self._template and not self._passes_cap and not (seconds or 0) % 1:
                digits = 0  # many solvers take whole seconds only
            seconds = min(_rounded_up(cap, digits), seconds or math.inf)
        elif cap is not None:
            length = min(math.ceil(cap), length or math.ceil(cap))
        # A bound that an irace runner does not expect would shift its other arguments.
        unexpected = isinstance(self._convention, Irace) and self._cutoff is None
        return Told(seconds if self.passes_cutoff and not unexpected else None, length)

    def arguments(
        self,
        calibration: Calibration,
        instance: Instance,
        seed: int,
        scratch: str,
        told: Told,
        slot: str = "0",
    ) -> list[str]:
        if self._template:
            facts = {
                "instance": (instance.given, *instance.extra),
                "seed": (str(seed),),
                "cutoff": _words(told.seconds),
                "cap": _words(told.seconds if self._timed else told.length),
                "slot": (slot,),
                "scratch": (scratch,),
            }
            return self._template.render(calibration, facts)
        pairs = zip(self._space.parameters, calibration, strict=True)
        call = Call(
            self.words,
            [Setting(p.name, p.switch, v, text(v)) for p, v in pairs if v is not None],
            (instance.given, *instance.extra),
            self._instance_ids[instance.name],
            seed,
            self._deterministic,
            (told.seconds and text(float(told.seconds))) or None,
            (told.length and str(told.length)) or None,
            scratch,
            [None if value is None else shortest(value, text(value)) for value in calibration],
        )
        return self._convention.arguments(call)


def optional_limits(target: Target) -> list[str]:
    """The placeholders of limits that an uncapped run has no value for."""
    limits = {"cutoff": target.cutoff, "cap": target.most_effort}
    return [name for name, limit in limits.items() if limit is None]


def _words(limit: float | None) -> list[str]:
    return [] if limit is None else [shortest(limit, text(limit))]


def _rounded_up(seconds: float, digits: int) -> float:
    """The inner rounding keeps 0.07 from becoming 0.08, since 0.07 * 100 is above 7."""
    scale: int = 10**digits
    return max(1, math.ceil(round(seconds * scale, 9))) / scale
