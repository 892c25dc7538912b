"""Runs on a Dask cluster: on this machine, across a SLURM allocation, queued, or the user's own."""

from cluster_tune.execution.cluster.interruptions import Interruptions
from cluster_tune.execution.cluster.start import start_cluster

__all__ = ["Interruptions", "start_cluster"]
