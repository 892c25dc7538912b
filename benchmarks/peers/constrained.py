"""How often a constrained answer truly meets its constraint, on noisy made-up problems.

The cost falls as the time rises, so the best answer lies right on the limit, `time <= 1`.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import replace
from random import Random
from statistics import fmean
from typing import NamedTuple

from benchmarks.peers.scenario import Scenario, Values
from benchmarks.peers.synthetic import luck, reals, traits, valley
from benchmarks.simulation import simulate
from cluster_tune.job import Constraint
from cluster_tune.runs import Result, Run
from cluster_tune.space import Expression, Space

LIMIT = Expression("<=", (Expression("name", ("time",)), Expression("value", (1,))))


class Noise(NamedTuple):
    """What multiplies the mean time, in each run and on each instance. Both factors average 1."""

    factor: Callable[[Random], float]
    instances: int
    spread: float  # of the logarithms of the instances' sizes


NOISES = {
    "normal": Noise(lambda rng: rng.gauss(1, 0.2), 1, 0),
    "log-normal": Noise(lambda rng: rng.lognormvariate(-0.18, 0.6), 10, 0.5),
    "unlike instances": Noise(lambda rng: rng.lognormvariate(-0.045, 0.3), 60, 1),
    "exponential": Noise(lambda rng: rng.expovariate(1), 20, 0.3),
    "rare spikes": Noise(lambda rng: 5.5 if rng.random() < 0.1 else 0.5, 5, 0.3),
}


def means(values: Values) -> tuple[float, float]:
    """The true cost and time. Within the limit, the least cost is 1."""
    effort = 4 * (values["x3"] - 0.6)
    cost = math.exp(-0.5 * effort) + valley(values, (0.3, 0.7, 0.4))
    return cost, math.exp(effort + (values["x4"] - 0.2) ** 2)


def tune(noise: Noise, budget: int, seed: int) -> tuple[float, float, bool]:
    """The answer's true cost and time, and whether the tuner calls it feasible."""
    sizes = {f"i{k}": math.exp(noise.spread * traits(f"i{k}")[0]) for k in range(noise.instances)}
    space, usual = Space(reals(5)), fmean(sizes.values())

    def perform(run: Run) -> Result:
        values = space.named(run.calibration)
        (cost, time), rng = means(values), luck(values, run.instance, run.seed)
        time *= sizes[run.instance] / usual * noise.factor(rng)
        return Result(cost * rng.lognormvariate(0, 0.1), wall_seconds=1, metrics={"time": time})

    job = Scenario(space, tuple(sizes), lambda *_: None, lambda _: 0).job("model", budget, seed)
    job = replace(
        job, constraints=(Constraint("time <= 1", LIMIT),), reproducible=True, look_ahead=False
    )
    (driver,) = simulate(job, perform, controls=False).drivers
    assert driver.answer
    feasible = driver.tuner.outputs(driver.position.state)["feasible"]
    return (*means(space.named(driver.answer)), feasible)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--noises", nargs="+", choices=NOISES, default=list(NOISES))
    parser.add_argument("--budget", type=int, default=300)
    parser.add_argument("--repetitions", type=int, default=20)
    options = parser.parse_args()
    print("| Noise | Truly met | Called feasible | Mean time | Mean cost |")
    print("| --- |" + " ---: |" * 4)
    for name in options.noises:
        tunings = [tune(NOISES[name], options.budget, k + 1) for k in range(options.repetitions)]
        costs, times, called = zip(*tunings, strict=True)
        met = sum(time <= 1 for time in times)
        print(f"| {name} | {met} | {sum(called)} | {fmean(times):.2f} | {fmean(costs):.2f} |")


if __name__ == "__main__":
    main()
