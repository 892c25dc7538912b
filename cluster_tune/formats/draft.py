"""A space while its file is being read, with the line that each parameter came from."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from cluster_tune.errors import InputError, SpaceError
from cluster_tune.formats.rules.expressions import joined
from cluster_tune.formats.source import placed
from cluster_tune.space import Expression, Parameter, Space
from cluster_tune.space.rules import MAX_PARAMETERS


class Draft:
    """Collects parameters and rules, and gives the mistakes of the whole space their line."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.parameters: dict[str, Parameter] = {}
        self.forbidden: list[Expression] = []
        self.lines: dict[str | None, int] = {}
        self._conditions: dict[str, list[Expression]] = {}

    def add(self, parameter: Parameter, line: int | None = None) -> None:
        if parameter.name in self.parameters:
            raise SpaceError("it is defined twice", parameter.name)
        if len(self.parameters) == MAX_PARAMETERS:
            raise InputError(f"there are more parameters than the limit of {MAX_PARAMETERS:,}")
        self.parameters[parameter.name] = parameter
        self.lines |= {parameter.name: line} if line else {}

    def require(self, name: str, condition: Expression, line: int | None = None) -> None:
        """A parameter with several conditions is active when all of them hold."""
        self._conditions.setdefault(name, []).append(condition)
        self.lines |= {name: line} if line else {}

    def space(self) -> Space:
        parameters = (
            replace(p, condition=joined("and", self._conditions[name]))
            if name in self._conditions
            else p
            for name, p in self.parameters.items()
        )
        with self.blame():
            space = Space(parameters, self.forbidden)
            _ = space.default
        return space

    def blame(self) -> AbstractContextManager[None]:
        """Give a mistake the line of the parameter that it is about."""
        return placed(lambda e: InputError(e.message, self.file, self.lines.get(e.parameter)))
