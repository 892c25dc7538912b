"""A whole tuning in this process, on a simulated clock: for tests and scaling studies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine.driver import Driver
from cluster_tune.engine.engine import Engine
from cluster_tune.engine.past import Pasts
from cluster_tune.execution.losses import Losses
from cluster_tune.job import Job
from cluster_tune.runs import RepetitionId, Result, Run
from cluster_tune.store.ledger import Ledger
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.stages import Stage

_LONGEST_POLL = 600.0  # no user waits for a reply, so a run of an hour costs only a few wakings


class _PatientEngine(Engine):
    """While no result comes, it wakes ever more seldom."""

    _known, _since = -1, 0.0

    @property
    def poll(self) -> float:
        now = self.dispatcher.gate.now
        if self._known != len(self.log.results):
            self._known, self._since = len(self.log.results), now
        return min(_LONGEST_POLL, max(Engine.poll, 20 * (now - self._since)))


@dataclass(frozen=True)
class Simulation:
    """What came of a simulated tuning."""

    drivers: list[Driver]
    log: Ledger
    seconds: float  # on the simulated clock
    said: list[str]  # the lines that a user would have seen
    paused: str | None

    @property
    def speed_up(self) -> float:
        """The charged runs' total time, over the time that the tuning took."""
        charged = (self.log.results[run] for driver in self.drivers for run in driver.account.order)
        return sum(result.wall_seconds for result in charged) / self.seconds


def simulate(
    job: Job,
    perform: Callable[[Run], Result],
    slots: int = 1,
    latency: float = 0,
    controls: bool = True,
) -> Simulation:
    """Tune with `perform` as the target. A run takes its result's `wall_seconds`.

    Without `controls`, `perform` is called only for the runs that tuners ask for, or may ask for.
    """
    return simulate_on(job, SimulatedExecutor(perform, slots, latency), controls=controls)


def simulate_on(
    job: Job,
    executor: SimulatedExecutor,
    log: Ledger | None = None,
    controls: bool = True,
    pause: Callable[[], bool] = lambda: False,
    losses: Losses | None = None,
) -> Simulation:
    """Tune on a given machine, or carry on from `log`, until the end or until `pause` says so."""
    log, said, drivers = log or Ledger(), list[str](), []
    log.manifest = replace(log.manifest or Manifest(job), job=job)
    for entry, n in product(job.entries, range(job.repetitions)):
        who, budget = RepetitionId(entry.label, n), job.budget.times(entry.budget_factor)
        if who not in log.manifest.repetitions:
            log.manifest = log.manifest.restaged(who, [Stage(budget, {})])
        drivers.append(
            Driver(job, entry, n, [budget], log, partial(Pasts(log).stored, entry, n, {}))
        )
    engine = _PatientEngine(job, log, executor, say=said.append, losses=losses, controls=controls)
    engine.complete(drivers, pause)
    return Simulation(drivers, log, executor.now, said, engine.session.paused)
