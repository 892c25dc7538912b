"""What the client itself spends, with wide spaces and large budgets."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cluster_tune
from benchmarks.simulation.executor import SimulatedExecutor
from benchmarks.speed.problems import five, job, sleeper, wide_space
from cluster_tune.engine import Driver, Engine
from cluster_tune.job import Function
from cluster_tune.store.store import Store
from cluster_tune.tuners import TUNERS


def wide(options):
    """CPU per charged run of tuner, engine and store: 300 parameters, a chain of 100 conditions"""
    for tuner in TUNERS:
        case, cells = job([tuner], space=wide_space()), []
        for slots in (1, 24):
            with TemporaryDirectory() as folder:
                began = time.process_time()
                store = Store(Path(folder), case)
                driver = Driver(case, case.entries[0], 0, [case.budget], store)
                Engine(case, store, SimulatedExecutor(sleeper(0), slots, 0.01)).complete([driver])
                store.compact()
                each = (time.process_time() - began) / driver.account.spent
            cells.append(f"{each * 1000:.2f} ms on {slots}")
        yield f"{tuner}: {', '.join(cells)} slots"


def _tune(folder, budget):
    """In a process of its own: its CPU time, its peak memory, and the wait for a first new run."""
    case = job(["clois"], budget, program=Function("five", callable=five))
    began, cpu, executed, working = time.perf_counter(), time.process_time(), set(), []

    def progress(summary):
        executed.add(summary.executed)
        if len(executed) > 1:
            working.append(time.perf_counter() - began)

    cluster_tune.run(
        case, folder, workers=2, test=False, observer=cluster_tune.Observer(progress=progress)
    )
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.process_time() - cpu, memory, min(working, default=time.perf_counter() - began)


def long(options):
    """the client's CPU after start-up, and its memory: CLOIS on five parameters, real workers"""

    def tune(folder, budget):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_tune, folder, budget).result()

    with TemporaryDirectory() as name:
        start_up, *_ = tune(Path(name) / "0", 10)
        each = {}
        for budget in (10_000, 100_000):
            cpu, memory, _ = tune(Path(name) / str(budget), budget)
            each[budget] = (cpu - start_up) / budget
            yield f"{budget} runs: {each[budget] * 1000:.2f} ms a run, {memory:.0f} MB"
        yield f"ratio: {each[100_000] / each[10_000]:.2f}"
        _, memory, working = tune(Path(name) / "100000", 110_000)
        yield f"a resume has new results after {working:.1f} s, and takes {memory:.0f} MB"
