"""Wrong answers lose, whoever gave them first and however many runs they draw."""

from dataclasses import replace

import pytest

from benchmarks.simulation import simulate, simulate_on
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine.referee import Referee, reconsider
from cluster_tune.job import Budget, Command, Entry, Instance, Job, Target
from cluster_tune.runs import Result, Run
from cluster_tune.space import Parameter, Random, Space
from cluster_tune.store.ledger import Ledger

SPACE = Space([Parameter("x", "real", low=0, high=1, default=0.5)])
OPPOSITE = {"SAT": "UNSAT", "UNSAT": "SAT"}


def job_of(tuner="random", seed=1, extra=(), **target):
    train = tuple(Instance(f"i{n}", f"i{n}", extra) for n in range(6))
    target = Target(Command(("solver",)), "/", **target)
    return Job("job", target, SPACE, train, Budget(120), (Entry(tuner, tuner),), seed=seed)


def solver(low, high, truth="SAT", wrong_cost=1):
    """It gives the opposite verdict, and another optimum, for x between `low` and `high`."""

    def perform(run):
        (x,) = run.calibration
        seconds = 1 + Random(repr(run)).below(9)
        if low <= x < high:
            metrics = {"optimum": 990 + 5 * x}
            return Result(wrong_cost, "ok", seconds, metrics=metrics, verdict=OPPOSITE.get(truth))
        metrics = {"optimum": 1000 + x / 10}
        return Result(100 + 1000 * (x - 0.35) ** 2, "ok", seconds, metrics=metrics, verdict=truth)

    return perform


def wrong_in(log):
    return {run for run, result in log.results.items() if result.status == "wrong"}


def heard(job, perform, values):
    """The log after a referee has heard these runs, or values of x on one instance."""
    log = Ledger()
    referee = Referee(job, log)
    for run in (x if isinstance(x, Run) else Run((x,), "i0", 1) for x in values):
        log.record(run, perform(run))
        referee.hear(run)
        while jury := referee.settle():
            for run in jury:
                log.record(run, perform(run))
    return log


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("low", "high", "truth", "wrong_cost"),
    [
        (0, 0.2, "SAT", 1),
        (0, 0.2, "UNSAT", 1),
        (0, 0.2, "UNSAT", 900),
        (0, 0.2, None, 1),
        (0, 0.5, "UNSAT", 1),  # half of the space
        (0, 0.5, None, 1),
        (0.4, 0.6, "SAT", 1),  # the default
        (0.4, 0.6, "UNSAT", 1),
        (0.4, 0.6, None, 100),
        (0.45, 1, "SAT", 1),  # the default, and over half of the space
    ],
)
def test_the_wrong_side_loses_though_it_came_first_and_often(low, high, truth, wrong_cost, seed):
    job = job_of(seed=seed, agree={} if truth else {"optimum": 2e-4})
    first = [low + n / 1000 for n in range(1, 20)]
    log = heard(job, solver(low, high, truth, wrong_cost), [*first, (high + 0.1) % 1])
    assert wrong_in(log) == {run for run in log.results if low <= run.calibration[0] < high}
    result = log.results[Run((first[0],), "i0", 1)]
    assert (result.cost, result.raw_cost) == (None, wrong_cost) and "agree = false" in result.stderr


def test_jurors_that_time_out_speak_against_a_short_cut():
    quick = solver(0, 0.45, None)

    def perform(run):
        return quick(run) if run.calibration[0] <= 0.45 else Result(None, "timeout")

    log = heard(job_of(agree={"optimum": 0.005}), perform, [0.1, 0.45])
    assert Run((0.1,), "i0", 1) in wrong_in(log) and log.results[Run((0.45,), "i0", 1)].cost


def test_agreeing_with_a_wrong_calibration_proves_nothing():
    elsewhere = [Run((x,), "i1", 1) for x in (0.1, 0.15)]
    assert wrong_in(heard(job_of(), solver(0, 0.2), [*elsewhere, 0.1, 0.9])) > {*elsewhere}


def test_the_list_of_instances_needs_no_jury():
    log = heard(job_of(extra=("satisfiable",)), solver(0, 0.9), [0.1, 0.5, 0.95])
    assert len(log.results) == 3 and {run.calibration for run in wrong_in(log)} == {(0.1,), (0.5,)}


@pytest.mark.parametrize("tuner", ["model", "random", "focused-ils", "clois"])
@pytest.mark.parametrize(("low", "high"), [(0, 0.2), (0.45, 0.6)])
def test_the_answer_is_sound_on_any_slots_and_after_any_pause(tuner, low, high):
    job, perform = job_of(tuner), solver(low, high)
    alone = simulate(job, perform, controls=False)
    (driver,) = alone.drivers
    assert driver.spent == 120 and not low <= driver.answer[0] < high
    assert all(low <= run.calibration[0] < high for run in wrong_in(alone.log))
    log, executor = Ledger(), SimulatedExecutor(perform, 6)
    for seconds in (10, 25, 60, 1e9):
        again = simulate_on(job, executor, log, False, lambda e=executor, s=seconds: e.now > s)
        executor = SimulatedExecutor(perform, 6)
    assert (again.drivers[0].runs, again.drivers[0].answer) == (driver.runs, driver.answer)


def test_a_sound_solver_costs_no_further_run_and_the_check_can_be_taken_back():
    job = replace(job_of(agree={"optimum": 2e-4}), look_ahead=False)
    assert len(simulate(job, solver(0, 0), controls=False).log.results) == 120
    log = simulate(job, solver(0, 0.2), controls=False).log
    wrong = wrong_in(log)
    reconsider(job, log)
    assert wrong and wrong_in(log) == wrong
    reconsider(off := job_of(agree=None), log)
    assert all(log.results[run] == replace(solver(0, 0.2)(run), worker="sim/0") for run in wrong)
    assert simulate(off, solver(0, 0.2), controls=False).drivers[0].answer[0] < 0.2
