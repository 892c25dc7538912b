"""One parameter: its domain, and the ways in which tuners draw from it."""

import ast
import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from cluster_tune.errors import SpaceError, some
from cluster_tune.space.expression import Expression, Value
from cluster_tune.space.grid import Grid, decimals
from cluster_tune.space.stream import Random

Kind = Literal["real", "integer", "categorical", "ordinal", "boolean"]

MAX_INTEGER = 2**63 - 1
MAX_REAL = 1e300
# A real without `step` or `digits` keeps this many digits, so that an answer can be read and typed.
SIGNIFICANT = 5
UNSET = "unset"  # the default of an unset parameter, where it is not known what the target uses
_DESCRIBED = 30  # values of a list that a message shows


def text(value: Value) -> str:
    """A value as a target receives it: exact, and never with an exponent."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f")
    return str(value)


@dataclass(frozen=True)
class Parameter:
    """Reals and integers have `low` and `high`, the others `values`. One value means fixed.

    `low_bound` and `high_bound` are dependent bounds, which narrow `low` and `high`.
    `switch` is the text that goes before the value on a command line, such as `"--ants "`.
    `literals` are those of `values` that are the text of a Python object, such as "None" or
    "(64, 32)". Tuners and tables keep the text, and a Python target gets the object.
    With `unset`, the default is not passed to the target, which then does as it would by itself.
    """

    name: str
    kind: Kind
    values: tuple[Value, ...] = ()
    low: int | float = 0
    high: int | float = 0
    log: bool = False
    step: int | float | None = None
    digits: int | None = None
    default: Value | None = None
    condition: Expression | None = None
    low_bound: Expression | None = None
    high_bound: Expression | None = None
    switch: str | None = None
    literals: tuple[str, ...] = ()
    unset: bool = False

    def __post_init__(self) -> None:
        if self.kind == "boolean" and not self.values:
            object.__setattr__(self, "values", (False, True))
        mistake = self._range_mistake() if self.numeric else self._list_mistake()
        if mistake:
            raise SpaceError(mistake, self.name)
        if self.default is not None:
            object.__setattr__(self, "default", self.convert(self.default, "the default"))

    def _range_mistake(self) -> str | None:
        ends, limit = (self.low, self.high), MAX_INTEGER if self.kind == "integer" else MAX_REAL
        if not all(abs(x) <= limit for x in (*ends, self.step or 0)):
            return f"the range and step must lie within ±{limit:.3g}"
        if self.low > self.high:
            return f"the range {self.low} to {self.high} is empty"
        if self.log and self.low <= 0:
            return "a log scale needs a range above 0"
        if self.step is not None and self.step <= 0:
            return "the step must be above 0"
        if self.step is not None and (self.high - self.low) / self.step > MAX_INTEGER:
            return "the step is too small for the range"
        if self.kind == "integer" and any(x != int(x) for x in (*ends, self.step or 1)):
            return "an integer's range and step must be whole numbers"
        return None

    def _list_mistake(self) -> str | None:
        if not self.values:
            return "it has no values"
        if any(isinstance(v, float) and not math.isfinite(v) for v in self.values):
            return "its values must be finite"
        if min(len(set(self.values)), len(set(map(text, self.values)))) < len(self.values):
            return "a value is listed twice"
        return None

    @cached_property
    def numeric(self) -> bool:
        return self.kind in ("real", "integer")

    @property
    def fixed(self) -> bool:
        return self.low == self.high if self.numeric else len(self.values) == 1

    @property
    def optional(self) -> bool:
        """Whether some calibrations do not pass it to the target."""
        return bool(self.unset or self.condition or self.low_bound or self.high_bound)

    def describe(self) -> str:
        if self.numeric:
            return f"{self.low} to {self.high}"
        return some(map(text, self.values), _DESCRIBED)

    def native(self, value: Value) -> Any:
        """A value as a Python target gets it."""
        return ast.literal_eval(str(value)) if value in self.literals else value

    def convert(self, given: Value, what: str = "the value") -> Value:
        """The domain's own value for one that a user typed, perhaps as text."""
        value = self._number(given) if self.numeric else self._listed(given)
        if value is None:
            raise SpaceError(
                f"{what} {text(given)} is outside its domain ({self.describe()})", self.name
            )
        return value

    def _number(self, given: Value) -> Value | None:
        try:
            # Decimal keeps a 64-bit integer exact.
            x = float(text(given)) if self.kind == "real" else Decimal(text(given))
            if not self.low <= x <= self.high:
                return None
        except (ArithmeticError, ValueError):
            return None
        return float(x) if self.kind == "real" else int(x) if x == int(x) else None

    def _listed(self, given: Value) -> Value | None:
        typed = text(given)
        for form, spellings in self._spellings:
            if len(matches := spellings.get(form(typed), [])) == 1:
                return matches[0]
        return None

    @cached_property
    def _spellings(self) -> list[tuple[Callable[[str], object], dict[object, list[Value]]]]:
        """The values by their exact text, then in any letter case, then as numbers."""
        tables: list[tuple[Callable[[str], object], dict[object, list[Value]]]] = []
        for form in (str, str.casefold, _spelled_number):
            tables.append((form, {}))
            for value in self.values:
                tables[-1][1].setdefault(form(text(value)), []).append(value)
        return tables

    def between(self, low: float, high: float) -> "Parameter":
        """The part of a range that lies between two numbers. Raises SpaceError if it is empty."""
        low, high = max(float(low), self.low), min(float(high), self.high)
        if self.step is not None and low <= self._steps[-1]:
            low = self._steps[bisect_left(self._steps, low)]
        if self.kind == "integer" and low <= high:
            low, high = math.ceil(low), math.floor(high)
        default: Any = self.default
        if default is not None:
            default = min(max(default, low), high)
        return replace(self, low=low, high=high, default=default)

    def snap(self, x: float) -> Value:
        """The domain's value nearest to a number."""
        if self.step is not None:
            return self._steps.nearest(x)
        if self.kind == "integer":
            return min(max(round(x), int(self.low)), int(self.high))
        if (digits := self._kept(abs(x)) if self.log else self._linear_digits) is not None:
            x = round(x, digits)
        low, high = self.low, self.high
        return float(low if x < low else high if x > high else x) + 0.0  # never -0.0

    def _kept(self, size: float) -> int | None:
        """How many decimals a real of that size keeps. None if it has no size to go by."""
        size = min(size, self.high - self.low)
        if self.digits is not None or size <= 0:
            return self.digits
        return SIGNIFICANT - 1 - math.floor(math.log10(size))

    @cached_property
    def _linear_digits(self) -> int | None:
        return self._kept(math.inf)

    def from_unit(self, u: float) -> Value:
        """The value at `u` in [0, 1] of the scale. A uniform `u` gives each value its due share."""
        if not self.numeric or (self.step is not None and not self.log):
            values = self._steps if self.numeric else self.values
            return values[min(int(u * len(values)), len(values) - 1)]
        margin = 0.5 if self.kind == "integer" else 0
        return self.snap(self._along(u, self.low - margin, self.high + margin))

    def to_unit(self, value: Any) -> float:
        """Where a value lies on the scale: the inverse of `from_unit`."""
        if not self.numeric:
            return (self.values.index(value) + 0.5) / len(self.values)
        if self.fixed:
            return 0.5
        if self.step is not None and not self.log:
            return float((value - self.low) / self.step + 0.5) / len(self._steps)
        margin = 0.5 if self.kind == "integer" else 0
        low, high = self.low - margin, self.high + margin
        if self.log:
            return (math.log(value) - math.log(low)) / (math.log(high) - math.log(low) or 1)
        return float(value - low) / (high - low or 1)

    def _along(self, u: float, low: float, high: float) -> float:
        if self.log:
            return math.exp(math.log(low) + u * (math.log(high) - math.log(low)))
        return low + u * (high - low)

    def sample(self, rng: Random) -> Value:
        return self.from_unit(rng.uniform())

    def usual(self) -> Value:
        """The default, or else the middle of a range or an ordinal, or the first category."""
        if self.default is not None:
            return self.default
        return self.from_unit(0.5) if self.numeric or self.kind == "ordinal" else self.values[0]

    def spread(self, n: int) -> tuple[Value, ...]:
        """At most `n` distinct values, evenly over the scale, both ends included."""
        shares = [i / max(n - 1, 1) for i in range(n)]
        if self.numeric:
            values = [self.snap(self._along(u, self.low, self.high)) for u in shares]
        else:
            values = [self.values[round(u * (len(self.values) - 1))] for u in shares]
        return tuple(dict.fromkeys(values))

    @cached_property
    def _steps(self) -> Grid:
        return Grid(self.low, self.high, self.step or 1, whole=self.kind == "integer")

    @cached_property
    def grid(self) -> Sequence[Value]:
        """The finite domain of CLOIS and EvoCa.

        Reals lie on multiples of 0.1, or of the first finer power of ten that gives ten values.
        A log scale has ten values a decade, and at least ten.
        """
        if not self.numeric:
            return self.values
        if self.fixed:
            return (self.snap(self.low),)
        if self.log:
            decades = math.log10(self.high) - math.log10(self.low)
            return self.spread(max(10, 1 + round(10 * decades)))
        if self.step is not None or self.kind == "integer":
            return self._steps
        finest = max(decimals(self.low), decimals(self.high)) + 2
        for digits in range(1, 1 + (finest if self.digits is None else max(self.digits, 0))):
            grid = Grid.of_multiples(self.low, self.high, digits)
            if len(grid) >= 10:
                return grid
        return self.spread(10)


def _spelled_number(spelled: str) -> object:
    try:
        return float(spelled)
    except ValueError:
        return spelled
