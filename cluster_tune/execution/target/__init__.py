"""Performs runs of a user's target, in a supervised process for each slot.

The worker's side (`workload`, `slot`) turns runs into arguments and outcomes into results. The
supervisor's side (`supervisor` and what it imports) knows only the plain data of `messages`. It
starts once for each slot, so this package imports nothing until asked.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cluster_tune.execution.target.fingerprints import fingerprint
    from cluster_tune.execution.target.slot import Slot
    from cluster_tune.execution.target.workload import Workload, command_line

__all__ = ["Slot", "Workload", "command_line", "fingerprint"]

_HOMES = {
    "Slot": "slot",
    "Workload": "workload",
    "command_line": "workload",
    "fingerprint": "fingerprints",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
