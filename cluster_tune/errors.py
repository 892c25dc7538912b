"""The errors that users see: one message each, and no traceback."""

from collections.abc import Iterable


class ClusterTuneError(Exception):
    """Root of every error that a user can mend."""


class InputError(ClusterTuneError, ValueError):
    """A mistake in a job or in a file that it names."""

    parameter: str | None = None  # the one that it is about

    def __init__(self, message: str, file: object = None, line: int | None = None) -> None:
        self.message, self.file, self.line = message, file, line
        place = "" if file is None else f"{file}: " if line is None else f"{file}:{line}: "
        super().__init__(place + message)


class KeyedError(InputError):
    """A mistake within a table or list. A reader finds its line from the `keys` that lead there."""

    def __init__(self, message: str, *keys: str | int) -> None:
        self.keys = keys
        super().__init__(message)


class SpaceError(InputError):
    """A mistake in a parameter space. A reader finds its line from `parameter`."""

    def __init__(self, message: str, parameter: str | None = None) -> None:
        self.parameter = parameter
        super().__init__(message if parameter is None else f"parameter '{parameter}': {message}")


class SetupError(ClusterTuneError):
    """The target cannot run at all, so what it returned is not kept."""


class Broken(SetupError):
    """No run has worked since the workers started."""


class TargetChanged(SetupError):
    """The target, or an instance, is no longer the one that made the folder's results."""


class Disturbed(SetupError):
    """Runs that are made at the same time change each other's results."""


class StoreError(ClusterTuneError):
    """A results folder is in use, damaged or full, or belongs to another job."""


class ClusterError(ClusterTuneError):
    """No worker is left, or none can start. The same command carries on."""


class CutOff(ClusterError):
    """The workers were lost and have not come back, so the tuning pauses."""


def shown(value: object) -> str:
    """A user's text, quoted and short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def some(names: Iterable[str], most: int = 3, separator: str = ", ") -> str:
    """The first few of a list, for a message."""
    unique = list(dict.fromkeys(names))
    return separator.join(unique[:most]) + f" and {len(unique) - most} more" * (len(unique) > most)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message, if one of the known words is close to a mistyped one."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    close = get_close_matches(word[:80].casefold(), folded, 1, cutoff)
    return f"; did you mean '{folded[close[0]]}'?" if close else ""
