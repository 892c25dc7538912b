"""A parameter space, as tuners draw from it and as results store it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cluster_tune.errors import SpaceError, suggestion
from cluster_tune.space.expression import Expression, Value, truth
from cluster_tune.space.parameter import Parameter
from cluster_tune.space.r_code import Interpreter, RCode
from cluster_tune.space.rules import Assignment, Calibration, SpaceRules
from cluster_tune.space.stream import Random

_DRAWS = 200  # uniform draws before `sample` takes the space to be mostly forbidden
_SEARCH_WORK = 500_000  # values and clauses looked at before a space is taken to allow nothing


class ForbiddenError(SpaceError):
    """A user's calibration satisfies a forbidden rule."""


@dataclass
class _Stored:
    """What is kept of a space in a manifest or a pickle."""

    parameters: tuple[Parameter, ...]
    forbidden: tuple[Expression, ...]
    r_code: RCode | None = None


class Space(SpaceRules):
    """The calibrations that the rules allow: the default, random ones, and users' own."""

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
        """With the default where only R could find it, since a copy has no interpreter."""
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

    def sample(self, rng: Random, fill: Callable[[Parameter], Value] | None = None) -> Calibration:
        """A random allowed calibration: uniform, unless `fill` draws the values."""
        draw = fill or (lambda parameter: parameter.from_unit(rng.uniform()))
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
        self, start: Assignment, fill: Callable[[Parameter], Value], rounds: int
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
            20 + _SEARCH_WORK // (25 + len(self) + len(self.forbidden)) if None in stated else 0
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

    def named(self, calibration: Calibration) -> dict[str, Value]:
        """The active parameters' values, by name."""
        pairs = zip(self.parameters, calibration, strict=True)
        return {p.name: value for p, value in pairs if value is not None}

    def passed(self, calibration: Calibration) -> Calibration:
        """What the target is given: a parameter that is unset has no value, as if inactive."""
        pairs = zip(self.parameters, calibration, strict=True)
        return tuple(None if p.unset and value == p.default else value for p, value in pairs)

    def native(self, named: Mapping[str, Value]) -> dict[str, Any]:
        """Named values for a Python target or caller: with None, tuples and lists as given."""
        if not any(p.literals for p in self.parameters):
            return dict(named)
        return {name: self.parameters[self.index[name]].native(v) for name, v in named.items()}

    def calibration(self, given: Mapping[str, Value]) -> Calibration:
        """The calibration with a user's values, and defaults for the rest."""
        values = list(self.default)
        for name, value in given.items():
            if name not in self.index:
                raise SpaceError(f"'{name}' is not a parameter{suggestion(name, self.index)}")
            values[self.index[name]] = self.parameters[self.index[name]].convert(value)
        found = self.unrepaired(values)
        if found is None:
            raise ForbiddenError("the calibration is forbidden")
        for name in given:
            if found[self.index[name]] not in (None, values[self.index[name]]):
                raise SpaceError("the value is outside its dependent bounds", name)
        return found
