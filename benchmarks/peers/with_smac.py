"""SMAC3's algorithm-configuration facade, with its defaults. outside.py describes the exchange.

The names of several objectives may follow the budget and seed, and it then uses ParEGO.
"""

import json
import sys
import warnings
from pathlib import Path

import ConfigSpace as cs
import numpy as np
from smac import AlgorithmConfigurationFacade, Scenario
from smac.model.random_forest.random_forest import EPMRandomForest
from smac.multi_objective.parego import ParEGO


def over_instances(forest, configs, features, log_y):
    """SMAC's own sums in its own order, with one call a tree where it has one per instance too."""
    parts = [np.tile(configs, (len(features), 1)), np.repeat(features, len(configs), axis=0)]
    rows = np.hstack(parts, dtype=np.float32)
    means = np.zeros((len(configs), len(forest.estimators_)))
    for k, tree in enumerate(forest.estimators_):
        shares = tree.tree_.predict(rows).reshape(len(features), -1) / len(features)
        means[:, k] = shares.cumsum(axis=0)[-1]
    return means


# Neither changes a result, and together they save about a third of SMAC's time.
EPMRandomForest.predict_marginalized_over_instances_batch = over_instances
warnings.resetwarnings()  # scikit-learn installs every filter anew for each tree
warnings.simplefilter("ignore")

budget, seed = map(int, sys.argv[1:3])
objectives = sys.argv[3:]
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


def run(config: cs.Configuration, instance: str, seed: int):
    print(f'run [{spelled(config)}, "{instance}", {seed + 1}]', flush=True)
    return json.loads(input())


# The facade starts from the default. An instance's number stands in for its features.
features = {instance: [k] for k, instance in enumerate(instances)}
scenario = Scenario(
    space,
    n_trials=budget,
    instances=instances,
    instance_features=features,
    seed=seed,
    objectives=objectives or "cost",
)
blend = ParEGO(scenario) if objectives else None
facade = AlgorithmConfigurationFacade(
    scenario, run, multi_objective_algorithm=blend, logging_level=40
)
found = facade.optimize()
for incumbent in found if objectives else [found]:
    print("answer", spelled(incumbent))
