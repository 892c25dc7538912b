"""Runs on a Dask cluster: on this machine, across a SLURM allocation, queued, or the user's own."""

from cluster_tune.execution.dask.start import start_cluster
from cluster_tune.execution.slurm.interruptions import Interruptions

__all__ = ["Interruptions", "start_cluster"]
