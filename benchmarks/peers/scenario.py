"""A problem as every tuner of the benchmark meets it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.simulation import simulate
from cluster_tune.job import Budget, Entry, Function, Instance, Job, Target
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, Space

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Scenario:
    space: Space
    train: tuple[str, ...]
    run: Callable[[Values, str, int], float | None]  # None is a crash
    # The mean cost on unseen instances; for a synthetic problem, less that of its optimum.
    score: Callable[[Values], float]
    penalty: float = 1e9  # what the peers, which need a number, are told of a crash

    def perform(self, run: Run) -> Result:
        cost = self.run(self.space.named(run.calibration), run.instance, run.seed)
        return Result(cost, "crashed" if cost is None else "ok", wall_seconds=1)

    def job(self, tuner: str, budget: int, seed: int) -> Job:
        return Job(
            "benchmark",
            Target(Function("benchmark"), "."),
            self.space,
            tuple(Instance(name, name) for name in self.train),
            Budget(budget),
            (Entry(tuner, tuner),),
            seed=seed,
            starts=(self.space.default,) if self.space.states_default else (),
        )

    def tune(self, tuner: str, budget: int, seed: int) -> tuple[Calibration, int]:
        """The answer of one of this package's tuners, and the runs that it spent."""
        job = replace(self.job(tuner, budget, seed), look_ahead=False)
        (driver,) = simulate(job, self.perform, controls=False).drivers
        assert driver.answer is not None
        return driver.answer, driver.account.spent
