"""What the local cluster costs: `python -m benchmarks.cluster`.

It measures the executor alone, with no tuner and no log.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from cluster_tune.execution.dask import start_cluster
from cluster_tune.execution.executor import Executor
from cluster_tune.job import Budget, Cluster, Command, Function, Instance, Job, Target
from cluster_tune.runs import Run
from cluster_tune.space import Parameter, Space

TRIPS = 300


def job_of(program: Command | Function, workers: int) -> Job:
    space = Space([Parameter("x", "real", low=0, high=1)])
    target = Target(program, tempfile.gettempdir())
    return Job("bench", target, space, (Instance("i", "i"),), Budget(1), cluster=Cluster(workers))


def keep_full(executor: Executor, runs: int, x: float = 0.0) -> float:
    """Perform runs, one to a chunk. Returns the time that they spent in the target."""
    tickets, flying, finished, busy = count(), 0, 0, 0.0
    while finished < runs:
        while flying < executor.slots and finished + flying < runs:
            executor.submit(next(tickets), [Run((x,), "i", 1)])
            flying += 1
        for _, (result,) in executor.wait(0.2):
            assert result.status == "ok", result
            flying, finished, busy = flying - 1, finished + 1, busy + result.wall_seconds
    return busy


def milliseconds_each(work: Callable[[], object]) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return f"{1000 * wall / TRIPS:.2f} ms, with {1000 * cpu / TRIPS:.2f} ms of CPU in this process"


def main(folder: Path) -> None:
    nothing = Function("nothing", callable=lambda *_: 0.0)
    assert "distributed" not in sys.modules
    began = time.perf_counter()
    with start_cluster(job_of(nothing, 2), folder, print) as executor:
        keep_full(executor, 2)
    print(f"Import Dask, start, run and stop: {time.perf_counter() - began:.2f} s")

    with start_cluster(job_of(nothing, 1), folder, print) as executor:
        keep_full(executor, 1)
        print("A chunk, there and back:", milliseconds_each(lambda: keep_full(executor, TRIPS)))

    from distributed import Client

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, worker_dashboard_address="127.0.0.1:0", **loopback) as client:
        cost = milliseconds_each(lambda: [client.submit(abs, n).result() for n in range(TRIPS)])
        print("A Dask task, there and back:", cost)

    sleep = Command(("sleep", "{x}"), cost="wall-time")
    with start_cluster(job_of(sleep, 24), folder, print) as executor:
        keep_full(executor, 24, 0.5)
        began = time.perf_counter()
        busy = keep_full(executor, 24 * 20, 0.5)
        print(f"24 slots of 0.5 s runs: {busy / 24 / (time.perf_counter() - began):.1%} busy")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
