"""What can be said of a calibration from its space alone, without any run."""

from collections.abc import Mapping
from typing import Any

from cluster_tune.job import Job
from cluster_tune.space import Calibration, Parameter, Space, Value, text

WIDEN = (
    "If the target allows it, widen the range in the job and run the job again with a larger "
    "budget. The runs made so far are kept."
)
_NEAR = 0.02  # of a real's scale, within which it is on an end
_FEWEST = 4  # values of a range; with fewer it is a switch, and always near an end
_LISTED = 6


def assignments(values: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={text(value)}" for name, value in values.items())


def baseline(space: Space) -> str:
    """What to call `space.default`."""
    return "default" if space.states_default else "middle of the ranges"


def assumed_defaults(space: Space) -> dict[str, Value]:
    """The values of `space.default` that the job does not state."""
    pairs = zip(space.parameters, space.default, strict=True)
    return {p.name: v for p, v in pairs if v is not None and p.default is None and not p.fixed}


def changes(space: Space, values: Mapping[str, Value]) -> dict[str, Value]:
    """The fewest values that give a calibration when the default supplies the rest.

    A parameter that is inactive by default counts only where it differs from its own default.
    """
    default = space.named(space.default)
    known = (p for p in space.parameters if p.name in values)
    return {
        p.name: values[p.name] for p in known if values[p.name] != default.get(p.name, p.default)
    }


def not_defaulted(space: Space, values: Mapping[str, Value]) -> dict[str, Value]:
    """The values that a target must be given: all but those that are its stated defaults."""
    known = (p for p in space.parameters if p.name in values)
    return {p.name: values[p.name] for p in known if p.fixed or values[p.name] != p.default}


def short_command(job: Job, calibration: Calibration) -> str:
    """A command line that leaves to the target whatever is its default."""
    from cluster_tune.execution.target import command_line

    only = not_defaulted(job.space, job.space.named(calibration))
    return command_line(job, calibration, only=only)


def on_range_ends(space: Space, values: Mapping[str, Value]) -> list[str]:
    """A sentence for each value that a wider range might improve on, changed ones first."""
    changed = changes(space, values)
    found = [
        f"{p.name} = {text(values[p.name])} is at the {end} of its range, {p.describe()}."
        for p in sorted(space.parameters, key=lambda p: p.name not in changed)
        if p.name in values and (end := _end(p, values[p.name]))
    ]
    rest = len(found) - _LISTED
    return found if rest < 2 else [*found[:_LISTED], f"So are {rest} more parameters."]


def _end(parameter: Parameter, value: Any) -> str | None:
    if not parameter.numeric or len(parameter.spread(_FEWEST)) < _FEWEST:
        return None
    if value == parameter.default == 0:  # a feature that was off, and has stayed off
        return None
    # The search did not move an unchanged default towards an end, so being near one says nothing.
    near = 0 if value == parameter.default else _NEAR
    place = parameter.to_unit(value)
    if value == parameter.snap(parameter.low) or place < near:
        return "bottom"
    return "top" if value == parameter.snap(parameter.high) or place > 1 - near else None
