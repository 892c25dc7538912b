"""The environment variables that are the user's, which are those that a target inherits.

Our libraries and Dask's nanny set others, for their own sake. They can change a solver: with the
nanny's MALLOC_TRIM_THRESHOLD_, a C program that allocates much took 35 times as long.
"""

import os
from collections.abc import Mapping

# What a nanny sets, unless the user has. Only a nanny would choose the first two values.
# Dask's manual suggests configuring other values of the first, which are no more meant for targets.
_NANNYS_OWN = {("MALLOC_TRIM_THRESHOLD_", "65536"), ("PYTHONHASHSEED", "6640")}
_NANNYS = _NANNYS_OWN | {(f"{name}_NUM_THREADS", "1") for name in ("OMP", "MKL", "OPENBLAS")}
_fixed: dict[str, str] = {}


def initial_environment(pid: int | str = "self") -> dict[str, str]:
    """The variables with which a process started. Python itself adds some, such as LC_CTYPE."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:  # noqa: PTH123
            entries = os.fsdecode(file.read()).split("\0")
    except OSError:  # not on Linux, where only commands that make no runs work
        return dict(os.environ)
    return {name: text for name, _, text in (entry.partition("=") for entry in entries) if name}


def fix(variables: Mapping[str, str]) -> None:
    """In a program of ours, say which variables are the user's, whatever is set later."""
    _fixed.clear()
    _fixed.update(variables)


def users_environment() -> dict[str, str]:
    variables = dict(_fixed or os.environ)
    if not _fixed and variables.items() & _NANNYS_OWN:
        import multiprocessing

        nanny = multiprocessing.parent_process() or multiprocessing.current_process()
        trim = {item for item in variables.items() if item[0] == "MALLOC_TRIM_THRESHOLD_"}
        added = (_NANNYS | trim) - initial_environment(nanny.pid or "self").items()
        return {name: text for name, text in variables.items() if (name, text) not in added}
    return variables
