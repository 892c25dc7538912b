import math
import random
from dataclasses import dataclass

import pytest

from benchmarks.simulation import simulate
from cluster_tune.engine import look_ahead
from cluster_tune.runs import Result
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.protocol import Tuner, runs_of
from tests.simulated import drive, make_job, noisy, sequence, target


@dataclass(frozen=True)
class Trusting(Tuner):
    """Takes every cost for one between 0 and 1, as a guess need not be."""

    misspelt: bool = False

    def start(self, problem, rng):
        return problem

    def step(self, state, evaluate, rng):
        (cost,) = evaluate(runs_of(state.space.sample(rng), state.pairs(1, rng)))
        if self.misspelt and cost > 1:
            evaluate.notes("high")
        math.sqrt(1 - cost)
        return state


@pytest.fixture
def trusting(monkeypatch):
    monkeypatch.setitem(TUNERS, "trusting", f"{__name__}:Trusting")
    return lambda **settings: make_job("trusting", budget=30, settings=settings)


def test_a_guess_that_misleads_a_tuner_does_no_harm(trusting):
    cost = target(lambda run: run.calibration[0])
    assert sequence(drive(trusting(), cost, 8)) == sequence(drive(trusting(), cost))


def test_a_fault_behind_a_guess_is_raised(trusting):
    with pytest.raises(AttributeError, match="notes"):
        drive(trusting(misspelt=True), target(lambda run: run.calibration[0]), 8)


@pytest.mark.parametrize("tuner", sorted(set(TUNERS) - {"model"}))
def test_no_guess_misleads_our_own_tuners(tuner, monkeypatch):
    monkeypatch.setattr(look_ahead, "_MISLED", ())
    assert drive(make_job(tuner), target(noisy), 24).stopped


def test_restarts_go_side_by_side_so_few_runs_are_made_in_vain():
    job = make_job("clois", budget=600, settings={"paired": False, "race": False})
    done = simulate(job, lambda run: Result(noisy(run), wall_seconds=0.5), 12)
    assert done.speed_up > 10


def test_a_race_begins_on_the_slots_that_the_end_of_its_search_leaves_idle():
    def early_runs(seed):
        started, clock = [], random.Random(seed)

        def perform(run):
            started.append(run)
            return Result(noisy(run), wall_seconds=clock.uniform(0.3, 0.7))

        job = make_job("clois", budget=600, seed=seed)
        runs = simulate(job, perform, 24, controls=False).drivers[0].runs
        search, race = runs[:480], runs[483:]  # a step of three runs may straddle them
        return len({*race} & {*started[: max(map(started.index, search))]})

    assert sum(map(early_runs, range(4))) > 40
