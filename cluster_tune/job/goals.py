"""What a job asks of its runs' measurements: the objectives, and the constraints."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cluster_tune.runs import MEASUREMENTS, Result
from cluster_tune.space import Expression
from cluster_tune.space.expression import ARITHMETIC, compile_expression, truth

# The measurements that differ when the very same run is made again.
MACHINE_MEASUREMENTS = frozenset(MEASUREMENTS) - {"cost"}


class Objective(NamedTuple):
    """A measurement whose mean is to be as low, or as high, as it can be."""

    name: str
    maximise: bool = False


class Constraint(NamedTuple):
    """A comparison, such as `time <= 10`, in which a name stands for a measurement's mean."""

    text: str  # as the user typed it
    comparison: Expression

    @property
    def names(self) -> list[str]:
        return sorted(self.comparison.names())

    @property
    def mistake(self) -> str | None:
        """Why this cannot be a constraint, if it cannot."""
        if not _is_inequality(self.comparison):
            return f"the constraint '{self.text}' must compare numbers with <, <=, > or >="
        return None if self.names else f"the constraint '{self.text}' names no measurement"

    @property
    def overshoot(self) -> Expression:
        """How far the means are beyond the limit, such as `time - 10`."""
        return _overshoot(self.comparison, negated=False)

    def holds(self, means: Mapping[str, float]) -> bool:
        index = {name: i for i, name in enumerate(means)}
        return truth(compile_expression(self.comparison, index), list(means.values()))


def _is_inequality(node: Expression) -> bool:
    if node.op in ("and", "or", "not"):
        return all(map(_is_inequality, node.args))
    return node.op in ("<", "<=", ">", ">=") and all(map(is_arithmetic, node.args))


def is_arithmetic(node: Expression) -> bool:
    """Whether it only computes with names and numbers."""
    if node.op in ("name", "value"):
        return node.op == "name" or type(node.args[0]) in (int, float)
    return node.op in ARITHMETIC and all(map(is_arithmetic, node.args))


def _overshoot(node: Expression, negated: bool) -> Expression:
    if node.op == "not":
        return _overshoot(node.args[0], not negated)
    if node.op in ("and", "or"):
        parts = tuple(_overshoot(part, negated) for part in node.args)
        return Expression("max" if (node.op == "and") != negated else "min", parts)
    return Expression("-", node.args if node.op.startswith("<") != negated else node.args[::-1])


def measurement_names(
    objectives: Sequence[Objective], constraints: Iterable[Constraint]
) -> tuple[str, ...]:
    """What a job needs of every run: its objectives, or else the cost, and then the rest."""
    first = [objective.name for objective in objectives] or ["cost"]
    return tuple(dict.fromkeys([*first, *(name for c in constraints for name in c.names)]))


def measured(
    result: Result, names: Sequence[str], failure_cost: float | None
) -> tuple[float, ...] | None:
    """A run's value for each name, or None if it counts as failed.

    A run that lacks one of them has failed for all, and so has a crash, which would otherwise
    look fast. A run that hit a limit counts if the job gives it a cost.
    """
    at_limit = result.status in ("timeout", "memout", "unsolved")
    if result.failed and (failure_cost is None or not at_limit):
        return None
    values = [
        failure_cost if result.failed and name == "cost" else result.measurement(name)
        for name in names
    ]
    known = tuple(value for value in values if value is not None)
    return known if len(known) == len(names) else None
