"""SMAC3's algorithm-configuration facade, with its defaults. outside.py describes the exchange."""

import json
import sys
from pathlib import Path

import ConfigSpace as cs
from smac import AlgorithmConfigurationFacade, Scenario

budget, seed = map(int, sys.argv[1:])
instances = Path("instances.txt").read_text().split()
space = cs.ConfigurationSpace(seed=seed)
for p in json.loads(Path("parameters.json").read_text()):
    if p["values"]:
        ordered = p["kind"] == "ordinal"
        space.add(cs.Categorical(p["name"], p["values"], default=p["default"], ordered=ordered))
    else:
        kind = cs.Float if p["kind"] == "real" else cs.Integer
        space.add(kind(p["name"], (p["low"], p["high"]), default=p["default"], log=p["log"]))
    if p["parent"]:
        space.add(cs.InCondition(space[p["name"]], space[p["parent"]], p["when"]))


def spelled(config: cs.Configuration) -> str:
    return json.dumps(dict(config), default=lambda number: number.item())


def run(config: cs.Configuration, instance: str, seed: int) -> float:
    print(f'run [{spelled(config)}, "{instance}", {seed + 1}]', flush=True)
    return float(input())


# The facade starts from the default. An instance's number stands in for its features.
features = {instance: [k] for k, instance in enumerate(instances)}
scenario = Scenario(
    space, n_trials=budget, instances=instances, instance_features=features, seed=seed
)
incumbent = AlgorithmConfigurationFacade(scenario, run, logging_level=40).optimize()
print("answer", spelled(incumbent))
