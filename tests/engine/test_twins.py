"""A wrapper never has two runs of one calibration, instance and seed under way on a node."""

import math

import pytest

from benchmarks.simulation import simulate
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine.guard.gate import Flight, Gate
from cluster_tune.job import Budget, Command, Instance, Job, Target
from cluster_tune.runs import Result, Run
from cluster_tune.space import Parameter, Space

RUN = Run((1,), "a", 7)


@pytest.fixture
def gate():
    return Gate(SimulatedExecutor(lambda run: Result(1, "ok", 10), 4), None, twins_apart=True)


def test_another_cap_and_a_control_wait_their_turn(gate):
    gate.needed = [RUN, capped := RUN._replace(cap=3)]
    assert gate.submit([RUN]) and not gate.submit([capped]) and gate.submit([RUN._replace(seed=8)])
    gate.start(gate.make([Flight([RUN], gate.nodes["sim"], "a test") for _ in range(2)]))
    for _ in range(3):
        gate.tend()
        assert sum(flight.runs == [RUN] for flight in gate.flights.values()) == 1
        gate.wait(math.inf)
    assert gate.now == 30 and gate.submit([capped])


def test_a_capped_tuning_of_a_wrapper_ends():
    def perform(run):
        seconds = 1 + 20 * abs(run.calibration[0] - 0.3)
        if run.cap and seconds >= run.cap:
            return Result(None, "capped", run.cap, target_seconds=run.cap)
        return Result(seconds, "ok", seconds, target_seconds=seconds)

    target = Target(Command(("w",), "smac", cost="runtime"), "/", cutoff=60, capping=True)
    space, train = Space([Parameter("x", "real", low=0, high=1)]), (Instance("a", "a"),)
    (driver,) = simulate(Job("job", target, space, train, Budget(100)), perform, 8).drivers
    assert driver.spent == 100 and abs(driver.answer[0] - 0.3) < 0.1
