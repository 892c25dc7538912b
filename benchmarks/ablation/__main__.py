"""`python -m benchmarks.ablation` tries made-up targets; with `--data FOLDER`, SPEAR beside irace.

FOLDER holds the measurements that `benchmarks.measured` reads. irace needs `Rscript` on PATH.
"""

import argparse
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.ablation import made_up
from cluster_tune.analysis.ablation.sample import AblationProblem
from cluster_tune.analysis.ablation.search import usual_budget
from cluster_tune.analysis.calibrations import changes
from cluster_tune.space import Random
from cluster_tune.tuning.ablation import search_cost

NOISES = (0, 0.1, 0.3)
TRIED = 100  # random calibrations, of which the best stands for a tuning's answer
CHANGES = (1, 2, 3, 5)


def planted(seeds: range) -> None:
    print("Right answers (mean runs), by the runs' log-normal σ:", *NOISES)
    for name, target in made_up.TARGETS.items():
        cells = []
        for noise in NOISES:
            found = [made_up.minimal(target, seed, noise) for seed in seeds]
            right = sum(made_up.is_right(target, minimal) for minimal, _ in found)
            cells.append(f"{right}/{len(seeds)} ({fmean(runs for _, runs in found):.0f})")
        print(f"{name:38}", *(f"{cell:14}" for cell in cells), flush=True)


def spear(data: Path, seeds: range, test: str) -> None:
    from benchmarks.ablation import with_irace
    from benchmarks.measured import running_times

    problem = running_times.spear(data)
    rows: dict[str, list[list[float]]] = {}
    print("Runs, target hours, and the best true score on the path within", *CHANGES, "changes")
    for seed in seeds:
        rng = Random("answer", seed)
        answer = min((problem.space.sample(rng) for _ in range(TRIED)), key=problem.score)
        peer = with_irace.ablation(problem, answer, seed, test)
        found = {
            "irace, racing": peer,
            "usual budget": ours(problem, answer, seed, usual_budget(problem.space, answer)),
            "a third of irace's": ours(problem, answer, seed, peer[1] // 3),
        }
        for name, (path, runs, seconds) in found.items():
            sizes = [len(changes(problem.space, problem.space.named(c))) for c in path]
            scored = list(zip(sizes, map(problem.score, path), strict=True))
            scores = [min(score for size, score in scored if size <= k) for k in CHANGES]
            rows.setdefault(name, []).append([runs, seconds / 3600, *scores])
            ending = f"of {sizes[-1]} changes, which score {scored[-1][1]:.1f}"
            print(f"seed {seed:2} {name:18}", *(f"{x:8.1f}" for x in rows[name][-1]), ending)
    for name, own in rows.items():
        print(f"g. mean {name:18}", *(f"{geometric_mean(x):8.1f}" for x in zip(*own, strict=True)))


def ours(problem, answer, seed, budget):
    """The search, with no help from a tuning's runs. Like irace's, it has no runs to confirm it."""
    job = problem.job()
    setting = AblationProblem(problem.train, budget, seed, capping=True, cutoff=problem.cutoff)
    path, runs = made_up.search(
        problem.space, answer, setting, lambda run: search_cost(job, run, problem.perform(run))
    )
    return path.calibrations, len(runs), sum(problem.perform(run).target_seconds for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--test", choices=["F-test", "t-test"], default="F-test", help="of irace's races"
    )
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    spear(options.data, seeds, options.test) if options.data else planted(seeds)


main()
