"""The default tuner: a model of every single run proposes batches, and a race picks the answer."""

from cluster_tune.tuners.model.tuner import Model

__all__ = ["Model"]
