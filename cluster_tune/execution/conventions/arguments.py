"""The arguments that each kind of wrapper expects."""

import hashlib
import math
import re
from collections.abc import Iterable, Sequence

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions import shell
from cluster_tune.execution.conventions.files import Anchored
from cluster_tune.execution.conventions.limits import UNLIMITED, Told, rounded_up
from cluster_tune.execution.conventions.template import Template
from cluster_tune.job import Command, Instance, Target
from cluster_tune.space import Calibration, Space, Value, text

EVOCA_FILE = "cost.txt"

_IRACE_ORDER = ("configurationID", "instanceID", "seed", "instance", "bound", "targetRunnerArgs")
_IRACE_FIELD = re.compile(rf"\{{({'|'.join(_IRACE_ORDER)})\}}")


class Caller:
    """Spells out the runs of one command."""

    def __init__(
        self, command: Command, target: Target, space: Space, instances: Iterable[str]
    ) -> None:
        self._command, self._space, self._timed = command, space, target.timed
        self._cutoff, self._deterministic = target.cutoff, target.deterministic
        anchored = Anchored(command, target.folder)
        self.words, self.files = anchored.words, anchored.files
        optional = optional_limits(target)
        self._template = None if command.is_wrapper else Template(self.words, space, optional)
        self._instance_ids = {name: str(i) for i, name in enumerate(instances, 1)}
        if self._template and self.passes_cutoff and not (target.cutoff or target.timed):
            raise InputError("the command has {cutoff}, but the job sets no cutoff")

    @property
    def passes_cutoff(self) -> bool:
        """Whether the target is told its cutoff, and so is expected to stop by itself."""
        if self._template:
            return "cutoff" in self._template.names or (self._timed and self._passes_cap)
        if self._command.convention == "irace":
            named = _IRACE_FIELD.findall(" ".join(self.words))
            return "bound" in (named or _IRACE_ORDER)
        return self._command.convention in ("paramils", "smac", "aclib")

    @property
    def _passes_cap(self) -> bool:
        return self._command.has_placeholder("cap") and "cap" not in self._space.index

    def told(self, cap: float | None) -> Told:
        """The limits that a run's arguments hold. A cap is rounded up to what they can say."""
        seconds, length = self._cutoff, self._command.cutoff_length
        if cap is not None and self._timed:
            digits = 3
            if self._command.convention == "irace":
                digits = self._command.bound_digits
            elif self._template and not self._passes_cap and not (seconds or 0) % 1:
                digits = 0  # many solvers take whole seconds only
            seconds = min(rounded_up(cap, digits), seconds or math.inf)
        elif cap is not None:
            length = min(math.ceil(cap), length or math.ceil(cap))
        # A bound that an irace runner does not expect would shift its other arguments.
        unexpected = self._command.convention == "irace" and self._cutoff is None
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
        if self._command.convention == "irace":
            return self._irace(calibration, instance, seed, told.seconds)
        values = self._space.named(calibration)
        if self._command.convention == "evoca":
            rest = [instance.given, f"{scratch}/{EVOCA_FILE}", str(seed)]
            rest += [word for name, v in values.items() for word in (f"-{name}", _evoca(v))]
        elif self._command.convention == "smac3":
            rest = [f"--instance={instance.given}", f"--seed={seed}"]
            rest += [f"--{name}={text(value)}" for name, value in values.items()]
        else:
            seed = -1 if self._deterministic else seed
            rest = self._paramils_family(values, instance, seed, told)
        return [*self.words, *rest]

    def _paramils_family(
        self, values: dict[str, Value], instance: Instance, seed: int, told: Told
    ) -> list[str]:
        convention = self._command.convention
        cutoff = UNLIMITED if told.seconds is None else text(float(told.seconds))
        if convention == "aclib":
            words = [] if told.seconds is None else ["--cutoff", cutoff]
            words += ["--instance", instance.given, "--seed", str(seed), "--config"]
        else:
            information = " ".join(instance.extra) or ("0" if convention == "smac" else "")
            words = [instance.given, information, cutoff]
            words += [UNLIMITED if told.length is None else str(told.length), str(seed)]
        for name, value in values.items():
            words.append(f"-{name}")
            words += shell.split(text(value)) if convention == "paramils" else [text(value)]
        return words

    def _irace(
        self, calibration: Calibration, instance: Instance, seed: int, seconds: float | None
    ) -> list[str]:
        switches = " ".join(
            (f"--{p.name} " if p.switch is None else p.switch) + _shortest(value)
            for p, value in zip(self._space.parameters, calibration, strict=True)
            if value is not None
        )
        digits = self._command.bound_digits
        bound = seconds and (round(seconds, digits) or seconds)
        fields: dict[str, Sequence[str]] = {
            "configurationID": [configuration_id(calibration)],
            "instanceID": [self._instance_ids[instance.name]],
            "seed": [str(seed)],
            "instance": [instance.given, *instance.extra],
            "bound": [_shortest(bound)] if bound else [],
            "targetRunnerArgs": shell.split(switches),
        }
        if not any(map(_IRACE_FIELD.search, self.words)):
            return [*self.words, *(word for name in _IRACE_ORDER for word in fields[name])]
        arguments: list[str] = []
        for word in self.words:
            # No argument can hold a NUL, so it marks where a field's words divide.
            spelled = _IRACE_FIELD.sub(lambda match: "\0".join(fields[match[1]]), word)
            arguments += spelled.split("\0") if spelled else []
        return arguments


def optional_limits(target: Target) -> list[str]:
    """The placeholders of limits that an uncapped run has no value for."""
    limits = {"cutoff": target.cutoff, "cap": target.most_effort}
    return [name for name, limit in limits.items() if limit is None]


def _words(limit: float | None) -> list[str]:
    return [] if limit is None else [_shortest(limit)]


def configuration_id(calibration: Calibration) -> str:
    """The same number in every process, small enough for a runner that reads a 32-bit integer.

    Runners name their files by it, so a clash matters only between runs at the same time on the
    same instance and seed: at most one tuning in 18,000, for 5000 runs on 24 workers.
    """
    spelled = repr([None if value is None else _shortest(value) for value in calibration])
    digest = hashlib.blake2b(spelled.encode(), digest_size=8).digest()
    return str(1 + int.from_bytes(digest) % (2**31 - 1))


def _shortest(value: Value) -> str:
    """As R prints it: 1 for 1.0."""
    return text(value).removesuffix(".0") if isinstance(value, float) else text(value)


def _evoca(value: Value) -> str:
    """Reals have four decimals, unless that would change them."""
    return f"{value:.4f}" if isinstance(value, float) and round(value, 4) == value else text(value)
