"""The wrappers of ParamILS and its successors, which answer with a line of several fields."""

import re
from collections.abc import Sequence

from cluster_tune.errors import SetupError
from cluster_tune.execution.conventions import shell
from cluster_tune.execution.conventions.convention import (
    UNLIMITED,
    Call,
    Convention,
    PassedValue,
    cost_of,
    effort_of,
    unreadable,
)
from cluster_tune.execution.supervisor.messages import MEASURED, CommandPlan, Outcome
from cluster_tune.execution.supervisor.numbers import finite_numbers, number
from cluster_tune.execution.supervisor.output import Finder

VERDICTS = {"SAT": "SAT", "SATISFIABLE": "SAT", "UNSAT": "UNSAT", "UNSATISFIABLE": "UNSAT"}
_STATUSES = {
    **dict.fromkeys((*VERDICTS, "SUCCESS"), "ok"),
    **dict.fromkeys(("WRONG", "WRONG ANSWER"), "wrong"),
    **dict.fromkeys(("CRASHED", "KILLED"), "crashed"),
    "TIMEOUT": "timeout",
    "MEMOUT": "memout",
    "MEMORYOUT": "memout",
}
_SOURCE = r"(?:ParamILS|SMAC|HAL|[Tt]his [Ww]rapper|(?:this *)?[Aa]lgorithm *[Rr]un)"
_LINE = rf"[Rr]esult +(?:[Ff]or|[Oo]f) +{_SOURCE}[ \t]*:[ \t]*(.*)"


class Smac(Convention):
    """SMAC 2: `instance info cutoff cutoff_length seed -name value…`.

    It is answered by `Result for SMAC: status, runtime, runlength, quality, seed[, extra]`.
    """

    costs: tuple[str, ...] = (*Convention.costs, "runtime", "runlength")
    sought = "there is no line 'Result of this algorithm run: …' or 'Result for ParamILS: …'"
    states_status = True
    order: tuple[str, ...] = ("name",)
    no_information, no_cutoff = "0", UNLIMITED  # the arguments that stand for none
    other_status: str | None = None  # what a word that is not in _STATUSES means
    keeps_late_quality = True  # a quality that comes with TIMEOUT is the cost

    def passes_cutoff(self, words: Sequence[str]) -> bool:
        return True

    def opening(self, call: Call) -> list[str]:
        information = " ".join(call.instance[1:]) or self.no_information
        limits = (call.seconds or self.no_cutoff, call.length or UNLIMITED)
        return [call.instance[0], information, *limits, _seed(call)]

    def searches(self, plan: CommandPlan) -> list[Finder]:
        return [Finder(rf"^[ \t]*(?:Final *)?{_LINE}"), Finder(_LINE)]

    def fields(self, line: str) -> dict[str, object]:
        """The answer's fields by name. The quality is `cost`. Raises ValueError."""
        if line.startswith("{"):
            import json

            fields = dict(json.loads(line))
            extra = fields.get("misc")
            return (extra if isinstance(extra, dict) else _pairs(str(extra))) | fields
        values = [field.strip() for field in line.split(",", 5)]
        named = zip(("status", "runtime", "runlength", "cost"), values, strict=False)
        return _pairs("".join(values[5:]).replace(",", ";")) | dict(named)

    def value(self, fields: dict[str, object], cost: str) -> object:
        return fields.get("cost" if cost == "reported" else cost)

    def read(self, found: str, cost: str) -> Outcome:
        try:
            fields = self.fields(found)
        except (ValueError, RecursionError):
            return unreadable(f"its result line cannot be read: {found:.200}")
        said = str(fields.get("status")).upper().removeprefix("STATUSTYPE.")
        if said == "ABORT":
            raise SetupError("the wrapper reported ABORT")
        status, value = _STATUSES.get(said, self.other_status), self.value(fields, cost)
        if status is None:
            return unreadable(f"its result line has no known status: {found:.200}")
        late = status == "timeout" and cost == "reported" and self.keeps_late_quality
        if late and cost_of(value).status == "ok":
            status = "ok"
        if status != "ok":
            effort = effort_of(value) if status == "timeout" else None
            outcome = Outcome(status, effort, f"the wrapper reported {said}")
        elif cost in MEASURED:
            outcome = Outcome("ok")
        elif cost != "reported" and effort_of(value) is None:
            outcome = unreadable(f"its result line has no {cost} of 0 or more: {found:.200}")
        else:
            outcome = cost_of(value)
        seconds = effort_of(fields.get("runtime"))
        verdict = VERDICTS.get(said)
        return outcome._replace(reported_seconds=seconds, metrics=_metrics(fields), verdict=verdict)


class ParamIlsWrapper(Smac):
    """As SMAC 2, but through a shell. Its first result line counts, and any status word."""

    no_information, no_cutoff = "", "1000000000.0"
    other_status = "ok"

    def spell(self, assignment: PassedValue, place: shell.Surroundings) -> list[str]:
        return [f"-{assignment.name}", *shell.expand(assignment.text, *place)]

    def searches(self, plan: CommandPlan) -> list[Finder]:
        return [Finder("Result for (?:ParamILS|SMAC): (.*)", first=True), Finder(_LINE)]

    def fields(self, line: str) -> dict[str, object]:
        """ParamILS ignores a unit after a number."""
        return super().fields(re.sub(r"(?<=\d) ?[a-z]+(?= *,)", "", line))


class AClib(Smac):
    """`[--cutoff T] --instance I --seed S --config -name value…`, answered in JSON."""

    costs = (*Convention.costs, "runtime")
    order: tuple[str, ...] = ("depth", "name")  # ConfigSpace's: parents before their children

    def opening(self, call: Call) -> list[str]:
        cutoff = ["--cutoff", call.seconds] if call.seconds else []
        return [*cutoff, "--instance", call.instance[0], "--seed", _seed(call), "--config"]

    def searches(self, plan: CommandPlan) -> list[Finder]:
        """GenericWrapper4AC follows its JSON with ParamILS's line, which has fewer digits."""
        return [Finder(r"Result of this algorithm run:\s*(\{.*)"), Finder(_LINE)]


class Smac3(AClib):
    """SMAC3's scripts: `--instance=I --seed=S --name=value…`, answered by `cost=0.5; …`."""

    sought = "there is no line 'cost=…'"
    keeps_late_quality = False

    def passes_cutoff(self, words: Sequence[str]) -> bool:
        return False

    def spell(self, assignment: PassedValue, place: shell.Surroundings) -> list[str]:
        text = str(assignment.value) if isinstance(assignment.value, bool) else assignment.text
        return [f"--{assignment.name}={text.replace(' ', '')}"]

    def opening(self, call: Call) -> list[str]:
        features = f"--instance_features=[{','.join(map(str, call.features))}]"
        opening = [f"--instance={call.instance[0]}", f"--seed={call.seed}"]
        return [*opening, features] if call.features else opening

    def searches(self, plan: CommandPlan) -> list[Finder]:
        """After a semicolon, the answer may go on in the next line."""
        return [Finder(r"^((?:.*; *\n){0,9}.*\bcost[ \t]*=(?:.*; *\n){0,9}.*)")]

    def fields(self, line: str) -> dict[str, object]:
        pairs = (field.partition("=") for field in line.split(";"))
        return {"status": "SUCCESS"} | {key.strip(): value.strip() for key, _, value in pairs}


def _seed(call: Call) -> str:
    return "-1" if call.deterministic else str(call.seed)


def _pairs(extra: str) -> dict[str, object]:
    """The `name=value` pairs in a wrapper's further text."""
    return dict(re.findall(r"\b(\w+)[ \t]*=[ \t]*([^;\s]+)", extra))


def _metrics(fields: dict[str, object]) -> dict[str, float]:
    values = {name: number(value) for name, value in fields.items()}
    efforts = {name: effort_of(fields.get(name)) for name in ("runtime", "runlength")}
    return finite_numbers(efforts | {"quality": values.get("cost")} | values | efforts)
