"""A finished study's effect sizes. Its first tuner is compared with each of the others.

python -m benchmarks.papers.claims results/ga-nk-study
"""

import argparse
from collections import defaultdict

import numpy as np

import cluster_tune
from benchmarks.papers.effects import change, geometric_mean, mean, row, share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    results = cluster_tune.load(parser.parse_args().folder)
    answers, seconds = defaultdict(list), defaultdict(list)
    runs = results.read("evaluations", "tuner", "repetition", "cpu_seconds").to_pandas()
    times = runs.groupby(["tuner", "repetition"]).cpu_seconds.sum()
    for answer in results.summary.answers:
        answers[answer.tuner].append(answer)
        seconds[answer.tuner].append(times[answer.tuner, answer.repetition])
    costs = {tuner: [answer.test_cost for answer in own] for tuner, own in answers.items()}
    tests = results.read("tests", "candidate", "cost").to_pandas()
    named = tests.groupby("candidate").cost.mean().drop(list(answers))
    first = next(iter(answers))

    def each(title, cell):
        row(title, *map(cell, answers))

    def against(figures, tuner):
        return "" if tuner == first else change(figures[first], figures[tuner])

    each("", str)
    each("---", lambda _: "---")
    each("Test cost, geometric mean", lambda t: geometric_mean(costs[t]))
    each("Test cost, mean", lambda t: mean(costs[t]))
    each("Test cost, median", lambda t: f"{np.median(costs[t]):.4g}")
    if results.job.repetitions >= 10:
        each("Best of five, geometric mean", lambda t: geometric_mean(best_of_five(costs[t])))
    each("Worse than the default", lambda t: share(c > named["default"] for c in costs[t]))
    each(f"{first}'s cost against it", lambda t: against(costs, t))
    pairs = {t: zip(answers[first], answers[t], strict=True) for t in answers}
    each(f"{first}'s answer", lambda t: share(a.calibration == b.calibration for a, b in pairs[t]))
    each("CPU seconds, mean", lambda t: mean(seconds[t]))
    each(f"{first}'s time against it", lambda t: against(seconds, t))
    if "ps" in results.job.space.index:
        each("Population of 2 to 4", lambda t: share(a.calibration["ps"] <= 4 for a in answers[t]))
    print("\nMean test costs:", named.round(3).to_dict())
    lists = [answer.outputs["tabu"] for answer in answers[first] if answer.outputs.get("tabu")]
    for name in dict.fromkeys(name for tabu in lists for name in tabu):
        counts = [{p: sum(values.values()) for p, values in tabu.items()} for tabu in lists]
        per_cent = [100 * count.get(name, 0) / sum(count.values()) for count in counts]
        print(f"Per cent of tabu insertions, {name}: {mean(per_cent)}")


def best_of_five(costs: list[float]) -> list[float]:
    """The CLOIS paper's tests compare each tuner's best answer of five."""
    return [min(costs[i : i + 5]) for i in range(0, len(costs), 5)]


if __name__ == "__main__":
    main()
