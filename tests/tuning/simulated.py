"""Real results folders, with runs on a simulated clock, for jobs that change."""

import random
from contextlib import nullcontext
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest.mock import patch

import cluster_tune
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.job import Budget, Command, Entry, Instance, Job, Target
from cluster_tune.runs import Result
from cluster_tune.space import Parameter, Space

X = Parameter("x", "integer", low=0, high=50, default=10)
MODE = Parameter("mode", "categorical", ("a", "b", "c"), default="a")
DEPTH = Parameter("depth", "integer", low=1, high=4, default=2)


def instances(*names):
    return tuple(Instance(name, name) for name in names)


def make_job(*parameters, tuner="clois", budget=100, command="true {params}", forbid=(), **rest):
    job = Job(
        "changing",
        Target(Command(tuple(command.split())), "/"),
        Space(parameters or (X, MODE), forbid),
        instances("1", "2", "3"),
        budget if isinstance(budget, Budget) else Budget(budget),
        (Entry(tuner, tuner),),
    )
    return replace(job, **rest)


def quality(values):
    """0 at x = 70, which lies beyond X."""
    mode, depth = values.get("mode", "a"), values.get("depth", 2)
    return abs(float(values["x"]) - 70) + 10 * (mode != "b") + 5 * abs(depth - 3)


def noisy(values, instance, seed):
    return quality(values) + 10 * int(instance) + random.Random(seed).random()


@dataclass
class Outcome:
    results: cluster_tune.Results
    rows: list  # of `evaluations`
    made: list  # the runs that were executed
    said: str

    @property
    def answer(self):
        return self.results.summary.best


class Killed(BaseException):
    pass


def tune(folder, job, cost=noisy, pause_at=None, kill_at=None, slots=3, **options):
    """`cost` gives a number or a `Result`. It pauses, or dies, after so many runs."""
    made, said = [], []

    def perform(run):
        if len(made) == kill_at:
            raise Killed
        made.append(run)
        found = cost(job.space.named(run.calibration), run.instance, run.seed)
        result = found if isinstance(found, Result) else Result(found)
        wall = 0.5 + random.Random(len(made)).random()
        return replace(result, wall_seconds=wall, target_seconds=2.0)

    def interruption():
        return "enough" if pause_at is not None and len(made) >= pause_at else None

    executor = nullcontext(SimulatedExecutor(perform, slots))
    observer = cluster_tune.Observer(say=said.append, interruption=interruption)
    # A killed process neither compacts its journal nor writes a summary.
    dying = patch("cluster_tune.tuning.workspace.Workspace.close") if kill_at else nullcontext()
    tested = bool(job.test)
    no_files = SimpleNamespace(changed=None)  # looking at files is paced by the real clock
    parts = {"start_cluster": lambda *_: executor}
    unwatched = patch("cluster_tune.tuning.workspace.Opening.watch", lambda _: no_files)
    with unwatched, patch.multiple("cluster_tune.tuning.workspace", **parts), dying:
        try:
            results = cluster_tune.run(job, folder, observer=observer, test=tested, **options)
        except Killed:
            results = cluster_tune.load(folder)
    return Outcome(results, results.evaluations.to_pylist(), made, "\n".join(said))


def essence(rows):
    """What no change to a job may alter of a run."""
    return [(r["order"], r["instance_name"], r["seed"], r["cost"], r["status"]) for r in rows]


def values_of(row):
    cells = (
        (name.removeprefix("params_"), cell) for name, cell in row.items() if name[:7] == "params_"
    )
    return {name: cell for name, cell in cells if cell is not None}
