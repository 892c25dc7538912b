"""irace's target runners."""

import math
import re
from collections.abc import Sequence

from cluster_tune.execution.conventions import shell
from cluster_tune.execution.conventions.convention import (
    Call,
    Convention,
    cost_of,
    effort_of,
    shortest,
    unreadable,
)
from cluster_tune.execution.supervisor.messages import CommandPlan, Outcome
from cluster_tune.execution.supervisor.output import Stream, finite_numbers, number

_ORDER = ("configurationID", "instanceID", "seed", "instance", "bound", "targetRunnerArgs")
_FIELD = re.compile(rf"\{{({'|'.join(_ORDER)})\}}")


class Irace(Convention):
    """`configID instanceID seed instance [bound] switches…`, answered by `cost [time]`."""

    costs = (*Convention.costs, "runtime")
    sought = "there is not just 'cost' or 'cost time'"

    def passes_cutoff(self, words: Sequence[str]) -> bool:
        return "bound" in (_FIELD.findall(" ".join(words)) or _ORDER)

    def arguments(self, call: Call) -> list[str]:
        switches = " ".join(
            (f"--{name} " if switch is None else switch) + shortest(value, text)
            for name, switch, value, text in call.settings
        )
        fields: dict[str, Sequence[str]] = {
            "configurationID": [configuration_id(call.calibration)],
            "instanceID": [str(call.instance_number)],
            "seed": [str(call.seed)],
            "instance": call.instance,
            "bound": [call.seconds.removesuffix(".0")] if call.seconds else [],
            "targetRunnerArgs": shell.split(switches),
        }
        if not any(map(_FIELD.search, call.words)):
            return [*call.words, *(word for name in _ORDER for word in fields[name])]
        arguments: list[str] = []
        for word in call.words:
            # No argument can hold a NUL, so it marks where a field's words divide.
            spelled = _FIELD.sub(lambda match: "\0".join(fields[match[1]]), word)
            arguments += spelled.split("\0") if spelled else []
        return arguments

    def reader(self, plan: CommandPlan) -> Stream:
        return Stream()

    def read(self, found: str, cost: str) -> Outcome:
        words = found.split()
        if not 1 <= len(words) <= 2 or any(math.isnan(number(word)) for word in words):
            return unreadable("its output is not just 'cost' or 'cost time'")
        rejected = number(words[0]) == math.inf
        outcome = Outcome("rejected", detail="it answered Inf") if rejected else cost_of(words[0])
        seconds = effort_of(words[1]) if words[1:] else None
        metrics = finite_numbers({"runtime": seconds})
        return outcome._replace(reported_seconds=seconds, metrics=metrics)


def configuration_id(calibration: Sequence[str | None]) -> str:
    """The same number in every process, small enough for a runner that reads a 32-bit integer.

    Runners name their files by it, so a clash matters only between runs at the same time on the
    same instance and seed: at most one tuning in 18,000, for 5000 runs on 24 workers.
    """
    import hashlib  # not in a supervisor, where it would load OpenSSL

    digest = hashlib.blake2b(repr([*calibration]).encode(), digest_size=8).digest()
    return str(1 + int.from_bytes(digest) % (2**31 - 1))
