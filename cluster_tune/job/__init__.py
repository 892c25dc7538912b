"""A job, resolved: every file format and the Python API end here. All paths are absolute."""

from cluster_tune.job.cluster import Cluster, Queue
from cluster_tune.job.job import DEFAULT_TUNER, Budget, Entry, Instance, Job
from cluster_tune.job.target import Command, Function, Target

__all__ = [
    "DEFAULT_TUNER",
    "Budget",
    "Cluster",
    "Command",
    "Entry",
    "Function",
    "Instance",
    "Job",
    "Queue",
    "Target",
]
