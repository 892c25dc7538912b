"""A job, resolved: every file format and the Python API end here. All paths are absolute."""

from cluster_tune.job.cluster import Cluster, Queue
from cluster_tune.job.goals import Constraint, Objective
from cluster_tune.job.job import DEFAULT_TUNER, NO_INSTANCE, Budget, Entry, Instance, Job
from cluster_tune.job.target import Command, Function, Target

__all__ = [
    "DEFAULT_TUNER",
    "NO_INSTANCE",
    "Budget",
    "Cluster",
    "Command",
    "Constraint",
    "Entry",
    "Function",
    "Instance",
    "Job",
    "Objective",
    "Queue",
    "Target",
]
