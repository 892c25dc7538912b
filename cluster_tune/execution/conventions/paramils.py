"""The wrappers of ParamILS and its successors, which answer with a line of several fields."""

import math
from collections.abc import Sequence

from cluster_tune.errors import SetupError
from cluster_tune.execution.conventions import shell
from cluster_tune.execution.conventions.convention import (
    MEASURED,
    UNLIMITED,
    Call,
    Convention,
    cost_of,
    effort_of,
    unreadable,
)
from cluster_tune.execution.supervisor.messages import CommandPlan, Outcome
from cluster_tune.execution.supervisor.output import Match, Stream, finite_numbers, number

_STATUSES = {
    **dict.fromkeys(("SAT", "UNSAT", "SUCCESS", "SATISFIABLE", "UNSATISFIABLE"), "ok"),
    **dict.fromkeys(("CRASHED", "WRONG", "WRONG ANSWER", "KILLED"), "crashed"),
    "TIMEOUT": "timeout",
    "MEMOUT": "memout",
    "MEMORYOUT": "memout",
}


class Smac(Convention):
    """SMAC 2: `instance info cutoff cutoff_length seed -name value…`."""

    costs: tuple[str, ...] = (*Convention.costs, "runtime", "runlength")
    sought = "there is no line 'Result of this algorithm run: …' or 'Result for ParamILS: …'"
    states_status = True
    line = r"Result (?:for (?:ParamILS|SMAC|HAL)|of (?:this )?[Aa]lgorithm [Rr]un)[ \t]*:[ \t]*(.*)"
    no_information = "0"

    def passes_cutoff(self, words: Sequence[str]) -> bool:
        return True

    def arguments(self, call: Call) -> list[str]:
        words = [*call.words, *self.opening(call, "-1" if call.deterministic else str(call.seed))]
        for setting in call.settings:
            words += [f"-{setting.name}", *self.value_words(setting.text)]
        return words

    def opening(self, call: Call, seed: str) -> list[str]:
        """The arguments before the parameters."""
        information = " ".join(call.instance[1:]) or self.no_information
        limits = (call.seconds or UNLIMITED, call.length or UNLIMITED)
        return [call.instance[0], information, *limits, seed]

    def value_words(self, text: str) -> list[str]:
        return [text]

    def reader(self, plan: CommandPlan) -> Stream:
        return Match(self.line)

    def fields(self, line: str) -> dict[str, object]:
        if line.startswith("{"):
            import json

            return dict(json.loads(line))
        names = ("status", "runtime", "runlength", "cost")
        return dict(zip(names, (field.strip() for field in line.split(",")), strict=False))

    def read(self, found: str, cost: str) -> Outcome:
        try:
            fields = self.fields(found)
        except ValueError:
            return unreadable(f"its result line cannot be read: {found:.200}")
        said = str(fields.get("status")).upper().removeprefix("STATUSTYPE.")
        if said == "ABORT":
            raise SetupError("the wrapper reported ABORT")
        if said not in _STATUSES:
            return unreadable(f"its result line has no known status: {found:.200}")
        seconds = effort_of(fields.get("runtime"))
        if _STATUSES[said] != "ok":
            effort = effort_of(fields.get(cost)) if _STATUSES[said] == "timeout" else None
            outcome = Outcome(_STATUSES[said], effort, f"the wrapper reported {said}")
        elif cost in MEASURED:
            outcome = Outcome("ok")
        elif cost == "runtime" and seconds is None:
            outcome = unreadable(f"its result line has no running time: {found:.200}")
        else:
            outcome = cost_of(fields.get(cost if cost in ("runtime", "runlength") else "cost"))
        return outcome._replace(reported_seconds=seconds, metrics=_metrics(fields))


class ParamIls(Smac):
    """As SMAC 2, but called through a shell."""

    no_information = ""

    def value_words(self, text: str) -> list[str]:
        return shell.split(text)


class AClib(Smac):
    """`[--cutoff T] --instance I --seed S --config -name value…`, answered in JSON."""

    costs = (*Convention.costs, "runtime")

    def opening(self, call: Call, seed: str) -> list[str]:
        cutoff = ["--cutoff", call.seconds] if call.seconds else []
        return [*cutoff, "--instance", call.instance[0], "--seed", seed, "--config"]


class Smac3(AClib):
    """SMAC3's scripts: `--instance=I --seed=S --name=value…`, answered by `cost=0.5; …`."""

    sought = "there is no line 'cost=…'"
    line = r"^(.*\bcost[ \t]*=.*)"

    def passes_cutoff(self, words: Sequence[str]) -> bool:
        return False

    def arguments(self, call: Call) -> list[str]:
        words = [*call.words, f"--instance={call.instance[0]}", f"--seed={call.seed}"]
        return words + [f"--{setting.name}={setting.text}" for setting in call.settings]

    def fields(self, line: str) -> dict[str, object]:
        pairs = (field.partition("=") for field in line.split(";"))
        return {"status": "SUCCESS"} | {key.strip(): value.strip() for key, _, value in pairs}


def _metrics(fields: dict[str, object]) -> dict[str, float]:
    values = {name: number(value) for name, value in fields.items()}
    efforts = {name: effort_of(fields.get(name)) for name in ("runtime", "runlength")}
    return finite_numbers(values | efforts | {"quality": values.get("cost", math.nan)})
