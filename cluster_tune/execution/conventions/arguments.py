"""The arguments that each kind of wrapper expects."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from cluster_tune.errors import InputError
from cluster_tune.execution.conventions import shell
from cluster_tune.execution.conventions.files import Anchored
from cluster_tune.execution.conventions.template import Template
from cluster_tune.job import Command, Instance, Target
from cluster_tune.space import Calibration, Space, Value, text

EVOCA_FILE = "cost.txt"

_UNLIMITED = "2147483647"
_IRACE_ORDER = ("configurationID", "instanceID", "seed", "instance", "bound", "targetRunnerArgs")
_IRACE_FIELD = re.compile(rf"\{{({'|'.join(_IRACE_ORDER)})\}}")


class Caller:
    """Spells out the runs of one command."""

    def __init__(
        self, command: Command, target: Target, space: Space, instances: Iterable[str]
    ) -> None:
        self._command, self._space = command, space
        self._cutoff, self._deterministic = target.cutoff, target.deterministic
        anchored = Anchored(command, target.folder)
        self.words, self.files = anchored.words, anchored.files
        self._template = Template(self.words, space) if command.convention == "template" else None
        self._instance_ids = {name: str(i) for i, name in enumerate(instances, 1)}
        if self._template and self.passes_cutoff and target.cutoff is None:
            raise InputError("the command has {cutoff}, but the job sets no cutoff")

    @property
    def passes_cutoff(self) -> bool:
        """Whether the target is told its cutoff, and so is expected to stop by itself."""
        if self._template:
            return "cutoff" in self._template.names
        if self._command.convention == "irace":
            named = _IRACE_FIELD.findall(" ".join(self.words))
            return "bound" in (named or _IRACE_ORDER)
        return self._command.convention in ("paramils", "smac", "aclib")

    def arguments(
        self, calibration: Calibration, instance: Instance, seed: int, scratch: str
    ) -> list[str]:
        if self._template:
            facts = {
                "instance": (instance.given, *instance.extra),
                "seed": (str(seed),),
                "cutoff": (_shortest(self._cutoff or 0),),
                "scratch": (scratch,),
            }
            return self._template.render(calibration, facts)
        if self._command.convention == "irace":
            return self._irace(calibration, instance, seed)
        values = self._space.named(calibration)
        if self._command.convention == "evoca":
            rest = [instance.given, f"{scratch}/{EVOCA_FILE}", str(seed)]
            rest += [word for name, v in values.items() for word in (f"-{name}", _evoca(v))]
        elif self._command.convention == "smac3":
            rest = [f"--instance={instance.given}", f"--seed={seed}"]
            rest += [f"--{name}={text(value)}" for name, value in values.items()]
        else:
            rest = self._paramils_family(values, instance, -1 if self._deterministic else seed)
        return [*self.words, *rest]

    def _paramils_family(
        self, values: dict[str, Value], instance: Instance, seed: int
    ) -> list[str]:
        convention = self._command.convention
        cutoff = _UNLIMITED if self._cutoff is None else text(float(self._cutoff))
        if convention == "aclib":
            words = [] if self._cutoff is None else ["--cutoff", cutoff]
            words += ["--instance", instance.given, "--seed", str(seed), "--config"]
        else:
            information = " ".join(instance.extra) or ("0" if convention == "smac" else "")
            length = self._command.cutoff_length
            words = [instance.given, information, cutoff]
            words += [_UNLIMITED if length is None else str(length), str(seed)]
        for name, value in values.items():
            words.append(f"-{name}")
            words += shell.split(text(value)) if convention == "paramils" else [text(value)]
        return words

    def _irace(self, calibration: Calibration, instance: Instance, seed: int) -> list[str]:
        switches = " ".join(
            (f"--{p.name} " if p.switch is None else p.switch) + _shortest(value)
            for p, value in zip(self._space.parameters, calibration, strict=True)
            if value is not None
        )
        digits = self._command.bound_digits
        bound = self._cutoff and (round(self._cutoff, digits) or self._cutoff)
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
