"""Simulated machines on which things go wrong."""

import random
from collections import OrderedDict
from dataclasses import replace

from benchmarks.simulation import simulate_on
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.job import Function, Target
from cluster_tune.runs import Result
from tests.simulated import make_job, quality

NO_LICENCE = Result(None, "crashed", 0.01, stderr="exit code 3\n--- standard error ---\nno licence")


def healthy(run):
    """The same result whenever it is made: a cost and a time that depend on the run alone."""
    rng = random.Random(repr(run[:3]))
    cost = 1 + quality(run.calibration) + 0.1 * int(run.instance) + rng.gauss(0, 0.05)
    wall = 2 * rng.lognormvariate(0, 0.5)
    return Result(cost, "ok", wall, wall, wall)


def partly_crashing(run):
    if run.calibration[0] > 0.7:
        return Result(None, "crashed", 0.01, stderr="signal 11")
    return healthy(run)


def timed_job(tuner="random", cutoff=None, **rest):
    target = Target(Function("unused:unused", cost="cpu-time"), ".", cutoff=cutoff)
    return replace(make_job(tuner, **rest), target=target)


def timing(run, slowness=1.0, cutoff=None):
    """The result of a run whose cost is its time."""
    seconds = healthy(run).cost * slowness
    if run.cap and seconds >= run.cap:
        return Result(None, "capped", run.cap, run.cap, run.cap)
    if cutoff and seconds >= cutoff:
        return Result(None, "timeout", cutoff, cutoff, cutoff)
    return Result(seconds, "ok", seconds, seconds, seconds)


def machine(perform, slots):
    """An executor whose target is `perform(run, place)`."""
    executor = SimulatedExecutor(lambda run: perform(run, executor.place), slots)
    return executor


def tune(job, perform, slots=4, log=None):
    return simulate_on(job, machine(perform, slots), log)


def during(spans, broken, works=healthy):
    """A target that gives `broken` if it starts in any of the spans of time."""
    return lambda run, at: broken if any(a <= at.time < b for a, b in spans) else works(run)


def evaluations(done):
    """What one answer is about: the charged runs in order, and what came of them."""
    results = done.log.results
    return [(r, results[r].status, results[r].cost) for d in done.drivers for r in d.runs]


class Runs:
    """A task that wants some runs made."""

    share, eager = 0, False

    def __init__(self, runs, log):
        self.runs, self.log, self.missing = runs, log, OrderedDict()

    def advance(self):
        self.missing = OrderedDict.fromkeys(run for run in self.runs if run not in self.log.results)
