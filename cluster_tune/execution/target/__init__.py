"""Performs runs of a user's target, in a supervised process for each slot.

A `Workload` turns runs into requests for a supervisor, and its outcomes into results. A `Slot`
owns one supervisor. The supervisor's own code is in `execution.supervisor`.
"""

from cluster_tune.execution.supervisor.messages import NOT_STARTED
from cluster_tune.execution.target.command_lines import command_line, flags
from cluster_tune.execution.target.slot import Slot
from cluster_tune.execution.target.workload import Workload

__all__ = ["NOT_STARTED", "Slot", "Workload", "command_line", "flags"]
