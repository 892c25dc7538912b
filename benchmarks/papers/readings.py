"""GA-NK's study under other readings of the CLOIS paper, and under the tuners' default settings.

python -m benchmarks.papers.readings [readings|mutation|defaults] [--repetitions N]

To be quick, a run ends after 10,000 evaluations, and the test has 20 instances a category.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from types import FunctionType

import numba
from cluster_tune_targets import ga_nk
from cluster_tune_targets.ga_nk import genetic
from cluster_tune_targets.randomness import uniform

from benchmarks.papers.effects import change, geometric_mean, row, share
from benchmarks.simulation import simulate
from cluster_tune.formats import read_job
from cluster_tune.job import Entry
from cluster_tune.runs import Result, Run
from cluster_tune.tuners import TUNERS, clois

STUDY = read_job(Path(__file__).parents[2] / "jobs/ga-nk-study.toml")
CLOIS, NO_TABU, EVOCA, PARAMILS = STUDY.entries
TEST = STUDY.test_pairs[::5]
LIMIT = 10_000


@dataclass(frozen=True)
class WithList(clois.State):
    tabu: tuple = ()


@dataclass(frozen=True)
class KeptList(clois.Clois):
    """Keeps its tabu list across restarts. The authors' code clears it; Algorithm 1 does not."""

    def start(self, problem, rng):
        return WithList(**vars(super().start(problem, rng)))

    def _store(self, state):
        return super()._store(replace(state, tabu=state.climb.tabu))

    def _restart(self, state, evaluate, rng):
        state = super()._restart(state, evaluate, rng)
        return replace(state, climb=replace(state.climb, tabu=state.tabu))


def mutate_by_child() -> None:
    """From here on, `mr` is the chance that a child is drawn afresh, not that each bit flips."""
    draw = genetic._random_genome
    mutation = numba.njit(lambda n, mr, state: draw(n, state) if uniform(state) < mr else 0)
    code = genetic.evolve.py_func.__code__
    ga_nk.evolve = numba.njit(FunctionType(code, vars(genetic) | {"_mutation": mutation}))


def perform(run: Run) -> Result:
    values = STUDY.space.named(run.calibration)
    return Result(ga_nk.run(values, run.instance, run.seed, evaluations=LIMIT), wall_seconds=1e-3)


@cache
def tested(calibration: tuple) -> float:
    """Every answer is compared with the default, so that gets ten seeds an instance."""
    seeds = range(10 if calibration == STUDY.space.default else 1)
    return fmean(perform(Run(calibration, i, seed + k)).cost for i, seed in TEST for k in seeds)


def varied(entry: Entry, label: str, **settings: object) -> Entry:
    return replace(entry, label=label, settings={**entry.settings, **settings})


PARTS = {
    "readings": [
        CLOIS,
        NO_TABU,
        EVOCA,
        PARAMILS,
        replace(CLOIS, label="CLOIS, list kept across restarts", tuner="kept-list"),
        varied(CLOIS, "CLOIS, the same 3 pairs within a restart", paired=True),
        varied(CLOIS, "CLOIS, all 15 instances each time", r=15),
        varied(NO_TABU, "CLOIS-no-tabu, all 15 instances each time", r=15),
    ],
    "mutation": [CLOIS, NO_TABU, EVOCA, PARAMILS],
    "defaults": [Entry(name, name) for name in ("clois", "evoca", "basic-ils", "evoca-paramils")],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--repetitions", type=int, default=40)
    options = parser.parse_args()
    TUNERS["kept-list"] = f"{__name__}:KeptList"
    ga_nk.prepare(STUDY.train[0].given)
    if options.part == "mutation":
        mutate_by_child()
    default, first = tested(STUDY.space.default), None
    print(f"The default's test cost is {default:.0f}.")
    row("Tuner", "Test cost", "The first against it", "Over 1.1 × default", "Default", "ps 2 to 4")
    for entry in PARTS[options.part]:
        job = replace(STUDY, entries=(entry,), repetitions=options.repetitions, look_ahead=False)
        answers = [driver.answer for driver in simulate(job, perform, controls=False).drivers]
        costs = list(map(tested, answers))
        row(
            entry.label,
            geometric_mean(costs),
            change(first, costs) if first else "",
            share(cost > 1.1 * default for cost in costs),
            share(answer == STUDY.space.default for answer in answers),
            share(STUDY.space.named(answer)["ps"] <= 4 for answer in answers),
        )
        first = first or costs


if __name__ == "__main__":
    main()
