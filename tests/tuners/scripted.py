"""Runs a tuner without an engine: step by step on scripted costs, or to its end at once."""

import math
import random

from cluster_tune.engine import Driver, Ledger
from cluster_tune.engine.past import Past
from cluster_tune.job import Budget
from cluster_tune.runs import Result
from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Problem
from tests.simulated import quality


class Script:
    """An `Evaluate` whose `costs` is a function of a run, or a list with one cost a call."""

    def __init__(self, tuner, space, costs, budget=10**6, instances=4, seed=0, **problem):
        self.tuner, self.budget, self.spent, self.seed = tuner, budget, 0, seed
        self.idle, self.limit = 0, Budget(budget)
        self.costs = costs if callable(costs) else list(costs)
        self.calls, self.notes, self.answer, self.steps = [], [], None, 0
        self.problem = Problem(space, tuple(map(str, range(instances))), **problem)
        self.state = tuner.start(self.problem, Random(seed))

    def step(self, times=1):
        for _ in range(times):
            self.steps += 1
            self.state = self.tuner.step(self.state, self, Random(self.seed, self.steps))
        return self.state

    @property
    def asked(self):
        """The calibration of each call."""
        return [runs[0].calibration for runs in self.calls]

    def __call__(self, runs):
        self.calls.append(runs)
        self.spent += len(runs)
        if callable(self.costs):
            return [self.costs(run) for run in runs]
        return [self.costs.pop(0)] * len(runs)

    def best(self, calibration):
        self.answer = calibration

    def note(self, kind, calibration=None, **detail):
        self.notes.append((kind, detail))

    def expect(self, runs, doubt=0):
        pass

    def phase(self, name):
        pass


class _Performing(dict):
    """Results that are made when they are looked up, so that no step has to wait."""

    def __init__(self, perform):
        self.perform = perform

    def get(self, run):
        return self[run] if run in self else self.setdefault(run, self.perform(run))


def tune(job, perform, past=Past):
    log = Ledger()
    log.results = _Performing(perform)
    driver = Driver(job, job.entries[0], 0, [job.budget], log, past)
    driver.advance()
    return driver


def counter(scale=100, crashes=0.0):
    """A solver whose effort is a whole number with a heavy tail, and that obeys its cap."""

    def perform(run):
        rng = random.Random(repr(run[:3]))
        luck = rng.gauss(0, 1)
        effort = round(
            scale * math.exp(2 * quality(run.calibration) + int(run.instance) / 2 + luck)
        )
        if run.cap is not None and effort >= run.cap:
            return Result(None, "capped", 1, target_seconds=run.cap)
        if rng.random() < crashes:
            return Result(None, "crashed", 1, target_seconds=effort)
        return Result(effort, "ok", 1, target_seconds=effort)

    return perform


def changed(a, b):
    return [i for i, (x, y) in enumerate(zip(a, b, strict=True)) if x != y]
