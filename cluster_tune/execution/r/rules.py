"""Lets a space ask R about its rules and its `repairConfiguration`."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from cluster_tune.errors import SpaceError
from cluster_tune.execution.r.session import RError, Session, require_r
from cluster_tune.space import Parameter, Space, Value, text

Values = tuple[Value | None, ...]

_REMEMBERED = 100_000
_TYPES = {"categorical": "c", "boolean": "c", "ordinal": "o", "integer": "i", "real": "r"}


def with_r(space: Space, session: Session | None = None) -> Space:
    """The space, able to evaluate its R code. Only for commands that run the user's target."""
    if not space.needs_r:
        return space
    rules = (*(p.condition for p in space.parameters), *space.forbidden)
    rule = next((f"the rule {r.args[0]!r}" for r in rules if r and r.op == "r"), None)
    require_r(rule or "'repairConfiguration'")
    space = space.interpreted_by(_Interpreter(space, session or Session(space.r_code.script)))
    _ = space.default  # so that a mistake in the code shows at once
    return space


def described(parameters: Sequence[Parameter]) -> dict[str, Any]:
    """The parameters as `bridge.R` takes them, under irace's names."""
    return {
        p.name: {
            "name": p.name,
            "type": _TYPES[p.kind],
            "label": p.switch or "",
            "domain": [p.low, p.high] if p.numeric else list(p.values),
            "isFixed": p.fixed,
            "digits": 15 if p.digits is None and p.kind == "real" else p.digits or 0,
        }
        for p in parameters
    }


class _Interpreter:
    """Remembers R's answers, since tuners ask about the same values again and again."""

    def __init__(self, space: Space, session: Session) -> None:
        self._parameters, self._session = space.parameters, session
        self._remembered = lru_cache(_REMEMBERED)(self._ask)
        session.describe(described(space.parameters))

    def holds(self, rule: str, names: tuple[str, ...], values: Values) -> bool:
        return bool(self._remembered(rule, names, values)[0])

    def repaired(self, values: Values) -> Values | None:
        answer = self._remembered(None, tuple(p.name for p in self._parameters), values)
        if len(answer) != len(values) or any(not isinstance(x, list) or not x for x in answer):
            raise RError("repairConfiguration must return one value for each parameter")
        try:
            pairs = zip(self._parameters, answer, strict=True)
            return tuple(_converted(parameter, vector[0]) for parameter, vector in pairs)
        except SpaceError:
            return None

    def _ask(self, rule: str | None, names: tuple[str, ...], values: Values) -> Any:
        """The value of a rule, or else of the repair, whose seed depends on the values alone."""
        named = dict(zip(names, values, strict=True))
        try:
            if rule is None:
                return self._session.call("repair", named, zlib.crc32(repr(values).encode()) // 2)
            return self._session.call("holds", rule, named)
        except RError as error:
            what = "repairConfiguration" if rule is None else f"the rule {rule!r}"
            shown = " ".join(f"{n}={'NA' if v is None else text(v)}" for n, v in named.items())
            raise RError(f"{what} fails for {shown}: {error.message}") from None


def _converted(parameter: Parameter, value: Value | None) -> Value | None:
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # as irace passes it on
    return None if value is None else parameter.convert(value)
