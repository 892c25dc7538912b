"""A problem whose runs are looked up rather than made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from cluster_tune.job import Budget, Entry, Function, Instance, Job, Target
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, Space

PAR = 10
Measurements = Mapping[str, float]


@dataclass(frozen=True)
class Measured:
    space: Space
    train: tuple[str, ...]
    test: tuple[str, ...]
    budget: Budget
    # One run's measurements, and their exact means over the test instances. Both have "cost".
    measure: Callable[[Calibration, str, int], Measurements]
    means: Callable[[Calibration], Measurements]
    score: Callable[[Calibration], float]  # lower is better
    cutoff: float | None = None  # given if the cost is the running time, which `means` has as PAR10
    deterministic: bool = False

    def perform(self, run: Run) -> Result:
        metrics = dict(self.measure(run.calibration, run.instance, run.seed))
        cost = metrics.pop("cost")
        if self.cutoff is None:
            return Result(cost, "ok", 1, 1, 1, metrics=metrics)
        if cost < (limit := run.cap or self.cutoff):
            return Result(cost, "ok", cost, cost, cost, metrics=metrics)
        return Result(None, "capped" if run.cap else "timeout", limit, limit, limit)

    def job(self, tuner: str = "model", seed: int = 1) -> Job:
        target = Target(Function("measured"), ".", deterministic=self.deterministic)
        if self.cutoff is not None:
            program = Function("measured", cost="cpu-time")
            limits = {"cutoff": self.cutoff, "failure_cost": PAR * self.cutoff}
            target = replace(target, program=program, capping=True, **limits)
        train = (Instance(i, i) for i in self.train)
        entries = (Entry(tuner, tuner),)
        return Job("measured", target, self.space, tuple(train), self.budget, entries, seed=seed)
