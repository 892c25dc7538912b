"""Real results folders, from the real workspace and engine, with runs on a simulated clock."""

import math
import random
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.job import Budget, Command, Entry, Instance, Job, Target
from cluster_tune.runs import Result
from cluster_tune.space import Parameter, Space
from cluster_tune.tuning import api

SPACE = Space(
    [
        Parameter("x", "real", low=0, high=1, default=0.9),
        Parameter("n", "integer", low=1, high=20, default=10),
        Parameter("mode", "categorical", ("a", "b", "c"), default="a"),
    ]
)


def instances(prefix, count):
    return tuple(
        Instance(f"{prefix}{i}", f"{prefix}{i}", category=f"c{i % 2}") for i in range(count)
    )


def job(tuners=("random",), budget=60, space=SPACE, train=4, test=8, target=None, **changes):
    made = Job(
        "planted",
        Target(Command(("true", "{params}")), "/", **target or {}),
        space,
        instances("train", train),
        Budget(budget),
        tuple(Entry(t, t) if isinstance(t, str) else t for t in tuners),
        test=instances("test", test),
        test_seeds=2,
    )
    return replace(made, **changes)


def scale(instance):
    """Instances differ a thousandfold."""
    return 10 ** (int(instance[-1]) % 4)


def bowl(values, instance, rng):
    shape = 1 + 8 * (values["x"] - 0.3) ** 2 + 0.5 * (values["mode"] != "b")
    return scale(instance) * shape * math.exp(rng.gauss(0, 0.05))


@contextmanager
def simulated(job, cost, slots=4):
    """`cost` gives a number, a `Result`, or text for the stderr of a crash."""

    def perform(run):
        rng = random.Random(repr(run))
        found = cost(job.space.named(run.calibration), run.instance, rng)
        if isinstance(found, str):
            found = Result(None, "crashed", stderr=found)
        result = found if isinstance(found, Result) else Result(found)
        if job.target.timed:
            return _timed(result.cost, run.cap, job.target.cutoff, 1e9 + executor.now)
        return replace(result, wall_seconds=2.0, cpu_seconds=1.5, started=1e9 + executor.now)

    executor = SimulatedExecutor(perform, slots)
    with patch("cluster_tune.tuning.workspace.start_cluster", lambda *_: nullcontext(executor)):
        yield


def _timed(seconds, cap, cutoff, started):
    took = min(seconds, cap or cutoff)
    status = "ok" if took == seconds else "capped" if cap else "timeout"
    return Result(seconds if status == "ok" else None, status, took, took, took, "n/0", started)


def timed_target(cutoff, capping=True):
    """Its cost is PAR10 CPU time."""
    command = Command(("true", "{params}"), cost="cpu-time")
    return Target(command, "/", cutoff=cutoff, failure_cost=10 * cutoff, capping=capping)


def tune(folder, job, cost=bowl, **options):
    with simulated(job, cost):
        return api.run(job, folder, **options)
