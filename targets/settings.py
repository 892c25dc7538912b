"""Checks a calibration or a job's options before they reach a kernel, which checks nothing."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from cluster_tune.errors import InputError


class Setting(NamedTuple):
    """The numbers that a parameter or option may take. Without a default, it must be given."""

    low: float
    high: float
    whole: bool = False
    default: float | None = None


def read_settings(
    given: Mapping[str, object],
    settings: Mapping[str, Setting],
    kind: str,
    others: Sequence[str] = (),
) -> list[Any]:
    """The values in the order of `settings`, each an int or a float.

    `kind` words the errors, and `others` are the names that the caller reads itself.
    """
    for name in given:
        if name not in settings:
            raise InputError(
                f"unknown {kind} '{name}'; there are: {', '.join([*settings, *others])}"
            )
    values = []
    for name, (low, high, whole, default) in settings.items():
        value: Any = given.get(name, default)
        if value is None:
            raise InputError(f"{kind} '{name}' is missing; give it a range or a fixed value")
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        if not (is_number and low <= value <= high) or (whole and value % 1):
            wanted = f"{'a whole number' if whole else 'a number'} from {low} to {high}"
            raise InputError(f"{kind} '{name}' must be {wanted}, not {value!r}")
        values.append(int(value) if whole else float(value))
    return values
