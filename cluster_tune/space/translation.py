"""Calibrations of an earlier space, as calibrations of the present one."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from cluster_tune.errors import SpaceError
from cluster_tune.space.expression import Value
from cluster_tune.space.parameter import Parameter, text
from cluster_tune.space.rules import Calibration
from cluster_tune.space.space import Space

Named = Mapping[str, Value]  # the parameters that were active in a run


class Translation:
    """Reads earlier values, by name, into `space`.

    `constants` are the values of parameters while they are not tuned: those that a new parameter
    had before, and those that a removed one has now. Otherwise that is taken to be the default.
    `typed` are the user's own calibrations, which may lie between the steps of a range.
    """

    def __init__(
        self, space: Space, constants: Named | None = None, typed: Iterable[Calibration] = ()
    ) -> None:
        self.space = space
        self._typed = {(p.name, v) for c in typed for p, v in zip(space.parameters, c, strict=True)}
        self.constants = {
            p.name: p.usual() for p in space.parameters if p.default is not None or p.fixed
        } | dict(constants or {})

    def same(self, values: Named) -> Calibration | None:
        """The allowed calibration that makes the target do the same, if there is one."""
        given = [self._held(p, values) for p in self.space.parameters]
        found = self.space.unrepaired(given)  # a second repair might move it
        if found is None:
            return None
        active, pairs = self.space.named(found), zip(self.space.parameters, given, strict=True)
        if any(active.get(p.name, v) != v for p, v in pairs):
            return None  # it has no value that the space allows, or its dependent bounds moved it
        dropped = ((name, value) for name, value in values.items() if name not in active)
        unchanged = all(_alike(value, self.constants.get(name)) for name, value in dropped)
        return found if unchanged else None

    def within(self, values: Named) -> Calibration | None:
        """The calibration with these values of the present parameters, if they are allowed."""
        given = [self._held(p, values) for p in self.space.parameters]
        pairs = zip(self.space.parameters, given, strict=True)
        if any(value is None and p.name in values for p, value in pairs):
            return None
        return self.space.complete(given)

    def nearest(self, values: Named) -> Calibration | None:
        """`within`, after moving numbers into their ranges and replacing other lost values."""
        given = [self._held(p, values) for p in self.space.parameters]
        for i, p in enumerate(self.space.parameters):
            if given[i] is None and p.numeric and _is_number(value := values.get(p.name)):
                given[i] = p.snap(float(value or 0))
        return self.space.complete(given)

    def unknown(self, values: Named) -> list[str]:
        """The parameters that would be active beside these values, and have no known value."""
        active = self.space.named(self.within(values) or (None,) * len(self.space))
        return [name for name in active if name not in values and name not in self.constants]

    def _held(self, parameter: Parameter, values: Named) -> Value | None:
        value = values.get(parameter.name, self.constants.get(parameter.name))
        own = None if value is None else own_value(parameter, value)
        usable = own is None or _on_grid(parameter, own) or (parameter.name, own) in self._typed
        return own if usable else None


def own_value(parameter: Parameter, value: Value) -> Value | None:
    """The parameter's value that a target would take for this one. None if it has none."""
    if parameter.numeric and type(value) is (float if parameter.kind == "real" else int):
        return value if parameter.low <= value <= parameter.high else None
    with suppress(SpaceError):
        own = parameter.convert(value)
        return own if parameter.numeric or _alike(own, value) else None
    return None


def _on_grid(p: Parameter, value: Value) -> bool:
    """Whether a tuner could choose the value, given the parameter's `step` or `digits`."""
    if not p.numeric or (p.step is None and p.digits is None) or p.low_bound or p.high_bound:
        return True
    return value in (p.default, p.low, p.high) or p.snap(value) == value  # type: ignore[arg-type]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _alike(one: Value, other: Value | None) -> bool:
    numbers = _is_number(one) and _is_number(other)
    return one == other if numbers else other is not None and text(one) == text(other)
