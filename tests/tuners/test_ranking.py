"""The order in which earlier calibrations are offered as starts."""

from itertools import permutations

from cluster_tune.runs import Result, Run
from cluster_tune.tuners.protocol import PastRun
from cluster_tune.tuners.ranking import ranked


def past(name, instance, cost):
    return PastRun(Run((name,), instance, 1), cost, Result(cost, "ok", 1, 1, 1))


def test_an_easy_instance_does_not_put_a_calibration_first():
    runs = [past("a", "easy", 2), past("b", "easy", 1), past("b", "hard", 90)]
    assert ranked([*runs, past("c", "hard", 99)])[0] == ("b",)


def test_equal_places_go_by_cost_and_not_by_the_order_of_the_runs():
    runs = [past("a", "i", 34), past("b", "j", 27), past("c", "k", 30)]
    for order in permutations(runs):
        assert ranked(order) == [("b",), ("c",), ("a",)]
