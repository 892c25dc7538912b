"""What stopping runs early saves, on the jobs `acotsp-progress` and `ant-knapsack-progress`.

Full runs spend the job's budget. Each other way gets a half or a third of the target time that
they took: early stops, full runs again, and irace if `--rscript` is given. It prints the answers'
mean gap on the test instances with its standard error, and the target time that was measured.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from statistics import fmean, stdev

from cluster_tune_targets import acotsp, ant_knapsack

from benchmarks.peers import outside
from benchmarks.peers.real import JOBS
from benchmarks.peers.scenario import Scenario, Values
from benchmarks.simulation import simulate
from cluster_tune.formats import read_job
from cluster_tune.job import Budget
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration

SOLVERS = {"acotsp": acotsp, "ant-knapsack": ant_knapsack}
Tuned = tuple[Calibration, float]  # an answer, and the target time that it took


def until_stopped(progress: Iterable[tuple[float, float]], run: Run) -> Result:
    """The result of a run that shows these efforts and costs, unless its `Stop` ends it."""
    bars, shown = [*run.stop.curve] if run.stop else [], []
    for effort, cost in progress:
        shown.append((effort, cost))
        while bars and bars[0][0] <= effort < run.stop.full:
            if cost > bars.pop(0)[1]:
                return Result(None, "partial", 1, progress=tuple(shown))
    return Result(cost, "ok", 1, progress=tuple(shown))


class Problem:
    """A job whose solver runs in this process."""

    def __init__(self, name: str) -> None:
        self.job, self._solver = read_job(JOBS / f"{name}-progress.toml"), SOLVERS[name]
        self._options = {**self.job.target.program.options, "progress": False}
        for instance in self.job.instances:
            self._solver.prepare(instance, **self._options)

    def cost(self, values: Values, instance: str, seed: int) -> float:
        return self._solver.run(values, instance, seed, **self._options)

    def score(self, answer: Calibration) -> float:
        return fmean(self.cost(self.job.space.named(answer), *pair) for pair in self.job.test_pairs)

    def perform(self, run: Run) -> Result:
        values, began = self.job.space.named(run.calibration), time.thread_time()
        steps = self._solver.run(values, *run[1:3], **self._options | {"progress": True})
        return replace(until_stopped(steps, run), target_seconds=time.thread_time() - began)

    def ours(self, budget: Budget, stops: bool, seed: int) -> Tuned:
        target = replace(self.job.target, shows_progress=stops)
        job = replace(self.job, target=target, budget=budget, seed=seed, look_ahead=False)
        (driver,) = simulate(job, self.perform, controls=False).drivers
        return driver.answer, driver.seconds

    def irace(self, rscript: str, runs: int, seed: int) -> Tuned:
        train, began = tuple(instance.name for instance in self.job.train), time.thread_time()
        scenario = Scenario(self.job.space, train, self.cost, self.score)
        answer, _ = outside.tune(scenario, "irace", rscript, runs, seed)
        return answer, time.thread_time() - began


def compare(name: str, seeds: range, rscript: str | None) -> None:
    problem = Problem(name)

    def show(label: str, tune: Callable[..., Tuned], *arguments: object) -> float:
        answers, times = zip(*(tune(*arguments, seed) for seed in seeds), strict=True)
        gaps = [problem.score(answer) for answer in answers]
        gap = f"{fmean(gaps):.3f} ± {stdev(gaps) / len(gaps) ** 0.5:.3f}"
        print(f"{name}, {label}: {gap} in {fmean(times):.1f} s", flush=True)
        return fmean(times)

    print(f"{name}, the default: {problem.score(problem.job.space.default):.3f}")
    whole = show("full runs", problem.ours, problem.job.budget, False)
    for parts in (2, 3):
        show(f"1/{parts}, early stops", problem.ours, Budget(seconds=whole / parts), True)
        show(f"1/{parts}, full runs", problem.ours, Budget(seconds=whole / parts), False)
        if rscript:
            show(f"1/{parts}, irace", problem.irace, rscript, problem.job.budget.runs // parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solvers", nargs="*", default=SOLVERS, help=", ".join(SOLVERS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--rscript", help="of an R that has irace")
    options = parser.parse_args()
    for name in options.solvers:
        compare(
            name, range(options.first_seed, options.first_seed + options.seeds), options.rscript
        )


if __name__ == "__main__":
    main()
