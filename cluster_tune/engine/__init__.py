"""Drives tuners: the budget, the result cache, look-ahead, control runs, and resuming by replay."""

from cluster_tune.engine.driver import Driver
from cluster_tune.engine.engine import Engine
from cluster_tune.store.ledger import Ledger

__all__ = ["Driver", "Engine", "Ledger"]
