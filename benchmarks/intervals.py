"""How often the headline's interval is right, on made-up costs whose truth is known.

python -m benchmarks.intervals [--trials N]

Instances differ in scale (log-normal, σ 1.5). Each calibration has its own luck on each instance
(σ 0.2), and each run its own (σ 0.3, or 1.5 for heavy tails). A calibration gets about 30 runs.
"""

import argparse

import numpy as np

from cluster_tune.analysis.statistics.comparison import compare


def trial(rng: np.random.Generator, instances: int, noise: float) -> list[bool]:
    unit = np.repeat(np.arange(instances), -(-30 // instances))
    means = rng.lognormal(0, 1.5, instances) * rng.lognormal(0, 0.2, (2, instances))
    costs, others = means[:, unit] * rng.lognormal(0, noise, (2, len(unit)))
    gain = compare(0.7 * costs, others, unit)
    held = gain.relative and gain.change.low <= -30 <= gain.change.high
    better = compare(costs, others, unit).outcome == "better"
    return [better, gain.outcome == "better", gain.relative, held]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials, rng = parser.parse_args().trials, np.random.default_rng(1)
    print("instances  run σ  equal called better  30% gain shown  interval holds −30%")
    for instances in (3, 8, 50):
        for noise in (0.3, 1.5):
            false, shown, given, held = np.mean(
                [trial(rng, instances, noise) for _ in range(trials)], axis=0
            )
            print(f"{instances:9}  {noise:5}  {false:19.1%}  {shown:14.0%}  {held / given:19.1%}")


if __name__ == "__main__":
    main()
