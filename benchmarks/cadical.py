"""`model` and irace tune cadical's CPU time, with equal seconds, and meet on unseen instances.

The instances are random 3-SAT formulas and colourings of random graphs, both near the threshold.
"""

import argparse
import random
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

import cluster_tune
from benchmarks.measured.with_irace import irace
from cluster_tune.execution.target import Slot, Workload
from cluster_tune.formats import job_from_dict
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration
from jobs.random_cnf import formula

CUTOFF, COLOURS, INSTANCES = 2, 4, 40  # instances of each family, for training and for testing
ON = """bump bumpreason compact decompose eagersubsume elim lucky minimize phase probe reduce
rephase restart restartreusetrail score stabilize subsume ternary transred vivify walk"""
OFF = "block condition cover forcephase instantiate shuffle stabilizeonly"
NUMBERS = {  # the ends of the range, and cadical's default
    "chrono": (0, 2, 1),
    "emagluefast": (3, 300, 33),
    "reduceint": (10, 10_000, 300),
    "reducetarget": (10, 100, 75),
    "reducetier1glue": (1, 6, 2),
    "reducetier2glue": (2, 20, 6),
    "reluctant": (16, 65_536, 1024),
    "rephaseint": (30, 100_000, 1000),
    "restartint": (1, 1000, 2),
    "restartmargin": (0, 100, 10),
    "scorefactor": (700, 999, 950),
    "shrink": (0, 3, 3),
}


def colouring(rng: random.Random) -> str:
    vertices = rng.randint(65, 95)
    edges = {tuple(sorted(rng.sample(range(vertices), 2))) for _ in range(int(4.55 * vertices))}
    colours = range(1, COLOURS + 1)
    clauses = [[v * COLOURS + c for c in colours] for v in range(vertices)]
    clauses += [[-(a * COLOURS + c), -(b * COLOURS + c)] for a, b in sorted(edges) for c in colours]
    lines = (" ".join(map(str, [*clause, 0])) for clause in clauses)
    return "\n".join([f"p cnf {vertices * COLOURS} {len(clauses)}", *lines, ""])


def make_job(folder: Path, seconds: float) -> Job:
    for part in ("train", "test"):
        (folder / part).mkdir()
        rng = random.Random(part)
        for k in range(INSTANCES):
            (folder / part / f"sat-{k}.cnf").write_text(
                formula(f"{part}{k}", rng.randint(140, 200))
            )
            (folder / part / f"colouring-{k}.cnf").write_text(colouring(rng))
    parameters = {
        name: {"type": "boolean", "default": name in ON.split()} for name in f"{ON} {OFF}".split()
    }
    for name, (low, high, default) in NUMBERS.items():
        log = 0 < 50 * low < high
        parameters[name] = {"type": "integer", "range": [low, high], "default": default, "log": log}
    target = {
        "command": "cadical -q -n --seed={seed} {params} {instance}",
        "cost": "cpu-time",
        "cutoff": CUTOFF,
        "par": 10,
        "exit_codes": [10, 20],
    }
    keys = {
        "budget_seconds": seconds,
        "target": target,
        "instances": {"train": "train/*.cnf", "test": "test/*.cnf"},
        "parameters": {name: p | {"switch": f"--{name}="} for name, p in parameters.items()},
    }
    return job_from_dict(keys, folder, "cadical")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time, for each tuning")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rscript", help="of an R that has irace; without it, only `model` runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        job = make_job(Path(name), options.seconds)
        with closing(Slot(Workload.of(job), "here/0")) as slot:

            def perform(run: Run) -> Result:
                return slot.perform([run._replace(seed=run.seed % 2_000_000_000)])[0]

            answers: dict[tuple[str, int], Calibration] = {("default", 0): job.space.default}
            for seed in range(1, options.seeds + 1):
                own = replace(job, seed=seed, test=())
                results = cluster_tune.run(own, Path(name) / f"results-{seed}", workers=1)
                answers["model", seed] = job.space.calibration(results.best)
                print(f"seed {seed}: model made {len(results.evaluations)} runs", flush=True)
                if options.rscript:
                    answers["irace", seed], spent = irace(own, perform, options.rscript)
                    print(f"seed {seed}: irace spent {spent:.0f} s", flush=True)
            # Instance by instance, so that a change in the machine's speed reaches all alike.
            costs: dict[Calibration, list[float]] = {answer: [] for answer in answers.values()}
            for instance in job.test:
                for answer, own_costs in costs.items():
                    own_costs.append(job.target.counted(perform(Run(answer, instance.name, 1))))
    default = fmean(costs[job.space.default])
    print(f"The default's PAR10 is {default:.3f} s. As shares of that:")
    for tuner in ("model", "irace")[: 1 + bool(options.rscript)]:
        shares = [fmean(costs[c]) / default for (who, _), c in answers.items() if who == tuner]
        print(f"{tuner}: {geometric_mean(shares):.2f} ({' '.join(f'{s:.2f}' for s in shares)})")


if __name__ == "__main__":
    main()
