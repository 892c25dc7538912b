"""What `model` itself costs: CPU time for each run, and idle workers on a simulated clock."""

import random
import time
from statistics import fmean

from benchmarks.peers import synthetic
from benchmarks.peers.scenario import Scenario, Values
from benchmarks.simulation import simulate
from cluster_tune.runs import Result, Run
from cluster_tune.space import Parameter, Space


def chain() -> Scenario:
    """300 parameters, 100 of which form a chain of conditions."""
    links = [
        Parameter(
            f"c{k}",
            "categorical",
            ("on", "also", "off"),
            condition=synthetic.when(f"c{k - 1}", "on", "also") if k else None,
        )
        for k in range(101)
    ]

    def shape(values: Values) -> float:
        return synthetic.valley(values, [0.3] * 10) + 1 / (len(values) - 199)

    def run(values: Values, instance: str, seed: int) -> float:
        return (1 + shape(values)) * random.Random(seed).lognormvariate(0, 0.2)

    return Scenario(Space([*links, *synthetic.reals(199)]), synthetic.TRAIN, run, shape)


def speed_up(seed: int) -> float:
    """Of 1000 runs of log-normal length on 24 slots, where fits take no time."""
    scenario, rng = synthetic.specialists(), random.Random(seed)

    def perform(run: Run) -> Result:
        return Result(scenario.perform(run).cost, wall_seconds=0.5 * rng.lognormvariate(0, 0.25))

    return simulate(scenario.job("model", 1000, seed), perform, slots=24, controls=False).speed_up


def main() -> None:
    synthetic.failures().tune("model", 50, 1)  # loads the libraries
    cases = [(synthetic.heavy_tails, budget) for budget in (50, 1000, 20_000)]
    cases += [(problem, 1000) for problem in (synthetic.failures, synthetic.categorical, chain)]
    print("| Problem | Budget | CPU ms a run | Score |\n| --- | ---: | ---: | ---: |")
    for problem, budget in cases:
        scenario, began = problem(), time.process_time()
        answer, runs = scenario.tune("model", budget, 1)
        each = 1000 * (time.process_time() - began) / runs
        score = scenario.score(scenario.space.named(answer))
        name = problem.__name__.replace("_", "-")
        print(f"| {name} | {budget} | {each:.1f} | {score:.3g} |", flush=True)
    print(f"\nSpeed-up on 24 slots: {fmean(map(speed_up, (1, 2, 3))):.1f}")


if __name__ == "__main__":
    main()
