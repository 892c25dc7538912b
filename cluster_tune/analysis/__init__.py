"""Statistics, importance and the report. Everything here reads results folders, and only those."""

from cluster_tune.analysis.results import Results, load

__all__ = ["Results", "load"]
