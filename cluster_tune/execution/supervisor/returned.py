"""Reads what a Python target returns, or yields."""

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from cluster_tune.execution.supervisor.messages import MEASURED, Outcome
from cluster_tune.execution.supervisor.numbers import as_real, finite_numbers
from cluster_tune.execution.supervisor.trace import Trace

_FAILURES = {"rejected": "it rejected the calibration", "unsolved": "it found no solution"}


def outcome_of(returned: Any, source: str) -> Outcome:
    """`returned` is a cost, or a dict of measurements. `source` is the job's `cost`."""
    cost, metrics, verdict = returned, None, None
    if type(returned) is not float and isinstance(returned, Mapping):
        cost, metrics = returned.get("cost"), finite_numbers(returned)
        if isinstance(status := returned.get("status"), str) and status in _FAILURES:
            return Outcome(status, as_real(cost), _FAILURES[status], metrics=metrics, exit_code=0)
        verdict = str(said) if isinstance(said := returned.get("verdict"), str) else None
    if math.isfinite(value := 0.0 if source in MEASURED else as_real(cost)):
        return Outcome("ok", value, metrics=metrics, exit_code=0, verdict=verdict)
    if isinstance(returned, Mapping):
        fault = "has no 'cost' that is a finite number"
    elif isinstance(returned, tuple | list) or getattr(returned, "size", 1) != 1:
        fault = "is not one number; for several, return a dict such as {'cost': 0.3, 'size': 12}"
    else:
        fault = "is not a finite number"
    # A function that was given a cap may answer None or infinity when it gives up.
    exit_code = 0 if cost is None or value == math.inf else None
    detail = f"it returned {returned!r:.200}, which {fault}"
    return Outcome("unreadable", detail=detail, exit_code=exit_code)


def followed(
    returned: Any, source: str, trace: Trace | None, note: Callable[[Any], None] | None = None
) -> Outcome:
    """The outcome of a call, which runs a generator until it ends or its trace is over.

    A generator yields costs, whose effort is their number, or pairs of effort and cost. What it
    returns is its last cost. `note` is told each cost, once the trace has it.
    """
    if type(returned) is not float and isinstance(returned, Iterator):
        steps, returned, count = returned, None, 0
        try:
            while not (trace and trace.over):
                step, count = next(steps), count + 1
                is_pair = isinstance(step, tuple | list) and len(step) == 2
                effort, returned = step if is_pair else (count, step)
                if trace:
                    is_dict = type(returned) is not float and isinstance(returned, Mapping)
                    trace.add(
                        as_real(effort), as_real(returned.get("cost") if is_dict else returned)
                    )
                if note:
                    note(returned)
        except StopIteration as end:
            returned = returned if end.value is None else end.value
        finally:
            if isinstance(steps, Generator):
                steps.close()
    outcome = outcome_of(returned, source)
    return trace.ended(outcome, 0) if trace else outcome
