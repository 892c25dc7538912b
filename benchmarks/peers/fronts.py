"""Hypervolumes of the fronts that `model`, Optuna and SMAC3 find for two objectives.

Prints the table of docs/objectives.md. Each tuning's front is kept, so that only what is missing
is run. A live problem's times move with the machine's load, so all its fronts are measured anew
and together.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.measured import running_times, xgboost
from benchmarks.measured.problem import Measured, Measurements
from benchmarks.peers import outside
from benchmarks.peers.real import JOBS, KNAPSACKS, instance_names
from benchmarks.simulation import simulate
from cluster_tune.formats import read_space
from cluster_tune.job import Budget, Objective
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration, Parameter, Random, Space, Value
from cluster_tune.tuners.model import Model

# Optuna's entries name a sampler, and the number of runs whose means make one of its trials.
OPTUNA = ["TPE-2", "TPE-4", "TPE-9", "NSGAII-2", "NSGAII-4", "GP-4"]
REFERENCE = 1.1  # the best known front spans 0 to 1 in the logarithm of each objective
Points = Sequence[Sequence[float]]


def _live(
    job: str, run: Callable[..., float], effort: Parameter, kinds: Sequence[str], each: int
) -> Measured:
    """A solver's gap to a bound against its CPU time. `effort` is one of its options.

    There are `each` training instances of every kind, and as many for the test.
    """
    space = Space([*read_space(JOBS / job).parameters, effort])
    train, test = (tuple(instance_names(kinds, first, each)) for first in (1, 101))

    def measure(calibration: Calibration, instance: str, seed: int) -> dict[str, float]:
        values, began = space.named(calibration), time.thread_time()
        gap = run(values, instance, seed, **{effort.name: values.pop(effort.name)})
        return {"cost": gap, "time": time.thread_time() - began}

    def means(calibration: Calibration) -> dict[str, float]:
        runs = [measure(calibration, instance, 1) for instance in test]
        return {name: fmean(run[name] for run in runs) for name in ("cost", "time")}

    for instance in train + test:  # making an instance is no part of a run's time
        measure(space.default, instance, 1)
    return Measured(space, train, test, Budget(), measure, means, lambda c: means(c)["cost"])


def acotsp(data: Path) -> Measured:
    from cluster_tune_targets import acotsp

    tours = Parameter("tours", "integer", low=5, high=200, log=True, default=30)
    return _live("acotsp.toml", acotsp.run, tours, ["rue_200"], 20)


def ant_knapsack(data: Path) -> Measured:
    from cluster_tune_targets import ant_knapsack

    ants = Parameter("evaluations", "integer", low=20, high=2000, log=True, default=200)
    return _live("ant-knapsack.toml", ant_knapsack.run, ants, KNAPSACKS, 7)


# Each problem, and its objective besides the cost.
PROBLEMS: dict[str, tuple[Callable[[Path], Measured], str]] = {
    "xgboost": (xgboost.xgboost, "time"),
    "x264": (lambda data: running_times.workloads(data, "x264", 0, cutoff=1e9), "memory"),
    "acotsp": (acotsp, "time"),
    "ant-knapsack": (ant_knapsack, "time"),
}


def ours(problem: Measured, other: str, budget: int, seed: int) -> list[Calibration]:
    def perform(run: Run) -> Result:
        metrics = dict(problem.measure(run.calibration, run.instance, run.seed))
        return Result(metrics.pop("cost"), wall_seconds=1, metrics=metrics)

    job = replace(problem, cutoff=None, budget=Budget(budget)).job(seed=seed)
    objectives = (Objective("cost"), Objective(other))
    job = replace(job, objectives=objectives, reproducible=True, look_ahead=False)
    (driver,) = simulate(job, perform, controls=False).drivers
    front = driver.tuner.outputs(driver.position.state)["front"]
    return [problem.space.calibration(point["calibration"]) for point in front]


def theirs(
    problem: Measured, other: str, budget: int, seed: int, peer: str, python: str
) -> list[Calibration]:
    def costs(calibration: Calibration | None, instance: str, seed: int) -> list[float]:
        assert calibration, "these spaces forbid nothing"
        found = problem.measure(calibration, instance, seed)
        return [max(found["cost"], 1e-3), found[other]]  # Optuna is told logarithms

    name, words = ("smac", ["cost", other]) if peer == "smac" else ("optuna", peer.split("-"))
    command = [python, Path(__file__).with_name(outside.SCRIPTS[name]), budget, seed, *words]
    return outside.ask(problem.space, problem.train, costs, command, budget)[0]


def _nudged(parameter: Parameter, value: Value | None, rng: Random) -> Value | None:
    """Mostly the same value, sometimes one near it, and sometimes None, which is drawn anew."""
    if value is None or rng.uniform() < 0.1:
        return None
    if not parameter.numeric or rng.uniform() < 0.75:
        return value
    return parameter.from_unit(np.clip(parameter.to_unit(value) + 0.4 * rng.uniform() - 0.2, 0, 1))


def by_evolution(
    problem: Measured, other: str, seed: int, evaluations: int = 4000
) -> list[Calibration]:
    """A front that is searched for on the true costs themselves."""
    space, rng = problem.space, Random(seed)
    front: dict[Calibration, tuple[float, float]] = {}
    for k in range(evaluations):
        drawn = space.sample(rng)
        if k > evaluations / 10:
            parent = rng.choice(list(front))
            values = [_nudged(p, v, rng) for p, v in zip(space.parameters, parent, strict=True)]
            drawn = space.complete(values, lambda parameter: parameter.sample(rng)) or drawn
        means = problem.means(drawn)
        x, y = means["cost"], means[other]
        if not any(a <= x and b <= y for a, b in front.values()):
            front = {c: (a, b) for c, (a, b) in front.items() if a < x or b < y} | {drawn: (x, y)}
    return list(front)


def shortfall(points: Points, known: Points) -> float:
    """The per cent of the best known front's hypervolume that some points leave uncovered."""
    best = np.log(known)
    ends = best[[np.lexsort(best.T)[0], np.lexsort(best.T[::-1])[0]]]

    def volume(logs: np.ndarray) -> float:
        x, y = ((logs - ends.min(0)) / np.ptp(ends, axis=0)).clip(max=REFERENCE).T
        order = np.argsort(x)
        return np.diff([*x[order], REFERENCE]) @ (REFERENCE - np.minimum.accumulate(y[order]))

    return 100 * (1 - volume(np.log(points)) / volume(best))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.fronts", description=__doc__)
    add, everyone = parser.add_argument, ["model", "smac", *OPTUNA]
    add("data", type=Path, help="the folder of measured data")
    add("--python", default=sys.executable, help="one with smac, optuna and torch")
    add("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    add("--tuners", nargs="+", choices=everyone, default=everyone)
    add("--budget", type=int, default=300)
    add("--repetitions", type=int, default=5)
    add("--results", type=Path, default=Path("results/fronts"), help="where fronts are kept")
    return parser.parse_args()


def measured_together(
    problem: Measured, calibrations: Iterable[Calibration]
) -> dict[Calibration, Measurements]:
    """Means over the test instances. On each instance, all the calibrations run in a new order."""
    runs: dict[Calibration, list[Measurements]] = {calibration: [] for calibration in calibrations}
    for instance in problem.test:
        for calibration in Random(instance).shuffled(list(runs)):
            runs[calibration].append(problem.measure(calibration, instance, 1))
    return {c: {name: fmean(run[name] for run in runs[c]) for name in runs[c][0]} for c in runs}


def _true_costs(name: str, options: argparse.Namespace) -> dict[str, list[Points]]:
    """Of each tuner's fronts. "search" is no tuner, and only helps to find the best front."""
    make, other = PROBLEMS[name]
    problem, folder, budget = make(options.data), options.results / name, options.budget
    folder.mkdir(parents=True, exist_ok=True)

    def front(tuner: str, seed: int) -> list[Calibration]:
        label = f"model-r{Model.revision}" if tuner == "model" else tuner
        file = folder / f"{label}-{budget}-{seed}.json"
        if not file.exists():
            if tuner == "model":
                found = ours(problem, other, budget, seed)
            elif tuner == "search":
                found = by_evolution(problem, other, seed)
            else:
                found = theirs(problem, other, budget, seed, tuner, options.python)
            file.write_text(json.dumps(found))
        return list(map(tuple, json.loads(file.read_text())))

    live, seeds = make in (acotsp, ant_knapsack), range(1, options.repetitions + 1)
    tuners = options.tuners if live else [*options.tuners, "search"]
    fronts = {tuner: [front(tuner, seed) for seed in seeds] for tuner in tuners}
    everyone = dict.fromkeys(c for found in fronts.values() for c in chain(*found))
    means = (
        measured_together(problem, everyone) if live else {c: problem.means(c) for c in everyone}
    )
    costs = {c: (mean["cost"], mean[other]) for c, mean in means.items()}
    return {tuner: [[costs[c] for c in one] for one in found] for tuner, found in fronts.items()}


def main() -> None:
    options = _options()
    print("| Problem |", " | ".join(options.tuners), "|\n| --- |" + " ---: |" * len(options.tuners))
    for name in options.problems:
        fronts = _true_costs(name, options)
        known = [point for found in fronts.values() for front in found for point in front]
        cells = [fmean(shortfall(f, known) for f in fronts[tuner]) for tuner in options.tuners]
        print(f"| {name} |", " | ".join(f"{cell:.1f}" for cell in cells), "|", flush=True)


if __name__ == "__main__":
    main()
