"""Ant Knapsack's gaps against the CLOIS paper's Table XII, and its speed.

python -m benchmarks.ant_knapsack FOLDER [--seeds N] [--original PROGRAM]

FOLDER holds the paper's twelve instances. PROGRAM is the authors' binary, if you have it; it takes
about a minute on each instance of 500 objects.
"""

import argparse
import random
import resource
import statistics
import subprocess
import time
import tomllib
from pathlib import Path

from cluster_tune_targets import ant_knapsack

STUDY = tomllib.loads((Path(__file__).parents[1] / "jobs/ant-knapsack-study.toml").read_text())
CLOIS = {**STUDY["test"]["compare"]["paper-CLOIS"], "tau_min": 0.01}
TABLE_XII = [0.166, 0.721, 0.392, 0.257, 0.390, 0.139, 1.222, 1.320]


def measure(file: Path, calibrations: list[dict[str, float]]) -> tuple[list[float], list[float]]:
    """Each run's gap and CPU seconds."""
    options = STUDY["target"]["options"]
    ant_knapsack.prepare(str(file), **options)
    gaps, seconds = [], []
    for seed, calibration in enumerate(calibrations, 1):
        start = time.process_time()
        gaps.append(ant_knapsack.run(calibration, str(file), seed, **options))
        seconds.append(time.process_time() - start)
    return gaps, seconds


def original_seconds(program: Path, file: Path) -> float:
    values = [CLOIS[name] for name in ("alpha", "beta", "tau_max", "tau_min", "rho")]
    words = [program.resolve(), file, 1, CLOIS["ants"], 1000, *values]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run([str(word) for word in words], check=True, capture_output=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


def random_calibration(rng: random.Random) -> dict[str, float]:
    reals = {name: rng.uniform(0.1, 10) for name in ("alpha", "beta", "tau_max")}
    return {**reals, "rho": rng.uniform(0.1, 1), "tau_min": 0.01, "ants": rng.randint(2, 50)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--original", type=Path)
    arguments = parser.parse_args()

    print(f"Table X's CLOIS calibration\n{'':20} paper    gap ± s.e.     ms a run")
    excesses = []
    for name, paper in zip(STUDY["instances"]["test"], TABLE_XII, strict=True):
        file = arguments.folder / name
        gaps, seconds = measure(file, [CLOIS] * arguments.seeds)
        gap, error = statistics.mean(gaps), statistics.stdev(gaps) / len(gaps) ** 0.5
        excesses.append(gap - paper)
        mean = statistics.mean(seconds)
        row = f"{file.stem:20} {paper:.3f}  {gap:.3f} ± {error:.3f} {1000 * mean:8.1f}"
        if arguments.original:
            row += f"  {original_seconds(arguments.original, file) / mean:.0f}× the original"
        print(row, flush=True)
    furthest = max(excesses, key=abs)
    print(f"Gap less the paper's: mean {statistics.mean(excesses):+.3f}, furthest {furthest:+.3f}")

    print(f"\nRandom calibrations\n{'':20} ms a run  slowest")
    for name in STUDY["instances"]["train"]:
        rng, file = random.Random(1), arguments.folder / name
        _, seconds = measure(file, [random_calibration(rng) for _ in range(arguments.seeds)])
        print(f"{file.stem:20} {1000 * statistics.mean(seconds):8.1f} {1000 * max(seconds):8.1f}")


if __name__ == "__main__":
    main()
