"""Real algorithms, on instances small enough for a run to take a few milliseconds."""

import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.peers.scenario import Scenario, Values
from cluster_tune.formats import read_space
from jobs.random_cnf import formula

JOBS = Path(__file__).parents[2] / "jobs"
KNAPSACKS = ("mkp_5_80_25", "mkp_10_60_50", "mkp_30_80_25")  # kinds of instance


def _scenario(
    job: str, run: Callable[[Values, str, int], float], train: Sequence[str], test: Sequence[str]
) -> Scenario:
    def score(values: Values) -> float:
        return fmean(run(values, instance, 1000 + k) for k, instance in enumerate(test))

    space = read_space(JOBS / job)
    return Scenario(space, tuple(train), run, score)


def instance_names(kinds: Sequence[str], first: int, count: int) -> list[str]:
    return [f"{kind}:{k}" for kind in kinds for k in range(first, first + count)]


def ga_nk() -> Scenario:
    """Evaluations until the optimum is found, at most 10,000."""
    from cluster_tune_targets import ga_nk

    def run(values: Values, instance: str, seed: int) -> float:
        return ga_nk.run(values, instance, seed, evaluations=10_000)

    kinds = ["nk_2_38", "nk_3_34", "nk_4_30", "nk_5_28", "nk_6_26"]
    return _scenario(
        "ga-nk.toml", run, instance_names(kinds, 1, 4), instance_names(kinds, 101, 40) * 10
    )


def ant_knapsack() -> Scenario:
    """The gap to the LP bound after 300 ants, in per cent."""
    from cluster_tune_targets import ant_knapsack

    def run(values: Values, instance: str, seed: int) -> float:
        return ant_knapsack.run(values, instance, seed, evaluations=300)

    train, test = instance_names(KNAPSACKS, 1, 6), instance_names(KNAPSACKS, 101, 25)
    return _scenario("ant-knapsack.toml", run, train, test * 3)


def acotsp() -> Scenario:
    """The gap to a lower bound after 60 tours, in per cent."""
    from cluster_tune_targets import acotsp

    def run(values: Values, instance: str, seed: int) -> float:
        return acotsp.run(values, instance, seed, tours=60)

    return _scenario(
        "acotsp.toml",
        run,
        instance_names(["rue_200"], 1, 20),
        instance_names(["rue_200"], 101, 50) * 2,
    )


def minisat() -> Scenario:
    """Conflicts on random 3-SAT."""

    def run(values: Values, instance: str, seed: int) -> float:
        flags = [f"-rnd-seed={seed}", "-rnd-init"]
        for name, value in values.items():
            flag = name.replace("_", "-")
            flags.append(
                {"True": f"-{flag}", "False": f"-no-{flag}"}.get(str(value), f"-{flag}={value}")
            )
        done = subprocess.run(["minisat", *flags], input=cnf[instance], capture_output=True)
        (conflicts,) = re.findall(rb"conflicts\s*:\s*(\d+)", done.stdout)
        return float(conflicts)

    train, test = instance_names(["train"], 1, 30), instance_names(["test"], 1, 400)
    cnf = {name: formula(name, variables=110).encode() for name in train + test}
    return _scenario("minisat.toml", run, train, test)
