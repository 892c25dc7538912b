"""A simulated tuning that starts from earlier ones, for the benchmarks of warm starts."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from benchmarks.simulation.earlier import source_of
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Driver, Engine, Ledger
from cluster_tune.engine.past import Source, recall
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run


def tune(
    job: Job,
    perform: Callable[[Run], Result],
    sources: Sequence[Source],
    same: Container[str] = (),
) -> Source:
    """Its runs on the instances in `same` will be evidence for a later tuning, and others hints."""
    job, log = replace(job, look_ahead=False), Ledger()
    (entry,) = job.entries
    driver = Driver(job, entry, 0, [job.budget], log, recall(job, entry, sources))
    Engine(job, log, SimulatedExecutor(perform, 1), controls=False).complete([driver])
    assert driver.answer
    results = {run: log.results[run] for run in driver.runs}
    return source_of(job, results, [driver.answer], same)
