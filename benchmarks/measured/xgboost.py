"""XGBoost's error rate on 119 data sets, from YAHPO Gym's surrogate (Pfisterer and Schneider)."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.measured.problem import Measured
from cluster_tune import read_space
from cluster_tune.job import Budget
from cluster_tune.space import Calibration, Random, Space

# The surrogate's two inputs. The data set is the instance, and the fidelity is held at its most.
LISTED = ("task_id", "booster", "num.impute.selected.cpo")
NUMBERS = (
    *("nrounds", "eta", "gamma", "lambda", "alpha", "subsample", "max_depth", "min_child_weight"),
    *("colsample_bytree", "colsample_bylevel", "rate_drop", "skip_drop", "trainsize", "repl"),
)
FIDELITY = {"trainsize": 1, "repl": 10}
ACCURACY, TRAINING_TIME = 0, 6  # columns of its output


def xgboost(data: Path, runs: int = 1000) -> Measured:
    """The score is the per cent that is left of the way from a median calibration to the best."""
    folder = data / "yahpo-xgboost"
    whole = read_space(folder / "config_space.json")
    space = Space(p for p in whole.parameters if p.name not in ("task_id", *FIDELITY))
    tasks = tuple(map(str, whole.parameters[whole.index["task_id"]].values))
    codes = json.loads((folder / "encoding.json").read_text())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    network = onnxruntime.InferenceSession(folder / "model.onnx", options)
    inputs = [node.name for node in network.get_inputs()]

    def mean(calibration: Calibration, instances: tuple[str, ...]) -> dict[str, float]:
        values = space.named(calibration) | FIDELITY
        listed = [[codes[n][values.get(n, task)] for n in LISTED] for task in instances]
        numbers = [[values.get(name, 0) for name in NUMBERS]] * len(instances)
        given = (np.array(listed, np.int32), np.array(numbers, np.float32))
        found = network.run(None, dict(zip(inputs, given, strict=True)))[0].mean(0)
        return {"cost": 1 - float(found[ACCURACY]), "time": float(found[TRAINING_TIME])}

    problem = Measured(
        space,
        tasks,
        tasks,
        Budget(runs),
        measure=lambda calibration, instance, seed: mean(calibration, (instance,)),
        means=lambda calibration: mean(calibration, tasks),
        score=lambda calibration: mean(calibration, tasks)["cost"],
        deterministic=True,
    )
    ends = cache(lambda: _best_and_median(problem))
    return replace(problem, score=lambda c: 100 * (problem.score(c) - ends()[0]) / np.ptp(ends()))


def _best_and_median(problem: Measured) -> tuple[float, float]:
    """Of 600 random calibrations the median cost, and the best that climbing from three finds."""
    space, rng = problem.space, Random("ends")
    drawn = sorted((space.sample(rng) for _ in range(600)), key=problem.score)
    summits = []
    for at in drawn[:3]:
        cost = problem.score(at)
        for _ in range(800):
            stride = 50 ** -rng.uniform()
            values = [
                v
                if v is None or rng.uniform() > 0.35
                else p.from_unit(np.clip(p.to_unit(v) + stride * (2 * rng.uniform() - 1), 0, 1))
                for p, v in zip(space.parameters, at, strict=True)
            ]
            if (moved := space.complete(values)) and (new := problem.score(moved)) < cost:
                at, cost = moved, new
        summits.append(cost)
    return min(summits), problem.score(drawn[300])
