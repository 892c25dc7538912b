"""A whole tuning in this process, on a simulated clock: for tests and scaling studies."""

from collections.abc import Callable
from dataclasses import dataclass

from cluster_tune.engine.driver import Driver
from cluster_tune.engine.engine import Engine
from cluster_tune.engine.log import MemoryLog
from cluster_tune.execution.simulated import SimulatedExecutor
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run


@dataclass(frozen=True)
class Simulation:
    drivers: list[Driver]
    log: MemoryLog
    seconds: float  # on the simulated clock

    @property
    def speed_up(self) -> float:
        """The charged runs' total time, over the time that the tuning took."""
        charged = (self.log.results[run] for driver in self.drivers for run in driver.account.order)
        return sum(result.wall_seconds for result in charged) / self.seconds


def simulate(
    job: Job, perform: Callable[[Run], Result], slots: int = 1, latency: float = 0
) -> Simulation:
    """Tune with `perform` as the target. A run takes its result's `wall_seconds`."""
    log, executor = MemoryLog(), SimulatedExecutor(perform, slots, latency)
    drivers = [
        Driver(job, entry, repetition, [job.budget.times(entry.budget_factor)], log)
        for entry in job.entries
        for repetition in range(job.repetitions)
    ]
    Engine(job, log, executor).complete(drivers)
    return Simulation(drivers, log, executor.now)
