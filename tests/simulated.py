"""Small jobs, and targets for them on the simulated clock."""

import random
from collections import defaultdict

from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Driver, Engine, Ledger
from cluster_tune.job import Budget, Entry, Function, Instance, Job, Target
from cluster_tune.runs import Result
from cluster_tune.space import Expression, Parameter, Space
from cluster_tune.tuners.protocol import Capped, Partial, Tally


def name(parameter):
    return Expression("name", (parameter,))


def compare(parameter, op, value):
    return Expression(op, (name(parameter), Expression("value", (value,))))


MIXED = Space(
    [
        Parameter("x", "real", low=0, high=1, default=0.9),
        Parameter("size", "integer", low=1, high=200, log=True),
        Parameter("mode", "categorical", ("a", "b", "c")),
        Parameter("y", "real", low=-2, high=2, condition=compare("mode", "!=", "a")),
        Parameter("part", "integer", low=1, high=200, high_bound=name("size")),
        Parameter("level", "ordinal", ("low", "mid", "high")),
        Parameter("flag", "boolean"),
        Parameter("fixed", "categorical", (7,)),
    ],
    [Expression("and", (compare("mode", "==", "c"), compare("flag", "==", True)))],
)


def make_job(tuner, space=MIXED, budget=200, settings=None, instances=5, target=None, **rest):
    return Job(
        "test",
        Target(Function("unused:unused"), ".", **target or {}),
        space,
        tuple(Instance(str(i), str(i)) for i in range(instances)),
        budget if isinstance(budget, Budget) else Budget(budget),
        (Entry(tuner, tuner, settings or {}),),
        **rest,
    )


def quality(calibration):
    """Of a calibration of MIXED: 0 at best."""
    x, _, mode, y, _, _, flag, _ = calibration
    return 4 * (x - 0.3) ** 2 + (0.5 if mode == "a" else 0.1 * (y - 1) ** 2) + 0.2 * flag


def noisy(run):
    noise = random.Random(repr(run)).gauss(0, 0.05)
    return quality(run.calibration) + 0.1 * int(run.instance) + noise


def target(cost, timing=0, seconds=0.5):
    """A `perform` whose costs are `cost`'s (None crashes), and whose times depend on `timing`."""
    clock = random.Random(timing)

    def perform(run):
        value = cost(run)
        status = "crashed" if value is None else "ok"
        wall = seconds * clock.lognormvariate(0, 1)
        return Result(value, status, wall, target_seconds=0.5 + run.seed % 7 / 10)

    return perform


def drive(job, perform, slots=1, log=None, budgets=None, pause=lambda: False, controls=False):
    """Tune with the job's first entry, on a log that may hold results already."""
    log = Ledger() if log is None else log
    driver = Driver(job, job.entries[0], 0, budgets or [job.budget], log)
    Engine(job, log, SimulatedExecutor(perform, slots), controls=controls).complete([driver], pause)
    return driver


def sequence(driver):
    return list(driver.account.order)


def tallies(driver):
    """Each calibration's full runs and their mean cost."""
    found = defaultdict(Tally)
    for run in driver.runs:
        if not isinstance(cost := driver.cost(run, driver.log.results[run]), Capped | Partial):
            found[run.calibration] = found[run.calibration].plus(cost)
    return found
