"""Tells whether a target, or an instance, is still the one that gave the stored results."""

from cluster_tune.execution.target.fingerprints.facts import CALLABLE

__all__ = ["CALLABLE"]
