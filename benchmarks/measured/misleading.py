"""Made-up problems on which short runs prefer the opposite of long ones.

It prints how far the answers are from the optimum: with full runs and two thirds of the budget,
with a fidelity (told), and with early stops (shown). Each figure has its standard error.
"""

import argparse
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean, stdev

from benchmarks.measured.stopping import until_stopped
from benchmarks.peers.scenario import Scenario
from benchmarks.simulation import simulate
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, Parameter, Space

STEPS, NOISE = 27, 0.03
SPACE = Space([Parameter(name, "real", low=0, high=1) for name in "abcdef"])
INSTANCES = tuple(map(str, range(10)))
TARGETS = {"full": {}, "told": {"fidelity": (1, STEPS)}, "shown": {"shows_progress": True}}

Regret = Callable[[Calibration, float], float]  # after a share of the full run


def drifting(calibration: Calibration, share: float) -> float:
    """Every parameter's optimum moves across its range during the run."""
    return sum((x - 0.85 + 0.7 * share) ** 2 for x in calibration)


def learning_rate(calibration: Calibration, share: float) -> float:
    """Only the optimum of the most important parameter does."""
    rate, *others = calibration
    return 4 * (rate - 0.85 + 0.7 * share) ** 2 + sum((x - 0.3) ** 2 for x in others)


def greed(calibration: Calibration, share: float) -> float:
    """All short runs agree with each other, and the last third reverses what they say of one."""
    first, *others = calibration
    return (first if share > 2 / 3 else 1 - first) + sum((x - 0.3) ** 2 for x in others)


def perform(regret: Regret, kind: str, run: Run) -> Result:
    def cost(step: float) -> float:
        noise = random.Random(repr((*run[:3], step))).gauss(0, NOISE)
        return int(run.instance) + 2 / step + regret(run.calibration, step / STEPS) + noise

    if kind == "shown":
        return until_stopped(((step, cost(step)) for step in range(1, STEPS + 1)), run)
    if run.fidelity:
        return Result(None, "partial", 1, progress=((run.fidelity, cost(run.fidelity)),))
    return Result(cost(STEPS), "ok", 1)


def score(regret: Regret, kind: str, budget: int, seed: int) -> float:
    job = Scenario(SPACE, INSTANCES, None, None).job("model", budget, seed)
    job = replace(job, target=replace(job.target, **TARGETS[kind]), look_ahead=False)
    (driver,) = simulate(job, partial(perform, regret, kind), controls=False).drivers
    return regret(driver.answer, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=150)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for regret in (drifting, learning_rate, greed):
        for kind in TARGETS:
            budget = options.budget * 2 // 3 if kind == "full" else options.budget
            scores = [score(regret, kind, budget, seed) for seed in seeds]
            error = stdev(scores) / len(scores) ** 0.5
            print(f"{regret.__name__}, {kind}: {fmean(scores):.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main()
