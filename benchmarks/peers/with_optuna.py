"""Optuna's TPE with the Wilcoxon pruner, as its tutorial advises for a mean over instances.

If a sampler and a number of pairs follow the budget and seed, it finds the front of two
objectives instead. Optuna cannot prune then. outside.py describes the exchange.
"""

import json
import math
import random
import sys
import warnings
from pathlib import Path
from statistics import fmean

import optuna

SETTINGS = {"NSGAII": {"population_size": 12}}  # its default of 50 would hardly get to breed

budget, seed = map(int, sys.argv[1:3])
sampler, fixed_count = sys.argv[3:] or ("TPE", None)
parameters = json.loads(Path("parameters.json").read_text())
rng, jitter = random.Random(seed), random.Random(0)
instances = Path("instances.txt").read_text().split()
rng.shuffle(instances)
# Enough pairs for the test to prune on, and few enough to leave TPE some trials to learn from.
count = int(fixed_count) if fixed_count else max(5, round(budget**0.5 / 2))
pairs = [(instances[k % len(instances)], rng.randrange(1, 2**31)) for k in range(count)]
spent, complete = 0, []


def choose(trial: optuna.Trial) -> None:
    for p in parameters:
        if p["parent"] and trial.params.get(p["parent"]) not in p["when"]:
            continue
        if p["values"]:
            trial.suggest_categorical(p["name"], p["values"])
        else:
            suggest = trial.suggest_float if p["kind"] == "real" else trial.suggest_int
            suggest(p["name"], p["low"], p["high"], log=p["log"])


def run(trial: optuna.Trial, pair: tuple[str, int]):
    print("run", json.dumps([trial.params, *pair]), flush=True)
    return json.loads(input())


def log_means(trial: optuna.Trial) -> list[float]:
    choose(trial)
    return [math.log(fmean(column)) for column in zip(*(run(trial, p) for p in pairs), strict=True)]


def objective(trial: optuna.Trial) -> float:
    global spent
    choose(trial)
    costs = []
    for k in rng.sample(range(count), count):
        if spent == budget:
            trial.study.stop()
            raise optuna.TrialPruned
        costs.append(run(trial, pairs[k]))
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
    sampler=getattr(optuna.samplers, f"{sampler}Sampler")(seed=seed, **SETTINGS.get(sampler, {})),
    directions=["minimize"] * (2 if fixed_count else 1),
    pruner=optuna.pruners.WilcoxonPruner(p_threshold=0.1),
)
if Path("default.txt").exists():
    study.enqueue_trial({p["name"]: p["default"] for p in parameters if p["active"]})
if fixed_count:
    study.optimize(log_means, n_trials=budget // count)
    for trial in study.best_trials:
        print("answer", json.dumps(trial.params))
else:
    study.optimize(objective)
    print("answer", json.dumps(min(complete, key=lambda trial: trial[0])[1]))
