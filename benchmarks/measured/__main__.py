"""Tunes each measured problem once a seed, and prints the geometric mean of the scores.

DATA holds a folder for each problem; docs/comparisons.md says where they come from.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measured import live, made_up
from benchmarks.measured.problem import Measured
from benchmarks.measured.running_times import spear, workloads
from benchmarks.measured.with_irace import irace
from benchmarks.measured.xgboost import xgboost
from benchmarks.simulation import simulate

PROBLEMS = {
    "spear": spear,
    "spear-short": partial(spear, seconds=6000),
    "x264": partial(workloads, name="x264", seconds=500, cutoff=120),
    "kanzi": partial(workloads, name="kanzi", seconds=600, cutoff=120),
    "xz": partial(workloads, name="xz", seconds=2000, cutoff=120),
    "z3": partial(workloads, name="z3", seconds=6000, cutoff=120),
    "lrzip": partial(workloads, name="lrzip", seconds=1000, cutoff=120),
    "xgboost": xgboost,
    "xgboost-short": partial(xgboost, runs=300),
    "hangs": made_up.hangs,
    "edge": made_up.edge,
    "scales-badly": made_up.scales_badly,
    "glpsol": live.glpsol,
    "toulbar2": live.toulbar2,
}


def score(problem: Measured, tuner: str, seed: int, options: argparse.Namespace) -> float:
    job = problem.job(tuner, seed)
    if tuner == "irace":
        return problem.score(irace(job, problem.perform, options.rscript)[0])
    (driver,) = simulate(replace(job, look_ahead=False), problem.perform, controls=False).drivers
    return problem.score(driver.answer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("problems", nargs="*", default=PROBLEMS, help=", ".join(PROBLEMS))
    parser.add_argument("--tuner", default="model", help="one of ours, or irace")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--rscript", default="Rscript", help="of an R that has irace")
    options = parser.parse_args()
    for name in options.problems:
        problem = PROBLEMS[name](options.data)
        try:
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            scores = [max(score(problem, options.tuner, seed, options), 0.1) for seed in seeds]
        except RuntimeError as error:
            print(f"{name}: {error}")
            continue
        default, each = problem.score(problem.space.default), " ".join(f"{s:.3g}" for s in scores)
        print(f"{name}: {geometric_mean(scores):.3g} (default {default:.3g}; {each})", flush=True)


if __name__ == "__main__":
    main()
