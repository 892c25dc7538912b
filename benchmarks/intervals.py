"""How often the verdict is right, on made-up costs whose truth is known.

python -m benchmarks.intervals [--trials N]

The instances' sizes are log-normal, with σ 1.5 (uneven) or 0.2 (even). Each calibration has its own
luck on each instance (σ 0.2), and each run its own (σ 0.3). A calibration gets about 30 runs.
"""

import argparse

import numpy as np

from cluster_tune.analysis.statistics.comparison import compare

# The answer's usual cost on instances of some sizes, on which the default's is the size.
GAINS = {
    "30% everywhere": lambda sizes, rng: 0.7 * sizes,
    "growing with difficulty": lambda sizes, rng: 0.8 * sizes**0.7,
    "shrinking with difficulty": lambda sizes, rng: 0.4 * sizes**1.15,
    "on one instance in five": lambda sizes, rng: sizes * rng.choice([0.2, 1, 1, 1, 1], len(sizes)),
    "halved, with time-outs": lambda sizes, rng: 0.5 * sizes,
}
CUTOFF = 10


def runs(rng, usual, unit):
    lucky = usual * rng.lognormal(0, 0.2, usual.shape)
    return lucky[:, unit] * rng.lognormal(0, 0.3, (len(usual), len(unit)))


def gaining(rng, gain, spread, instances):
    unit = np.repeat(np.arange(instances), -(-30 // instances))
    sizes = rng.lognormal(0, spread, instances)
    costs = runs(rng, np.array([GAINS[gain](sizes, rng), sizes]), unit)
    if "time-outs" in gain:
        costs[costs > CUTOFF] = 10 * CUTOFF
    return *costs, unit


def truth(rng, gain, spread):
    """The change in per cent, and in the cost's unit."""
    costs, others, _ = gaining(rng, gain, spread, 2_000_000)
    return 100 * (costs.mean() / others.mean() - 1), costs.mean() - others.mean()


def coverage(rng, gain, spread, instances, true, trials):
    """The shares of the trials whose interval holds the truth, and that show the gain."""
    found = [compare(*gaining(rng, gain, spread, instances)) for _ in range(trials)]
    held = [c.change.low <= true[not c.relative] <= c.change.high for c in found]
    return np.mean(held), np.mean([c.outcome == "better" for c in found])


def false_claim(rng, instances, pairs, answers, looks):
    """Whether one of some answers that all equal the default is ever called better."""
    unit = np.arange(pairs) % instances
    sizes = np.tile(rng.lognormal(0, 1.5, instances), (1 + answers, 1))
    if instances == 1:  # its luck on the only instance would be a true difference
        default, *tuned = rng.lognormal(0, 0.3, (1 + answers, pairs))
    else:
        default, *tuned = runs(rng, sizes, unit)
    seen = enumerate(tuned, 1) if looks else [(answers, min(tuned, key=np.mean))]
    return any(compare(costs, default, unit, False, n).outcome == "better" for n, costs in seen)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials, rng = parser.parse_args().trials, np.random.default_rng(1)
    print("The interval holds the truth / the gain is shown, with 10, 30 and 100 instances")
    for spread, name in ((1.5, "uneven"), (0.2, "even")):
        for gain in GAINS:
            true = truth(rng, gain, spread)
            cells = (coverage(rng, gain, spread, n, true, trials) for n in (10, 30, 100))
            print(f"{name:7} {gain:26}", *(f"{held:6.1%} /{shown:5.0%} " for held, shown in cells))
    print("An equal calibration is called better")
    for name, setting in {
        "3 instances": (3, 30, 1, False),
        "10 instances": (10, 30, 1, False),
        "100 instances": (100, 100, 1, False),
        "the best of 4 answers": (10, 30, 4, False),
        "at a first or second look": (10, 30, 2, True),
        "10 pairs on 8 training instances": (8, 10, 1, False),
        "10 pairs without instances": (1, 10, 1, False),
    }.items():
        print(f"{name:34} {np.mean([false_claim(rng, *setting) for _ in range(trials)]):6.1%}")


if __name__ == "__main__":
    main()
