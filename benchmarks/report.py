"""The time and memory that a report on a million evaluations takes.

python -m benchmarks.report [--evaluations N] [--parameters N]

The folder is made up, and is hard on the report: five tuners of four repetitions, three runs for
each calibration, a tabu insertion for most of CLOIS's, 2% of failures with 2 kB of stderr each,
and 1000 test instances.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cluster_tune.job import Budget, Command, Entry, Instance, Job, Target
from cluster_tune.space import Parameter, Space
from cluster_tune.store.columns import Columns
from cluster_tune.store.stages import Stage
from cluster_tune.store.summary import Answer, Summary
from cluster_tune.store.tables import schema_of
from cluster_tune.tuning.opening.changes import first_manifest

TUNERS = ("clois", "evoca", "focused-ils", "evoca-paramils", "random")
REPETITIONS, INSTANCES, WORKERS = 4, 1000, 64


class Folder:
    def __init__(self, path: Path, job: Job) -> None:
        self.path, self.columns = path, Columns(job.space)
        self.rng, self.runs = np.random.default_rng(1), 0
        self.pairs, self.rows = job.test_pairs, Counter[str]()

    def add(self, table: str, **cells: object) -> None:
        schema = schema_of(table, self.columns, [])
        size = len(cells["calibration_id"])
        arrays = [
            pa.array(value, field.type)
            if isinstance(value := cells.get(field.name), list | np.ndarray)
            else pa.repeat(pa.scalar(value, field.type), size)
            for field in schema
        ]
        (self.path / table).mkdir(exist_ok=True)
        part = self.path / table / f"part-{len(list((self.path / table).iterdir())):05}.parquet"
        written = pa.table(arrays, schema=schema.with_metadata({"segment": "0"}))
        self.rows[table] += size
        pq.write_table(written, part, compression="zstd", write_page_checksum=True)

    def run(self, table: str, values: np.ndarray, instances: np.ndarray, **cells: object) -> float:
        size, prefix = len(instances), "test" if table == "tests" else "train"
        ids = self.runs + np.arange(size)
        self.runs += size
        shape = 1 + 4 * (values[:, 0] - 0.3) ** 2 + values[:, 1]
        costs = shape * 10.0 ** (instances % 4) * self.rng.lognormal(0, 0.2, size)
        failed = (self.rng.random(size) < 0.02) & (table != "tests")
        self.add(
            table,
            **dict(zip(self.columns.types, values.T, strict=True)),
            **cells,
            instance_name=[f"{prefix}/{i}.cnf" for i in instances],
            seed=np.array([seed for _, seed in self.pairs])[instances],
            cost=np.where(failed, None, costs).tolist(),
            status=np.where(failed, "crashed", "ok"),
            stderr=[
                f"exit 1\n{'trace ' * 340}\nat {i}" if f else None for i, f in enumerate(failed)
            ],
            started=1e9 + ids / WORKERS,
            wall_seconds=self.rng.uniform(0.8, 1, size),
            cpu_seconds=0.8,
            target_seconds=0.8,
            run_id=ids,
        )
        return float(costs.mean())

    def test(self, values: np.ndarray, key: str, **who: object) -> float:
        tiled = np.tile(values, (INSTANCES, 1))
        return self.run(
            "tests", tiled, np.arange(INSTANCES), calibration_id=[key] * INSTANCES, **who
        )

    def tune(self, job: Job, tuner: str, repetition: int) -> Answer:
        budget, driver = job.budget.runs, {"tuner": tuner, "repetition": repetition}
        values = self.rng.random((budget // 3 + 1, len(job.space))).round(4)
        ids, asked = [self.rng.bytes(8).hex() for _ in values], np.arange(budget) // 3
        instances = self.rng.integers(INSTANCES, size=budget)
        keys = [ids[i] for i in asked]
        self.run("evaluations", values[asked], instances, calibration_id=keys, **driver)
        shape = 4 * (values[:-1, 0] - 0.3) ** 2 + values[:-1, 1]
        bests = np.flatnonzero(shape == np.minimum.accumulate(shape))
        self.add(
            "events", **driver, kind="best", runs=3 * bests, calibration_id=[ids[i] for i in bests]
        )
        if tuner == "clois":
            moves = ((i % len(job.space), round(row[0], 1)) for i, row in enumerate(values))
            details = [json.dumps({"parameter": f"p{i}", "value": value}) for i, value in moves]
            self.add("events", **driver, kind="tabu", runs=0, detail=details, calibration_id=ids)
        best, key = values[bests[-1]], ids[bests[-1]]
        cost = self.test(best, key, candidate=tuner, repetition=repetition)
        found = (job.space.named(tuple(best.tolist())), key, cost, 3)
        return Answer(
            tuner,
            repetition,
            budget,
            budget,
            "budget spent",
            *found,
            test_cost=cost,
            test_runs=INSTANCES,
        )


def make(path: Path, evaluations: int, parameters: int) -> None:
    space = Space(Parameter(f"p{i}", "real", low=0, high=1, default=0.5) for i in range(parameters))
    train, test = (
        tuple(Instance(f"{kind}/{i}.cnf", str(i)) for i in range(INSTANCES))
        for kind in ("train", "test")
    )
    job = Job(
        "benchmark",
        Target(Command(("true", "{params}")), "/"),
        space,
        train,
        Budget(evaluations // len(TUNERS) // REPETITIONS),
        tuple(Entry(tuner, tuner) for tuner in TUNERS),
        REPETITIONS,
        test=test,
    )
    stages = {entry.label: [[Stage(job.budget, {})]] * REPETITIONS for entry in job.entries}
    replace(first_manifest(job), stages=stages).write(path)
    folder = Folder(path, job)
    answers = [folder.tune(job, tuner, i) for tuner in TUNERS for i in range(REPETITIONS)]
    folder.test(
        np.array(space.default), folder.columns.identify(space.default), candidate="default"
    )
    (path / "contents.json").write_text(json.dumps({"segment": 0, "rows": folder.rows}))
    Summary(job.name, False, answers, complete=True, workers=WORKERS).write(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--evaluations", type=int, default=1_000_000)
    parser.add_argument("--parameters", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1) as apart:  # or the report would inherit its peak of memory
            apart.submit(make, Path(folder), options.evaluations, options.parameters).result()
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "cluster_tune", "report", folder])
        _, status, used = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit("the report failed")
        print(
            f"{options.evaluations:,} evaluations of {options.parameters} parameters: "
            f"{seconds:.1f} s, {used.ru_utime + used.ru_stime:.1f} s of CPU, "
            f"{used.ru_maxrss / 2**20:.2f} GiB at most, "
            f"a page of {Path(folder, 'report.html').stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
