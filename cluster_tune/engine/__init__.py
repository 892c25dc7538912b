"""Drives tuners: the budget, the result cache, look-ahead, control runs, and resuming by replay."""

from cluster_tune.engine.driver import Driver
from cluster_tune.engine.engine import Engine
from cluster_tune.engine.log import MemoryLog
from cluster_tune.engine.simulation import Simulation, simulate, simulate_on


class Broken(Exception):
    """Never raised: see `errors.Broken`. It goes once the workspace no longer catches it."""


__all__ = ["Broken", "Driver", "Engine", "MemoryLog", "Simulation", "simulate", "simulate_on"]
