"""irace's target runners, in its own convention and in its AClib mode."""

import math
import re
from collections.abc import Sequence

from cluster_tune.execution.conventions import shell
from cluster_tune.execution.conventions.convention import (
    Call,
    Convention,
    PassedValue,
    cost_of,
    effort_of,
    shortest,
    unreadable,
)
from cluster_tune.execution.conventions.paramils import AClib
from cluster_tune.execution.supervisor.messages import FRESH_ID, MEASURED, CommandPlan, Outcome
from cluster_tune.execution.supervisor.numbers import finite_numbers, number
from cluster_tune.execution.supervisor.output import Finder, Output

_ORDER = ("configurationID", "instanceID", "seed", "instance", "bound", "targetRunnerArgs")
_FIELD = re.compile(rf"\{{({'|'.join(_ORDER)})\}}")
_REJECTED = Outcome("rejected", detail="it answered Inf")


class Irace(Convention):
    """`configID instanceID seed instance [bound] switches…`, answered by `cost [time]`.

    Runners name files and folders by these numbers, since irace runs a configuration on one
    instance and seed at a time, and never twice on the same. We do both, for control runs, under
    other caps and after an interruption. So every call is a new configuration to the runner.
    """

    costs = (*Convention.costs, "runtime")
    sought = "there is not just 'cost' or 'cost time'"
    of_irace = True

    def passes_cutoff(self, words: Sequence[str]) -> bool:
        return "bound" in (_FIELD.findall(" ".join(words)) or _ORDER)

    def spell(self, assignment: PassedValue, place: shell.Surroundings) -> list[str]:
        return shell.expand(_spelled(assignment), *place)

    def arguments(self, call: Call) -> list[str]:
        fields = self._fields(call)
        if not any(map(_FIELD.search, call.words)):
            return call.followed_by([word for name in _ORDER for word in fields[name]])
        if call.shell:
            return shell.filled(call.words[0], _FIELD, fields)
        arguments: list[str] = []
        for word in call.words:
            # No argument can hold a NUL, so it marks where a field's words divide.
            spelled = _FIELD.sub(lambda match: "\0".join(fields[match[1]]), word)
            arguments += spelled.split("\0") if spelled else []
        return arguments

    def _fields(self, call: Call) -> dict[str, Sequence[str]]:
        # One parameter's switch may open a quotation that a later one closes.
        switches = " ".join(map(_spelled, call.assignments))
        return {
            "configurationID": [FRESH_ID],
            "instanceID": [str(call.instance_number)],
            "seed": [str(call.seed)],
            "instance": call.instance,
            "bound": [call.seconds.removesuffix(".0")] if call.seconds else [],
            "targetRunnerArgs": shell.expand(switches, *call.place),
        }

    def searches(self, plan: CommandPlan) -> list[Finder]:
        return []

    def answer(self, output: Output, errors: Output, plan: CommandPlan) -> str | None:
        """irace reads both streams as one. Where it would refuse that, the output alone counts."""
        if plan.progress:  # the answer, if there is one, follows the progress
            last = output.tail().rpartition("\n")[2]
            return last if _numbers(last) and not re.search(plan.progress, last) else None
        both = f"{output.whole()} {errors.whole()}".strip()
        return both if _numbers(both) else output.whole() or errors.whole() or None

    def interpret(self, plan: CommandPlan, found: str | None) -> Outcome:
        if plan.cost in MEASURED and (numbers := _numbers(found or "")) and math.isinf(numbers[0]):
            return _REJECTED
        return super().interpret(plan, found)

    def read(self, found: str, cost: str) -> Outcome:
        if not (numbers := _numbers(found)):
            return unreadable("its output is not just 'cost' or 'cost time'")
        outcome = _REJECTED if math.isinf(numbers[0]) else cost_of(numbers[0])
        seconds = effort_of(numbers[1]) if numbers[1:] else None
        metrics = finite_numbers({"runtime": seconds})
        return outcome._replace(reported_seconds=seconds, metrics=metrics)


class IraceAClib(AClib):
    """irace with `aclib = TRUE`. It puts one more dash before each switch, and always a seed."""

    of_irace = True
    order = ()

    def spell(self, assignment: PassedValue, place: shell.Surroundings) -> list[str]:
        switch = assignment.name if assignment.switch is None else assignment.switch
        return shell.expand(f"-{switch} {shortest(assignment.value, assignment.text)}", *place)

    def opening(self, call: Call) -> list[str]:
        cutoff = ["--cutoff", call.seconds.removesuffix(".0")] if call.seconds else []
        return [*cutoff, "--instance", *call.instance, "--seed", str(call.seed), "--config"]

    def value(self, fields: dict[str, object], cost: str) -> object:
        """irace minimises the field `cost`, also when it tunes for time."""
        return fields.get("cost", fields.get("runtime") if cost == "runtime" else None)

    def read(self, found: str, cost: str) -> Outcome:
        outcome = super().read(found, cost)
        rejects = outcome.status == "unreadable" and re.search(r'"cost":\s*"?-?Inf', found)
        return _REJECTED if rejects else outcome


def evaluator_arguments(call: Call) -> list[str]:
    """Those of a `targetEvaluator`, as in a race that has only this calibration left."""
    return [FRESH_ID, str(call.instance_number), str(call.seed), *call.instance, "1", FRESH_ID]


def _spelled(assignment: PassedValue) -> str:
    switch = f"--{assignment.name} " if assignment.switch is None else assignment.switch
    return switch + shortest(assignment.value, assignment.text)


def _numbers(output: str) -> list[float]:
    """Empty unless the output is just one or two numbers."""
    numbers = [number(word) for word in output.split()]
    return numbers if len(numbers) <= 2 and not any(map(math.isnan, numbers)) else []
