"""The keys of a job that name measurements: objectives, constraints and a failure's cost."""

import re

from cluster_tune.errors import shown, suggestion
from cluster_tune.formats.node import Node
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.job import Constraint, Objective, Target
from cluster_tune.job.goals import is_arithmetic
from cluster_tune.runs import MEASUREMENTS
from cluster_tune.space import Expression, Parameter

_OBJECTIVE = re.compile(r"(?:(max|min)(?:imi[sz]e)?\s+)?(\S+)", re.IGNORECASE)
_NAME = re.compile(r"`([^`]+)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*\()")
_KEYWORDS = ("and", "or", "not", "in")


def read_objectives(node: Node, target: Target, cost_maximised: bool) -> tuple[Objective, ...]:
    """Texts such as "time" and "max accuracy". The cost's direction is the target's."""
    objectives: dict[str, Objective] = {}
    for item in node.items():
        match = _OBJECTIVE.fullmatch(item.text().strip())
        if match is None:
            raise item.error('an objective is a measurement, such as "time" or "max accuracy"')
        direction, name = (match[1] or "").lower(), match[2]
        require_measurement(name, item, target)
        if name == "cost" and direction and (direction == "max") != cost_maximised:
            raise item.error(
                "the cost's direction is set by 'maximise' under [target], "
                "and a gap to a reference is always minimised"
            )
        if name in objectives:
            raise item.error(f"the objective {shown(name)} is listed twice")
        objectives[name] = Objective(name, cost_maximised if name == "cost" else direction == "max")
    if not node or list(objectives) == ["cost"]:
        return ()
    if not 2 <= len(objectives) <= 3:
        single = "; a single objective is the 'cost' under [target]" * (len(objectives) < 2)
        raise node.error(f"'objectives' must list two or three measurements{single}")
    return tuple(objectives.values())


def read_constraints(node: Node, target: Target) -> tuple[Constraint, ...]:
    """Texts such as "time <= 10"."""
    constraints = []
    for item in node.items():
        constraint = Constraint(item.text().strip(), _expression(item, target))
        if constraint.mistake:
            raise item.error(constraint.mistake)
        constraints.append(constraint)
    return tuple(dict.fromkeys(constraints))


def read_failure_formula(node: Node, target: Target) -> Expression:
    """A text such as "10 * cutoff + gap"."""
    formula = _expression(node, target, "cutoff")
    if "cutoff" in formula.names() and not (target.most_effort or target.cutoff):
        raise node.error("'failure_cost' names the cutoff, but the job sets none")
    if not is_arithmetic(formula):
        raise node.error(
            "'failure_cost' must be a number, or a formula such as '10 * cutoff + gap'"
        )
    return formula


def _expression(node: Node, target: Target, *others: str) -> Expression:
    """A text in which each name is a measurement, or one of `others`."""
    text = node.text().strip()
    names = [name for m in _NAME.finditer(text) if (name := m[1] or m[2]) not in _KEYWORDS]
    for name in names:
        if name not in others:
            require_measurement(name, node, target)
    with node.blame():
        return Vocabulary((Parameter(name, "real") for name in names), "job").parse(text)


def require_measurement(name: str, node: Node, target: Target) -> None:
    """A function or a wrapper names its measurements only when it has run, so any name may do."""
    if (stored := re.sub(r"\W", "_", name)) != name:
        raise node.error(f"the measurement {shown(name)} is called {stored} here")
    if target.template and name not in (known := {**MEASUREMENTS, **target.template.metrics}):
        hint = suggestion(name, known) or (
            f"; there are {', '.join(known)}, and metrics.{name} = 'PATTERN' would add it"
        )
        raise node.error(f"{shown(name)} is not a measurement{hint}")
