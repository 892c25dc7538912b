"""Optuna's TPE with the Wilcoxon pruner, as its tutorial advises for a mean over instances.

outside.py describes the exchange.
"""

import json
import random
import sys
import warnings
from pathlib import Path
from statistics import fmean

import optuna

budget, seed = map(int, sys.argv[1:])
parameters = json.loads(Path("parameters.json").read_text())
rng, jitter = random.Random(seed), random.Random(0)
instances = Path("instances.txt").read_text().split()
rng.shuffle(instances)
# Enough pairs for the test to prune on, and few enough to leave TPE some trials to learn from.
count = max(5, round(budget**0.5 / 2))
pairs = [(instances[k % len(instances)], rng.randrange(1, 2**31)) for k in range(count)]
spent, complete = 0, []


def objective(trial: optuna.Trial) -> float:
    global spent
    for p in parameters:
        if p["parent"] and trial.params.get(p["parent"]) not in p["when"]:
            continue
        if p["values"]:
            trial.suggest_categorical(p["name"], p["values"])
        else:
            suggest = trial.suggest_float if p["kind"] == "real" else trial.suggest_int
            suggest(p["name"], p["low"], p["high"], log=p["log"])
    costs = []
    for k in rng.sample(range(count), count):
        if spent == budget:
            trial.study.stop()
            raise optuna.TrialPruned
        print("run", json.dumps([trial.params, *pairs[k]]), flush=True)
        costs.append(float(input()))
        spent += 1
        # Ties would send SciPy's Wilcoxon test through every permutation, for minutes in all.
        trial.report(costs[-1] * (1 + 1e-12 * jitter.random()), k)
        if trial.should_prune():
            return fmean(costs)  # the tutorial's advice, so that TPE learns from the trial
    complete.append((fmean(costs), trial.params))
    return fmean(costs)


warnings.simplefilter("ignore")
optuna.logging.set_verbosity(optuna.logging.ERROR)
study = optuna.create_study(
    sampler=optuna.samplers.TPESampler(seed=seed),
    pruner=optuna.pruners.WilcoxonPruner(p_threshold=0.1),
)
if Path("default.txt").exists():
    study.enqueue_trial({p["name"]: p["default"] for p in parameters if p["active"]})
study.optimize(objective)
print("answer", json.dumps(min(complete, key=lambda trial: trial[0])[1]))
