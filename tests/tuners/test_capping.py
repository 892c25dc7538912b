"""Capping saves effort, and changes no decision but where ParamILS's aggressive rule does."""

import math
import random
from dataclasses import replace

import pytest

from cluster_tune.runs import Result, Run
from cluster_tune.space import Parameter, Space
from cluster_tune.tuners.capping import Caps
from cluster_tune.tuners.paramils.basic import BasicIls
from cluster_tune.tuners.paramils.focused import FocusedIls
from cluster_tune.tuners.protocol import Capped, History, PastRun, Problem
from tests.simulated import make_job, sequence
from tests.tuners.scripted import Script, counter, tune

LETTERS = Space([Parameter("p", "categorical", tuple("abcd"))])
A, B, C = ("a",), ("b",), ("c",)


def pair_of_tunings(tuner, seed, settings=None):
    """One without capping and one with, on a random kind of target."""
    rng = random.Random(seed)
    perform = counter(rng.choice([0.2, 100, 1e12]), rng.choice([0, 0.1]))
    target = {"failure_cost": rng.choice([None, None, 500, 1e20])}
    job = make_job(tuner, budget=400, settings=settings, target=target, seed=seed)
    return tune(job, perform), tune(replace(job, target=replace(job.target, capping=True)), perform)


def decisions(driver):
    return [(e.kind, e.calibration, e.detail) for e in driver.log.events[driver.id]]


@pytest.mark.parametrize(
    ("tuner", "settings"),
    [
        ("clois", {"race": False}),
        ("clois", {"paired": False, "race": False}),
        ("evoca", {"race": False}),
        ("random", {}),
    ],
)
def test_the_same_runs_and_answer_for_less_effort(tuner, settings):
    saved = []
    for seed in range(8):
        plain, capped = pair_of_tunings(tuner, seed, settings)
        asked = list(dict.fromkeys(run[:3] for run in sequence(capped)))
        if len(asked) == 400:
            assert asked == [run[:3] for run in sequence(plain)]
            assert (decisions(capped), capped.answer) == (decisions(plain), plain.answer)
            saved.append(1 - capped.account.seconds / plain.account.seconds)
        else:  # a capped run was needed again under a larger cap, so the budget ended earlier
            assert asked[:300] == [run[:3] for run in sequence(plain)[:300]]
    assert len(saved) > 4 and min(saved) >= 0 and max(saved) > 0.05


@pytest.mark.parametrize("tuner", ["basic-ils", "focused-ils"])
@pytest.mark.parametrize("seed", range(8))
def test_paramils_keeps_its_trajectory_without_the_aggressive_rule(tuner, seed):
    tunings = pair_of_tunings(tuner, seed, {"bm": 0, "race": False, "grid": 3, "p_restart": 0.3})
    for facts in (decisions, lambda d: list(dict.fromkeys(run[0] for run in sequence(d)))):
        short, long = sorted(map(facts, tunings), key=len)
        assert short and short == long[: len(short)]


@pytest.mark.parametrize("tuner", ["basic-ils", "focused-ils"])
def test_paramils_spends_less_on_each_calibration(tuner):
    def effort(capping):
        jobs = (make_job(tuner, budget=400, target={"capping": capping}, seed=s) for s in range(3))
        tuned = (tune(job, counter()) for job in jobs)
        return sum(d.account.seconds / len({run[0] for run in sequence(d)}) for d in tuned)

    assert effort(True) < 0.9 * effort(False)


def duel(tuner, costs, **problem):
    """`a` is the incumbent with all its listed runs. Costs are by pair."""

    def cost(run):
        true = costs[run.calibration[0]][tallies.pairs.between(0, 20).index(run[1:3])]
        return Capped(run.cap) if run.cap and true >= run.cap else true

    script = Script(tuner, LETTERS, cost, capping=True, **problem)
    tallies = script.state.tallies
    tallies.limit = len(costs["a"])
    tallies.run_until(A, tallies.limit, script)
    return script, tallies


def caps_of(script, x):
    made = dict.fromkeys(run for call in script.calls for run in call)
    return [run.cap for run in made if run.calibration == x]


def test_a_cap_is_what_is_left_of_the_rivals_sum_rounded_up():
    script, tallies = duel(BasicIls(), {"a": [10] * 6, "b": [30, 20, 99, 0, 0, 0]})
    assert not script.tuner.better(tallies, B, A, script, True)
    assert (caps_of(script, A), caps_of(script, B)) == ([None] * 6, [64, 32, 16])


def test_the_sum_is_the_penalised_one_and_no_cap_reaches_the_cutoff():
    costs = {"a": [1, 1000, 1], "b": [90, 90, 90]}
    script, tallies = duel(BasicIls(), costs, cutoff=100, failure_cost=1000)
    assert script.tuner.better(tallies, B, A, script, True)
    assert caps_of(script, B) == [None] * 3


@pytest.mark.parametrize(("bm", "wins"), [(2, False), (0, True)])
def test_past_twice_the_incumbents_sum_getting_further_wins(bm, wins):
    costs = {"a": [10] * 4, "b": [1, 1, 1, 500], "c": [1, 100, 1, 1]}
    script, tallies = duel(BasicIls(bm=bm), costs)
    script.tuner.visit(tallies, B, script)
    assert script.tuner.better(tallies, C, B, script, True) == wins
    assert caps_of(script, B) == [128 if bm else None] * 4


def test_a_capped_run_is_made_again_only_under_a_larger_cap():
    script, tallies = duel(FocusedIls(), {"a": [5, 1, 100], "b": [50, 1, 1]})
    verdicts = [script.tuner.better(tallies, B, A, script, True) for _ in range(3)]
    assert verdicts == [False, False, True]
    first = {run.cap for call in script.calls for run in call if run[1:3] == tallies.pairs.get(0)}
    assert first == {None, 8, 128}


def test_runs_of_the_history_are_asked_for_as_they_were_made():
    done, cut = Run(A, "0", 1, 8.0), Run(B, "0", 1, 8.0)
    past = PastRun(done, 3, Result(3)), PastRun(cut, Capped(8), Result(None, "capped"))
    caps = Caps.of(Problem(LETTERS, ("0",), capping=True, history=History(past)))
    assert [caps.capped(Run(A, "0", 1), limit) for limit in (1, math.inf)] == [done] * 2
    assert [caps.capped(Run(B, "0", 1), limit).cap for limit in (1, 7, 8)] == [8, 8, 16]
