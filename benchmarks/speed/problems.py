"""Targets that take no time to compute, for the simulated clock."""

import random

from cluster_tune.job import Budget, Entry, Function, Instance, Job, Target
from cluster_tune.runs import Result
from cluster_tune.space import Expression, Parameter, Space

FIVE = Space(Parameter(f"x{i}", "real", low=0, high=1) for i in range(5))


def wide_space():
    """300 parameters, of which 100 form one chain of conditions."""

    def link(i):
        parent = Expression("in", (Expression("name", (f"c{i - 1}",)), *range(1, 20)))
        return Parameter(f"c{i}", "categorical", tuple(range(20)), default=1, condition=parent)

    chain = [Parameter("c0", "categorical", tuple(range(20)), default=1), *map(link, range(1, 101))]
    reals = [Parameter(f"x{i}", "real", low=0, high=1) for i in range(100)]
    integers = [Parameter(f"n{i}", "integer", low=1, high=1000, log=True) for i in range(99)]
    return Space([*reals, *chain, *integers])


def bowl(calibration, instance, seed):
    """A noisy bowl in the first five parameters, and a slight one in the next."""
    noise = random.Random(hash((calibration[:100], instance, seed))).lognormvariate(0, 0.1)
    near = sum(i * (x - 0.3) ** 2 for i, x in enumerate(calibration[:5], 1))
    far = sum((x - 0.3) ** 2 for x in calibration[5:100]) / 20
    return (1 + near + far) * (1 + instance / 10) * noise


def five(calibration, instance, seed):
    return bowl(tuple(calibration.values()), int(instance), seed)


def sleeper(seed):
    clock = random.Random(seed)

    def perform(run):
        cost = bowl(run.calibration, int(run.instance), run.seed)
        return Result(cost, wall_seconds=0.5 * clock.lognormvariate(0, 0.25))

    return perform


def job(tuners, budget=1000, space=FIVE, program=None, **rest):
    return Job(
        "speed",
        Target(program or Function("none:none"), "."),
        space,
        tuple(Instance(str(i), str(i)) for i in range(10)),
        Budget(budget),
        tuple(Entry(tuner, tuner) for tuner in tuners),
        **rest,
    )
