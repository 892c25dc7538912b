"""A parameter space: which parameters are active, and which calibrations are allowed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cluster_tune.errors import SpaceError
from cluster_tune.space.expression import Compiled, Expression, Value, compile_expression, truth
from cluster_tune.space.parameter import Parameter
from cluster_tune.space.r_code import Interpreter, RCode
from cluster_tune.space.stream import Random

# One entry per parameter, in the space's order: its value, or None where it is inactive.
Calibration = tuple[Value | None, ...]
Values = Sequence[Value | None]

MAX_PARAMETERS = 10_000
_DRAWS = 200  # uniform draws before `sample` takes the space to be mostly forbidden
_REPAIR_WORK = 500_000  # values and clauses looked at before a space is taken to allow nothing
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


class ForbiddenError(SpaceError):
    """A user's calibration satisfies a forbidden rule."""


@dataclass
class _Stored:
    parameters: tuple[Parameter, ...]
    forbidden: tuple[Expression, ...]
    r_code: RCode | None = None


class Space:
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
        self._order = self._parents_first()
        self._has_literals = any(p.literals for p in self.parameters)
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

    def _parents_first(self) -> list[int]:
        try:
            return [self.index[name] for name in TopologicalSorter(self._parents).static_order()]
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise SpaceError(f"its conditions are cyclic: {' -> '.join(cycle)}", cycle[0]) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, tuple(vars(self._stored()).values())

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, handler: Any) -> Any:
        from pydantic_core import core_schema

        stored = handler.generate_schema(_Stored)
        written = core_schema.plain_serializer_function_ser_schema(
            cls._stored, return_schema=stored
        )
        return core_schema.no_info_after_validator_function(
            lambda read: cls(**vars(read)), stored, serialization=written
        )

    def _stored(self) -> _Stored:
        """A copy has no interpreter, so it is given the default."""
        r_code = replace(self.r_code, default=tuple(self.default)) if self.needs_r else None
        return _Stored(self.parameters, self.forbidden, r_code)

    @cached_property
    def needs_r(self) -> bool:
        """Whether only R can tell which calibrations there are."""
        rules = (*self.forbidden, *(p.condition for p in self.parameters if p.condition))
        return self.r_code.repair is not None or any(rule.op == "r" for rule in rules)

    def interpreted_by(self, interpreter: Interpreter) -> "Space":
        return Space(self.parameters, self.forbidden, self.r_code, interpreter)

    def with_parameters(self, parameters: Iterable[Parameter]) -> "Space":
        """The same rules, for the same parameters with other domains or defaults."""
        r_code = replace(self.r_code, default=None)
        return Space(parameters, self.forbidden, r_code, self._interpreter)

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

    def forbids(self, values: Values) -> bool:
        return any(truth(clause, values) for clause in self._forbidden)

    def domain(self, i: int, values: Values) -> Parameter | None:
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
        low, high = max(float(low), parameter.low), min(float(high), parameter.high)
        if parameter.kind == "integer" and low <= high:
            low, high = math.ceil(low), math.floor(high)
        default: Any = parameter.default
        if default is not None:
            default = min(max(default, low), high)
        return replace(parameter, low=low, high=high, default=default)

    def complete(
        self, values: Values, fill: Callable[[Parameter], Value] = Parameter.usual
    ) -> Calibration | None:
        """Make a calibration of any values, or None if it is forbidden.

        Inactive parameters lose their value, active ones without a value get `fill`'s, and
        values are pulled within their dependent bounds. Then irace's repair is applied, if any.
        """
        return self._completed(list(values), fill, self._order)

    def _completed(
        self, result: list[Value | None], fill: Callable[[Parameter], Value], order: Sequence[int]
    ) -> Calibration | None:
        if self._fill_in(result, fill, order) is not None:
            return None
        return self._allowed(self._repair(tuple(result)) if self._repair else result)

    def _allowed(self, values: Values | None) -> Calibration | None:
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
        self, i: int, values: Values, fill: Callable[[Parameter], Value]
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

    def sample(self, rng: Random, fill: Callable[[Parameter], Value] | None = None) -> Calibration:
        """A random allowed calibration: uniform, unless `fill` draws the values."""
        draw = fill or (lambda parameter: parameter.sample(rng))
        blank = [None] * len(self)
        for _ in range(_DRAWS):
            if found := self.complete(blank, draw):
                return found
        if found := self._redrawn(blank, draw, _DRAWS + 10 * len(self.forbidden)):
            return found
        # Nearly everything is forbidden, so walk away from a calibration that is not.
        found = self.default
        for _ in range(5):
            for i in rng.shuffled(range(len(self))):
                found = self.changed(found, i, draw(self.parameters[i]), draw) or found
        return found

    def _redrawn(
        self, start: Values, fill: Callable[[Parameter], Value], rounds: int
    ) -> Calibration | None:
        """Draw again only the values behind each broken clause, as Moser and Tardos do.

        Whole draws almost never pass many independent clauses at once.
        """
        values = list(start)
        for _ in range(rounds):
            stuck = self._fill_in(values, fill, self._order)
            clauses = zip(self.forbidden, self._forbidden, strict=True)
            culprits = (
                [name for clause, test in clauses if truth(test, values) for name in clause.names()]
                if stuck is None
                else [self.parameters[stuck].name]
            )
            if stuck is None and not culprits:
                if found := self.complete(values, fill):
                    return found
                culprits = list(self.index)  # the repair leads outside the space
            for name in self._with_ancestors(culprits):
                values[self.index[name]] = None
        return None

    def _with_ancestors(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        waiting = list(found)
        while waiting:
            parents = set(self._parents[waiting.pop()]) - found
            found |= parents
            waiting += parents
        return found

    @property
    def states_default(self) -> bool:
        """Whether the user gave any default, as opposed to `default` being made up."""
        return any(p.default is not None and not p.fixed for p in self.parameters)

    @cached_property
    def default(self) -> Calibration:
        """The stated defaults, and the middle of the domain or any allowed value for the rest."""
        if self.r_code.default is not None:
            return self.r_code.default
        stated = [p.default for p in self.parameters]
        if found := self.unrepaired(stated) if self.states_default else self.complete(stated):
            return found
        rng = Random("default")
        rounds = (
            20 + _REPAIR_WORK // (25 + len(self) + len(self.forbidden)) if None in stated else 0
        )

        def fill(parameter: Parameter) -> Value:
            return parameter.sample(rng) if parameter.default is None else parameter.default

        usual: list[Value | None] = list(stated)
        self._fill_in(usual, Parameter.usual, self._order)
        if found := self._redrawn(usual, fill, rounds):
            return found
        if self.states_default:
            raise SpaceError("the default calibration is forbidden")
        raise SpaceError("every calibration that was tried is forbidden")

    def unrepaired(self, given: Values) -> Calibration | None:
        """`complete` for values that a user chose, which irace does not repair either."""
        values = list(given)
        stuck = self._fill_in(values, Parameter.usual, self._order)
        return self._allowed(values) if stuck is None else None

    def named(self, calibration: Calibration) -> dict[str, Value]:
        """The active parameters' values, by name."""
        pairs = zip(self.parameters, calibration, strict=True)
        return {p.name: value for p, value in pairs if value is not None}

    def native(self, named: Mapping[str, Value]) -> dict[str, Any]:
        """Named values for a Python target or caller: with None, tuples and lists as given."""
        if not self._has_literals:
            return dict(named)
        return {name: self.parameters[self.index[name]].native(v) for name, v in named.items()}

    def calibration(self, given: Mapping[str, Value]) -> Calibration:
        """The calibration with a user's values, and defaults for the rest."""
        values = list(self.default)
        for name, value in given.items():
            if name not in self.index:
                raise SpaceError(f"'{name}' is not a parameter")
            values[self.index[name]] = self.parameters[self.index[name]].convert(value)
        found = self.unrepaired(values)
        if found is None:
            raise ForbiddenError("the calibration is forbidden")
        for name in given:
            if found[self.index[name]] not in (None, values[self.index[name]]):
                raise SpaceError("the value is outside its dependent bounds", name)
        return found
