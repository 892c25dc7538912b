import random
from itertools import pairwise

import pytest

from cluster_tune.space import Expression, Parameter, Random, Space
from cluster_tune.tuners.paramils.basic import BasicIls
from cluster_tune.tuners.paramils.focused import FocusedIls
from cluster_tune.tuners.paramils.neighbours import Neighbourhood
from tests.simulated import MIXED, compare, noisy
from tests.tuners.scripted import Script, changed

LETTERS = Space([Parameter("p", "categorical", tuple("abcd"))])
A, B, C = ("a",), ("b",), ("c",)


def duel(**costs):
    """A tallies in which `a` is the incumbent with all its listed runs; costs are by pair."""

    def cost(run):
        position = tallies.pairs.between(0, 50).index(run[1:3])
        return costs[run.calibration[0]][position]

    script = Script(FocusedIls(), LETTERS, cost)
    tallies = script.state.tallies
    tallies.limit = 2000
    return script, tallies


def test_a_challenger_loses_as_soon_as_it_is_worse_on_a_prefix():
    script, tallies = duel(a=[5] * 6, b=[4, 6, 6, 0, 0, 0])
    tallies.run_until(A, 6, script)
    assert not script.tuner.better(tallies, B, A, script, True)
    assert (tallies.n(A), tallies.n(B), tallies.bonus) == (6, 3, 1)  # a tie at 2 goes on


def test_a_challenger_wins_only_with_as_many_runs():
    script, tallies = duel(a=[5] * 6, b=[4] * 6)
    tallies.run_until(A, 6, script)
    assert script.tuner.better(tallies, B, A, script, True)
    assert (tallies.n(A), tallies.n(B)) == (6, 6)
    assert tallies.incumbent == script.answer == B


@pytest.mark.parametrize("cost", [5, 5 + 1e-6])
def test_a_tie_wins_but_does_not_take_the_incumbent(cost):
    script, tallies = duel(a=[5] * 3, b=[cost] * 3)
    tallies.run_until(A, 3, script)
    assert script.tuner.better(tallies, B, A, script, True)
    assert tallies.incumbent == A


def test_tiny_costs_do_not_all_tie():
    script, tallies = duel(a=[1e-9], b=[2e-9])
    tallies.run_until(A, 1, script)
    assert not script.tuner.better(tallies, B, A, script, True)


def test_level_calibrations_both_get_a_run_unless_it_is_an_acceptance():
    script, tallies = duel(a=[5] * 3, b=[6] * 3)
    tallies.run_until(A, 2, script)
    tallies.run_until(B, 2, script)
    assert not script.tuner.better(tallies, B, A, script, False)
    assert (tallies.n(A), tallies.n(B), tallies.bonus) == (2, 2, 0)
    assert not script.tuner.better(tallies, B, A, script, True)
    assert (tallies.n(A), tallies.n(B), tallies.bonus) == (3, 3, 2)


def test_the_incumbent_runs_first_and_yields_to_a_better_equal():
    script, tallies = duel(a=[5, 5, 5, 5], b=[6, 6, 0, 0, 0, 0])
    tallies.run_until(A, 2, script)
    tallies.run_until(B, 6, script)
    order = "".join(run.calibration[0] for call in script.calls for run in call)
    assert order == "aa" + "bb" + "ab" + "bbb"
    assert tallies.incumbent == B


def test_a_failure_loses_to_any_cost():
    script, tallies = duel(a=[1e9, 1e9], b=[0, None])
    tallies.run_until(A, 2, script)
    assert not script.tuner.better(tallies, B, A, script, True)


def test_bonus_runs_go_to_a_move_and_to_a_local_optimum():
    script = Script(FocusedIls(initial=0), LETTERS, lambda run: 1 if run.calibration == C else 5)
    script.step()
    tallies = script.state.tallies
    assert (script.state.stage, tallies.n(A), tallies.bonus) == ("descent", 1, 0)
    seen = set()
    while script.state.stage == "descent":
        before = script.state
        state = script.step()
        x, tallies = state.current.calibration, state.tallies
        if state.stage == "perturbation":
            assert tallies.n(C) == before.tallies.n(C) + before.tallies.bonus
        elif x != before.current.calibration:
            assert tallies.n(x) == before.tallies.n(before.current.calibration) + (
                before.tallies.bonus + 1
            )
        else:
            assert tallies.bonus == before.tallies.bonus + 1
            seen.add("rejected")
            continue
        assert tallies.bonus == 0
        seen.add(state.stage)
    assert seen == {"rejected", "descent", "perturbation"}
    assert script.state.base.calibration == script.answer == C


@pytest.mark.parametrize("seed", range(4))
def test_the_incumbent_always_has_the_most_runs_of_one_list(seed):
    script = Script(FocusedIls(n=25, p_restart=0.3), MIXED, noisy, seed=seed)
    for _ in range(400):
        tallies = script.step().tallies
        assert tallies.n(tallies.incumbent) == max(map(tallies.n, tallies.finished)) <= 25
    pairs = {}
    for run in (run for call in script.calls for run in call):
        pairs.setdefault(run.calibration, []).append(run[1:3])
    longest = pairs[script.answer]
    assert all(own == longest[: len(own)] for own in pairs.values())
    assert sorted(instance for instance, _ in longest[4:8]) == ["0", "1", "2", "3"]


def test_it_starts_from_the_default_and_r_random_ones_then_moves_by_one_exchange():
    space = Space([Parameter(name, "integer", low=0, high=9, default=3) for name in "abcdef"])
    script = Script(BasicIls(n=4), space, lambda run: random.Random(str(run[0])).random())
    script.step(11)
    assert script.asked[0] == (3,) * 6
    assert (len(set(script.asked)), script.state.stage) == (11, "descent")
    path = [script.state.current.calibration]
    while script.step().stage == "descent":
        path.append(script.state.current.calibration)
    assert {len(changed(a, b)) for a, b in pairwise(path)} <= {0, 1}
    optimum = script.state.base.calibration
    assert sum(len(changed(optimum, x)) == 1 for x in set(script.asked)) == 54
    assert {len(call) for call in script.calls} == {4}
    assert 1 <= len(changed(optimum, script.step().current.calibration)) <= 3


@pytest.mark.parametrize(("budget", "n"), [(10, 1), (1000, 20), (10**6, 100)])
def test_basic_ils_sizes_n_by_the_budget(budget, n):
    script = Script(BasicIls(), LETTERS, lambda run: 1, budget)
    assert script.step(2).tallies.n(A) == n


def test_inactive_values_are_kept_and_can_be_forbidden():
    child = Parameter("child", "categorical", (1, 2), condition=compare("on", "==", True))
    clause = Expression("and", (compare("child", "==", 2), compare("other", "==", True)))
    space = Space([Parameter("on", "boolean"), child, Parameter("other", "boolean")], [clause])
    around = Neighbourhood(space, [p.values for p in space.parameters])
    off = around.neighbour(around.at((True, 2, False)), 0, False)
    assert off.calibration == (False, None, False)
    assert {i for i, _ in around.moves(off, Random(0))} == {0, 2}
    assert around.neighbour(off, 0, True).calibration == (True, 2, False)
    assert around.neighbour(off, 2, True) is None


def test_ranges_become_grids():
    def domain(parameter, **settings):
        return list(
            Script(FocusedIls(**settings), Space([parameter]), []).state.neighbourhood.domains[0]
        )

    real = Parameter("x", "real", low=0, high=1, default=0.3)
    assert domain(real, grid=5) == [0, 0.25, 0.3, 0.5, 0.75, 1]
    assert len(domain(real, grid=1000)) == 1001
    assert domain(Parameter("x", "integer", low=2, high=30, step=1)) == list(range(2, 31))
    drawn = domain(Parameter("x", "real", low=0, high=1), grid=20, random_grid=True)
    assert len(drawn) == 20
    assert drawn != domain(Parameter("x", "real", low=0, high=1), grid=20)
