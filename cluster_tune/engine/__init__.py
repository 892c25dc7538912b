"""Drives tuners: the budget, the result cache, look-ahead, and resuming by replay."""

from cluster_tune.engine.driver import Driver
from cluster_tune.engine.engine import Engine
from cluster_tune.engine.log import MemoryLog
from cluster_tune.engine.probation import Broken
from cluster_tune.engine.simulation import Simulation, simulate

__all__ = ["Broken", "Driver", "Engine", "MemoryLog", "Simulation", "simulate"]
