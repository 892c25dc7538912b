"""The model tuner's variant for a cost that is the effort spent: a running time, or a counter."""

from cluster_tune.tuners.model.effort.tuner import EffortModel

__all__ = ["EffortModel"]
