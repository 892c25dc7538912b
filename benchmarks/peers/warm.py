"""What `model` gains from earlier work.

Each earlier tuning has the same budget as the cold one. A cell is the mean score of the answers.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from statistics import fmean

from benchmarks import warm_start
from benchmarks.peers import synthetic
from benchmarks.peers.scenario import Scenario, Values
from cluster_tune.engine.past import Source
from cluster_tune.space import Space

SCENARIOS = {
    "heavy-tails": synthetic.heavy_tails,
    "specialists": synthetic.specialists,
    "failures": synthetic.failures,
    "categorical": synthetic.categorical,
    "plateaus": synthetic.plateaus,
}


def narrower(scenario: Scenario) -> Scenario:
    """Half of the range of `x0` and `x1`: the half that does not hold their optimum."""
    middle = {p.name: p.usual() for p in scenario.space.parameters} | {"x0": 0.5, "x1": 0.5}
    halves = {}
    for name in ("x0", "x1"):
        low_is_worse = scenario.score(middle | {name: 0.4}) > scenario.score(middle | {name: 0.6})
        halves[name] = {"high": 0.5} if low_is_worse else {"low": 0.5}
    parameters = [replace(p, **halves.get(p.name, {})) for p in scenario.space.parameters]
    return replace(scenario, space=Space(parameters))


def _seen_through(scenario: Scenario, change: Callable[[int, float], float]) -> Scenario:
    """Another target, with other instances, whose real parameters act as if they were changed."""

    def run(values: Values, instance: str, seed: int) -> float | None:
        reals = {name: change(int(name[1:]), x) for name, x in values.items() if name[0] == "x"}
        return scenario.run({**values, **reals}, instance, seed)

    return replace(scenario, run=run, train=tuple(f"earlier-{k}" for k in range(40)))


def shifted(scenario: Scenario) -> Scenario:
    """Every real parameter's optimum lies a tenth of its range away."""
    return _seen_through(scenario, lambda k, x: x + 0.1 * (-1) ** k)


def misleading(scenario: Scenario) -> Scenario:
    """Each real parameter's optimum lies half of its range away, and so does each listed value."""
    reals = _seen_through(scenario, lambda k, x: (x + 0.5) % 1)
    listed = {p.name: p.values for p in scenario.space.parameters if p.kind == "categorical"}
    parents = {n for p in scenario.space.parameters if p.condition for n in p.condition.names()}

    def run(values: Values, instance: str, seed: int) -> float | None:
        turned = {
            name: listed[name][listed[name].index(value) - len(listed[name]) // 2]
            for name, value in values.items()
            if name in listed and name not in parents
        }
        return reals.run({**values, **turned}, instance, seed)

    return replace(reals, run=run)


# How the earlier tuning differed, and the share of the cold budget that the warm one gets.
CASES = {"widened": (narrower, 0.2), "changed": (shifted, 0.5), "misleading": (misleading, 1.0)}


def tune(scenario: Scenario, budget: int, seed: int, sources: list[Source]) -> Source:
    job = scenario.job("model", budget, seed)
    return warm_start.tune(job, scenario.perform, sources, same=synthetic.TRAIN)


def row(scenario: Scenario, budget: int, seeds: range, cases: list[str]) -> list[float]:
    """For each case the warm score. Before them, the cold scores with each case's budget."""

    def score(share: float, earlier: Scenario | None) -> float:
        scores = []
        for seed in seeds:
            sources = [tune(earlier, budget, 1000 + seed, [])] if earlier else []
            (answer,) = tune(scenario, round(share * budget), seed, sources).answers
            scores.append(scenario.score(answer))
        return fmean(scores)

    chosen = [CASES[case] for case in cases]
    cold = [score(share, None) for _, share in chosen]
    return cold + [score(share, make(scenario)) for make, share in chosen]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.warm", description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--budget", type=int, default=500)
    parser.add_argument("--repetitions", type=int, default=8)
    options = parser.parse_args()
    runs = {case: round(CASES[case][1] * options.budget) for case in options.cases}
    heads = [f"Cold, {n}" for n in runs.values()] + [f"{c.title()}, {n}" for c, n in runs.items()]
    print("| Scenario |", " | ".join(heads), "|\n| --- |" + " ---: |" * len(heads))
    for name in options.scenarios:
        seeds = range(1, options.repetitions + 1)
        cells = row(SCENARIOS[name](), options.budget, seeds, options.cases)
        print(f"| {name} |", " | ".join(f"{cell:.2g}" for cell in cells), "|", flush=True)


if __name__ == "__main__":
    main()
