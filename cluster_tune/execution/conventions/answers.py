"""What a command's output means, in each convention."""

import math
import re

from cluster_tune.errors import SetupError
from cluster_tune.execution.supervisor.messages import CommandPlan, Outcome
from cluster_tune.execution.supervisor.output import (
    NUMBER,
    LastNumber,
    Match,
    Stream,
    finite_numbers,
    first_number,
)

# These wrappers say how the run went, whatever their exit code.
RESULT_LINE_CONVENTIONS = ("paramils", "smac", "aclib")

_RESULT_LINE = (
    r"Result (?:for (?:ParamILS|SMAC|HAL)|of (?:this )?[Aa]lgorithm [Rr]un)[ \t]*:[ \t]*(.*)"
)
_SMAC3_LINE = r"^(.*\bcost[ \t]*=.*)"
_STATUSES = {
    **dict.fromkeys(("SAT", "UNSAT", "SUCCESS", "SATISFIABLE", "UNSATISFIABLE"), "ok"),
    **dict.fromkeys(("CRASHED", "WRONG", "WRONG ANSWER", "KILLED"), "crashed"),
    "TIMEOUT": "timeout",
    "MEMOUT": "memout",
    "MEMORYOUT": "memout",
}


def reader(plan: CommandPlan) -> Stream:
    """A stream that finds the text which `interpret` takes."""
    if plan.cost in ("cpu-time", "wall-time") and plan.convention == "template":
        return Stream()
    if plan.convention == "template":
        return Match(plan.pattern) if plan.pattern else LastNumber()
    if plan.convention == "irace":
        return Stream()
    if plan.convention == "evoca":
        return first_number()
    return Match(_SMAC3_LINE if plan.convention == "smac3" else _RESULT_LINE)


def interpret(plan: CommandPlan, found: str | None) -> Outcome:
    """Raises SetupError if a wrapper asks to abort."""
    measured = plan.cost in ("cpu-time", "wall-time")
    if measured and (found is None or plan.convention in ("template", "irace", "evoca")):
        return Outcome("ok")
    if found is None:
        return _unreadable(f"{_sought(plan)} in {plan.cost_file or 'its output'}")
    if plan.convention == "irace":
        return _irace(found)
    if plan.convention in ("template", "evoca"):
        return _cost(found)
    try:
        fields = _fields(found, plan.convention)
    except ValueError:
        return _unreadable(f"its result line cannot be read: {found:.200}")
    return _reported(fields, plan.cost, found)


def _sought(plan: CommandPlan) -> str:
    if plan.convention in RESULT_LINE_CONVENTIONS:
        return "there is no line 'Result of this algorithm run: …' or 'Result for ParamILS: …'"
    if plan.convention == "irace":
        return "there is not just 'cost' or 'cost time'"
    if plan.convention == "smac3":
        return "there is no line 'cost=…'"
    return f"nothing matches '{plan.pattern}'" if plan.pattern else "there is no number"


def _unreadable(why: str) -> Outcome:
    return Outcome("unreadable", detail=why)


def number(text: object) -> float:
    """NaN for what is not a number. Fortran writes exponents with D."""
    spelled = str(text).strip()
    try:
        return float(re.sub("[dD]", "e", spelled) if re.fullmatch(NUMBER, spelled) else spelled)
    except ValueError:
        return math.nan


def _cost(text: object) -> Outcome:
    if math.isfinite(value := number(text)):
        return Outcome("ok", value)
    return _unreadable(f"its cost '{text!s:.100}' is not a finite number")


def _seconds(text: object) -> float | None:
    return value if 0 <= (value := number(text)) < math.inf else None


def _irace(output: str) -> Outcome:
    words = output.split()
    if not 1 <= len(words) <= 2 or any(math.isnan(number(word)) for word in words):
        return _unreadable("its output is not just 'cost' or 'cost time'")
    rejected = number(words[0]) == math.inf
    outcome = Outcome("rejected", detail="it answered Inf") if rejected else _cost(words[0])
    seconds = _seconds(words[1]) if words[1:] else None
    return outcome._replace(reported_seconds=seconds, metrics=finite_numbers({"runtime": seconds}))


def _fields(line: str, convention: str) -> dict[str, object]:
    if convention == "smac3":
        pairs = (field.partition("=") for field in line.split(";"))
        return {"status": "SUCCESS"} | {key.strip(): value.strip() for key, _, value in pairs}
    if line.startswith("{"):
        import json

        return dict(json.loads(line))
    names = ("status", "runtime", "runlength", "cost")
    return dict(zip(names, (field.strip() for field in line.split(",")), strict=False))


def _reported(fields: dict[str, object], source: str, line: str) -> Outcome:
    said = str(fields.get("status")).upper().removeprefix("STATUSTYPE.")
    if said == "ABORT":
        raise SetupError("the wrapper reported ABORT")
    if said not in _STATUSES:
        return _unreadable(f"its result line has no known status: {line:.200}")
    seconds = _seconds(fields.get("runtime"))
    if _STATUSES[said] != "ok":
        effort = _seconds(fields.get(source)) if _STATUSES[said] == "timeout" else None
        outcome = Outcome(_STATUSES[said], effort, f"the wrapper reported {said}")
    elif source in ("cpu-time", "wall-time"):
        outcome = Outcome("ok")
    elif source == "runtime" and seconds is None:
        outcome = _unreadable(f"its result line has no running time: {line:.200}")
    else:
        outcome = _cost(fields.get(source if source in ("runtime", "runlength") else "cost"))
    return outcome._replace(reported_seconds=seconds, metrics=_metrics(fields))


def _metrics(fields: dict[str, object]) -> dict[str, float]:
    """A wrapper's numbers. A negative time or length is its way of saying that it has none."""
    values = {name: number(value) for name, value in fields.items()}
    values |= {"quality": values.get("cost", math.nan)}
    absent = [name for name in ("runtime", "runlength") if values.get(name, 0) < 0]
    return finite_numbers({name: value for name, value in values.items() if name not in absent})
