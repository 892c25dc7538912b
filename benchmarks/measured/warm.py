"""What `model` gains from an earlier tuning of a running time, given with `--from`.

The earlier tuning has the same budget, and half of the training instances. In the
misleading one, every parameter's values have also changed places.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measured.__main__ import PROBLEMS
from benchmarks.measured.problem import Measured
from benchmarks.warm_start import tune
from cluster_tune.engine.past import Source
from cluster_tune.job import Budget


def misleading(problem: Measured) -> Measured:
    def measure(calibration, instance, seed):
        pairs = zip(problem.space.parameters, calibration, strict=True)
        turned = (x if x is None else p.from_unit((p.to_unit(x) + 0.5) % 1) for p, x in pairs)
        return problem.measure(tuple(turned), instance, seed)

    return replace(problem, measure=measure)


def scores(problem: Measured, seed: int) -> list[float]:
    """Cold with half of the budget and with all of it, warm with half, and misled with all."""
    other = replace(problem, train=problem.train[1::2])

    def score(share: float, *sources: Source) -> float:
        job = replace(problem.job(seed=seed), budget=Budget(seconds=share * problem.budget.seconds))
        (answer,) = tune(job, problem.perform, sources).answers
        return problem.score(problem.space.calibration(answer))

    true, false = (tune(p.job(seed=1000 + seed), p.perform, []) for p in (other, misleading(other)))
    return [score(0.5), score(1), score(0.5, true), score(1, false)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("problems", nargs="+", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    print("| Problem | Cold, half | Cold, whole | Warm, half | Misled, whole |")
    for name in options.problems:
        problem = PROBLEMS[name](options.data)
        rows = [scores(problem, seed) for seed in range(1, options.seeds + 1)]
        cells = (f"{geometric_mean(column):.3g}" for column in zip(*rows, strict=True))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
