"""Performs runs of a user's target, in a supervised process for each slot.

A `Workload` turns runs into requests for a supervisor, and its outcomes into results. A `Slot`
owns one supervisor. The supervisor's own code is in `execution.supervisor`.
"""

from cluster_tune.execution.target.fingerprints import fingerprint
from cluster_tune.execution.target.slot import Slot
from cluster_tune.execution.target.workload import Workload, command_line

__all__ = ["Slot", "Workload", "command_line", "fingerprint"]
