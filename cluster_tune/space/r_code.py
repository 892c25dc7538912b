"""The parts of an irace space that only R can work out.

These are the rules that call functions which our expressions lack, and `repairConfiguration`.
A space stays plain data: it holds their text, and asks an `Interpreter` that it was handed. A
space that was read from a results folder has none until a command that runs the target adds one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from cluster_tune.space.expression import Value


class Interpreter(Protocol):
    """Evaluates R code. The same question always gets the same answer."""

    def holds(self, rule: str, names: tuple[str, ...], values: tuple[Value | None, ...]) -> bool:
        """Whether a rule is true for these values of the parameters that it names."""

    def repaired(self, values: tuple[Value | None, ...]) -> Sequence[Value | None] | None:
        """What `repairConfiguration` makes of a calibration; None if that leaves the domains."""


@dataclass(frozen=True)
class RCode:
    """What is stored of a space's R code, besides its rules."""

    script: str | None = None  # the scenario, which may define functions that the rules call
    repair: str | None = None  # the source of `repairConfiguration`
    default: tuple[Value | None, ...] | None = None  # kept so that reports need no R
