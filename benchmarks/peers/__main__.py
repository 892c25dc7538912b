"""Tune every scenario with every tuner, and print the tables of docs/model.md.

Each tuning's outcome is kept, so that only what is missing is run.
"""

import argparse
import hashlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.peers import outside, real, synthetic
from benchmarks.peers.scenario import Scenario
from benchmarks.peers.tables import Scores, defaults_kept, tables
from cluster_tune.space import Random
from cluster_tune.tuners import TUNERS, make_tuner

SCENARIOS: dict[str, Callable[[], Scenario]] = {
    "ga-nk": real.ga_nk,
    "ant-knapsack": real.ant_knapsack,
    "acotsp": real.acotsp,
    "minisat": real.minisat,
    "heavy-tails": synthetic.heavy_tails,
    "failures": synthetic.failures,
    "plateaus": synthetic.plateaus,
    "specialists": synthetic.specialists,
    "categorical": synthetic.categorical,
    "good-default": synthetic.good_default,
}
# SMAC3 needs many minutes of its own for 1000 runs.
FIELDS = {
    300: ["model", "irace", "smac", "optuna", "random"],
    1000: [
        "model",
        "irace",
        "optuna",
        "random",
        *(t for t in TUNERS if t not in ("model", "random")),
    ],
}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--rscript", default=os.environ.get("PEERS_RSCRIPT", "Rscript"), help="one with irace")
    python = os.environ.get("PEERS_PYTHON", sys.executable)
    add("--python", default=python, help="one with smac and optuna")
    add("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), metavar="NAME")
    everyone = [*TUNERS, *outside.SCRIPTS]
    add("--tuners", nargs="+", choices=everyone, default=everyone, metavar="NAME")
    add("--budgets", nargs="+", type=int, choices=FIELDS, default=list(FIELDS))
    add("--repetitions", type=int, default=5)
    add("--results", type=Path, default=Path("results/peers"), help="where outcomes are kept")
    add("--kept", action="store_true", help="tune nothing, and show the outcomes so far")
    return parser.parse_args()


def _fingerprint(scenario: Scenario) -> str:
    """Changes with the space, the instances or the costs, so that stale outcomes are not used."""
    space, rng = scenario.space, Random("fingerprint")
    costs = [scenario.run(space.named(space.sample(rng)), i, 1) for i in scenario.train]
    described = [(p.name, p.describe(), p.log, p.default) for p in space.parameters]
    return hashlib.sha256(repr((described, costs)).encode()).hexdigest()[:8]


def _tune(
    scenario: Scenario, tuner: str, budget: int, seed: int, options: argparse.Namespace
) -> dict[str, Any]:
    began = sum(os.times()[:4])
    if tuner in TUNERS:
        answer, runs = scenario.tune(tuner, budget, seed)
    else:
        interpreter = options.rscript if tuner == "irace" else options.python
        answer, runs = outside.tune(scenario, tuner, interpreter, budget, seed)
    seconds, values = sum(os.times()[:4]) - began, scenario.space.named(answer)
    return {"score": scenario.score(values), "runs": runs, "cpu_seconds": seconds, "answer": values}


def _scores(
    scenario: Scenario, folder: Path, tuner: str, budget: int, options: argparse.Namespace
) -> list[float]:
    revision = f"-r{make_tuner(tuner).revision}" if tuner in TUNERS else ""
    scores = []
    for seed in range(1, options.repetitions + 1):
        file = folder / f"{tuner}{revision}-{budget}-{seed}.json"
        if not file.exists() and not options.kept:
            folder.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(_tune(scenario, tuner, budget, seed, options)))
            print(file, file=sys.stderr)
        if file.exists():
            scores.append(json.loads(file.read_text())["score"])
    return scores


def main() -> None:
    options = _options()
    scores: dict[int, Scores] = {budget: {} for budget in options.budgets}
    defaults = {}
    for name in options.scenarios:
        scenario = SCENARIOS[name]()
        folder = options.results / f"{name}-{_fingerprint(scenario)}"
        if scenario.space.states_default:
            defaults[name] = scenario.score(scenario.space.named(scenario.space.default))
        for budget, table in scores.items():
            table[name] = {
                tuner: _scores(scenario, folder, tuner, budget, options)
                for tuner in FIELDS[budget]
                if tuner in options.tuners
            }
    for budget, table in scores.items():
        print(f"\n{budget} runs\n\n{tables(table, defaults, options.repetitions)}")
        if defaults and "model" in options.tuners:
            print(f"\n{defaults_kept(table, defaults)}")


if __name__ == "__main__":
    try:
        main()
    except (FileNotFoundError, RuntimeError) as error:
        sys.exit(
            f"{error}\nSee --help for how the peers are found, or leave them out with --tuners."
        )
