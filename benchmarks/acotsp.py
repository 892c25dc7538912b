"""ACOTSP's speed and gaps with 3-opt, beside those of the original C program.

python -m benchmarks.acotsp FOLDER [--original PROGRAM] [--seconds S] [--seeds N]

FOLDER holds pr1002.tsp and pr2392.tsp. PROGRAM is a binary of ACOTSP 1.03, if you have one.
"""

import argparse
import re
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from cluster_tune_targets import acotsp
from cluster_tune_targets.acotsp.references import reference_length

OPTIMA = {"pr1002": 259045, "pr2392": 378032}


def ours(file: Path, algorithm: str, seed: int, seconds: float) -> tuple[float, int]:
    """Tours per second, and the best length."""
    acotsp.prepare(str(file))
    start = time.process_time()
    solution = acotsp.solve({"algorithm": algorithm}, str(file), seed, seconds=seconds)
    return solution.tours / (time.process_time() - start), solution.length


def original(
    program: Path, file: Path, algorithm: str, seed: int, seconds: float
) -> tuple[float, int]:
    """The same figures. The program does not count its tours aloud, so they take a second run."""

    def call(*limits: object) -> str:
        words = [program.resolve(), "-i", file, f"--{algorithm}", "--seed", seed, *limits]
        command = [*map(str, words), "--tries", "1", "--quiet"]
        with tempfile.TemporaryDirectory() as scratch:
            return subprocess.check_output(command, cwd=scratch, text=True)

    output = call("--time", seconds)
    length, iteration, found = re.findall(r"Best (\d+), .* (\d+), found at time (\S+)", output)[0]
    ants = 10 if algorithm == "acs" else 25
    tours = ants * max(1, round(int(iteration) * seconds / float(found)))
    spent = re.findall(r"t_avgtotal = (\S+)", call("--time", 0, "--tours", tours))[0]
    return tours / float(spent), int(length)


def summary(runs: list[tuple[float, int]], optimum: int) -> tuple[float, str]:
    rate = statistics.mean(rate for rate, _ in runs)
    gaps = ", ".join(f"{100 * (length / optimum - 1):.2f}" for _, length in runs)
    return rate, f"{rate:5.0f} tours/s, gaps {gaps}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--original", type=Path)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    for name, optimum in OPTIMA.items():
        file = arguments.folder.resolve() / f"{name}.tsp"
        shortfall = 100 * (1 - reference_length(str(file), None) / optimum)
        print(f"{name} lower bound: {shortfall:.2f}% below the optimum")
        for algorithm in "mmas", "acs":
            here, there = [], []
            for seed in range(1, arguments.seeds + 1):  # in turn, so that both meet the same load
                run = file, algorithm, seed, arguments.seconds
                here.append(ours(*run))
                if arguments.original:
                    there.append(original(arguments.original, *run))
            rate, line = summary(here, optimum)
            if there:
                their_rate, their_line = summary(there, optimum)
                line += f" | original {their_line} | {rate / their_rate:.2f}×"
            print(f"{name} {algorithm:4} {line}", flush=True)

    for seed in range(3):
        acotsp.run({"ants": 100}, f"rue_3000:{seed}", 1, tours=101)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak memory, after three instances of 3000 cities: {peak:.0f} MB")


if __name__ == "__main__":
    main()
