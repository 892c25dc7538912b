"""The rules of a space: which parameters are active, within what bounds, and what is forbidden."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cluster_tune.errors import SpaceError
from cluster_tune.space.expression import Compiled, Expression, Value, compile_expression, truth
from cluster_tune.space.parameter import Parameter
from cluster_tune.space.r_code import Interpreter, RCode

# One entry per parameter, in the space's order: its value, or None where it is inactive.
Calibration = tuple[Value | None, ...]
Assignment = Sequence[Value | None]  # in the same order, but not yet known to obey the rules

MAX_PARAMETERS = 10_000
_EXPRESSIONS = ("condition", "low_bound", "high_bound")
_WIDE = 20  # parameters from which remembering a calibration's hash pays


class _Wide(tuple[Value | None, ...]):
    """A calibration that is hashed once: the engine looks each up hundreds of times."""

    _hash: int | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = super().__hash__()
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # a text's hash differs between processes


def parents_first(parents: Mapping[str, Sequence[str]], rules: str) -> list[str]:
    """The parameters' names, each after those that its `rules`, such as "bounds", speak of."""
    try:
        return [name for name in TopologicalSorter(parents).static_order() if name in parents]
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise SpaceError(f"its {rules} are cyclic: {' -> '.join(cycle)}", cycle[0]) from None


class SpaceRules:
    """Parameters, with the rules that say which of them are active and what is forbidden.

    Without an `interpreter`, a rule in R forbids nothing and leaves its parameter as it was given,
    and nothing is repaired. That is enough to describe calibrations that have been run.
    """

    def __init__(
        self,
        parameters: Iterable[Parameter],
        forbidden: Iterable[Expression] = (),
        r_code: RCode | None = None,
        interpreter: Interpreter | None = None,
    ) -> None:
        self.parameters, self.forbidden = tuple(parameters), tuple(forbidden)
        self.r_code, self._interpreter = r_code or RCode(), interpreter
        self._repair = interpreter.repaired if interpreter and self.r_code.repair else None
        if not 0 < len(self.parameters) <= MAX_PARAMETERS:
            raise SpaceError(f"a space needs 1 to {MAX_PARAMETERS} parameters")
        self.index: dict[str, int] = {}
        for i, parameter in enumerate(self.parameters):
            if self.index.setdefault(parameter.name, i) != i:
                raise SpaceError("it is defined twice", parameter.name)
        self._forbidden = [self._compile(clause, None) for clause in self.forbidden]
        self._conditions, self._lows, self._highs = (
            {
                i: self._compile(getattr(p, field), p.name)
                for i, p in enumerate(self.parameters)
                if getattr(p, field)
            }
            for field in _EXPRESSIONS
        )
        self._bounded = self._lows.keys() | self._highs.keys()
        self._parents = {
            p.name: sorted({n for f in _EXPRESSIONS if (e := getattr(p, f)) for n in e.names()})
            for p in self.parameters
        }
        self._order = [self.index[name] for name in parents_first(self._parents, "conditions")]
        self._has_children = {self.index[n] for names in self._parents.values() for n in names}

    def _compile(self, expression: Expression, owner: str | None) -> Compiled:
        if unknown := sorted(expression.names() - self.index.keys()):
            subject = "it depends on" if owner else "a forbidden combination names"
            raise SpaceError(f"{subject} '{unknown[0]}', which is not a parameter", owner)
        if expression.op != "r":
            return compile_expression(expression, self.index)
        if (interpreter := self._interpreter) is None:
            return lambda values: owner is not None and values[self.index[owner]] is not None
        rule, names = expression.args[0], tuple(sorted(expression.names()))
        positions = [self.index[name] for name in names]
        return lambda values: interpreter.holds(rule, names, tuple(values[i] for i in positions))

    @cached_property
    def adjustable(self) -> frozenset[str]:
        """The parameters to which `complete` may give another value than the one that they have."""
        positions = range(len(self)) if self._repair else self._bounded
        return frozenset(self.parameters[i].name for i in positions)

    @cached_property
    def ruled(self) -> frozenset[str]:
        """The parameters whose values matter to `complete`."""
        clauses = (clause.names() for clause in self.forbidden)
        return self.adjustable.union(*self._parents.values(), *clauses)

    def __len__(self) -> int:
        return len(self.parameters)

    def forbids(self, values: Assignment) -> bool:
        return any(truth(clause, values) for clause in self._forbidden)

    def domain(self, i: int, values: Assignment) -> Parameter | None:
        """Parameter `i`, narrowed by its dependent bounds; None if a bound's parent is inactive.

        Raises SpaceError where the bounds leave no value.
        """
        parameter = self.parameters[i]
        if i not in self._bounded:
            return parameter
        low = self._lows[i](values) if i in self._lows else parameter.low
        high = self._highs[i](values) if i in self._highs else parameter.high
        if low is None or high is None:
            return None
        return parameter.between(low, high)

    def complete(
        self, values: Assignment, fill: Callable[[Parameter], Value] = Parameter.usual
    ) -> Calibration | None:
        """Make a calibration of any values, or None if it is forbidden.

        Inactive parameters lose their value, active ones without a value get `fill`'s, and
        values are pulled within their dependent bounds. Then irace's repair is applied, if any.
        """
        return self._completed(list(values), fill, self._order)

    def unrepaired(self, given: Assignment) -> Calibration | None:
        """`complete` for values that a user chose, which irace does not repair either."""
        values = list(given)
        stuck = self._fill_in(values, Parameter.usual, self._order)
        return self._allowed(values) if stuck is None else None

    def _completed(
        self, result: list[Value | None], fill: Callable[[Parameter], Value], order: Sequence[int]
    ) -> Calibration | None:
        if self._fill_in(result, fill, order) is not None:
            return None
        return self._allowed(self._repair(tuple(result)) if self._repair else result)

    def _allowed(self, values: Assignment | None) -> Calibration | None:
        if values is None or self.forbids(values):
            return None
        return tuple(values) if len(values) < _WIDE else _Wide(values)

    def _fill_in(
        self, result: list[Value | None], fill: Callable[[Parameter], Value], order: Sequence[int]
    ) -> int | None:
        """Complete `result` in place, or return the parameter whose bounds leave no value."""
        conditions, bounded = self._conditions, self._bounded
        for i in order:
            if i in conditions and not truth(conditions[i], result):
                result[i] = None
            elif i in bounded:
                try:
                    result[i] = self._within_bounds(i, result, fill)
                except SpaceError:
                    return i
            elif result[i] is None:
                result[i] = fill(self.parameters[i])
        return None

    def _within_bounds(
        self, i: int, values: Assignment, fill: Callable[[Parameter], Value]
    ) -> Value | None:
        domain = self.domain(i, values)
        value: Any = values[i]
        if domain is None:
            return None
        if value is None:
            return fill(domain)
        return values[i] if domain.low <= value <= domain.high else domain.snap(value)

    def changed(
        self, calibration: Calibration, i: int, value: Value, fill: Callable[[Parameter], Value]
    ) -> Calibration | None:
        """`complete`, after giving parameter `i` another value."""
        values = list(calibration)
        values[i] = value
        return self._completed(values, fill, self._order if i in self._has_children else (i,))

    def _with_ancestors(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        waiting = list(found)
        while waiting:
            parents = set(self._parents[waiting.pop()]) - found
            found |= parents
            waiting += parents
        return found
