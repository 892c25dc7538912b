"""Problems made of a table of running times, with a row for each measured calibration.

A run takes the time of a similar measured calibration. Each of 48 randomised trees has its own
idea of what is similar, and the seed picks the tree. So the tails and time-outs are real, the
landscape is flat between measured points, and nothing beats the best of them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.measured.problem import PAR, Measured
from cluster_tune import read_space
from cluster_tune.job import Budget
from cluster_tune.space import Calibration, Parameter, Space, Value

TREES, COMPONENTS, SHORTEST = 48, 8, 0.01


def _coordinates(space: Space, calibration: Calibration) -> list[float]:
    row: list[float] = []
    for parameter, value in zip(space.parameters, calibration, strict=True):
        position = parameter.values.index(parameter.default if value is None else value)
        listed = parameter.kind == "categorical"
        row += [k == position for k in range(len(parameter.values))] if listed else [position]
    return row


def from_table(
    space: Space,
    calibrations: Sequence[Calibration],
    columns: dict[str, np.ndarray],
    cutoff: float,
    seconds: float,
    split: bool,
) -> Measured:
    """`columns` has a table for "cost" and any other measurement, by calibration and instance.

    With `split`, every other instance is kept for testing. Otherwise all serve both ends.
    """
    times = columns["cost"].clip(SHORTEST, cutoff)
    penalised = np.where(times < cutoff, times, PAR * cutoff)
    points = np.array([_coordinates(space, c) for c in calibrations], np.float32)
    logs = np.log10(penalised.clip(5 * SHORTEST))
    left, sizes, _ = np.linalg.svd(logs - logs.mean(0), full_matrices=False)
    forest = ExtraTreesRegressor(TREES, max_features=1.0, random_state=0)
    trees = [t.tree_ for t in forest.fit(points, (left * sizes)[:, :COMPONENTS]).estimators_]
    tenants = [{leaf: row for row, leaf in enumerate(tree.apply(points))} for tree in trees]
    names = [str(i) for i in range(times.shape[1])]
    train, test = (slice(0, None, 2), slice(1, None, 2)) if split else (slice(None),) * 2
    best = penalised[:, test].mean(1).min()

    @lru_cache(4096)
    def point(calibration: Calibration) -> np.ndarray:
        return np.array([_coordinates(space, calibration)], np.float32)

    def similar(calibration: Calibration, tree: int) -> int:
        return tenants[tree][trees[tree].apply(point(calibration))[0]]

    def measure(calibration: Calibration, instance: str, seed: int) -> dict[str, float]:
        cell = similar(calibration, (seed + int(instance)) % TREES), int(instance)
        return {name: float(table[cell]) for name, table in (columns | {"cost": times}).items()}

    def means(calibration: Calibration) -> dict[str, float]:
        rows = [similar(calibration, tree) for tree in range(TREES)]
        tables = columns | {"cost": penalised}
        return {name: float(table[rows][:, test].mean()) for name, table in tables.items()}

    return Measured(
        space,
        tuple(names[train]),
        tuple(names[test]),
        Budget(seconds=seconds),
        measure,
        means,
        score=lambda calibration: means(calibration)["cost"] / best,
        cutoff=cutoff,
    )


def spear(data: Path, seconds: float = 18_000, cutoff: float = 300) -> Measured:
    """SPEAR on software verification, measured by Hutter, Xu, Hoos and Leyton-Brown."""
    folder = data / "spear-swv"
    stated = read_space(folder / "params.pcs")
    parameters = sorted(stated.parameters, key=lambda parameter: parameter.name)
    table = pd.read_csv(folder / "configs.csv", dtype=str, keep_default_na=False).iloc[:, 5:]
    calibrations = [
        tuple(p.convert(cell.strip()) for p, cell in zip(parameters, row, strict=True))
        for row in table.itertuples(index=False)
    ]
    space = Space(map(_as_measured, parameters, zip(*calibrations, strict=True)))
    times = pd.read_csv(folder / "results.csv", header=None, index_col=0)
    return from_table(space, calibrations, {"cost": times.to_numpy().T}, cutoff, seconds, True)


def _as_measured(parameter: Parameter, column: Sequence[Value]) -> Parameter:
    """A parameter with just the values that were measured. Numbered heuristics have no order."""
    values = tuple(sorted(set(column), key=float))
    listed = "heur" in parameter.name or parameter.name == "sp-resolution" or len(values) < 3
    return replace(parameter, kind="categorical" if listed else "ordinal", values=values, log=False)


def workloads(data: Path, name: str, seconds: float, cutoff: float) -> Measured:
    """A program on a few inputs, measured by Mühlbauer and others (ICSE 2023), with its memory.

    The default is the measured calibration of median cost.
    """
    runs = pd.read_csv(data / name / "measurements.csv")
    times = runs.pivot_table("time", "config_id", "workload").dropna()
    columns = {"cost": times.to_numpy()}
    if "max-resident-set-size" in runs:
        memory = runs.pivot_table("max-resident-set-size", "config_id", "workload")
        columns["memory"] = memory.loc[times.index].to_numpy() / 1024
    table = pd.read_csv(data / name / "sample.csv", index_col="config_id").loc[times.index]
    table = table.loc[:, table.nunique() > 1].astype(float)
    calibrations = list(map(tuple, table.to_numpy().tolist()))
    median = calibrations[np.argsort(columns["cost"].mean(1))[len(times) // 2]]
    domains = [tuple(sorted(set(column))) for column in zip(*calibrations, strict=True)]
    space = Space(
        Parameter(name, "ordinal" if len(values) > 2 else "categorical", values, default=default)
        for name, values, default in zip(table, domains, median, strict=True)
    )
    return from_table(space, calibrations, columns, cutoff, seconds, split=False)
