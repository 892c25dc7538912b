"""Runs a tuner's steps by hand, with costs from a script."""

from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Problem


class Script:
    """An `Evaluate` whose `costs` is a function of a run, or a list with one cost a call."""

    def __init__(self, tuner, space, costs, budget=10**6, instances=4, seed=0, **problem):
        self.tuner, self.budget, self.spent, self.seed = tuner, budget, 0, seed
        self.idle = 0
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


def changed(a, b):
    return [i for i, (x, y) in enumerate(zip(a, b, strict=True)) if x != y]
