"""What stopping runs early saves, on ACOTSP and Ant Knapsack. It prints each answer's mean gap.

Full runs get the whole budget. Runs that show their progress get a half or a third of it, and so
does irace if `--rscript` is given.
"""

import argparse
from dataclasses import replace
from functools import partial
from statistics import fmean, stdev

from cluster_tune_targets import acotsp, ant_knapsack

from benchmarks.peers import outside, real
from benchmarks.peers.scenario import Scenario
from cluster_tune.engine import simulate
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration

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


def tune(scenario: Scenario, solver: partial, budget: int, stops: bool, seed: int) -> Calibration:
    job = scenario.job("model", budget, seed)
    job = replace(job, target=replace(job.target, shows_progress=stops), look_ahead=False)
    (driver,) = simulate(job, partial(perform, scenario, solver), controls=False).drivers
    return driver.answer


def show(label: str, scenario: Scenario, answers: list[Calibration]) -> None:
    gaps = [scenario.score(scenario.space.named(answer)) for answer in answers]
    print(f"{label}: {fmean(gaps):.3f} ± {stdev(gaps) / len(gaps) ** 0.5:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--rscript", help="of an R that has irace")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for name, (make, solver) in PROBLEMS.items():
        scenario = make()
        for parts in (1, 2, 3):
            budget, label = options.budget // parts, f"{name}, 1/{parts} of the budget"
            show(label, scenario, [tune(scenario, solver, budget, parts > 1, s) for s in seeds])
            if options.rscript:
                try:
                    found = [
                        outside.tune(scenario, "irace", options.rscript, budget, s) for s in seeds
                    ]
                    show(f"{label}, irace", scenario, [answer for answer, _ in found])
                except RuntimeError as error:  # as when the budget is too small for it
                    print(f"{label}, irace: {error}")


if __name__ == "__main__":
    main()
