"""What stopping runs early saves, on ACOTSP and Ant Knapsack. It prints each answer's mean gap.

Full runs get the whole budget. Runs that show their progress get a half or a third of it.
"""

import argparse
from dataclasses import replace
from functools import partial
from statistics import fmean, stdev

from cluster_tune_targets import acotsp, ant_knapsack

from benchmarks.peers import real
from benchmarks.peers.scenario import Scenario
from cluster_tune.engine import simulate
from cluster_tune.runs import Result, Run

PROBLEMS = {
    "acotsp": (real.acotsp, partial(acotsp.run, progress=True, tours=60)),
    "ant-knapsack": (real.ant_knapsack, partial(ant_knapsack.run, progress=True, evaluations=300)),
}


def perform(scenario: Scenario, solver: partial, run: Run) -> Result:
    bars, shown = [*run.stop.curve] if run.stop else [], []
    for effort, cost in solver(scenario.space.named(run.calibration), run.instance, run.seed):
        shown.append((effort, cost))
        while bars and bars[0][0] <= effort < run.stop.full:
            if cost > bars.pop(0)[1]:
                return Result(None, "partial", 1, progress=tuple(shown))
    return Result(cost, "ok", 1, progress=tuple(shown))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    for name, (make, solver) in PROBLEMS.items():
        scenario = make()
        for parts in (1, 2, 3):
            gaps = []
            for seed in range(301, 301 + options.seeds):
                job = scenario.job("model", options.budget // parts, seed)
                target = replace(job.target, shows_progress=parts > 1)
                job = replace(job, target=target, look_ahead=False)
                (driver,) = simulate(
                    job, partial(perform, scenario, solver), controls=False
                ).drivers
                gaps.append(scenario.score(scenario.space.named(driver.answer)))
            error = stdev(gaps) / len(gaps) ** 0.5
            print(f"{name}, 1/{parts} of the budget: {fmean(gaps):.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main()
